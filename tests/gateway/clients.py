"""The official MCP client, as one of the agents under test."""

from mcp import Client
from mcp.client.oauth import BearerAuth

from tests.support.waiting import wait_until

AGENT_TOKEN = "agent-token-for-the-gateway-tests"
OTHER_TOKEN = "other-token-for-the-gateway-tests"
PATIENT, HASTY = 0, 1
ERAS = ("auto", "legacy")
OLD_HEADERS = {
    "Accept": "application/json, text/event-stream",
    "Content-Type": "application/json",
    "MCP-Protocol-Version": "2025-06-18",
}


def connect(fleet, node=PATIENT, token=AGENT_TOKEN, **options):
    return Client(f"{fleet.apis[node].url}/mcp", auth=BearerAuth(token), **options)


def texts(result):
    return [block.text for block in result.content]


def about(result):
    return result.meta["forge/call"]


async def ask(fleet, tool, args, state="deferred", token=AGENT_TOKEN):
    """Repeat a call, on the node that hardly waits, until it is told of this state."""
    async with connect(fleet, HASTY, token) as client:

        async def look():
            result = await client.call_tool(tool, args)
            return about(result)["state"] == state and result

        return await wait_until(look, what=f"{state} call")


async def reaches(operator, task_id, state):
    async def look():
        task = (await operator.get(f"/tasks/{task_id}")).json()
        return task["status"]["state"] == state

    await wait_until(look, what=f"{state} task")


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
