"""A worker's hold on one task. Every write carries the epoch, and a stale one is refused."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from forge_shared.domain.audit_events import AuditEvent
from forge_shared.domain.calls import Authority, CallFacts, CallOutcome
from forge_shared.domain.deferrals import Attempt, Ballot, Deferral, Ending, Outcome, Question
from forge_shared.domain.freezes import Freeze
from forge_shared.domain.tasks import UpdateDetail, closing_events
from forge_shared.domain.transcript import Entry
from forge_shared.store.engine.calls import call_note
from forge_shared.store.engine.deferrals import DeferralStore
from forge_shared.store.engine.opening import shown_arguments, stored_form, terms_event
from forge_shared.store.engine.replies import (
    UnexpectedReply,
    as_deferral,
    as_fields,
    as_freeze,
    decoded,
    from_news,
    vote_argument,
)
from forge_shared.store.engine.runner import ScriptRunner
from forge_shared.store.redis.connection import SMALL_BYTES, StoreUnavailable
from forge_shared.text.json_text import JsonObject, to_json

MAX_LATE_MARKS = 3
# Well within the time after which a decision hands a task to another worker.
ANSWER_WITHIN_S = 0.1

_entry: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


class LeaseLost(Exception):
    """The task was cancelled, taken over, or set back by a failover. Nothing was written."""


class Unapproved(Exception):
    """The store found no unspent approval for the arguments that were about to run."""


class PolicyChanged(Exception):
    """What cleared the call no longer holds: a policy, a grant, or room in a budget. Nothing was
    written."""


class Frozen(Exception):
    """A freeze covers the call. Nothing was written."""

    def __init__(self, freeze: Freeze) -> None:
        self.freeze = freeze


_START_REFUSALS = {
    "unapproved": Unapproved,
    "policy_changed": PolicyChanged,
    "grant_ended": PolicyChanged,
    "over_budget": PolicyChanged,
}


class Clearance(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Why one call may start. The store checks it in the same step that starts the call."""

    tool: str
    digest: str
    authority: Authority
    policy: str
    """The stamp of the policy that cleared it."""
    grants: list[str] = []
    debits: list[JsonObject] = []


@dataclass(frozen=True)
class Paused:
    deferral_id: str
    state: Literal["holding", "parked", "settled"]
    next_timer_s: float = 0


@dataclass(frozen=True)
class Prerequisite:
    """The step's latest wait for consent or for a claim."""

    kind: Literal["consent", "claim"]
    status: Literal["pending", "granted", "refused", "expired"]
    age_ms: int
    """Since it took that status."""
    consent_id: str


def _prerequisite(fields: dict[str, Any], now: int) -> Prerequisite | None:
    if "side" not in fields:
        return None
    age = now - int(fields["side_at"])
    return Prerequisite(fields["side"], fields["side_status"], age, fields.get("consent_id", ""))


@dataclass
class _Unsaved:
    outcome: Outcome | None = None
    ending: str = ""
    entries: list[str] = field(default_factory=list)
    updates: list[str] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    calls: list[JsonObject] = field(default_factory=list)


