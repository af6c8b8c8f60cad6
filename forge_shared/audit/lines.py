"""A raw entry becomes one line in Go Forge's format."""

import hashlib
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from forge_shared.domain.audit_events import AuditEvent
from forge_shared.store.audit.audit_log import RawEntry
from forge_shared.text.json_text import MAX_DEPTH

if TYPE_CHECKING:
    from forge_shared.audit.signing import Signer

SIGNATURE_SCHEME = "jcs-1"
MAX_SAFE_INTEGER = 2**53 - 1
MAX_TEXT_CHARACTERS = 16_384
MAX_SEALED_BYTES = 1024 * 1024
MAX_READ_BYTES = 16 * 1024 * 1024
"""Go Forge's limit on a line, and so the longest that a reader of logs accepts."""


class Line(msgspec.Struct, omit_defaults=True, gc=False):
    """The keys in their written order. Go Forge's verifier knows no others."""

    ts: str
    event: str
    schema_version: str = ""
    seq: int = 0
    prev_hash: str = ""
    sigp: str = ""
    kid: str = ""
    sig: str = ""
    correlation_id: str = ""
    task_id: str = ""
    workflow_id: str = ""
    workflow_execution_id: str = ""
    stage_id: str = ""
    step_id: str = ""
    invocation_caller: str = ""
    org_id: str = ""
    workspace_id: str = ""
    entity_id: str = ""
    entity_type: str = ""
    model: str = ""
    provider: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    tokens_unavailable: bool = False
    duration_ms: int | None = None
    request_id: str = ""
    trace_id: str = ""
    span_id: str = ""
    fields: dict[str, Any] | None = None


_SEALERS_KEYS = {"ts", "event", "schema_version", "prev_hash", "sigp", "kid", "sig", "fields"}
_AUTHORS_KEYS = {
    field.name: int if field.default is None else field.type
    for field in msgspec.structs.fields(Line)
    if field.name not in _SEALERS_KEYS
}
_GO_ESCAPES = [(c.encode(), b"\\u%04x" % ord(c)) for c in "<>&\u2028\u2029"]

_decode_event = msgspec.json.Decoder(AuditEvent).decode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder(order="deterministic").encode


def hash_of(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()


@lru_cache(maxsize=8)
def timestamp(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def go_json(value: object) -> bytes:
    text = _encode(value)
    for character, escape in _GO_ESCAPES:
        text = text.replace(character, escape)
    return text


class LineWriter:
    def __init__(self, agent_id: str, env: Mapping[str, str], signer: "Signer | None") -> None:
        self._signer = signer
        self._defaults: dict[str, Any] = {
            "schema_version": "1.0",
            "entity_id": env.get("FORGE_AGENT_ID") or agent_id,
            "entity_type": "agent",
            "org_id": env.get("FORGE_ORG_ID", ""),
            "workspace_id": env.get("FORGE_WORKSPACE_ID", ""),
        }

    def write(self, entry: RawEntry, prev_hash: str) -> bytes:
        """Every entry gives exactly one line, so that a bad one cannot stop the chain."""
        try:
            return self._finish(self._read(entry), prev_hash)
        except (ValueError, KeyError, OverflowError, OSError, RecursionError) as error:
            raw = b" ".join(name + b"=" + value for name, value in entry.items())
            fields = {"reason": repr(error), "raw": raw.decode(errors="replace")}
            line = Line(timestamp(int(time.time())), "audit_malformed", **self._defaults)
            line.task_id = _portable(entry.get(b"task_id", b"").decode(errors="replace"))
            line.fields = _portable(fields)
            return self._finish(line, prev_hash)

    def _read(self, entry: RawEntry) -> Line:
        event = _decode_event(entry[b"event"])
        fields, top = event.fields, event.top
        if more := entry.get(b"fields"):
            fields |= _decode_object(more)
        if more := entry.get(b"top"):
            top = _decode_object(more) | top
        if task_id := entry.get(b"task_id"):
            top["task_id"] = task_id.decode()
        if correlation_id := entry.get(b"correlation_id"):
            top["correlation_id"] = correlation_id.decode()
        if seq := entry.get(b"seq"):
            top["seq"] = int(seq)

        line = Line(timestamp(int(entry[b"at"]) // 1000), event.event, **self._defaults)
        for name, value in _portable(top).items():
            if value is None or value == "":
                continue
            if type(value) is _AUTHORS_KEYS.get(name):
                setattr(line, name, value)
            else:
                # At the top level, an unknown key or type would fail Go Forge's verifier.
                fields.setdefault(name, value)
        # A call's arguments are kept whole, since what matters may come last.
        args = fields.pop("args", None) if event.event == "call_recorded" else None
        line.fields = _portable(fields) or None
        if line.fields and args is not None:
            line.fields["args"] = _portable(args, longest=MAX_READ_BYTES)
        return line

    def _finish(self, line: Line, prev_hash: str) -> bytes:
        line.prev_hash = prev_hash
        if self._signer:
            line.sigp, line.kid = SIGNATURE_SCHEME, self._signer.public_key.kid
            line.sig = self._signer.sign(msgspec.to_builtins(line))
        text = go_json(line)
        if line.event == "call_recorded" and line.fields and "args" in line.fields:
            if len(text) < MAX_READ_BYTES:
                return text
            del line.fields["args"]
            line.sig = ""
            return self._finish(line, prev_hash)
        if len(text) > MAX_SEALED_BYTES:
            raise ValueError(f"the line is longer than {MAX_SEALED_BYTES} bytes")
        return text


def _portable(value: Any, depth: int = 0, longest: int = MAX_TEXT_CHARACTERS) -> Any:
    """The value with long text cut, and only numbers that every JSON reader reads alike."""
    kind = type(value)
    if kind is str:
        if len(value) <= longest:
            return value
        return f"{value[:longest]}…[truncated:{len(value.encode())}]"
    if kind is int or kind is float:
        if abs(value) > MAX_SAFE_INTEGER:
            return str(value)
        return int(value) if kind is float and value.is_integer() else value
    if depth > MAX_DEPTH:
        raise ValueError(f"the event is nested more than {MAX_DEPTH} levels deep")
    if kind is dict:
        # Most values are short text, which is not worth a call.
        return {
            key: item
            if type(item) is str and len(item) <= longest
            else _portable(item, depth + 1, longest)
            for key, item in value.items()
        }
    if kind is list:
        return [_portable(item, depth + 1, longest) for item in value]
    return value
