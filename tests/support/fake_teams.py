"""Microsoft's login, signing keys and Bot Connector on loopback, and people who click cards."""

import copy
import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

from joserfc import jwt

from tests.support.oidc_provider import new_key

TENANT = "7e000000-0000-4000-8000-000000000001"
CLIENT_ID = "c1000000-0000-4000-8000-000000000002"
SECRET = "fake-teams-client-secret"
CHANNEL = "19:oncall@thread.tacv2"
MAX_MESSAGE_BYTES = 100_000


class FakeTeams:
    def __init__(self):
        self.conversations = {CHANNEL}
        self.members = {}
        """What a member lookup gives beyond the ids, by user."""
        self.messages = []
        """What the bot sent, as it now reads."""
        self.failures = []
        """A (status, headers) for each of the next new messages."""
        self.violations = []
        self.down = False
        self.attempts = []
        """When each new message was tried."""
        self.key_fetches = 0
        self.keys_may_answer = threading.Event()
        self.keys_may_answer.set()
        self._key = new_key()
        self._ids = itertools.count(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._bot_token = self.token(aud="https://api.botframework.com")
        self.env = {
            "MSTEAMS_TENANT_ID": TENANT,
            "MSTEAMS_CLIENT_ID": CLIENT_ID,
            "MSTEAMS_CLIENT_SECRET": SECRET,
            "MSTEAMS_SERVICE_URL": self.url,
            "MSTEAMS_LOGIN_URL": self.url,
            "MSTEAMS_OPENID_URL": f"{self.url}/openidconfiguration",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.keys_may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    def token(self, key=None, **claims):
        """What the Bot Connector sends with an activity."""
        usual = {
            "iss": "https://api.botframework.com",
            "aud": CLIENT_ID,
            "serviceurl": self.url,
            "exp": int(time.time()) + 3600,
        }
        return jwt.encode({"alg": "RS256", "kid": self._key.kid}, usual | claims, key or self._key)

    def click_by(self, user, message, title, tenant=TENANT, **inputs):
        action = actions(message)[title]
        return {
            "type": "invoke",
            "name": "adaptiveCard/action",
            "id": f"f:{next(self._ids)}",
            "channelId": "msteams",
            "serviceUrl": self.url,
            "from": {"id": f"29:{user}", "aadObjectId": f"aad-{user}", "name": user},
            "recipient": {"id": f"28:{CLIENT_ID}"},
            "conversation": {
                "id": f"{message['conversation']};messageid={message['id']}",
                "tenantId": tenant,
            },
            "replyToId": message["id"],
            "value": {"action": action | {"data": action["data"] | inputs}, "trigger": "manual"},
        }

    def showing(self, text):
        return [message for message in self.messages if text in text_of(message)]

    def answer(self, method, path, bearer, body):
        match method, [unquote(part) for part in path.strip("/").split("/")]:
            case "GET", ["keys"]:
                self.key_fetches += 1
                self.keys_may_answer.wait()
                return 200, {"keys": [self._key.as_dict(private=False, use="sig")]}, {}
            case "POST", [tenant, "oauth2", "v2.0", "token"]:
                form = dict(parse_qsl(body.decode()))
                if (tenant, form["client_id"], form["client_secret"]) != (
                    TENANT,
                    CLIENT_ID,
                    SECRET,
                ):
                    return 401, {"error": "invalid_client"}, {}
                return 200, {"access_token": self._bot_token, "expires_in": 3600}, {}
            case _ if bearer != f"Bearer {self._bot_token}":
                return _error(401, "Unauthorized")
            case _, ["v3", "conversations", conversation, *rest]:
                return self._connector(method, conversation, rest, body)
        return _error(404, "NotFound")

    def _connector(self, method, conversation, rest, body):
        conversation, _, under = conversation.partition(";messageid=")
        if conversation not in self.conversations:
            return _error(403, "BotNotInConversationRoster")
        if rest[0].startswith("pagedMembers"):
            return 200, {"members": []}, {}
        if rest[0] == "members":
            user = rest[1].removeprefix("29:")
            if user not in self.members:
                return _error(404, "MemberNotFoundInConversation")
            ids = {"id": rest[1], "aadObjectId": f"aad-{user}", "tenantId": TENANT}
            return 200, ids | {"name": user, "userRole": "user"} | self.members[user], {}
        return self._write(method, conversation, under, rest, body)

    def _write(self, method, conversation, under, rest, body):
        if method == "POST":
            self.attempts.append(time.monotonic())
        if self.down:
            return _error(503, "ServiceUnavailable")
        if self.failures and method == "POST":
            status, headers = self.failures.pop(0)
            return status, {"error": {"code": "Failed"}}, headers
        activity = json.loads(body)
        if len(json.dumps(activity, ensure_ascii=False).encode("utf-16-le")) > MAX_MESSAGE_BYTES:
            self.violations.append("MessageSizeTooBig")
            return _error(413, "MessageSizeTooBig")
        cards = [attachment["content"] for attachment in activity.get("attachments", [])]
        content = {"card": cards[0] if cards else {}, "text": activity.get("text", "")}
        if method == "POST":
            message = {"id": str(next(self._ids)), "conversation": conversation, **content}
            self.messages.append(message | {"under": under})
            return 201, {"id": message["id"]}, {}
        for message in self.messages:
            if message["id"] == rest[1]:
                message.update(content)
                return 200, {"id": message["id"]}, {}
        return _error(404, "ActivityNotFoundInConversation")


def elements(value, *types):
    if isinstance(value, dict):
        if value.get("type") in types:
            yield value
        value = list(value.values())
    for child in value if isinstance(value, list) else ():
        yield from elements(child, *types)


def text_of(message):
    blocks = elements(message["card"], "RichTextBlock")
    lines = ["".join(run["text"] for run in block["inlines"]) for block in blocks]
    return "\n".join(filter(None, [live_text_of(message), *lines]))


def live_text_of(message):
    """What Teams would read as Markdown, or would replace."""
    marked_up = [block["text"] for block in elements(message["card"], "TextBlock")]
    runs = [run["text"] for run in elements(message["card"], "TextRun")]
    replaced = [text for text in runs if "{{DATE(" in text or "{{TIME(" in text]
    return "".join([message["text"], *marked_up, *replaced])


def actions(message):
    found = elements(message["card"], "Action.Execute", "Action.OpenUrl")
    return {action["title"]: copy.deepcopy(action) for action in found}


def _error(status, code):
    return status, {"error": {"code": code}}, {}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer, headers = self.server.fake.answer(
            self.command, self.path, self.headers.get("Authorization"), body
        )
        data = json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = _serve  # noqa: N815

    def log_message(self, *_):
        pass
