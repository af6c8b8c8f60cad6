"""A process's way to Redis: few connections, safe retries and one kind of error."""

import asyncio
import copy
import itertools
import logging
import math
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.connection import AbstractConnection

from forge_shared.store.redis.address import REPLY_TIMEOUT_S, Barrier, open_address
from forge_shared.store.redis.keys import Keys
from forge_shared.store.redis.marks import HELD_BACK, WENT_BACK, Mark
from forge_shared.store.redis.multiplexer import Multiplexer
from forge_shared.store.redis.scripts import Script, load_script
from forge_shared.store.redis.sentinel import PrimaryPool

log = logging.getLogger(__name__)
T = TypeVar("T")

RETRY_PAUSE_S = 0.05
# Enough to get past a cut connection, and short enough for a prompt 503.
SHORT_PATIENCE_S = 0.5
WARNING_INTERVAL_S = 10.0
PRIMARY_CHECK_S = 1.0
# A request or a reply that is longer than this travels apart, where it holds up no short one.
SMALL_BYTES = 256 * 1024
# A read stops at the first item that takes it past this.
PAGE_BYTES = 2 * 1024 * 1024
# A page and the largest item take less than this at 10 Mbit/s.
BULK_TIMEOUT_S = 15.0
# The writes that the promise rests on. With barriers, each also secures every write before it.
PROMISED = frozenset(
    f"engine/{name}" for name in ("submit", "decide", "start", "claim_call", "cancel")
) | {"policy/apply", "engine/revoke_grant", "engine/freeze", "engine/unfreeze"}
PROMISED |= {"secrets/revoke_token"}
# A node's mark must be as safe as these, or a failover that kept them would look like a loss.
PROMISED |= {"recovery/begin", "recovery/mark"}
# Losing only a send makes nothing run.
COUNTED = PROMISED - {"engine/submit"}

# A later try can succeed: Redis is down, still loading, failing over, busy or full.
_PASSING_FAULTS = (
    OSError,
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.OutOfMemoryError,
)
_PASSING_REPLIES = ("BUSY", "MISCONF", "OOM", "READONLY", "NOREPLICAS", "MASTERDOWN", WENT_BACK)


class StoreUnavailable(Exception):
    """Redis gave no answer. The operation may or may not have happened."""


class StoreFull(StoreUnavailable):
    """Redis is at its memory limit, and refused the write whole."""


