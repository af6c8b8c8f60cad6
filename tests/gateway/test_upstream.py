"""Tools that live on another MCP server."""

import re

import pytest
from mcp import MCPError
from mcp.types import ElicitResult

from tests.gateway.clients import ERAS, HASTY, about, ask, connect, reaches, texts
from tests.mcp.people import Person
from tests.support.calls import approve
from tests.support.mcp_server import TEXT, Call


@pytest.fixture
async def ana(fleet, upstream):
    upstream.calls.clear()
    async with fleet.client() as api:
        yield Person(api)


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


@pytest.mark.parametrize("era", ERAS)
async def test_consent_follows_the_approval_and_the_call_still_waits_for_a_client(
    fleet, operator, upstream, idp, ana, era
):
    args, token = {"text": "hi"}, idp.token(ana.email)
    task_id = about(await ask(fleet, "mine__write", args, token=token))["task_id"]
    await approve(operator, task_id)
    async with connect(fleet, token=token, mode=era) as client:
        waiting = await client.call_tool("mine__write", args)
        assert about(waiting)["state"] == "auth-required"
        await ana.connect(re.search(r"http\S+", texts(waiting)[0])[0])
        await reaches(operator, task_id, "input-required")
        assert upstream.calls == []
        result = await client.call_tool("mine__write", args)
    assert about(result)["task_id"] == task_id
    assert upstream.calls == [Call("write", args, ana.email)]


@pytest.mark.parametrize("action", ["accept", "cancel"])
async def test_a_client_that_shows_links_is_asked_to(fleet, upstream, idp, ana, action):
    links = []

    async def show(context, params):
        links.append(params.url)
        if action == "accept":
            await ana.connect(params.url)
        return ElicitResult(action=action)

    async with connect(fleet, token=idp.token(ana.email), elicitation_callback=show) as client:
        (text,) = texts(await client.call_tool("mine__read", {}))
    (link,) = links
    assert (f"read  as {ana.email}" if action == "accept" else link) in text
    assert len(upstream.calls) == (action == "accept")
