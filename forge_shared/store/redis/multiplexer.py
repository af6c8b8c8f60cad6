"""Many callers' commands over one Redis connection.

What is asked while one batch is on the wire leaves together in the next. Under load that shares
the system calls, and Redis's fsync, between callers; alone, a command leaves at once.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio.connection import AbstractConnection

from forge_shared.store.redis.address import Barrier

MAX_BATCH = 128
MAX_BATCH_BYTES = 1024 * 1024
# A timer for each reply would cost more than reading it.
PROGRESS_CHECK_S = 0.25

# hiredis's stub allows only commands of one word.
_pack: Callable[[Any], bytes] = hiredis.pack_command


class Multiplexer:
    def __init__(
        self,
        wire: AbstractConnection,
        reply_timeout_s: float,
        barriers: Sequence[Barrier] = (),
        max_batch: int = MAX_BATCH,
    ) -> None:
        """No reply of a batch is handed out before the `barriers` that follow it have passed.

        The time-out is for each reply, so a long batch lasts for as long as it makes progress.
        """
        self._max_batch = max_batch
        self._wire = wire
        self._reply_timeout_s = reply_timeout_s
        self._barriers = barriers
        self._waiting: list[tuple[bytes, asyncio.Future[Any]]] = []
        self._pump: asyncio.Task[None] | None = None

    def send(self, *command: str | bytes | float) -> "asyncio.Future[Any]":
        """The raw reply. Commands run in the order in which they are sent."""
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append((_pack(command), reply))
        if self._pump is None or self._pump.done():
            self._pump = asyncio.create_task(self._run())
        return reply

    async def close(self) -> None:
        if self._pump:
            self._pump.cancel()
        await self._wire.disconnect(nowait=True)

    async def _run(self) -> None:
        while self._waiting:
            batch = self._next_batch()
            try:
                async with asyncio.timeout(self._reply_timeout_s) as limit:
                    results = await self._exchange([packed for packed, _ in batch], limit)
            except (Exception, asyncio.CancelledError) as error:
                # Those behind would only meet the same fault, each after its own time-out.
                batch, self._waiting = batch + self._waiting, []
                fault = exceptions.ConnectionError(str(error) or "Redis did not answer")
                results = [fault] * len(batch)
                await self._wire.disconnect(nowait=True)
            for (_, reply), result in zip(batch, results, strict=True):
                if reply.done():  # Its caller has given up.
                    continue
                if isinstance(result, Exception):
                    reply.set_exception(result)
                else:
                    reply.set_result(result)

    def _next_batch(self) -> list[tuple[bytes, "asyncio.Future[Any]"]]:
        count = size = 0
        while count < min(len(self._waiting), self._max_batch) and size < MAX_BATCH_BYTES:
            size += len(self._waiting[count][0])
            count += 1
        batch, self._waiting = self._waiting[:count], self._waiting[count:]
        return batch

    async def _exchange(self, commands: list[bytes], limit: asyncio.Timeout) -> list[Any]:
        clock = asyncio.get_running_loop().time
        timed_from = clock()
        barriers = [_pack(barrier.command) for barrier in self._barriers]
        await self._wire.send_packed_command(b"".join(commands + barriers), check_health=False)
        results: list[Any] = []
        for _ in commands:
            try:
                results.append(await self._wire.read_response())
            except exceptions.ResponseError as error:
                results.append(error)
            if clock() - timed_from > PROGRESS_CHECK_S and not limit.expired():
                timed_from = clock()
                limit.reschedule(timed_from + self._reply_timeout_s)
        for barrier in self._barriers:
            barrier.check(await self._wire.read_response())
        return results
