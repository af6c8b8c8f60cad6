"""A platform for managed mode, on loopback: it is the OAuth client, and keeps the grants.

with FakePlatform(provider) as platform:
    config = {"platform": platform.block}      # with platform.env in the workers' environment
    platform.forge = (api_url, operator_token)  # to have it call POST /mcp/consent
"""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
from authlib.oauth2.rfc7636 import create_s256_code_challenge

IDENTITY = "the-agents-platform-secret"


class FakePlatform:
    def __init__(self, provider):
        self.provider = provider
        self.grants = {}
        """Access tokens by (subject, server). The agent's own have no subject."""
        self.requests = []
        """(path, body, headers) of each request from Forge."""
        self.overrides = {}
        """A (status, body) to give in place of a path's real answer."""
        self.forge = None
        self._flows = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.platform = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"PLATFORM_SECRET": IDENTITY}
        self.block = {
            "token_endpoint": f"{self.url}/token",
            "authorize_endpoint": f"{self.url}/authorize",
            "agent_identity": "${PLATFORM_SECRET}",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def grant(self, subject, server):
        token = self.grants[subject, server] = secrets.token_urlsafe()
        self.provider.access[token] = subject or "agent"
        self.provider.issued.append(token)

    def asked(self, path, subject):
        return [b for p, b, _ in self.requests if p == path and b.get("subject") == subject]

    def answer_forge(self, path, body, headers):
        self.requests.append((path, body, headers))
        pair = body.get("subject"), body["server"]
        if headers.get("Authorization") != f"Bearer {IDENTITY}":
            return 401, {}
        if path in self.overrides:
            return self.overrides[path]
        if path == "/authorize":
            return 200, {"authorize_url": self._begin(pair)}
        token = self.grants.get(pair)
        return (200, {"access_token": token, "expires_in": 300}) if token else (404, {})

    def finish(self, query):
        (subject, server), verifier = self._flows.pop(query["state"])
        form = {"grant_type": "authorization_code", "code": query["code"], **self._client}
        tokens = httpx2.post(
            f"{self.provider.issuer}/token", data=form | {"code_verifier": verifier}
        )
        self.grants[subject, server] = tokens.json()["access_token"]
        if self.forge:
            url, token = self.forge
            httpx2.post(
                f"{url}/mcp/consent",
                json={"subject": subject, "server": server, "granted": True},
                headers={"Authorization": f"Bearer {token}"},
            )

    @property
    def _client(self):
        return {"client_id": "platform", "redirect_uri": f"{self.url}/callback"}

    def _begin(self, pair):
        state, verifier = secrets.token_urlsafe(), secrets.token_urlsafe()
        self._flows[state] = pair, verifier
        pkce = {
            "code_challenge": create_s256_code_challenge(verifier),
            "code_challenge_method": "S256",
        }
        query = {"response_type": "code", "state": state, **self._client, **pkce}
        return f"{self.provider.issuer}/authorize?{urlencode(query)}"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.platform.answer_forge(self.path, body, self.headers)
        self._send(status, "application/json", json.dumps(answer))

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path != "/callback":
            return self._send(404, "text/plain", "")
        self.server.platform.finish(dict(parse_qsl(url.query)))
        return self._send(200, "text/html", "<title>Connected</title><h1>Connected</h1>")

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
