"""Tasks, as an API node starts, reads, lists and cancels them."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from redis.asyncio import Redis

from forge_shared.domain.audit_events import AuditEvent
from forge_shared.domain.deferrals import digest_of
from forge_shared.domain.freezes import caller_names
from forge_shared.domain.messages import Message, agent_says
from forge_shared.domain.tasks import (
    ENDED,
    STATES,
    Task,
    TaskState,
    TaskSummary,
    Update,
    UpdateDetail,
    closing_events,
)
from forge_shared.domain.transcript import Inbound, Interrupted
from forge_shared.store.engine.jobs import job_blob
from forge_shared.store.engine.replies import (
    UnexpectedReply,
    as_consent,
    as_deferral,
    as_fields,
    as_freeze,
)
from forge_shared.store.engine.runner import Idempotency, KeyReused, NotFound, ScriptRunner
from forge_shared.store.engine.updates import as_update, first_update
from forge_shared.store.redis.paging import Page, read_page
from forge_shared.text.json_text import JsonObject, to_json

Overload = Literal["queue_full", "too_many_pending", "memory_low", "audit_backlog"]

_SESSION_START = to_json(AuditEvent("session_start"))


@dataclass(frozen=True, kw_only=True)
class Submission:
    task_id: str
    inbound: Inbound
    shown: Message
    """The message as the task's history will show it."""
    hidden: Collection[str] = ()
    """The arguments that are redacted in `shown`."""
    correlation_id: str
    audit_top: dict[str, str] = field(default_factory=dict)
    """Top-level keys for every audit event of the turn."""
    request_events: Sequence[AuditEvent] = ()
    """The request's own audit events, stored only if a turn starts."""
    watchers: Sequence[str] = ()
    """Adapters whose outbox should hear when the task pauses or ends."""
    capped: bool = True
    overload: Overload | None = None
    """A reason, known to the sender, why no new turn may start."""
    idempotency: Idempotency | None = None
    call: JsonObject | None = None
    """Opens the record of a direct call, so that it has one even if no worker ever sees it."""

    @property
    def first_detail(self) -> UpdateDetail:
        metadata = {"external": True} if self.inbound.external else {}
        return UpdateDetail(self.shown, metadata)


@dataclass(frozen=True)
class Accepted:
    task_id: str
    turn: int
    is_new: bool
    created: Task | None = None
    """The whole task, if this very request made it, which saves reading it back."""


@dataclass(frozen=True)
class Busy:
    """The task is still working on a different message."""


@dataclass(frozen=True)
class Overloaded:
    cause: Overload


@dataclass(frozen=True)
class CallClaimed:
    args: str
    """As JSON: the very bytes that were cleared."""
    granted: bool = False
    """The caller runs it, on a grant."""


@dataclass(frozen=True)
class NotClaimable:
    state: TaskState


