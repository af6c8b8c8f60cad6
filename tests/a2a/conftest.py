import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from forge_api.auth.authenticator import Authenticator
from forge_api.core.node import Node
from forge_api.protocols import a2a, gateway
from forge_api.server.app import build_app
from forge_shared.config.load import load_settings
from tests.a2a.wire import AGENT_TOKEN, OTHER_TOKEN
from tests.support.calls import TOOLS_FILE, gated, tool
from tests.support.fleet import Fleet

HOOKS = """
from forge_worker.hooks import Defer, ToolOutput

def hold(output: ToolOutput):
    return Defer(context=output.text) if "noted salary" in output.text else None
"""


def static_token(name, token):
    identity = {"userid": name, "email": f"{name}@corp.test"}
    return {
        "type": "static_token",
        "name": name,
        "settings": {"token": token, "identity": identity},
    }


@pytest.fixture(scope="package")
def fleet(tmp_path_factory, redis_url, slow):
    config = {
        "tools": [tool("refund"), tool("note"), tool("linger")],
        "security": gated(refund={"redact": ["card"]}) | {"hooks": ["hooks:hold"]},
        "auth": {
            "providers": [static_token("agent", AGENT_TOKEN), static_token("other", OTHER_TOKEN)]
        },
        "egress": {"mode": "allowlist", "allowed_domains": ["127.0.0.1"]},
    }
    files, env = TOOLS_FILE | {"hooks.py": HOOKS}, {"FORGE_SECRET_KEY": secrets.token_hex(16)}
    with Fleet(tmp_path_factory.mktemp("a2a"), redis_url, config, files, env) as started:
        yield started.start(apis=2, workers=1)


@pytest.fixture
async def agent(fleet):
    async with fleet.client(0, AGENT_TOKEN) as client:
        client.headers["A2A-Version"] = "1.0"
        yield client


@pytest.fixture
async def operator(fleet):
    """On the other node."""
    async with fleet.client(1) as client:
        yield client


@pytest.fixture
def webhook():
    """Keeps each post in `heard`, and answers with the next of `statuses`, or else 200."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()
            server.heard.append((self.path, self.headers, body))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.heard, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def lone_node(tmp_path, connection, agent_id):
    """Makes a node in this process, with no worker, and a client of it."""

    def make(connection=connection, **config):
        path = tmp_path / "forge.yaml"
        (tmp_path / "agent_tools.py").write_text(TOOLS_FILE["agent_tools.py"])
        basics = {"agent_id": agent_id, "version": "1.0.0", "tools": [tool("note")]}
        path.write_text(json.dumps(basics | config))
        settings = load_settings(path, {})
        authenticator = Authenticator(settings, runtime_token=AGENT_TOKEN, no_auth=False)
        node = Node(settings, connection, authenticator)
        node.runner.is_ready = True
        node.checked.set()
        features = [a2a.feature(node), gateway.feature(node)]
        client = httpx2.AsyncClient(
            transport=httpx2.ASGITransport(build_app(node, features)),
            base_url="http://node.test",
            headers={"Authorization": f"Bearer {AGENT_TOKEN}", "A2A-Version": "1.0"},
        )
        return node, client

    return make
