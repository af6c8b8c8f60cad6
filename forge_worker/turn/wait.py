"""The one wait: hold the task for a short while, then give its slot back."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from forge_shared.domain.deferrals import Ballot, Deferral, Question
from forge_shared.store.engine.leases import Lease
from forge_shared.store.redis.doorbell import Doorbell
from forge_worker.turn.failures import Parked


@dataclass(frozen=True)
class Wait:
    doorbell: Doorbell
    hold_s: float
    has_spare_slots: Callable[[], bool]

    async def until_settled(
        self, lease: Lease, question: Question, policy: str, vote: Ballot | None = None
    ) -> Deferral:
        """Pause the task. Raises Parked if the answer does not come while this worker holds it."""
        clock = asyncio.get_running_loop().time
        with self.doorbell.bell(lease.task_id) as bell:
            hold = self.hold_s > 0 and self.has_spare_slots()
            paused = await lease.pause(question, policy, hold=hold, vote=vote)
            if paused.state == "parked":
                raise Parked
            if paused.state == "holding":
                hold_ends = clock() + min(self.hold_s, paused.next_timer_s)
                while await bell.wait(hold_ends - clock()):
                    told = lease.settled_by(bell.news)
                    if deferral := told or await lease.read_if_settled(paused.deferral_id):
                        return deferral
                # The script looks again, for a decision that lands just as the hold ends.
                if await lease.release(keep_if_ready=True):
                    raise Parked
        return await lease.read_deferral(paused.deferral_id)
