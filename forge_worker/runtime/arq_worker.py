"""Everything that Forge changes about arq's worker.

arq runs the jobs. Forge's scripts decide when: a job's score in the queue is its lease or its
deadline, on Redis's clock, so arq's own lock, clock and clean-up have no part to play.
"""

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Self, cast

from arq.connections import ArqRedis
from arq.constants import job_key_prefix
from arq.worker import Worker, func

from forge_shared.store.engine import jobs
from forge_shared.store.engine.leases import Lease
from forge_shared.store.engine.queue import Queue
from forge_shared.store.redis.address import REPLY_TIMEOUT_S
from forge_shared.store.redis.connection import Connection, StoreUnavailable
from forge_worker.runtime.slots import Slots

# Wake tokens start new work at once. Polling finds ended leases and deadlines.
POLL_S = 0.4
# A worker that has not heard from Redis for this long may have shared an outage with others.
OUT_OF_TOUCH_S = 1.5
# A live holder's renewal may first have to time out on a connection that died in silence.
GRACE_S = REPLY_TIMEOUT_S + 1
# A little more than one poll.
AHEAD_MS = 500


class Horizon:
    """The latest time, on Redis's clock, at which this worker may find that a lease has ended.

    It stays just ahead of Redis's last answer, so a take that was held up on its way ends no lease
    that ran out meanwhile. After a silence it stands still, until live holders have had their say.
    """

    def __init__(self) -> None:
        self.at = 0
        self._heard_at = time.monotonic()
        self._grace_ends = 0.0

    @property
    def is_held_back(self) -> bool:
        return self._heard_at < self._grace_ends

    def hear(self, redis_time: int) -> None:
        earlier, self._heard_at = self._heard_at, time.monotonic()
        if self.is_held_back:
            return
        if self._heard_at - earlier > OUT_OF_TOUCH_S:
            self._grace_ends = self._heard_at + GRACE_S
        else:
            self.at = redis_time + AHEAD_MS


class _TakenJobs:
    """Stands in for arq's pool. arq reads a job in a transaction of its own, which would cost a
    round trip and a sync for what came with the lease."""

    def __init__(self, leases: dict[str, Lease]) -> None:
        self._leases = leases
        self._job_id = ""

    def pipeline(self, transaction: bool) -> "_TakenJobs":
        return _TakenJobs(self._leases)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None: ...

    def get(self, key: str) -> None:
        self._job_id = key.removeprefix(job_key_prefix)

    def incr(self, key: str) -> None: ...

    def expire(self, key: str, seconds: int) -> None: ...

    async def execute(self) -> tuple[str, int, bool]:
        return self._leases[self._job_id].job, 1, True


class TaskWorker(Worker):
    def __init__(
        self,
        connection: Connection,
        queue: Queue,
        slots: Slots,
        run_turn: Callable[[Lease], Awaitable[None]],
    ) -> None:
        self._keys = connection.keys
        self._queue = queue
        self._slots = slots
        self._leases: dict[str, Lease] = {}

        async def run_task(ctx: dict[Any, Any], *args: Any, **kwargs: Any) -> None:
            await run_turn(self._leases[ctx["job_id"]])

        # arq logs two lines for every job; the audit trail already tells that story.
        logging.getLogger("arq").setLevel(logging.ERROR)
        super().__init__(
            [func(run_task, name=jobs.JOB_FUNCTION)],
            redis_pool=cast(ArqRedis, _TakenJobs(self._leases)),
            queue_name=self._keys.single("queue"),
            job_serializer=jobs.serialize,
            job_deserializer=jobs.deserialize,
            handle_signals=False,
            keep_result=0,
            # Tools and models have their own limits, and the store counts a task's crashes.
            job_timeout=cast(float, None),
            max_tries=sys.maxsize,
        )

    async def main(self) -> None:
        """Run timers, and take jobs for the free slots, until the slots begin to drain."""
        wait_s, horizon, slots = 0.0, Horizon(), self._slots
        while not slots.stopping:
            try:
                taken = await self._queue.take(slots.free, wait_s=wait_s, horizon=horizon.at)
            except StoreUnavailable:
                await asyncio.sleep(POLL_S)
                continue
            horizon.hear(taken.at)
            for lease in taken.leases:
                self._queue.note_try(lease)
                slots.start(lease, partial(self._run_job, lease))
            timer_s = None if horizon.is_held_back else taken.next_timer_s
            pause_s = POLL_S if timer_s is None else min(timer_s, POLL_S)
            # A full worker leaves the wake tokens to others.
            wait_s = pause_s if slots.free and not taken.has_backlog else 0
            await slots.wait_for_free(pause_s)

    async def _run_job(self, lease: Lease) -> None:
        job_id = self._keys.job_id(lease.task_id)
        self._leases[job_id] = lease
        try:
            await self.run_job(job_id, score=0)
        finally:
            del self._leases[job_id]

    async def finish_job(self, *args: Any, **kwargs: Any) -> None:
        """The script that ended or parked the task has dealt with its job, under the fence.

        arq's version would delete a job that by now may be another worker's.
        """

    async def finish_failed_job(self, *args: Any, **kwargs: Any) -> None:
        """As `finish_job`."""
