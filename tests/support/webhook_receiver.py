"""Another system's endpoint on loopback, which checks signatures with the reference library."""

import base64
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks.webhooks import Webhook, WebhookVerificationError

SECRET = "whsec_" + base64.b64encode(b"the receiver's secret in the tests").decode()


class WebhookReceiver:
    def __init__(self):
        self.events = []
        """Each accepted payload, with its `path` and `id`."""
        self.refused = []
        """The same, for those that got one of the `failures` or met an outage."""
        self.failures = []
        """A (status, headers) for each of the next requests."""
        self.down = False
        self.attempts = []
        self.violations = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, headers, body):
        try:
            event = Webhook(SECRET).verify(body, headers)
        except WebhookVerificationError as error:
            self.violations.append(str(error))
            return 401, {}
        event |= {"path": path, "id": headers["webhook-id"]}
        if event["type"] == "deferral.pending":
            self.attempts.append(time.monotonic())
        if self.down or (self.failures and event["type"] == "deferral.pending"):
            self.refused.append(event)
            return (503, {}) if self.down else self.failures.pop(0)
        self.events.append(event)
        return 204, {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, headers = self.server.receiver.answer(self.path, dict(self.headers), body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
