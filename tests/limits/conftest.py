"""One real fleet, under a cap on memory and processor time."""

import resource
from pathlib import Path

import pytest

from tests.a2a.conftest import static_token
from tests.support.calls import TOOLS_FILE, gated, tool
from tests.support.fleet import Fleet
from tests.support.oidc_provider import LocalOidcProvider
from tests.support.scripted_mcp import ScriptedMcpServer, says
from tests.support.scripted_mcp import tool as mcp_tool

COSTLY_FILE = {"costly_tools.py": Path(__file__).with_name("costly_tools.py").read_text()}
MIB = 2**20
CPU_CAP_S = 120
FILTER = "args.amounts.filter(a, a > 0).size() == 5"
RULES = {
    "block": {},
    "Pay": {"when": FILTER},
    "Shell": {"when": "size(shell(args.command)) == 0"},
    "Keyed": {"grants": {"max": "1h", "key": "args.keys"}},
}
QUADRATIC = {"pattern": "q.*z|q", "action": "redact"}


def cap(pid, memory):
    resource.prlimit(pid, resource.RLIMIT_DATA, (memory, memory))
    resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_CAP_S, CPU_CAP_S))


def costly(name, **settings):
    return {"name": name, "python": f"costly_tools:{name}", **settings}


@pytest.fixture(scope="package")
def upstream():
    answers = {"say": lambda params: {"content": [says("x" * params["arguments"]["n"])]}}
    with ScriptedMcpServer([mcp_tool("say")], answers, instructions="%" * 16_385) as server:
        yield server


@pytest.fixture(scope="package")
def fleet(tmp_path_factory, redis_url, upstream, slow):
    with LocalOidcProvider(alg="ES256") as idp:
        config = {
            "tools": [
                tool("block"),
                *map(costly, ("total", "lookup", "repeat")),
                *(costly(name, timeout="20s") for name in ("pooled", "pooled_briefly")),
                costly("hang", timeout="200ms"),
                {"name": "cli_execute", "config": {"allowed_binaries": ["true"]}},
                *({"name": name, "external": True} for name in ("Pay", "Any", "Shell", "Keyed")),
            ],
            "security": gated(**RULES)
            | {"hooks": ["costly_tools:hook"], "guardrails": {"deny_output": [QUADRATIC]}},
            "auth": {
                "providers": [
                    *(static_token(name, name) for name in ("ana", "bo")),
                    {"type": "oidc", "settings": idp.settings()},
                ]
            },
            "mcp": {"servers": [upstream.entry("up")]},
            "egress": {"mode": "allowlist", "allowed_domains": ["127.0.0.1"]},
            "gateway": {"enabled": True},
            "worker": {"lease": "3s"},
            "audit": {"stderr": False},
        }
        files = TOOLS_FILE | COSTLY_FILE
        with Fleet(tmp_path_factory.mktemp("limits"), redis_url, config, files) as started:
            started.start(apis=1, workers=1)
            cap(started.apis[0].pid, 400 * MIB)
            # Each thread's stack counts as 8 MiB, though little of it is ever used.
            cap(started.workers[0].pid, 2048 * MIB)
            yield started
            assert all(member.alive for member in started.members)