class Connection:
    def __init__(self, url: str, agent_id: str, *, patience_s: float = SHORT_PATIENCE_S) -> None:
        """A call is retried once, and then for as long as `patience_s` lasts."""
        self.keys = Keys(agent_id)
        self.node_id = secrets.token_hex(6)
        self.mark = Mark(self.node_id)
        self._patience_s = patience_s
        self._numbers = itertools.count(1)
        self._idle_slots: list[str] = []
        self._last_done: dict[str, float] = {}
        address = open_address(url)
        self.barriers = address.barriers
        self.redis: Redis = Redis.from_pool(address.pool)
        self._execute: Callable[..., Awaitable[Any]] = self.redis.execute_command
        self._wires: list[AbstractConnection] = []
        self._lanes: list[Multiplexer] = []
        self._lane = self.new_lane()
        # A lane of their own, so that a slow replica does not hold up reads and lease renewals.
        self._promised_lane = self.new_lane(address.barriers)
        self._bulk_lane = self.new_lane(bulk=True)
        self._promised_bulk_lane = self.new_lane(address.barriers, bulk=True)

    def new_wire(self) -> AbstractConnection:
        """A connection outside the pool. Its user times it, which is cheaper than a timer for each
        read and write."""
        pool = self.redis.connection_pool
        settings: dict[str, Any] = {**pool.connection_kwargs, "socket_timeout": None}
        self._wires.append(pool.connection_class(**settings))
        return self._wires[-1]

    def new_lane(self, barriers: tuple[Barrier, ...] = (), *, bulk: bool = False) -> Multiplexer:
        """A connection of its own, made when it is first used. A `bulk` one sends one command at a
        time, so that Redis never buffers many long replies."""
        wire = self.new_wire()
        self._lanes.append(
            Multiplexer(wire, BULK_TIMEOUT_S, barriers, max_batch=1)
            if bulk
            else Multiplexer(wire, REPLY_TIMEOUT_S, barriers)
        )
        return self._lanes[-1]

    def impatient(self) -> "Connection":
        """The same connection, for calls that should report an outage rather than outwait it."""
        twin = copy.copy(self)
        twin._patience_s = SHORT_PATIENCE_S
        return twin

    async def script(
        self, name: str, lane: Multiplexer | None = None, /, **arguments: object
    ) -> Any:
        """Run `<subject>/<name>`, which reads the arguments that are not None from `arg`."""
        script = load_script(name)
        if self.barriers and name in PROMISED:
            arguments["barrier"] = True
        is_marked = self.mark.is_kept and (name in COUNTED or name in HELD_BACK)
        number = next(self._numbers)
        slot = self._idle_slots.pop() if self._idle_slots else f"{self.node_id}-{number}"

        def evaluate(_: Redis) -> Awaitable[Any]:
            if is_marked:
                # At each try, since a retry must know of all that was confirmed before the outage.
                arguments.update(mark=self.mark.argument(name), is_counted=name in COUNTED)
            given = msgspec.json.encode({k: v for k, v in arguments.items() if v is not None})
            chosen = lane or self._lane_for(name, len(given))
            return _evaluate(chosen, script, self.keys.prefix, given, slot, number)

        try:
            reply = await self.attempt(evaluate)
            return self.mark.take_from(reply) if is_marked else reply
        finally:
            self._idle_slots.append(slot)

    async def read(self, name: str, /, **arguments: object) -> Any:
        """Run a script that writes nothing, and that bounds its reply with `redis/budget`."""
        reply = await self.script(name, max_bytes=SMALL_BYTES, if_small=True, **arguments)
        if reply != "large":
            return reply
        return await self.script(name, self._bulk_lane, max_bytes=PAGE_BYTES, **arguments)

    async def command(self, *words: str | float) -> Any:
        """Run one plain command, which must be safe to repeat."""
        return await self.attempt(lambda _: self._execute(*words))

    async def attempt(self, operation: Callable[[Redis], Awaitable[T]]) -> T:
        """Run plain commands, which must be safe to repeat."""
        clock = asyncio.get_running_loop().time
        give_up_at = clock() + self._patience_s
        retried = False
        while True:
            try:
                return await operation(self.redis)
            except (exceptions.RedisError, OSError) as error:
                if not is_passing_fault(error):
                    raise
                await self._react(error, lasted_s=clock() - give_up_at + self._patience_s)
                if retried and clock() >= give_up_at:
                    is_full = isinstance(error, exceptions.OutOfMemoryError)
                    fault = StoreFull if is_full else StoreUnavailable
                    raise fault(str(error) or "Redis did not answer") from error
            await asyncio.sleep(RETRY_PAUSE_S if retried else 0)
            retried = True

    async def follow_primary(self) -> None:
        """With Sentinel, run until cancelled, and leave a primary as soon as it is replaced.

        The old one can stay up, and take writes that will be thrown away, for any length of time.
        """
        pool, known = self.redis.connection_pool, None
        while isinstance(pool, PrimaryPool):
            with suppress(exceptions.RedisError, OSError):
                primary = await pool.get_master_address()
                if known not in (None, primary):
                    log.warning("the Redis primary is now %s port %s", *primary)
                    await self._hang_up()
                known = primary
            await asyncio.sleep(PRIMARY_CHECK_S)

    async def close(self) -> None:
        for lane in self._lanes:
            await lane.close()
        await self.redis.aclose()
        if isinstance(pool := self.redis.connection_pool, PrimaryPool):
            await pool.close_sentinels()

    def _lane_for(self, script: str, size: int) -> Multiplexer:
        if self.barriers and script in PROMISED:
            return self._promised_lane if size <= SMALL_BYTES else self._promised_bulk_lane
        return self._lane if size <= SMALL_BYTES else self._bulk_lane

    async def _react(self, error: Exception, *, lasted_s: float) -> None:
        if str(error).startswith(WENT_BACK):
            self.mark.in_doubt.set()
        # Behind a name or a proxy, only a new connection reaches a demoted server's successor.
        if isinstance(error, exceptions.ReadOnlyError) and self._is_due("move", PRIMARY_CHECK_S):
            await self._hang_up()
        if lasted_s >= SHORT_PATIENCE_S and self._is_due("warn", WARNING_INTERVAL_S):
            log.warning("Redis is not taking commands: %s", error)

    def _is_due(self, action: str, interval_s: float) -> bool:
        now = asyncio.get_running_loop().time()
        if now - self._last_done.get(action, -math.inf) < interval_s:
            return False
        self._last_done[action] = now
        return True

    async def _hang_up(self) -> None:
        # A batch on a wire fails, and the next one connects afresh.
        for wire in self._wires:
            await wire.disconnect(nowait=True)
        with suppress(exceptions.RedisError, OSError):
            await self.redis.connection_pool.disconnect()


async def _evaluate(lane: Multiplexer, script: Script, *argv: str | bytes | int) -> Any:
    try:
        return await lane.send("EVALSHA", script.sha, 0, *argv)
    except exceptions.NoScriptError:
        return await lane.send("EVAL", script.source, 0, *argv)


def is_passing_fault(error: BaseException) -> bool:
    return isinstance(error, _PASSING_FAULTS) or (
        isinstance(error, exceptions.ResponseError) and str(error).startswith(_PASSING_REPLIES)
    )
