"""The queue, as a worker takes tasks from it and keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass

from forge_shared.store.leases import Lease
from forge_shared.store.server import is_reachable
from forge_shared.store.transitions import Transitions


@dataclass(frozen=True)
class Claimed:
    leases: list[Lease]
    next_due_s: float | None
    """How long until the queue next needs a worker; None if it is empty."""


class Queue:
    def __init__(self, transitions: Transitions) -> None:
        self._transitions = transitions
        self._connection = transitions.connection.impatient()
        self._impatient = Transitions(self._connection, transitions.config)
        self._worker = {
            "worker": self._connection.node_id,
            "lease_ms": transitions.config.worker.lease.ms,
        }

    async def claim(self, count: int) -> Claimed:
        due_ms, *tasks = await self._impatient.run("claim", count=count, **self._worker)
        leases = [Lease(self._transitions, task) for task in tasks]
        return Claimed(leases, None if due_ms < 0 else due_ms / 1000)

    async def wait_for_work(self, seconds: float) -> None:
        """Return when this worker is the one woken for a new job, or after the time."""
        wake = self._connection.keys.single("wake")
        # Redis reads a time-out that rounds to zero as "for ever".
        timeout = max(round(seconds, 3), 0.01)
        await self._connection.command("BLPOP", wake, timeout)

    async def is_reachable(self) -> bool:
        return await is_reachable(self._connection)

    async def renew(self, leases: Sequence[Lease]) -> list[Lease]:
        """Extend the leases, and return those that are lost."""
        pairs = [(lease.task_id, lease.epoch) for lease in leases]
        lost = await self._transitions.run("renew", leases=pairs, **self._worker)
        return [leases[position] for position in lost]
