"""The audit trail in Redis. Line number n of the chain is the stream entry `n-0`.

The `audit-state` hash holds `lines` and `hash` (the head), `bytes` and `unsized` (the size),
`long_raw` and `long_line` (each stream's latest long entry), `signed`, `key:<x>:<kid>` for each
public key, and for each sink `position:<name>` and, if durable, `waiting:<name>`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from redis.client import NEVER_DECODE

from forge_shared.config.schema.root import RetentionConfig
from forge_shared.store.redis.connection import Connection
from forge_shared.store.redis.multiplexer import Multiplexer

GENESIS = "0" * 64
MAX_READ_BYTES = 1024 * 1024
"""Of one read of a stream. A longer entry is read alone."""

# A sink that no node has tried to feed for this long stops holding back sends, then trimming.
SINK_LEAVES_BACKLOG_MS = 60_000
SINK_ABANDONED_MS = 3_600_000

RawEntry = Mapping[bytes, bytes]


class PublicKey(NamedTuple):
    kid: str
    x: str
    """The key's bytes in unpadded base64url."""


class Progress(NamedTuple):
    sealed: int
    unsealed: int
    undelivered: int
    held_bytes: int
    """The size of the chain, if a sink lacks all of it."""


@dataclass(frozen=True)
class ChainState:
    lines: int
    hash: str
    signed: bool
    positions: dict[str, int]
    public_keys: list[PublicKey]


async def backlog(connection: Connection) -> int:
    """Entries not yet sealed, plus the lines that the slowest durable sink has yet to get."""
    progress = await read_progress(connection)
    return progress.unsealed + progress.undelivered


async def is_too_far_behind(connection: Connection, retention: RetentionConfig) -> bool:
    """Whether what cannot be trimmed yet is already more than the chain may hold."""
    _, unsealed, undelivered, held_bytes = await read_progress(connection)
    too_many = unsealed + undelivered > retention.max_audit_lines
    return too_many or held_bytes > retention.max_audit_bytes


async def read_progress(connection: Connection) -> Progress:
    return Progress(*await connection.script("audit/progress", abandoned_ms=SINK_LEAVES_BACKLOG_MS))


async def read_state(connection: Connection) -> ChainState:
    fields = await connection.command("HGETALL", connection.keys.single("audit-state"))
    positions, public_keys = {}, []
    for field, value in fields.items():
        kind, _, name = field.partition(":")
        if kind == "position":
            positions[name] = int(value)
        elif kind == "key":
            x, _, kid = name.partition(":")
            public_keys.append(PublicKey(kid, x))
    lines, head = int(fields.get("lines", 0)), fields.get("hash", GENESIS)
    return ChainState(lines, head, "signed" in fields, positions, sorted(public_keys))


async def count_unsealed(connection: Connection) -> int:
    return int(await connection.command("XLEN", connection.keys.single("audit-raw")))


async def read_unsealed(connection: Connection, count: int) -> list[RawEntry]:
    stream = connection.keys.single("audit-raw")
    entries = await _read_stream(connection, stream, "-", "+", count)
    return [entry for _, entry in entries]


async def read_lines(
    connection: Connection, *, after: int, until: int, count: int, newest_first: bool = False
) -> list[tuple[int, bytes]]:
    """Sealed lines with their numbers, which are above `after` and at most `until`.

    Fewer than `count` does not mean that there are no more.
    """
    if after >= until:
        return []
    stream, low, high = connection.keys.single("audit-chain"), f"{after + 1}-0", f"{until}-0"
    start, end = (high, low) if newest_first else (low, high)
    entries = await _read_stream(connection, stream, start, end, count, newest_first)
    return [(int(id_[:-2]), entry[b"line"]) for id_, entry in entries]


async def append(
    connection: Connection, writer: str, batch: int, events: Sequence[tuple[str, int]]
) -> None:
    """Store events, each with its age in milliseconds. Repeating a batch changes nothing."""
    await connection.script("audit/append", writer=writer, batch=batch, events=events)


async def enrol(
    connection: Connection, durability: Mapping[str, bool], public_key: PublicKey | None = None
) -> None:
    sinks = [{"name": name, "durable": durable} for name, durable in durability.items()]
    await connection.script("audit/enrol", sinks=sinks, public_key=_field_of(public_key))


async def advance(connection: Connection, sink: str, position: int) -> None:
    await connection.script("audit/advance", sink=sink, position=position)


async def seal(
    connection: Connection,
    lines: Sequence[bytes],
    *,
    previous: str,
    head: str,
    public_key: PublicKey | None,
    retention: RetentionConfig,
    lane: Multiplexer | None = None,
) -> bool:
    """Swap the oldest raw entries for `lines`, one for one, if the head is still `previous`."""
    reply: str = await connection.script(
        "audit/seal",
        lane,
        lines=[line.decode() for line in lines],
        previous=previous,
        hash=head,
        public_key=_field_of(public_key),
        **_bounds(retention),
    )
    return reply == "sealed"


async def trim(connection: Connection, retention: RetentionConfig) -> tuple[bool, bool]:
    """Take one step. Whether there is more to trim, and whether Redis's memory is low."""
    more, is_low = await connection.script("audit/trim", **_bounds(retention))
    return bool(more), bool(is_low)


def _bounds(retention: RetentionConfig) -> dict[str, Any]:
    return {
        "max_lines": retention.max_audit_lines,
        "max_bytes": retention.max_audit_bytes,
        "abandoned_ms": SINK_ABANDONED_MS,
    }


def _field_of(key: PublicKey | None) -> str | None:
    return f"key:{key.x}:{key.kid}" if key else None


async def _read_stream(
    connection: Connection,
    stream: str,
    start: str,
    end: str,
    count: int,
    newest_first: bool = False,
) -> Any:
    span = {"stream": stream, "from": start, "to": end, "newest_first": newest_first}
    last = await connection.script(
        "audit/measure", None, **span, count=count, max_bytes=MAX_READ_BYTES
    )
    if last is None:
        return []
    command = ("XREVRANGE" if newest_first else "XRANGE", stream, start, last, "COUNT", count)
    # Bytes are what gets hashed, and one entry that is not UTF-8 must not fail its whole batch.
    options = {NEVER_DECODE: True}
    return await connection.attempt(
        lambda redis: redis.execute_command(*command, **options)  # type: ignore[no-untyped-call]
    )
