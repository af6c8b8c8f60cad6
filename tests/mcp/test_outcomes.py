"""Which answers to a call show that it did not take effect, and which leave that unknown."""

import json
import sys
from functools import partial

import httpx2
import pytest

from forge_shared.config.load import load_settings
from forge_worker.mcp import transports
from forge_worker.mcp.replies import MAX_REPLY_BYTES, bounded_client
from forge_worker.mcp.tool import McpTool
from forge_worker.mcp.upstream import Upstream
from forge_worker.tools.base import CutShort, ToolError, ToolSpec

CACHING = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
RESULTS = {
    "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {}, **CACHING},
    "tools/list": {"tools": [{"name": "write", "inputSchema": {"type": "object"}}], **CACHING},
}
ANOTHER_ROUND = {"result": {"resultType": "input_required", "requestState": "half done"}}
TOOL_ERROR = {"result": {"resultType": "complete", "content": [], "isError": True}}
CHILD = f"""
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/call":
        reply = request["params"]["arguments"]["replies"]["requestState" in request["params"]]
    else:
        reply = dict(result={RESULTS}[request["method"]])
    print(json.dumps(dict(reply, jsonrpc="2.0", id=request["id"])), flush=True)
"""


def error(code):
    return {"error": {"code": code, "message": "no"}}


def raw(content_type, body):
    return 200, body, {"Content-Type": content_type}


@pytest.fixture
def tool_on(tmp_path):
    def load(**server):
        mcp = {"servers": [{"name": "notes", "tools": {"allow": ["*"]}, **server}]}
        config = {"agent_id": "a", "version": "1.0.0", "mcp": mcp}
        (tmp_path / "forge.yaml").write_text(json.dumps(config))
        (tmp_path / "workspace").mkdir()
        settings = load_settings(tmp_path / "forge.yaml", {})
        upstream = Upstream(settings.config.mcp.servers[0], settings, None)
        return McpTool(upstream, "write", ToolSpec("notes__write", "", {}), 0)

    return load


async def outcome_of(tool, **args):
    with pytest.raises(ToolError) as failure:
        await tool.run(args, None, [].append)
    is_unknown = isinstance(failure.value, CutShort)
    assert ("may have taken effect" in str(failure.value)) == is_unknown
    assert "not sent" not in str(failure.value)
    return "unknown" if is_unknown else "failed"


UNKNOWN = {
    **{f"HTTP {status}": [(status, "")] for status in (202, 408, 499, 500, 502, 503, 504)},
    "see other": [(303, "", {"Location": "/done"})],
    "a web page": [raw("text/html", "<p>")],
    "broken JSON": [raw("application/json", "{")],
    "a broken event": [raw("text/event-stream", "data: {\n\n")],
    "an oversized event": [raw("text/event-stream", f"data: {'x' * MAX_REPLY_BYTES}\n\n")],
    "not a result": [(200, {"result": {"content": 5}})],
    "an internal error": [(200, error(-32603))],
    "a gateway's time-out": [(200, error(-32001))],
    "a 500 that blames the arguments": [(500, error(-32602))],
    "a second round refused": [(200, ANOTHER_ROUND), (403, "")],
    "a second round invalid": [(200, ANOTHER_ROUND), (200, error(-32602))],
}
FAILED = {
    **{f"HTTP {status}": [(status, "")] for status in (400, 403, 404, 413, 429)},
    "the tool's own error": [(200, TOOL_ERROR)],
    "invalid arguments": [(200, error(-32602))],
    "no such method": [(200, error(-32601))],
    "refused after a redirect": [(307, "", {"Location": "/mcp/"}), (403, "")],
    "refused after a new listing": [(400, error(-32020)), (403, "")],
}


def serve(monkeypatch, results, replies):
    """Calls use up `replies`. Other methods get their `results`."""

    def answer(request):
        asked = json.loads(request.content)
        result = results.get(asked["method"])
        if not result and asked["method"] != "tools/call":
            return httpx2.Response(400 if "id" in asked else 202)
        status, body, *headers = (200, {"result": result}) if result else replies.pop(0)
        if isinstance(body, dict):
            return httpx2.Response(status, json={"jsonrpc": "2.0", "id": asked["id"], **body})
        return httpx2.Response(status, content=body, headers=dict(*headers))

    client = partial(bounded_client, transport=httpx2.MockTransport(answer))
    monkeypatch.setattr(transports, "bounded_client", client)


@pytest.mark.parametrize("case", UNKNOWN | FAILED)
async def test_only_a_refusal_or_the_tools_own_error_is_a_failure(tool_on, monkeypatch, case):
    replies = list((UNKNOWN | FAILED)[case])
    serve(monkeypatch, RESULTS, replies)
    outcome = await outcome_of(tool_on(url="https://notes.test/mcp"))
    assert (outcome, replies) == ("unknown" if case in UNKNOWN else "failed", [])


@pytest.mark.parametrize("reply", [(403, ""), (200, error(-32602))])
async def test_an_older_servers_handshake_is_not_taken_for_the_call(tool_on, monkeypatch, reply):
    about = {"name": "notes", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about}
    serve(monkeypatch, {"initialize": hello}, [reply])
    assert await outcome_of(tool_on(url="https://notes.test/mcp")) == "failed"


async def test_the_same_holds_for_a_child_process(tool_on):
    tool = tool_on(transport="stdio", command=sys.executable, args=["-Sc", CHILD])
    try:
        assert await outcome_of(tool, replies=[error(-32603)]) == "unknown"
        assert await outcome_of(tool, replies=[ANOTHER_ROUND, error(-32602)]) == "unknown"
        assert await outcome_of(tool, replies=[error(-32602)]) == "failed"
        assert await outcome_of(tool, replies=[ANOTHER_ROUND, TOOL_ERROR]) == "failed"
    finally:
        await tool.upstream.close()
