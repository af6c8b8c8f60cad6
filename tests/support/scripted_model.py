"""A model server on loopback that speaks OpenAI's and Anthropic's protocols from a script.

    with ScriptedModel() as model:
        model.script(calls(("refund", {"amount": 5})), say("done"))
        url = model.base_url("openai")

Each request takes the next step; a step may be a function from the Request to a step. A history
that the real APIs refuse gets a 400 and takes no step. So does a request after the last step,
unless `model.default` holds a step.
"""

import json
import re
import secrets
import threading
from collections import deque
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROTOCOLS = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}
INPUT_TOKENS, OUTPUT_TOKENS = 11, 7


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple = ()
    cut_off: bool = False


@dataclass(frozen=True)
class Raw:
    status: int
    body: object


@dataclass(frozen=True)
class Hang:
    then: object


def say(text, *, cut_off=False):
    return Reply(text, cut_off=cut_off)


def calls(*wanted, text="", cut_off=False):
    """Each is (name, arguments) or (name, arguments, id). Text arguments are sent as they are."""
    return Reply(text, wanted, cut_off)


def fail(status, message="scripted failure"):
    """The SDKs retry 408, 409, 429 and 5xx, and each retry takes a step."""
    return Raw(status, {"type": "error", "error": {"type": "api_error", "message": message}})


def raw(body):
    """A 200 with exactly this body: bytes, or a JSON value."""
    return Raw(200, body)


def hang(then=None):
    """No answer until `model.release()`; then the step `then`, or a dropped connection."""
    return Hang(then)


@dataclass(frozen=True)
class Request:
    protocol: str
    headers: Message
    body: dict

    def turns(self):
        """The history in one form: (kind, call id, content), kind being a role, call or result."""
        read = _openai_turns if self.protocol == "openai" else _anthropic_turns
        return [turn for message in self.body["messages"] for turn in read(message)]

    def tool_results(self):
        return [(call_id, content) for kind, call_id, content in self.turns() if kind == "result"]

    def user_texts(self):
        return [content for kind, _, content in self.turns() if kind == "user"]


class ScriptedModel:
    def __init__(self):
        self.requests = []
        self.refusals = []
        """Why each refused history was refused."""
        self.default = fail(400, "the script has no more steps")
        self._steps = deque()
        self._released = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def script(self, *steps):
        """Add steps after those not yet taken."""
        self._steps.extend(steps)

    def release(self):
        """End every hang that has begun."""
        released, self._released = self._released, threading.Event()
        released.set()

    def base_url(self, protocol="openai"):
        root = f"http://127.0.0.1:{self._server.server_port}"
        return root if protocol == "anthropic" else f"{root}/v1"

    def tool_results(self):
        """The (call id, content) pairs in the last request."""
        return self.requests[-1].tool_results()

    def answer(self, request):
        released = self._released
        if problem := next(_problems(request), None):
            self.refusals.append(problem)
            step = fail(400, problem)
        else:
            try:
                step = self._steps.popleft()
            except IndexError:
                step = self.default
        self.requests.append(request)
        while callable(step) or isinstance(step, Hang):
            if isinstance(step, Hang):
                released.wait()
            step = step.then if isinstance(step, Hang) else step(request)
        if isinstance(step, Reply):
            return raw((_openai_body if request.protocol == "openai" else _anthropic_body)(step))
        return step


def _openai_turns(message):
    if message["role"] == "tool":
        return [("result", message["tool_call_id"], message["content"])]
    made = [("call", c["id"], c["function"]["arguments"]) for c in message.get("tool_calls", ())]
    content = message.get("content")
    return made if made and content is None else [(message["role"], "", content), *made]


def _anthropic_turns(message):
    content = message["content"] or ""
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "text":
            yield message["role"], "", block["text"]
        elif block["type"] == "tool_use":
            yield "call", block["id"], json.dumps(block["input"])
        elif block["type"] == "tool_result":
            yield "result", block["tool_use_id"], block.get("content")


def _problems(request):
    """The rules of both protocols together, since a conversation may move between them."""
    seen, unanswered = set(), set()
    for kind, call_id, content in request.turns():
        if not (content or "").strip():
            yield f"{kind} content is empty"
        if kind == "call":
            if call_id in seen or not re.fullmatch(r"[\w-]{1,40}", call_id, re.ASCII):
                yield f"call id {call_id!r} is repeated or malformed"
            if not _is_json_object(content):
                yield f"the arguments of {call_id} are not a JSON object"
            seen.add(call_id)
            unanswered.add(call_id)
        elif kind == "result" and call_id in unanswered:
            unanswered.remove(call_id)
        elif kind == "result" or unanswered:
            yield f"each call needs exactly one result, straight after it: {call_id or unanswered}"
    if unanswered:
        yield f"calls have no result: {unanswered}"
    yield from _layout_problems(request)


def _layout_problems(request):
    roles = [message["role"] for message in request.body["messages"]]
    if request.body.get("tools") == []:
        yield "tools is an empty list"
    alternating = ["user", "assistant"] * (len(roles) // 2) + ["user"]
    if request.protocol == "anthropic" and roles != alternating:
        yield "roles must alternate, from user to user"


def _is_json_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _with_ids(reply):
    return [(*call, f"call_{secrets.token_hex(6)}")[:3] for call in reply.calls]


def _openai_body(reply):
    message = {"role": "assistant", "content": reply.text or None}
    for name, args, call_id in _with_ids(reply):
        function = {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)}
        call = {"id": call_id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    reason = "length" if reply.cut_off else "tool_calls" if reply.calls else "stop"
    return {
        "id": "reply-1",
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS},
    }


def _anthropic_body(reply):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    for name, args, call_id in _with_ids(reply):
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": args})
    return {
        "id": "reply-1",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn",
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path not in PROTOCOLS:
            self.send_error(404)
        elif step := self.server.model.answer(Request(PROTOCOLS[self.path], self.headers, body)):
            payload = step.body if isinstance(step.body, bytes) else json.dumps(step.body).encode()
            self.send_response(step.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(payload)))
            self.send_header("Retry-After-Ms", "1")  # Keeps the SDKs' back-off out of test time.
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *_):
        pass
