"""A process's way to Redis: few connections, safe retries and one kind of error."""

import asyncio
import copy
import itertools
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from redis import exceptions
from redis.asyncio import Redis

from forge_shared.store.address import REPLY_TIMEOUT_S, Barrier, open_address
from forge_shared.store.keys import Keys
from forge_shared.store.multiplexer import Multiplexer
from forge_shared.store.scripts import Script, load_script

T = TypeVar("T")

RETRY_PAUSE_S = 0.05
# Enough to get past a cut connection, and short enough for a prompt 503.
SHORT_PATIENCE_S = 0.5
# The writes that the promise rests on. With barriers, each also secures every write before it.
PROMISED = frozenset({"submit", "decide", "start", "claim_call", "cancel"})

# A later try can succeed: Redis is down, still loading, failing over, busy or full.
_PASSING_FAULTS = (
    OSError,
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.OutOfMemoryError,
)
_PASSING_REPLIES = ("BUSY", "MISCONF", "OOM", "READONLY", "NOREPLICAS", "MASTERDOWN")


class StoreUnavailable(Exception):
    """Redis gave no answer. The operation may or may not have happened."""


class Connection:
    def __init__(self, url: str, agent_id: str, *, patience_s: float = SHORT_PATIENCE_S) -> None:
        """A call is retried once, and then for as long as `patience_s` lasts."""
        self.keys = Keys(agent_id)
        self.node_id = secrets.token_hex(6)
        self._patience_s = patience_s
        self._numbers = itertools.count(1)
        self._idle_slots: list[str] = []
        address = open_address(url)
        self.redis: Redis = Redis.from_pool(address.pool)
        self._execute: Callable[..., Awaitable[Any]] = self.redis.execute_command
        self._lanes: list[Multiplexer] = []
        self._lane = self.new_lane()
        # A lane of their own, so that a slow replica does not hold up reads and lease renewals.
        self._promised_lane = self.new_lane(address.barriers) if address.barriers else self._lane

    def new_lane(self, barriers: tuple[Barrier, ...] = ()) -> Multiplexer:
        """A connection of its own, for commands that block."""
        pool = self.redis.connection_pool
        # The lane times whole batches, which is cheaper than a timer for each read and write.
        settings: dict[str, Any] = {**pool.connection_kwargs, "socket_timeout": None}
        wire = pool.connection_class(**settings)
        self._lanes.append(Multiplexer(wire, REPLY_TIMEOUT_S, barriers))
        return self._lanes[-1]

    def impatient(self) -> "Connection":
        """The same connection, for calls that should report an outage rather than outwait it."""
        twin = copy.copy(self)
        twin._patience_s = SHORT_PATIENCE_S
        return twin

    async def script(
        self, name: str, lane: Multiplexer | None = None, /, **arguments: object
    ) -> Any:
        """Run `lua/<name>.lua`, which reads the arguments that are not None from `arg`."""
        script = load_script(name)
        lane = lane or (self._promised_lane if name in PROMISED else self._lane)
        given = msgspec.json.encode({k: v for k, v in arguments.items() if v is not None})
        number = next(self._numbers)
        slot = self._idle_slots.pop() if self._idle_slots else f"{self.node_id}-{number}"
        try:
            return await self.attempt(
                lambda _: _evaluate(lane, script, self.keys.prefix, given, slot, number)
            )
        finally:
            self._idle_slots.append(slot)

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
                if retried and clock() >= give_up_at:
                    raise StoreUnavailable(str(error) or "Redis did not answer") from error
            await asyncio.sleep(RETRY_PAUSE_S if retried else 0)
            retried = True

    async def close(self) -> None:
        for lane in self._lanes:
            await lane.close()
        await self.redis.aclose()


async def _evaluate(lane: Multiplexer, script: Script, *argv: str | bytes | int) -> Any:
    try:
        return await lane.send("EVALSHA", script.sha, 0, *argv)
    except exceptions.NoScriptError:
        return await lane.send("EVAL", script.source, 0, *argv)


def is_passing_fault(error: BaseException) -> bool:
    return isinstance(error, _PASSING_FAULTS) or (
        isinstance(error, exceptions.ResponseError) and str(error).startswith(_PASSING_REPLIES)
    )
