"""The queue, as a worker takes tasks from it and keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass

from arq.constants import retry_key_prefix

from forge_shared.store.engine.leases import Lease
from forge_shared.store.engine.runner import ScriptRunner
from forge_shared.store.redis.connection import SMALL_BYTES

TRY_LIFETIME_S = 86_400


@dataclass(frozen=True)
class Taken:
    leases: list[Lease]
    at: int
    """On Redis's clock."""
    next_timer_s: float | None
    has_backlog: bool
    """Tasks are still in line for a slot."""


class Queue:
    def __init__(self, runner: ScriptRunner) -> None:
        self._runner = runner
        self._connection = runner.connection.impatient()
        self._lane = self._connection.new_lane()
        # So that a renewal waits behind nothing.
        self._renewal_lane = self._connection.new_lane()
        self._settings = runner.settings | {
            "worker": self._connection.node_id,
            "lease_ms": runner.config.worker.lease.ms,
        }

    async def take(self, count: int, *, wait_s: float = 0, horizon: int | None = None) -> Taken:
        """Act on the timers that are due, but on none past the `horizon`, and take tasks.

        If told to wait, it first waits for a wake token or until the time is up.
        """
        if wait_s:
            # Redis runs the script behind it the moment that this returns, with no round trip. It
            # would read a time-out that rounds to zero as "for ever".
            wake = self._connection.keys.single("wake")
            self._lane.send("BLPOP", wake, max(round(wait_s, 3), 0.01)).cancel()
        at, timer_ms, backlog, *tasks = await self._connection.script(
            "engine/take",
            self._lane,
            count=count,
            horizon=horizon,
            max_bytes=SMALL_BYTES,
            **self._settings,
        )
        leases = [Lease(self._runner, task) for task in tasks]
        return Taken(leases, at, None if timer_ms < 0 else timer_ms / 1000, bool(backlog))

    def note_try(self, lease: Lease) -> None:
        """Say that the task has reached this worker, so that a takeover counts as a crash."""
        tries = retry_key_prefix + self._connection.keys.job_id(lease.task_id)
        self._lane.send("SET", tries, 1, "EX", TRY_LIFETIME_S).cancel()

    async def renew(self, leases: Sequence[Lease]) -> list[Lease]:
        """Extend the leases, and return those that are lost."""
        pairs = [(lease.task_id, lease.epoch) for lease in leases]
        lost = await self._runner.connection.script(
            "engine/renew", self._renewal_lane, leases=pairs, **self._settings
        )
        return [leases[position] for position in lost]
