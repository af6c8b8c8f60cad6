"""Pub/sub as a doorbell: one connection for all of a process's waiters.

A ring says "look again", and may bring what a look would find. The hashes hold the truth, so a ring
that is lost costs time and nothing else.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError

from forge_shared.process.lifecycle import running
from forge_shared.store.redis.connection import Connection

log = logging.getLogger(__name__)

PING_INTERVAL_S = 10.0
RECONNECT_PAUSE_S = 0.2


class Bell:
    """One waiter's end. Make it before reading, so that no change falls between the two."""

    def __init__(self, states: Collection[str] | None) -> None:
        self._states = states
        self._has_rung = False
        self._waiter: asyncio.Future[None] | None = None
        self.news = ""
        """What the latest ring brought."""

    def ring(self, state: str | None = None, news: str = "") -> None:
        if state is None or self._states is None or state in self._states:
            self._has_rung, self.news = True, news
            self._wake()

    async def wait(self, seconds: float) -> bool:
        """Whether it rang since the last wait, or does within the time. For one waiter at once."""
        if not self._has_rung:
            loop = asyncio.get_running_loop()
            self._waiter, timer = loop.create_future(), loop.call_later(seconds, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        rang, self._has_rung = self._has_rung, False
        return rang

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Doorbell:
    def __init__(
        self, connection: Connection, channel: str, on_ring: Callable[[str], None] | None = None
    ) -> None:
        """`on_ring` hears the new state of every task that is announced on the channel."""
        self.connected = asyncio.Event()
        self._connection = connection
        self._channel = channel
        self._on_ring = on_ring
        self._bells: defaultdict[str | None, set[Bell]] = defaultdict(set)

    @contextmanager
    def bell(self, task_id: str | None, states: Collection[str] | None = None) -> Iterator[Bell]:
        """Rings when the task, or with None any task, changes; if given, only into `states`."""
        bell = Bell(states)
        self._bells[task_id].add(bell)
        try:
            yield bell
        finally:
            self._bells[task_id].discard(bell)
            if not self._bells[task_id]:
                del self._bells[task_id]

    def ring_all(self) -> None:
        for bells in self._bells.values():
            for bell in bells:
                bell.ring()

    async def run(self) -> None:
        """Listen until cancelled, reconnecting as often as it takes."""
        async with running(self._connection.follow_primary()):
            await self._keep_listening()

    async def _keep_listening(self) -> None:
        warned, wire = False, self._connection.new_wire()
        while True:
            try:
                await self._listen(wire)
            except (RedisError, OSError) as error:
                if self.connected.is_set() or not warned:
                    cause = str(error) or "no answer"
                    log.warning("Redis cannot be reached (%s); trying again", cause)
                warned = True
            finally:
                await wire.disconnect(nowait=True)
            self.connected.clear()
            await asyncio.sleep(RECONNECT_PAUSE_S)

    async def _listen(self, wire: AbstractConnection) -> None:
        # redis-py's PubSub sets a timer for each message, which costs more than reading it.
        clock = asyncio.get_running_loop().time
        async with asyncio.timeout(PING_INTERVAL_S) as limit:
            await wire.send_command("SUBSCRIBE", self._channel)
            async with running(self._keep_subscribing(wire)):
                while True:
                    kind, _, text = await wire.read_response()
                    if kind == "message":
                        self._ring(text)
                    elif not limit.expired():
                        limit.reschedule(clock() + 2 * PING_INTERVAL_S)
                        if not self.connected.is_set():
                            self.connected.set()
                            self.ring_all()

    async def _keep_subscribing(self, wire: AbstractConnection) -> None:
        """Serves as a ping. A connection that died silently gives no error until one is missed."""
        while True:
            await asyncio.sleep(PING_INTERVAL_S)
            await wire.send_command("SUBSCRIBE", self._channel)

    def _ring(self, announcement: str) -> None:
        announcement, _, news = announcement.partition("\n")
        state, _, task_id = announcement.partition(" ")
        for listening_for in (task_id, None):
            for bell in self._bells.get(listening_for, ()):
                bell.ring(state, news)
        if self._on_ring:
            self._on_ring(state)
