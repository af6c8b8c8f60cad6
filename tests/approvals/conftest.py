"""One fleet for the approval API, the Python client, the framework examples and the hook."""

import socket

import pytest

from tests.support.calls import TOOLS_FILE, gated, tool
from tests.support.fleet import Fleet

HOOKS = """
from pathlib import Path

from forge_worker.hooks import Defer, Deny, Modify, ToolCall

def house_rules(call: ToolCall):
    if Path(__file__).with_name(f"deny-{call.task_id}").exists():
        return Deny("no longer")
    if Path(__file__).with_name(f"defer-{call.task_id}").exists():
        return Defer(approvers=["ana@corp.com"])
    command = str(call.args.get("command"))
    if "forbidden" in command:
        return Deny("not in this house")
    if "misspelt" in command:
        return Modify(args=call.args | {"command": command.replace("misspelt", "corrected")})
"""
SHELLS = "Bash", "run_shell_command", "Shell", "bash"
WRITES = {
    "Write": "file_path",
    "write_file": "file_path",
    "create": "path",
    "apply_patch": "command",
}
RULES = {
    "refund": {"when": "args.amount > 100", "editable": True, "redact": ["card"]},
    **{
        name: {"when": f"args.{argument}.contains('risky')", "editable": True}
        for name, argument in (dict.fromkeys(SHELLS, "command") | WRITES).items()
    },
    "listed": {"approvers": ["ana@corp.com"]},
    "hasty": {"timeout": "200ms"},
}


def token_for(name, **identity):
    return {"type": "static_token", "name": name, "settings": {"token": name, "identity": identity}}


CONFIG = {
    "tools": [*({"name": name, "external": True} for name in (*RULES, "sealed")), tool("note")],
    "auth": {
        "providers": [
            token_for("agent"),
            token_for("rival"),
            token_for("ana", email="ana@corp.com"),
        ]
    },
    "security": gated(**RULES, note={"when": "args.text == 'gated'"})
    | {"hooks": ["hooks:house_rules"], "step_up": {"enabled": True, "tools": {"sealed": "mfa"}}},
    "worker": {"hold": "50ms"},
    "audit": {"stderr": False},
}
FILES = TOOLS_FILE | {"hooks.py": HOOKS}


@pytest.fixture(scope="package")
def fleet(tmp_path_factory, redis_url, slow):
    with Fleet(tmp_path_factory.mktemp("approvals"), redis_url, CONFIG, FILES) as started:
        yield started.start(apis=2, workers=1)


@pytest.fixture
async def agent(client):
    return await client("agent")


@pytest.fixture(autouse=True)
def nothing_left_pending(request):
    if "fleet" in request.fixturenames:
        request.getfixturevalue("operator")


@pytest.fixture
async def operator(client):
    """On the other node. It cancels what a test leaves pending, so each starts with nothing."""
    api = await client(node=1)
    yield api
    for deferral in (await api.get("/deferrals")).json()["deferrals"]:
        await api.post(f"/tasks/{deferral['task_id']}/cancel")


@pytest.fixture
async def later(fleet):
    """`await later(approval, policy)`: it was cleared a minute ago, and policy now says this."""
    async with fleet.store() as connection:

        async def age(approval, policy="allow"):
            (fleet.folder / f"{policy}-{approval['id']}").touch()
            task = connection.keys.of("task", approval["id"])
            await connection.command("HINCRBY", task, "side_at", -60_000)

        yield age


@pytest.fixture
def agent_env(fleet):
    """All that an agent's process is given."""
    return {"FORGE_URL": fleet.apis[0].url, "FORGE_AGENT_TOKEN": "agent"}


@pytest.fixture
def dead_url():
    """A port that this test holds, and that refuses connections."""
    with socket.socket() as question:
        question.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{question.getsockname()[1]}"
