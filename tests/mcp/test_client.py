"""Servers whose token, if any, is the agent's own."""

import gzip
import json

import httpx2
import pytest
from starlette.responses import Response

from forge_cli.local.fleet import MemberFailed
from forge_shared.store.fleet import roster
from forge_worker.mcp.replies import MAX_REPLY_BYTES, UnreadReply, bounded_client
from tests.support.calls import (
    approve,
    audit_trail,
    call_of,
    decide,
    ended,
    gated,
    paused,
    send,
    status_text,
)
from tests.support.fleet import Fleet
from tests.support.mcp_server import TEXT, Call, LocalMcpServer
from tests.support.waiting import wait_until

TOKEN = "the-agents-own-token"
BEARER = {"type": "bearer", "token_env": "NOTES_TOKEN"}


@pytest.fixture(scope="module")
def notes():
    with LocalMcpServer({TOKEN: "agent"}) as server:
        server.tools |= {"dotted.name": server.tools["read"], "x" * 60: server.tools["read"]}
        words = {"type": "string", "pattern": r"^(\w+\s?)*$"}
        properties = {"text": words, "more": {"$ref": f"{server.url}/schema.json"}}
        server.tools["odd"] = "Has an awkward schema.", {"type": "object", "properties": properties}
        closed = TEXT | {"additionalProperties": False}
        server.tools["write"] = "Writes a note.", closed
        yield server


@pytest.fixture(scope="module")
def late():
    with LocalMcpServer() as server:
        server.down = True
        yield server


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, redis_url, notes, late, slow):
    servers = [
        notes.entry("notes", auth=BEARER, required=True),
        notes.entry("slow", auth=BEARER, tools={"allow": ["hang"]}, call_timeout="3s"),
        notes.entry(
            "few", auth=BEARER | {"type": "static"}, tools={"allow": ["*"], "deny": ["write"]}
        ),
        notes.entry("unset", auth={"type": "bearer", "token_env": "UNSET_TOKEN"}),
        notes.entry("typo", auth=BEARER),
        notes.entry("slip", auth=BEARER, tools={"allow": ["*"], "deny": ["wirte"]}),
        notes.entry("blur", auth=BEARER),
        {"name": "gone", "transport": "stdio", "command": "no-such", "tools": {"allow": ["*"]}},
        late.entry("late", tools={"allow": ["read"]}),
    ]
    config = {
        "mcp": {"servers": servers},
        "security": gated(
            notes__write={},
            slow__hang={},
            few__odd={},
            notes__odd={"editable": True},
            typo__wirte={},
            blur__write={"redact": ["txet"]},
        ),
    }
    folder = tmp_path_factory.mktemp("client")
    with Fleet(folder, redis_url, config, env={"NOTES_TOKEN": TOKEN}) as started:
        yield started.start(apis=1, workers=1)


@pytest.fixture
async def api(fleet, notes):
    notes.calls.clear()
    async with fleet.client() as client:
        yield client


async def answer(api, tool, **args):
    return status_text(await ended(api, await send(api, call_of(tool, **args))))


async def offered(fleet):
    async with fleet.store() as connection:
        return {tool.name: tool for tool in await roster.offered_tools(connection)}


async def test_a_gated_tool_runs_once_and_only_after_approval(api, notes):
    task_id = await send(api, call_of("notes__write", text="hi"))
    await paused(api, task_id)
    assert notes.calls == []

    await approve(api, task_id)

    assert status_text(await ended(api, task_id)) == "write hi as agent"
    assert notes.calls == [Call("write", {"text": "hi"}, "agent")]
    (line,) = await wait_until(lambda: audit_trail(api, task_id, "mcp_tool_result"), what="audit")
    assert line["fields"].items() >= {"server": "notes", "tool": "write", "ok": True}.items()


async def test_a_server_that_speaks_only_the_older_protocol_works(api, notes, monkeypatch):
    monkeypatch.setattr(notes, "handshake_only", True)
    assert await answer(api, "notes__read") == "read  as agent"
    assert len(notes.calls) == 1


async def test_a_rejected_call_never_reaches_the_server(api, notes):
    task_id = await send(api, call_of("notes__write", text="no"))
    await paused(api, task_id)
    await decide(api, task_id, "reject")
    assert (await ended(api, task_id))["status"]["state"] == "failed"
    assert notes.calls == []


async def test_nobody_is_asked_about_arguments_that_the_schema_refuses(api):
    assert "invalid arguments at $.text" in await answer(api, "notes__write", text=5)


async def test_an_address_in_a_servers_schema_is_never_fetched(api, notes):
    task_id = await send(api, call_of("notes__odd", text="a", more=1))
    await paused(api, task_id)

    edit = await decide(api, task_id, args={"text": "b", "more": 2})

    assert notes.paths == {"/mcp"}
    assert edit.status_code == 200
    assert status_text(await ended(api, task_id)) == "odd b as agent"


async def test_a_pattern_that_would_backtrack_for_ever_stalls_no_worker_or_api_node(api):
    sentence = "please " * 20 + "now!"
    assert "invalid arguments at $.text" in await answer(api, "notes__odd", text=sentence)

    task_id = await send(api, call_of("notes__odd", text="fine"))
    await paused(api, task_id)
    edit = await decide(api, task_id, args={"text": sentence})
    assert (edit.status_code, edit.json()["code"]) == (400, "invalid_args")


