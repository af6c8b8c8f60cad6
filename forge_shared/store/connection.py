"""A process's way to Redis: a bounded pool, safe retries and one kind of error."""

import asyncio
import copy
import itertools
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis

from forge_shared.config.settings import ConfigError
from forge_shared.store.keys import Keys
from forge_shared.store.scripts import Script, load_script

T = TypeVar("T")

MAX_CONNECTIONS = 32
REPLY_TIMEOUT_S = 3.0
RETRY_PAUSE_S = 0.1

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
    def __init__(self, url: str, agent_id: str, *, patience_s: float = 0) -> None:
        """A call is retried once, and then for as long as `patience_s` lasts."""
        self.keys = Keys(agent_id)
        self.node_id = secrets.token_hex(6)
        self._patience_s = patience_s
        self._numbers = itertools.count(1)
        self._idle_slots: list[str] = []
        try:
            pool = BlockingConnectionPool.from_url(
                url,
                max_connections=MAX_CONNECTIONS,
                timeout=REPLY_TIMEOUT_S,
                socket_timeout=REPLY_TIMEOUT_S,
                socket_connect_timeout=REPLY_TIMEOUT_S,
                decode_responses=True,
            )
        except ValueError:
            # The library's message can quote the URL, and with it the password.
            raise ConfigError(
                "the Redis URL is not valid; write redis://[user:password@]host[:port][/db], "
                "rediss://... for TLS, or unix:///path/to/socket"
            ) from None
        self.redis: Redis = Redis.from_pool(pool)
        self._execute: Callable[..., Awaitable[Any]] = self.redis.execute_command

    def impatient(self) -> "Connection":
        """The same connection, for calls that should report an outage rather than outwait it."""
        twin = copy.copy(self)
        twin._patience_s = 0
        return twin

    async def script(self, name: str, /, **arguments: object) -> Any:
        """Run `lua/<name>.lua`, which reads the arguments that are not None from `arg`."""
        script = load_script(name)
        given = msgspec.json.encode({k: v for k, v in arguments.items() if v is not None})
        number = next(self._numbers)
        slot = self._idle_slots.pop() if self._idle_slots else f"{self.node_id}-{number}"
        try:
            return await self.attempt(
                lambda _: self._evaluate(script, self.keys.prefix, given, slot, number)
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
        await self.redis.aclose()

    async def _evaluate(self, script: Script, *argv: str | bytes | int) -> Any:
        try:
            return await self._execute("EVALSHA", script.sha, 0, *argv)
        except exceptions.NoScriptError:
            return await self._execute("EVAL", script.source, 0, *argv)


def is_passing_fault(error: BaseException) -> bool:
    return isinstance(error, _PASSING_FAULTS) or (
        isinstance(error, exceptions.ResponseError) and str(error).startswith(_PASSING_REPLIES)
    )