class TaskStore:
    def __init__(self, runner: ScriptRunner) -> None:
        self._runner = runner
        self._connection = runner.connection

    async def submit(self, new: Submission) -> Accepted | Busy | Overloaded | KeyReused | NotFound:
        limits, caller = self._runner.config.limits, new.inbound.caller
        entry, detail = to_json(new.inbound), new.first_detail
        reply = await self._runner.run(
            "engine/submit",
            new.idempotency,
            task_id=new.task_id,
            owner=caller.key,
            aliases="\n".join(sorted(caller_names(caller) - {caller.key})) or None,
            digest=message_digest(new.inbound.message),
            entry=entry,
            **first_update(detail, entry, new.hidden),
            job=job_blob(new.task_id),
            correlation_id=new.correlation_id,
            audit_top=to_json(new.audit_top) if new.audit_top else None,
            request_events=[to_json(event) for event in new.request_events],
            start_event=_SESSION_START,
            watchers=" ".join(new.watchers) or None,
            max_queue_depth=limits.max_queue_depth,
            max_open=limits.max_pending_per_caller if new.capped else None,
            refuse=new.overload,
            calls=new.call and [new.call],
        )
        match reply:
            case ["started", task_id, "0", at]:
                return Accepted(
                    task_id, 0, is_new=True, created=_just_created(new, detail, int(at))
                )
            case ["started" | "attached" as word, task_id, turn, *_]:
                return Accepted(task_id, int(turn), is_new=word == "started")
            case ["busy"]:
                return Busy()
            case ["refused", cause]:
                return Overloaded(cause)
            case ["key_reused"]:
                return KeyReused()
            case ["not_found"]:
                return NotFound()
        raise UnexpectedReply("engine/submit", reply)

    async def forget_answer(self, idempotency: Idempotency, task_id: str) -> bool:
        """False if it was forgotten already."""
        reply = await self._runner.run("engine/forget_answer", idempotency, task_id=task_id)
        return bool(reply == ["freed"])

    async def read(
        self,
        task_id: str,
        *,
        since: int | None = 0,
        only_in: Collection[TaskState] | None = None,
        is_brief: bool = False,
    ) -> Task | None:
        """The task with its updates from position `since`, or with none.

        In a state outside `only_in` it comes as a bare summary, which is all that a waiter needs.
        If it `is_brief`, a task that has ended comes without its last deferral.
        """
        updates: list[Any] = []
        fields: dict[str, Any] = {}
        rest: list[Any] = []
        while not rest:
            position = None if since is None else since + len(updates)
            flat, more, *rest = await self._connection.read(
                "engine/read_task",
                task_id=task_id,
                since=position,
                only_in=only_in and dict.fromkeys(only_in, True),
                is_brief=is_brief,
            )
            before, fields = fields, as_fields(flat)
            # Between two pieces, the task can expire and someone else can take its id.
            if not fields or (before and before["created_at"] != fields["created_at"]):
                return None
            updates += more
        described, consent, claimable_args, freeze = rest
        deferral = as_deferral(described)
        if fields["state"] == "input-required" and deferral and not claimable_args:
            claimable_args = deferral.question.args
        return Task(
            **_summary_fields(task_id, fields),
            turn=int(fields["turn"]),
            holder=fields.get("holder", ""),
            deferral=deferral,
            freeze=as_freeze(freeze) if freeze else deferral.freeze if deferral else None,
            consent=as_consent(fields.get("consent_id", ""), as_fields(consent)),
            claimable_args=claimable_args,
            claim_expired=(fields.get("side"), fields.get("side_status")) == ("claim", "expired"),
            set_aside=fields.get("aside", ""),
            updates=[await as_update(update) for update in updates],
        )

    async def cancel(
        self, task_id: str, *, owner: str | None, reason: str, turn: int | None = None
    ) -> bool:
        """Whether there is such a task, of this owner if one is given. An ended one stays as is."""
        reply = await self._runner.run(
            "engine/cancel",
            task_id=task_id,
            owner=owner,
            turn=turn,
            detail=to_json(UpdateDetail(agent_says(f"cancelled: {reason}"))),
            closing_events=[to_json(event) for event in closing_events("canceled", reason=reason)],
            entry_started=to_json(Interrupted(tool_started=True)),
            entry_not_started=to_json(Interrupted(tool_started=False)),
        )
        return reply[0] in ("canceled", "already_ended")

    async def claim_call(
        self, task_id: str, *, owner: str, caller_runs_it: bool, args: str = ""
    ) -> CallClaimed | NotClaimable | NotFound:
        """Claim the call of an `input-required` task. Of any number of claims, one succeeds.

        A caller that runs it names the `args` that it read, and gets the call only if it has those.
        """
        ending = {
            "digest": digest_of(args),
            "detail": to_json(UpdateDetail(agent_says("Claimed by the caller"), {"claimed": True})),
            "event": to_json(AuditEvent("tool_exec", {"phase": "start", "external": True})),
            "closing_events": [to_json(event) for event in closing_events("completed")],
        }
        lease_ms, sent_at = self._runner.config.worker.lease.ms, time.monotonic()
        reply = await self._runner.run(
            "engine/claim_call",
            task_id=task_id,
            owner=owner,
            lease_ms=lease_ms,
            **(ending if caller_runs_it else {}),
        )
        match reply:
            case ["claimed", *_] if (
                caller_runs_it and time.monotonic() - sent_at >= lease_ms / 1000
            ):
                return NotClaimable("completed")
            case ["claimed", *authority]:
                return CallClaimed(args, granted=authority == ["grant"])
            case ["not_claimable", state]:
                return NotClaimable(state)
            case ["not_found"]:
                return NotFound()
        raise UnexpectedReply("engine/claim_call", reply)

    async def report_outcome(self, task_id: str, *, owner: str, outcome: str) -> str | None:
        """Record how a claimed call ended. Gives the outcome that stands; None without a claim."""
        reply = await self._runner.run(
            "engine/report_outcome", task_id=task_id, owner=owner, outcome=outcome
        )
        return str(reply[1]) if reply[0] == "recorded" else None

    async def watch(self, task_id: str, adapter: str) -> bool:
        """Add an adapter to an active turn's watchers. False if no turn is active."""
        reply = await self._runner.run("engine/watch", task_id=task_id, adapter=adapter)
        return bool(reply == ["watching"])

    async def page(
        self,
        *,
        owner: str | None,
        state: TaskState | tuple[TaskState, ...] | None,
        limit: int,
        cursor: str | None,
    ) -> Page[TaskSummary]:
        """By last change, newest first. With both an owner and a state, a page may be short."""
        keys = self._connection.keys
        states = (state,) if isinstance(state, str) else state or STATES
        indexes = {
            keys.of("tasks", each)
            if owner is None
            else keys.of("ended" if each in ENDED else "open", owner)
            for each in states
        }
        ids = await read_page(self._connection, list(indexes), limit=limit, cursor=cursor)

        async def read_hashes(redis: Redis) -> list[dict[str, str]]:
            pipeline = redis.pipeline(transaction=False)
            for task_id in ids.items:
                pipeline.hgetall(keys.of("task", task_id))
            return list(await pipeline.execute())

        found = zip(ids.items, await self._connection.attempt(read_hashes), strict=True)
        summaries = [
            TaskSummary(**_summary_fields(task_id, fields))
            for task_id, fields in found
            # An id can expire, and be taken by someone else, before its index is trimmed.
            if fields.get("state") in states and owner in (None, fields["owner"])
        ]
        return Page(summaries, ids.next)

    async def openings(self, tasks: Sequence[TaskSummary]) -> list[Message | None]:
        """Each one's first message, as its history shows it. None for some if many are large."""
        ids = [task.id for task in tasks]
        stored = await self._connection.read("engine/read_openings", task_ids=ids)
        updates = [await as_update(each) if each else None for each in stored]
        return [
            # An id can expire, and be taken by someone else, after it was listed.
            update.detail.message if update and update.at == task.created_at else None
            for task, update in zip(tasks, updates, strict=True)
        ]


def message_digest(message: Message) -> str:
    """Equal for messages that differ only in the order of their JSON keys."""
    return digest_of(msgspec.json.encode(message, order="sorted").decode())[:32]


def _just_created(new: Submission, detail: UpdateDetail, at: int) -> Task:
    return Task(
        id=new.task_id,
        state="submitted",
        owner=new.inbound.caller.key,
        created_at=at,
        updated_at=at,
        turn=0,
        holder="",
        deferral=None,
        consent=None,
        claimable_args="",
        updates=[Update(at, "submitted", detail=detail)],
    )


def _summary_fields(task_id: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": task_id,
        "state": fields["state"],
        "owner": fields["owner"],
        "created_at": int(fields["created_at"]),
        "updated_at": int(fields["updated_at"]),
    }