async def test_the_fleet_lists_the_allowed_tools_by_names_that_models_take(fleet):
    tools = await offered(fleet)
    few = {name for name in tools if name.startswith(("few__", "typo__", "unset__"))}
    plain = {"few__read", "few__fail", "few__hang", "few__picture", "few__odd"}
    assert {name[:-9] for name in few - plain} == {"few__dotted_name", "few__" + "x" * 50}
    assert plain < few
    assert tools["notes__write"].input_schema["required"] == ["text"]


async def test_a_denied_tool_cannot_be_named(api):
    body = {"task": {"id": "denied", "message": call_of("few__write", text="x")}}
    assert (await api.post("/tasks/send", json=body)).json()["code"] == "unknown_tool"


@pytest.mark.parametrize(
    ("server", "meant"), [("typo", "typo__write"), ("slip", "write"), ("blur", "text")]
)
async def test_a_misspelt_rule_denial_or_redaction_withholds_the_servers_tools(
    api, notes, server, meant
):
    assert f'did you mean "{meant}"?' in await answer(api, f"{server}__write", text="x")
    assert notes.calls == []


async def test_a_missing_token_or_program_is_named(api):
    assert "No such file or directory: 'no-such'" in await answer(api, "gone__read")
    assert "UNSET_TOKEN is not set" in await answer(api, "unset__read")


async def test_a_server_that_is_down_degrades_only_its_own_tools_until_it_is_back(api, fleet, late):
    assert 'the MCP server "late" is unavailable' in await answer(api, "late__read")
    assert await answer(api, "few__read") == "read  as agent"

    late.down = False
    assert await answer(api, "late__read") == "read  as None"
    assert "late__read" in await offered(fleet)

    late.down = True
    assert (await answer(api, "late__read")).endswith("(HTTP 503); the call was not sent")


async def test_a_call_that_times_out_is_not_sent_again(api, notes):
    task_id = await send(api, call_of("slow__hang"))
    deferral = await approve(api, task_id)
    text = status_text(await ended(api, task_id))
    assert text.endswith("no answer within 3s; the call was sent, and may have taken effect")
    assert notes.calls == [Call("hang", {}, "agent")]
    assert (await api.get(f"/deferrals/{deferral['id']}")).json()["outcome"] == "unknown"


async def test_a_proxys_error_is_recorded_as_an_unknown_outcome(api, notes):
    notes.call_replies.append(Response("Bad Gateway", 502))
    task_id = await send(api, call_of("few__odd"))
    deferral = await approve(api, task_id)
    text = status_text(await ended(api, task_id))
    assert text.endswith("(HTTP 502); the call was sent, and may have taken effect")
    assert (await api.get(f"/deferrals/{deferral['id']}")).json()["outcome"] == "unknown"


async def test_an_error_result_fails_the_call_without_quoting_the_token(api):
    task = await ended(api, await send(api, call_of("notes__fail")))
    assert task["status"]["state"] == "failed"
    assert status_text(task).endswith("no luck with Bearer [token]")
    assert TOKEN not in json.dumps(task)


async def test_a_task_has_the_text_of_a_result_and_names_its_image(api):
    text = await answer(api, "notes__picture")
    assert text == "[image type/image/png]\n" + "é" * 70_000


@pytest.mark.parametrize("handshake_only", [False, True], ids=["json", "event stream"])
async def test_a_reply_is_read_up_to_a_limit_and_no_further(
    api, notes, monkeypatch, handshake_only
):
    monkeypatch.setattr(notes, "handshake_only", handshake_only)
    assert (await answer(api, "few__read", size=2_000_000)).endswith("x\n[truncated]")

    text = await answer(api, "few__read", size=MAX_REPLY_BYTES)

    assert str(MAX_REPLY_BYTES) in text
    assert text.endswith("the call was sent, and may have taken effect")
    assert len(notes.calls) == 2


async def test_a_compressed_reply_cannot_slip_under_the_limit():
    def answer(request):
        assert request.headers["Accept-Encoding"] == "identity"
        body = httpx2.ByteStream(gzip.compress(b"{}"))
        return httpx2.Response(200, headers={"Content-Encoding": "gzip"}, stream=body)

    async with bounded_client(transport=httpx2.MockTransport(answer)) as http:
        with pytest.raises(UnreadReply, match="compressed"):
            await http.post("https://notes.test/mcp")


async def test_a_worker_does_not_start_without_a_required_server(fleet, api):
    with pytest.raises(MemberFailed, match=r'required MCP server "notes".*HTTP 401'):
        fleet.add_worker({"NOTES_TOKEN": "wrong"})

    async def audited():
        lines = (await api.get("/audit", params={"limit": 1000})).json()["lines"]
        return [json.loads(line)["fields"] for line in lines if "mcp_server_failed" in line]

    (fields,) = await wait_until(audited, what="the audit line")
    assert (fields["name"], "HTTP 401" in fields["reason"]) == ("notes", True)
