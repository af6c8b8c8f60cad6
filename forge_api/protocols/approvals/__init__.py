"""The approval API, for tools that the caller runs itself: ask, wait, claim, report."""

import time
from contextlib import aclosing
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from forge_api.core.errors import ApiError, json_response, task_not_found
from forge_api.core.feature import Feature
from forge_api.core.node import Node, caller_of, node_of, origin_of
from forge_api.core.requests import (
    MAX_ID_LENGTH,
    idempotency_key,
    path_id,
    prefers_async,
    read_json,
    read_query,
)
from forge_api.core.troubles import troubles_view
from forge_api.protocols.approvals.shapes import approval_view, is_approval, is_claimed
from forge_api.protocols.rest.task_routes import GetQuery
from forge_api.services import tasks
from forge_api.services.rate_limits import rate_limited
from forge_api.services.watching import (
    moments_to_look,
    until_claimable_or_ended,
    until_paused_or_ended,
)
from forge_api.views.links import call_path
from forge_shared.domain.calls import CallContext
from forge_shared.domain.messages import Message, call_part
from forge_shared.domain.tasks import ENDED, PAUSED, Task
from forge_shared.store.engine.tasks import CallClaimed
from forge_shared.text.json_text import JsonObject

# Policy answers in milliseconds. This bounds the request when no worker is free to apply it.
POLICY_WAIT_S = 5
TROUBLED_WAIT_S = 1


class AskBody(Struct, forbid_unknown_fields=True):
    tool: Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
    args: JsonObject = {}
    context: CallContext = CallContext()
    claim: bool = False


class OutcomeBody(Struct, forbid_unknown_fields=True):
    outcome: Literal["succeeded", "failed", "unknown", "not_run"]


@rate_limited
async def ask(request: Request) -> Response:
    node, body = node_of(request), await read_json(request, AskBody)
    call = Message("user", (call_part(body.tool, body.args),))
    key, wait = idempotency_key(request), 0 if prefers_async(request) else POLICY_WAIT_S
    began = time.monotonic()
    accepted = await tasks.send(
        node,
        origin_of(request),
        None,
        call,
        via="approvals",
        context=body.context,
        idempotency_key=key,
        external=True,
        awaited=PAUSED | ENDED if wait else (),
    )
    if await node.troubles.delaying("submitted"):
        wait = min(wait, TROUBLED_WAIT_S)
    ends_at = began + wait
    task = await until_paused_or_ended(
        node, caller_of(request), accepted.task_id, ends_at - time.monotonic()
    )
    if body.claim:
        if claimed := await _spend(request, task):
            return claimed
        if task.state == "input-required":
            claimed, task = await _claim_within(request, task.id, ends_at - time.monotonic())
            if claimed:
                return claimed
        # So that a 200 with `claimed` is always the one answer that lets the call run.
        if is_claimed(task):
            raise _not_claimable(_view(request, task))
    return await _answer(request, task)


@rate_limited
async def get_approval(request: Request) -> Response:
    wait = read_query(request, GetQuery).wait
    task = await until_claimable_or_ended(
        node_of(request), caller_of(request), path_id(request), wait, request.is_disconnected
    )
    return await _answer(request, task)


async def claim(request: Request) -> Response:
    claimed, task = await _claim_within(request, path_id(request), POLICY_WAIT_S)
    if claimed:
        return claimed
    still_pending = {"status": "pending"} if task.state == "input-required" else {}
    raise _not_claimable(_view(request, task) | still_pending)


async def report_outcome(request: Request) -> Response:
    body, task = await read_json(request, OutcomeBody), await _own_task(request, path_id(request))
    standing = await node_of(request).tasks.report_outcome(
        task.id, owner=task.owner, outcome=body.outcome
    )
    if standing is None:
        raise ApiError(409, "only a claimed call has an outcome to report", code="not_claimed")
    if standing != body.outcome:
        raise ApiError(409, f"this call was reported as {standing}", code="already_reported")
    return json_response({"id": task.id, "outcome": standing})


async def _claim_within(
    request: Request, task_id: str, seconds: float
) -> tuple[Response | None, Task]:
    """A late or refused claim sends the call back through policy, so it can take a second try."""
    async with aclosing(moments_to_look(node_of(request), task_id, seconds=seconds)) as moments:
        async for _ in moments:
            task = await _own_task(request, task_id)
            claimed = await _spend(request, task)
            if claimed or task.freeze or task.claim_expired or task.state in ENDED | {"deferred"}:
                break
    return claimed, task


async def _spend(request: Request, task: Task) -> Response | None:
    """The answer to a claim, if it succeeds."""
    if task.state != "input-required":
        return None
    view = _view(request, task)
    outcome = await node_of(request).tasks.claim_call(
        task.id, owner=caller_of(request).key, caller_runs_it=True, args=task.claimable_args
    )
    if isinstance(outcome, CallClaimed):
        granted = {"granted": True} if outcome.granted else {}
        return json_response(view | {"args": Raw(outcome.args), "claimed": True} | granted)
    return None


async def _own_task(request: Request, task_id: str) -> Task:
    task = await tasks.read(node_of(request), caller_of(request), task_id)
    if not is_approval(task):
        raise task_not_found(task.id)
    if caller_of(request).key != task.owner:
        message = "only the caller that asked may claim, or report an outcome"
        raise ApiError(403, message, code="not_the_requester")
    return task


async def _answer(request: Request, task: Task) -> Response:
    troubles = await node_of(request).troubles.holding_up(task)
    return json_response(_view(request, task) | troubles_view(troubles))


def _view(request: Request, task: Task) -> JsonObject:
    # Claiming any other task here would spend an approval of a tool that Forge was to run.
    if not is_approval(task):
        raise task_not_found(task.id)
    node = node_of(request)
    view = approval_view(task, caller_of(request), node.security.defer)
    if task.deferral and node.config.inbox.enabled:
        # Never the signed link, which would let whoever holds it read the call.
        base = node.config.server.public_url or str(request.base_url).rstrip("/")
        view["url"] = base + call_path(task.deferral.id)
    return view


def _not_claimable(view: JsonObject) -> ApiError:
    if view["claimed"]:
        code, cause = "already_claimed", "this approval is spent; ask again to run the call again"
    elif view["status"] == "denied":
        code, cause = view["code"], view["reason"]
    elif "frozen" in view:
        # The code that tells every client to go on waiting.
        code, cause = (
            "not_approved",
            f"this call is frozen ({view['frozen']['reason']}); wait with ?wait=30",
        )
    else:
        code, cause = "not_approved", "this call is not approved yet; wait with ?wait=30"
    kept = ("status", "frozen", "explanation")
    details: JsonObject = {name: view[name] for name in kept if name in view}
    return ApiError(409, cause, code=code, details=details)


def feature(node: Node) -> Feature:
    return Feature(
        routes=[
            Route("/approvals", ask, methods=["POST"]),
            Route("/approvals/{id}", get_approval),
            Route("/approvals/{id}/claim", claim, methods=["POST"]),
            Route("/approvals/{id}/outcome", report_outcome, methods=["POST"]),
        ]
    )
