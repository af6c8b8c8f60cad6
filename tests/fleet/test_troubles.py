"""With no worker alive, everyone who looks or waits is told so, and nothing is lost."""

import asyncio
import json

import pytest

from forge_client import Denied, Forge, ForgeError
from forge_shared.domain.troubles import Trouble
from forge_shared.process.lifecycle import running as running_loops
from forge_shared.store.engine.queue import Queue
from forge_shared.store.engine.runner import ScriptRunner
from forge_shared.store.fleet import roster
from forge_shared.store.troubles import read_troubles
from tests.a2a.conftest import static_token
from tests.approvals.programs import BIN, finished, running
from tests.fleet.test_operations import samples
from tests.gateway.clients import AGENT_TOKEN, about, connect, texts
from tests.support.calls import TOOLS_FILE, call_of, ended, get, send, sse_frames, tool
from tests.support.fleet import Fleet
from tests.support.waiting import wait_until

WORDS = "no workers are alive"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, redis_url, slow):
    config = {
        "tools": [tool("refund"), {"name": "Bash", "external": True}],
        "auth": {"providers": [static_token("agent", AGENT_TOKEN)]},
        "gateway": {"enabled": True, "wait": "100ms"},
        "audit": {"stderr": False},
    }
    with Fleet(tmp_path_factory.mktemp("troubles"), redis_url, config, TOOLS_FILE) as started:
        yield started.start(apis=1, workers=0)


def codes(holder):
    return [trouble["code"] for trouble in holder.get("troubles", ())]


async def test_health_and_metrics_say_so_and_the_node_stays_in_service(client):
    probe = await client("")
    health, ready = await probe.get("/health"), await probe.get("/readyz")
    assert (health.status_code, health.json()["status"]) == (200, "degraded")
    assert (ready.status_code, ready.json()["status"]) == (200, "ok")
    assert codes(health.json()) == codes(ready.json()) == ["no_workers"]
    seen = await samples(probe)
    assert (seen["forge_trouble", "no_workers"], seen["forge_trouble", "memory_low"]) == (1, 0)


async def test_a_task_its_stream_and_an_approval_request_say_so(client):
    api = await client()
    task_id = await send(api, call_of("refund", amount=1))
    assert codes((await get(api, task_id))["metadata"]) == ["no_workers"]
    async with api.stream("GET", f"/tasks/{task_id}/events") as stream:
        frames = sse_frames(stream)
        first, second = await anext(frames), await anext(frames)
    assert (second["event"], second["id"]) == ("trouble", first["id"])
    assert codes(second["data"]["metadata"]) == ["no_workers"]
    asked = (await api.post("/approvals", json={"tool": "Bash"})).json()
    assert (asked["status"], codes(asked)) == ("pending", ["no_workers"])
    cancelled = await api.post(f"/tasks/{task_id}/cancel")
    assert cancelled.is_success
    assert not codes((await get(api, task_id))["metadata"])


async def test_the_client_names_the_cause_when_it_gives_up(fleet):
    url = fleet.apis[0].url
    with pytest.raises(Denied, match=WORDS):
        await Forge(url, AGENT_TOKEN, timeout=0.1).arequire("Bash", {})
    with pytest.raises(ForgeError, match=WORDS) as caught:
        await Forge(url, AGENT_TOKEN, worker_timeout=0).arequire("Bash", {})
    assert caught.value.code == "no_workers"


async def test_the_gateway_says_so(fleet):
    async with connect(fleet) as mcp:
        result = await mcp.call_tool("refund", {"amount": 2})
    assert WORDS in texts(result)[1]
    assert codes(about(result)) == ["no_workers"]


async def test_what_one_node_reports_shows_on_another_without_its_detail(fleet, client):
    probe, reported = await client(""), (Trouble("redis_disk_failing", "PRIVATE"),)
    async with fleet.store() as connection:
        other = roster.Member(id="other", role="api", config_digest="", troubles=reported)
        listing = asyncio.create_task(roster.stay_listed(connection, lambda: other))

        async def health():
            response = await probe.get("/health")
            return "redis_disk_failing" in codes(response.json()) and response.text

        assert "PRIVATE" not in await wait_until(health, what="the other node's trouble")
        listing.cancel()
        await roster.leave(connection)


async def test_waiting_callers_are_warned_and_go_on_when_a_worker_starts(fleet, client):
    env = {"FORGE_URL": fleet.apis[0].url}
    env |= {"FORGE_AGENT_TOKEN": AGENT_TOKEN, "FORGE_AUTH_TOKEN": fleet.token}
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {}}
    sending = BIN / "forge", "send", "--tool", "refund", "--args", '{"amount": 3}'
    hooking = BIN / "forge", "hook", "claude-code"
    told = []
    forge = Forge(env["FORGE_URL"], AGENT_TOKEN, on_trouble=told.append)
    asking = asyncio.create_task(forge.arequire("Bash", {"n": 1}))
    async with (
        running(*sending, env=env, cwd=fleet.folder) as sender,
        running(*hooking, env=env, stdin=json.dumps(event).encode()) as hook,
    ):
        for program in (sender, hook):
            await asyncio.wait_for(program.stderr.readuntil(WORDS.encode()), 30)
        await wait_until(lambda: told, what="the client's warning")
        await asyncio.to_thread(fleet.add_worker)
        assert [(await finished(program))[0] for program in (sender, hook)] == [0, 0]
    assert ((await asking).args, len(told)) == ({"n": 1}, 1)

    api = await client()
    await ended(api, await send(api, call_of("refund", amount=4)))
    assert (await samples(api))["forge_trouble", "no_workers"] == 0
    assert (await api.get("/health")).json()["status"] == "ok"


async def test_a_task_that_is_set_aside_and_a_policy_that_does_not_load_are_troubles(
    start_in_process,
):
    config = {"tools": [tool("refund")]}
    fleet = await start_in_process(config, TOOLS_FILE)
    api = fleet.client()
    aside = await send(api, call_of("refund", amount=1))
    (lease,) = (await Queue(ScriptRunner(fleet.connection, fleet.settings.config)).take(1)).leases
    await lease.set_aside("too new")
    other = await send(api, call_of("refund", amount=2))
    assert "tasks_set_aside" in codes((await get(api, aside))["metadata"])
    assert "tasks_set_aside" not in codes((await get(api, other))["metadata"])

    ill = roster.Member(id="i", role="worker", config_digest="", policy_problem="no such hook")
    async with running_loops(roster.stay_listed(fleet.connection, lambda: ill)):

        async def found():
            troubles = await read_troubles(fleet.connection, fleet.settings.config)
            return len(troubles) == 2 and troubles

        policy, tasks = await wait_until(found, what="both troubles")
    assert "no such hook" in str(policy)
    assert tasks == Trouble("tasks_set_aside", "tasks: 1")

    await api.post(f"/tasks/{aside}/cancel")
    assert tasks not in await read_troubles(fleet.connection, fleet.settings.config)
