import json
import secrets

import pytest

from tests.a2a.conftest import HOOKS, lone_node, static_token  # noqa: F401
from tests.gateway.clients import AGENT_TOKEN, OTHER_TOKEN, PATIENT
from tests.mcp.people import SECRET_KEY, start_behind_one_address
from tests.support.calls import TOOLS_FILE, gated, tool
from tests.support.fleet import Fleet
from tests.support.mcp_server import LocalMcpServer
from tests.support.oauth_provider import LocalOAuthProvider
from tests.support.oidc_provider import LocalOidcProvider


@pytest.fixture(scope="package")
def idp():
    with LocalOidcProvider(alg="ES256") as provider:
        yield provider


@pytest.fixture(scope="package")
def upstream():
    """It knows the fleet's own token, and those that its provider gives to users."""
    with LocalOAuthProvider() as provider:
        provider.access["fleet-token"] = "fleet"
        with LocalMcpServer(provider.access, issuer=provider.issuer) as server:
            yield server


@pytest.fixture(scope="package")
def fleet(tmp_path_factory, redis_url, idp, upstream, slow):
    """One node that waits as long as usual, and one that hardly waits."""
    providers = [static_token("agent", AGENT_TOKEN), static_token("other", OTHER_TOKEN)]
    servers = [
        upstream.entry("notes", auth={"type": "bearer", "token_env": "NOTES"}),
        upstream.entry("mine", auth={"type": "user", "issuer": upstream.issuer}),
    ]
    config = {
        "direct_calls": False,
        "tools": [tool("refund"), tool("note"), tool("linger"), {"name": "Bash", "external": True}],
        "security": gated(
            refund={"editable": True, "redact": ["card"]}, notes__write={}, mine__write={}
        )
        | {"hooks": ["hooks:hold"]},
        "auth": {"providers": [*providers, {"type": "oidc", "settings": idp.settings()}]},
        "gateway": {"enabled": True},
        "mcp": {"servers": servers},
        "egress": {"mode": "allowlist", "allowed_domains": ["127.0.0.1"]},
    }
    files, env = TOOLS_FILE | {"hooks.py": HOOKS}, SECRET_KEY | {"NOTES": "fleet-token"}
    with Fleet(tmp_path_factory.mktemp("gateway"), redis_url, config, files, env) as started:
        start_behind_one_address(started)
        hasty = started.config | {"gateway": {"enabled": True, "wait": "100ms"}}
        (started.folder / "forge.yaml").write_text(json.dumps(hasty))
        started.add_api()
        (started.folder / "forge.yaml").write_text(json.dumps(started.config))
        yield started


@pytest.fixture
async def operator(fleet):
    async with fleet.client(PATIENT) as client:
        yield client


@pytest.fixture
def refund():
    """Arguments that no other test uses."""
    return {"amount": 250, "card": secrets.token_hex(4)}
