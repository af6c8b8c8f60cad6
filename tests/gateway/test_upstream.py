"""Tools that live on another MCP server."""

import pytest
from mcp import MCPError

from tests.gateway.clients import ERAS, HASTY, about, ask, connect, reaches, texts
from tests.support.calls import approve
from tests.support.mcp_server import TEXT, Call


async def test_they_are_listed_with_their_own_schemas(fleet):
    async with connect(fleet, HASTY) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert tools["notes__write"].input_schema == TEXT


@pytest.mark.parametrize("era", ERAS)
async def test_a_client_times_out_and_retries_after_the_approval(fleet, operator, upstream, era):
    args = {"text": era}
    upstream.calls.clear()
    async with connect(fleet, mode=era) as client:
        with pytest.raises(MCPError, match="imed out"):
            await client.call_tool("notes__write", args, read_timeout_seconds=0.3)
        task_id = about(await ask(fleet, "notes__write", args))["task_id"]
        await approve(operator, task_id)
        await reaches(operator, task_id, "input-required")
        assert upstream.calls == []
        result = await client.call_tool("notes__write", args)
    assert texts(result) == [f"write {era} as fleet"]
    assert upstream.calls == [Call("write", args, "fleet")]
