"""What tests ask of an API node, and what the agent under test did about it."""

import json
import secrets
from pathlib import Path

from tests.support.waiting import wait_until

TOOLS_FILE = {"agent_tools.py": (Path(__file__).parent / "agent_tools.py").read_text()}
ENDED = ("completed", "failed", "canceled")


def tool(name, function=None, **settings):
    return {"name": name, "python": f"agent_tools:{function or name}", **settings}


def gated(**rules):
    return {"defer": {"enabled": True, "tools": rules}}


def call_of(name, /, **args):
    return {"role": "user", "parts": [{"kind": "data", "data": {"tool": name, "args": args}}]}


def text_of(text):
    return {"role": "user", "parts": [{"kind": "text", "text": text}]}


def status_text(task):
    return task["status"]["message"]["parts"][0]["text"]


async def post_send(api, message, task_id=None, **headers):
    body = {"task": {"id": task_id, "message": message}}
    return await api.post("/tasks/send", json=body, headers={"Prefer": "respond-async", **headers})


async def send(api, message, task_id=None):
    """Start a turn without waiting for it, and give the task's id."""
    response = await post_send(api, message, task_id or secrets.token_hex(6))
    assert response.status_code == 202, response.text
    return response.json()["id"]


async def get(api, task_id, wait=0):
    response = await api.get(f"/tasks/{task_id}", params={"wait": wait})
    assert response.status_code == 200, response.text
    return response.json()


async def paused(api, task_id):
    """The deferral on which the task next waits."""
    task = await get(api, task_id, wait=30)
    assert task["status"]["state"] == "deferred", task
    return task["metadata"]["deferral"]


async def ended(api, task_id, timeout=30):
    async def look():
        task = await get(api, task_id, wait=5)
        return task["status"]["state"] in ENDED and task

    return await wait_until(look, what=f"end of task {task_id}", timeout=timeout)


async def decide(api, task_id, decision="approve", headers=None, **body):
    path = f"/tasks/{task_id}/decisions"
    return await api.post(path, json={"decision": decision, **body}, headers=headers)


async def approve(api, task_id, **body):
    """Wait for the task's next pause and approve it; give the deferral."""
    deferral = await paused(api, task_id)
    response = await decide(api, task_id, deferral_id=deferral["id"], **body)
    assert response.status_code == 200, response.text
    return deferral


async def audit_trail(api, task_id, event=None):
    response = await api.get("/audit", params={"task_id": task_id, "limit": 1000})
    assert response.status_code == 200, response.text
    lines = [json.loads(line) for line in response.json()["lines"]]
    return [line for line in lines if event in (None, line["event"])]


def effects(folder, task_id=None):
    path = folder / "effects.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return [effect for effect in map(json.loads, lines) if task_id in (None, effect["task"])]


async def tool_started(folder, task_id, times=1):
    def look():
        found = effects(folder, task_id)
        return len(found) >= times and found[times - 1]

    return await wait_until(look, what=f"start number {times} of a tool for {task_id}")


def release(folder, task_id):
    (folder / f"release-{task_id}").touch()


async def sse_frames(response, comments=False):
    """Each frame as a dict of its fields, with `data` parsed; a comment has the field ""."""
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = json.loads(value) if name == "data" else value
        elif fields:
            if comments or "" not in fields:
                yield fields
            fields = {}