class Lease:
    """The task as it was taken, kept in step with this worker's writes.

    Its plain methods only take note. The next write carries the notes with it, atomically, so a
    step costs one round trip.
    """

    def __init__(self, runner: ScriptRunner, taken: Sequence[Any]) -> None:
        task_id, flat, now, policy, contents, job = taken
        fields = as_fields(flat)
        self.task_id: str = task_id
        self.job: str = job
        self.epoch = int(fields["epoch"])
        self.turn_id: str = fields["correlation_id"]
        self.crashes = int(fields.get("crashes", 0))
        self.policy_stamp: str = policy
        self.has_open_call = "call" in fields
        self._contents = contents
        self._waits: list[str] = fields.get("waits", "").split()
        self.transcript: list[Entry] = []
        self.deferrals: list[Deferral] = []
        """Those of the current step, oldest first. Only the last can still be pending."""
        self.prerequisite = _prerequisite(fields, now)
        self.found_started = fields.get("started") == "running"
        """An earlier holder started the current call's tool and stored no result."""
        self.found_granted = "granted" in fields and self.found_started
        """It did so on a grant."""
        self._granted_at = int(fields.get("granted", 0))
        self.is_doubted = "doubted" in fields
        """Redis went back in time during this turn, so any of its calls may have run already."""
        self.tool_unsaved = False
        """This holder has started a tool, and Redis does not yet know how it ended."""
        self.is_over = False
        self.runner = runner
        self._unsaved = _Unsaved()
        self._saves = int(fields.get("saves", 0))
        self._mark: dict[str, Any] = {}
        self._mark_sent_at = 0.0
        self._asked: tuple[str, JsonObject] | None = None
        self._answer: asyncio.TimerHandle | asyncio.Task[None] | None = None

    @property
    def has_waited(self) -> bool:
        """Whether the current call was taken up before: asked about, cleared or started."""
        return bool(self.deferrals or self.prerequisite or self.found_started)

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """The starts of the current call whose ends nobody saw."""
        if not self.deferrals:
            return (Attempt(self._granted_at),) if self.found_started and self.found_granted else ()
        last = self.deferrals[-1]
        if not (self.found_started and last.started_at):
            return last.question.attempts
        approved = (each for each in self.deferrals if each.status == "approved")
        names = dict.fromkeys(ballot.approver for each in approved for ballot in each.approvals)
        return (*last.question.attempts, Attempt(last.started_at, tuple(names)))

    async def load(self) -> None:
        """Fill `transcript` and `deferrals`. A large task is read here, in pieces, while its lease
        is being renewed. Raises Unreadable if this release cannot make sense of it."""
        entries, descriptions = self._contents or ([], [])
        is_whole, store = bool(self._contents), DeferralStore(self.runner)
        step = [as_deferral(each) for each in descriptions]
        if not is_whole:
            step = [await store.read(deferral_id) for deferral_id in self._waits]
        while not is_whole:
            more, is_whole = await self.runner.connection.read(
                "engine/read_transcript", task_id=self.task_id, since=len(entries)
            )
            entries += more
        self._contents = None
        self.transcript = [decoded(_entry, entry) for entry in entries]
        self.deferrals = [deferral for deferral in step if deferral]

    def record(self, entry: Entry) -> None:
        self.transcript.append(entry)
        self._unsaved.entries.append(to_json(entry))

    def report(self, detail: UpdateDetail) -> None:
        self._unsaved.updates.append(to_json(detail))

    def audit(self, event: AuditEvent) -> None:
        self._unsaved.events.append(to_json(event))

    def close_step(self, outcome: Outcome, ending: Ending | None = None) -> None:
        # Redis knows only of the first step to close since the last write.
        if not self._unsaved.outcome:
            self._unsaved.outcome = outcome
            self._unsaved.ending = to_json(ending) if ending and self.deferrals else ""
        self.deferrals = []
        self.prerequisite = None
        self.found_started = False

    def note_call(self, facts: CallFacts, shown_args: str | None) -> None:
        """Open the current call's record, or bring it up to date."""
        notes = self._unsaved.calls
        if notes and "outcome" not in notes[-1]:
            notes.pop()
        audited = self.runner.config.audit.arguments
        notes.append(call_note(facts, shown_args, self.deferrals, audited=audited))
        self.has_open_call = True

    def end_call(self, outcome: CallOutcome) -> None:
        if self.has_open_call:
            self._unsaved.calls.append({"outcome": outcome})
        self.has_open_call = False

    async def save(self) -> None:
        await self._write("save")

    async def pause(
        self, question: Question, policy: str, *, hold: bool, vote: Ballot | None = None
    ) -> Paused:
        """`policy` is the stamp of the one that asks."""
        deferral_id, shown = f"d_{secrets.token_hex(10)}", await shown_arguments(question)
        if question.kind == "tool_call" and self._unsaved.calls:
            self._unsaved.calls[-1].pop("args", None)
        stored = stored_form(question, shown)
        self._asked = deferral_id, stored
        state, *timer = await self._write(
            "pause",
            deferral_id=deferral_id,
            stored=stored,
            event=terms_event("task_deferred", question, shown),
            policy=policy,
            hold=hold,
            is_new_call=question.kind == "tool_call"
            and not (self.has_waited or question.outcome_unknown),
            vote=vote and vote_argument(vote),
        )
        self.prerequisite = None
        # The question now stands for any interrupted attempt, as it does for the next holder.
        self.found_started = False
        self.is_over = state == "parked"
        return Paused(deferral_id, state, int(timer[0]) / 1000 if timer else 0)

    async def await_prerequisite(
        self, side: Literal["consent", "claim"], detail: UpdateDetail, timeout_ms: int, **what: str
    ) -> bool:
        """Park the task at once: people take longer over these than a hold lasts.

        False if it was to join a consent prompt, and none is open.
        """
        (word,) = await self._write(
            "await_prerequisite", side=side, detail=to_json(detail), timeout_ms=timeout_ms, **what
        )
        self.is_over = bool(word == "parked")
        return self.is_over

    async def await_unfreeze(self, tool: str) -> None:
        """Park the task, without the notes, until no freeze covers its call of this tool."""
        await self._fenced("await_unfreeze", tool=tool)
        self.is_over = True

    def settled_by(self, news: str) -> Deferral | None:
        """The deferral that this holder opened last, if a ring has brought its decision.

        A decision sets a takeover going. The next write calls that off, or else a renewal does.
        """
        deferral = self._asked and news and from_news(news, *self._asked)
        if not deferral:
            return None
        self._answer = asyncio.get_running_loop().call_later(ANSWER_WITHIN_S, self._answer_bell)
        return deferral

    def _answer_bell(self) -> None:
        async def renew() -> None:
            with suppress(StoreUnavailable):
                await self.runner.connection.impatient().script(
                    "engine/renew",
                    worker=self.runner.connection.node_id,
                    lease_ms=self.runner.config.worker.lease.ms,
                    leases=[(self.task_id, self.epoch)],
                )

        self._answer = None if self.is_over else asyncio.create_task(renew())

    async def read_if_settled(self, deferral_id: str) -> Deferral | None:
        """For a task that is held while it waits."""
        word, *description = await self._fenced("read_if_settled", max_bytes=SMALL_BYTES)
        if word == "pending":
            return None
        return as_deferral(description) or await self.read_deferral(deferral_id)

    async def read_deferral(self, deferral_id: str) -> Deferral:
        deferral = await DeferralStore(self.runner).read(deferral_id)
        if deferral is None or deferral.status == "canceled":
            self.is_over = True
            raise LeaseLost
        return deferral

    async def release(self, *, keep_if_ready: bool = False, look_again: bool = False) -> bool:
        """Give the task back, without the notes. False if it was kept because it can go on."""
        (word,) = await self._fenced("release", keep_if_ready=keep_if_ready, look=look_again)
        self.is_over = bool(word == "released")
        return self.is_over

    async def set_aside(self, reason: str) -> bool:
        """Leave the task, without the notes, for another worker. Whether the reason is news."""
        _, is_news = await self._fenced("set_aside", reason=reason)
        self.is_over = True
        return bool(is_news)

    async def mark_started(
        self, clearance: Clearance, event: AuditEvent, update: UpdateDetail
    ) -> None:
        """Spend the call's authority. The tool may run only after this returns."""
        self._mark = {"clearance": clearance, "event": to_json(event), "update": to_json(update)}
        await self._write_mark()
        await self.confirm_start()

    async def confirm_start(self) -> None:
        """Returns at once if the started mark was sent less than a lease ago, by this process's
        clock. An older one says nothing of today, so it is taken back and made again."""
        late = 0
        while time.monotonic() - self._mark_sent_at >= self.runner.config.worker.lease.ms / 1000:
            error = "not started: its started mark was older than worker.lease"
            fields = {"tool": self._mark["clearance"].tool, "phase": "end", "error": error}
            self.audit(AuditEvent("tool_exec", fields, {"duration_ms": 0}))
            await self.unmark()
            if (late := late + 1) == MAX_LATE_MARKS:
                raise StoreUnavailable("Redis takes longer than worker.lease to confirm a start")
            await self._write_mark()

    async def _write_mark(self) -> None:
        # Set first: a write that is abandoned in flight may still leave the mark.
        self.tool_unsaved = True
        self._mark_sent_at = time.monotonic()
        (word,) = await self._write("start", **self._mark)
        self.tool_unsaved = word == "started"
        if word != "started":
            raise _START_REFUSALS[word]

    async def unmark(self) -> None:
        """Give the approval back. Only for a call that is known not to have run."""
        await self._write("unstart")
        self.tool_unsaved = False

    async def finish(self, state: Literal["completed", "failed"], detail: UpdateDetail) -> None:
        is_denied = detail.metadata.get("error", {}).get("code") in ("denied", "step_up_required")
        events = [to_json(event) for event in closing_events(state, detail.usage)]
        await self._write(
            "finish",
            state=state,
            detail=to_json(detail),
            closing_events=events,
            call_outcome="denied" if is_denied else "not_run",
        )
        self.is_over = True

    async def _write(self, script: str, **arguments: object) -> list[Any]:
        unsaved, self._unsaved = self._unsaved, _Unsaved()
        notes = {name: value for name, value in vars(unsaved).items() if value}
        reply = await self._fenced(script, **notes, **arguments)
        if reply[0] == "frozen":
            self._unsaved, self.tool_unsaved = unsaved, False
            raise Frozen(as_freeze(reply[1]))
        if reply[0] in _START_REFUSALS:
            self._unsaved = unsaved
            return reply
        self._saves += 1
        if self._answer:
            self._answer.cancel()
        if "outcome" in notes:
            self.tool_unsaved = False
        return reply

    async def _fenced(self, script: str, **arguments: object) -> list[Any]:
        reply: list[Any] = await self.runner.run(
            f"engine/{script}",
            task_id=self.task_id,
            worker=self.runner.connection.node_id,
            epoch=self.epoch,
            saves=self._saves,
            lease_ms=self.runner.config.worker.lease.ms,
            **arguments,
        )
        if reply == ["stale"]:
            self.is_over = True
            raise LeaseLost
        if reply == ["abandoned"]:
            raise UnexpectedReply(script, reply)
        return reply
