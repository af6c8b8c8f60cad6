"""Sending, reading and cancelling tasks on a caller's behalf. Every protocol goes through here."""

import secrets
from collections.abc import Collection, Sequence
from typing import assert_never

from forge_api.core.errors import ApiError, key_reused, store_unavailable, task_not_found
from forge_api.core.node import Node, Origin
from forge_api.core.requests import checked_id
from forge_api.services.inbound import check_message
from forge_shared.domain.calls import CallContext
from forge_shared.domain.identity import Identity
from forge_shared.domain.messages import Message
from forge_shared.domain.relay import McpClient
from forge_shared.domain.tasks import Task, TaskState
from forge_shared.domain.transcript import Inbound
from forge_shared.process import tracing
from forge_shared.process.isolation import by_size, current_caller
from forge_shared.store.engine.calls import call_note, describe_call
from forge_shared.store.engine.opening import ABRIDGED_LENGTH
from forge_shared.store.engine.runner import STARTING, Idempotency, KeyReused, NotFound
from forge_shared.store.engine.tasks import (
    Accepted,
    Busy,
    Overload,
    Overloaded,
    Submission,
    message_digest,
)
from forge_shared.store.redis.connection import StoreUnavailable
from forge_shared.text.json_text import JsonObject

MAX_REASON_LENGTH = 256
# A read straight after a write would find nothing new, so it first waits this long for a ring.
HEAD_START_S = 0.25
NO_CONTEXT = CallContext()
OVERLOADS: dict[Overload, str] = {
    "queue_full": "the queue is at limits.max_queue_depth; retry later, or add workers",
    "too_many_pending": "you have as many unfinished tasks as limits.max_pending_per_caller "
    "allows; retry when some have been decided, or cancel some",
    "memory_low": "Redis is nearly out of memory, and the rest is kept for running work",
    "audit_backlog": "the audit trail is too far behind; check the audit sinks in the logs",
}


async def send(
    node: Node,
    origin: Origin,
    task_id: str | None,
    message: Message,
    *,
    via: str,
    context: CallContext = NO_CONTEXT,
    idempotency_key: str | None = None,
    watchers: Sequence[str] = (),
    attended: bool = False,
    external: bool = False,
    mcp_client: McpClient | None = None,
    awaited: Collection[TaskState] = (),
) -> Accepted:
    """Start a turn, or attach to the one that the same request has already started.

    `attended` is for protocols that build a direct call themselves, and check its tool: if the call
    has to wait, it goes on only when the caller claims it. An `external` call is one that the
    caller runs itself, and the worker checks its tool. A caller that will wait for certain states
    names them as `awaited`, and a new turn then has a moment to reach one before this returns.
    """
    caller = origin.caller
    chosen_id = checked_id(task_id) if task_id else secrets.token_hex(8)
    if not (attended or external):
        check_message(message, node.settings)
    if not node.checked.is_set():
        raise store_unavailable(StoreUnavailable(STARTING))
    request = [task_id or "", message_digest(message)] if idempotency_key else None
    span = tracing.span("send", origin.traceparent, task_id=chosen_id)
    with node.doorbell.bell(chosen_id, awaited) as bell:
        with span:
            inbound = Inbound(
                message, caller, attended, tracing.traceparent(), external, via, context, mcp_client
            )
            current_caller.set(caller.key)
            call = message.direct_call
            args = call.args if call else None
            hidden = node.security.defer.redacted_names(call.tool) if call else frozenset()
            record = await by_size(args, _opening_record, node, inbound)
            shown = await by_size(args, message.hiding, hidden)
            outcome = await node.tasks.submit(
                Submission(
                    task_id=chosen_id,
                    inbound=inbound,
                    call=record,
                    shown=shown,
                    hidden=hidden,
                    correlation_id=origin.correlation_id,
                    audit_top=origin.audit_top | tracing.audit_ids(),
                    request_events=origin.unsaved_events,
                    watchers=watchers,
                    capped=not node.entitlements.is_operator(caller),
                    overload=node.overload,
                    idempotency=_idempotency(caller, idempotency_key, request),
                )
            )
        if isinstance(outcome, Accepted) and outcome.is_new:
            origin.unsaved_events.clear()
            if awaited and not node.stopping:
                await bell.wait(HEAD_START_S)
    match outcome:
        case Accepted():
            return outcome
        case Busy():
            raise ApiError(
                409,
                "this task is still working on another message; wait for it to end, or cancel it",
                code="task_busy",
            )
        case Overloaded(cause):
            origin.throttled = True
            raise ApiError(429, OVERLOADS[cause], code=cause, headers={"Retry-After": "5"})
        case KeyReused():
            raise key_reused()
        case NotFound():
            raise task_not_found(chosen_id)
        case _:
            assert_never(outcome)


async def free_key(node: Node, caller: Identity, idempotency_key: str, task_id: str) -> bool:
    """Let the key with which an ended task was sent start another. False if it already could."""
    idempotency = _idempotency(caller, idempotency_key, None)
    return idempotency is not None and await node.tasks.forget_answer(idempotency, task_id)


async def read(
    node: Node,
    caller: Identity,
    task_id: str,
    *,
    since: int | None = 0,
    only_in: Collection[TaskState] | None = None,
    is_brief: bool = False,
) -> Task:
    """Someone else's task looks exactly like one that does not exist."""
    task = await node.tasks.read(task_id, since=since, only_in=only_in, is_brief=is_brief)
    if task is None or node.entitlements.task_owner(caller) not in (None, task.owner):
        raise task_not_found(task_id)
    return task


async def cancel(
    node: Node, caller: Identity, task_id: str, reason: str = "", *, turn: int | None = None
) -> Task:
    reason = reason[:MAX_REASON_LENGTH] or "external_signal"
    owner = node.entitlements.task_owner(caller)
    if not await node.tasks.cancel(task_id, owner=owner, reason=reason, turn=turn):
        raise task_not_found(task_id)
    return await read(node, caller, task_id)


def _idempotency(caller: Identity, key: str | None, request: object) -> Idempotency | None:
    return Idempotency.of(key, scope=["send", caller.key], request=request)


def _opening_record(node: Node, inbound: Inbound) -> JsonObject | None:
    if (call := inbound.message.direct_call) is None:
        return None
    facts, shown = describe_call(inbound, call.tool, call.args, node.policy.current)
    # Large arguments wait for the worker, which may keep them in a deferral instead.
    args = shown if len(shown) <= ABRIDGED_LENGTH else None
    return call_note(facts, args, audited=node.config.audit.arguments)
