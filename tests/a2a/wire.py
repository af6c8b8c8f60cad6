"""A2A requests written by hand, for what an official client would not send."""

import secrets

AGENT_TOKEN = "agent-token-for-the-a2a-tests"
OTHER_TOKEN = "other-token-for-the-a2a-tests"
PAUSE = "urn:forge:a2a:pause:v1"


def message(*parts, **fields):
    return {"messageId": secrets.token_hex(8), "role": "ROLE_USER", "parts": parts, **fields}


def call(name, /, **args):
    return {"data": {"tool": name, "args": args}}


def old_message(*parts):
    return {"messageId": secrets.token_hex(8), "role": "user", "parts": parts}


async def post(api, method, params, version="1.0"):
    body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
    return await api.post("/a2a", json=body, headers={"A2A-Version": version})


async def rpc(api, method, **params):
    reply = (await post(api, method, params)).json()
    assert "result" in reply, reply
    return reply["result"]


async def refusal(api, method, **params):
    reply = (await post(api, method, params)).json()
    assert reply["id"] == 7
    return reply["error"]


async def send(api, *parts, configuration=None, **fields):
    params = {"message": message(*parts, **fields), "configuration": configuration or {}}
    return (await rpc(api, "SendMessage", **params))["task"]


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


async def start(api, *parts, **configuration):
    return await send(api, *parts, configuration={"returnImmediately": True, **configuration})
