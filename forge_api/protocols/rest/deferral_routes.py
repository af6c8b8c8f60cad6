"""Reading deferrals, and deciding them over HTTP."""

import time
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Raw, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from forge_api.core.errors import ApiError, json_response
from forge_api.core.node import caller_of, node_of
from forge_api.core.requests import (
    PageSize,
    WaitSeconds,
    idempotency_key,
    path_id,
    read_json,
    read_query,
)
from forge_api.services import deferral_lists, deferrals
from forge_api.services.batches import MAX_BATCH, Result, decide_each
from forge_api.services.decisions import Decision, decide, decider_for
from forge_api.services.grants import grant_length
from forge_api.services.rate_limits import rate_limited
from forge_api.services.tasks import HEAD_START_S
from forge_api.services.watching import until_paused_or_ended
from forge_api.views.json_views import deferral_view, delivery_view, live_task_view
from forge_shared.domain.deferral_search import DeferralFilter
from forge_shared.domain.deferrals import Verdict
from forge_shared.domain.identity import RUNTIME
from forge_shared.domain.tasks import ENDED, PAUSED
from forge_shared.store.delivery.deliveries import read_deliveries
from forge_shared.store.engine.deferrals import Recorded
from forge_shared.store.redis.connection import StoreUnavailable
from forge_shared.text.json_text import JsonObject

Name = Annotated[str, Meta(max_length=320)]
Id = Annotated[str, Meta(min_length=1, max_length=256)]
V = TypeVar("V", bound=Verdict)


# Unknown keys are refused: a misspelt `args` or `deferral_id` must not approve something else.
class DecisionBody(Struct, forbid_unknown_fields=True):
    decision: Any = None
    approver: Name | None = None
    approver_email: Name | None = None
    note: str | None = None
    deferral_id: Id | None = None
    args: JsonObject | None = None
    grant: Name | None = None


class BatchBody(Struct, forbid_unknown_fields=True):
    deferral_ids: Annotated[list[Id], Meta(min_length=1, max_length=MAX_BATCH)]
    decision: Any = None
    approver: Name | None = None
    approver_email: Name | None = None
    note: str | None = None


class DecisionQuery(Struct):
    wait: WaitSeconds | None = None


class GetQuery(Struct, forbid_unknown_fields=True):
    reveal: bool = False


class ListQuery(Struct, forbid_unknown_fields=True):
    status: Literal["pending", "settled"] = "pending"
    limit: PageSize = 100
    cursor: str | None = None
    q: Annotated[str, Meta(max_length=1000)] = ""
    tool: Name = ""
    requester: Name = ""
    rule: Name = ""


async def post_decision(request: Request) -> Response:
    node, task_id = node_of(request), path_id(request)
    body, query = await read_json(request, DecisionBody), read_query(request, DecisionQuery)
    word: Verdict = _verdict(body.decision, "approve", "reject", "did_run")
    decider = decider_for(node, caller_of(request), "api", body.approver_email, body.approver)
    decision = Decision(
        task_id=task_id,
        deferral_id=body.deferral_id,
        verdict=word,
        note=body.note or "",
        args=body.args,
        grant_ms=0 if body.grant is None else grant_length(body.grant),
        idempotency_key=idempotency_key(request),
    )
    with node.doorbell.bell(task_id, PAUSED | ENDED) as bell:
        recorded = await decide(node, decider, decision)
        ends_at = time.monotonic() + (query.wait or 0)
        if query.wait and recorded.status != "pending" and not node.stopping:
            await bell.wait(min(query.wait, HEAD_START_S))
    answer = _vote_view(task_id, word, decider.name, recorded)
    if query.wait is not None:
        # The vote has counted, so nothing that follows may look like a refusal.
        with suppress(StoreUnavailable, ApiError):
            answer["task"] = await _task_after(request, task_id, ends_at - time.monotonic())
    return json_response(answer, 202 if recorded.needs_more_votes else 200)


async def _task_after(request: Request, task_id: str, seconds: float) -> JsonObject:
    """An approver who may not read the task learns only its state."""
    node, caller = node_of(request), caller_of(request)
    task = await until_paused_or_ended(
        node, RUNTIME, task_id, seconds, request.is_disconnected, is_brief=True
    )
    if node.entitlements.task_owner(caller) in (None, task.owner):
        return await live_task_view(node, task, caller)
    return {"id": task.id, "status": {"state": task.state}}


async def post_decisions(request: Request) -> Response:
    node, body = node_of(request), await read_json(request, BatchBody)
    word: Literal["approve", "reject"] = _verdict(body.decision, "approve", "reject")
    decider = decider_for(node, caller_of(request), "api", body.approver_email, body.approver)
    results = await decide_each(
        node, decider, body.deferral_ids, word, body.note or "", idempotency_key(request)
    )

    def view(id_: str, result: Result) -> JsonObject:
        if isinstance(result, ApiError):
            refusal = {"error": str(result), "code": result.code, **result.details}
            return {"deferral_id": id_, "ok": False, **refusal}
        return {"ok": True, **_vote_view(result[0].task_id, word, decider.name, result[1])}

    return json_response({"results": [view(id_, results[id_]) for id_ in body.deferral_ids]})


def _verdict(given: object, *allowed: V) -> V:
    word = given.strip().lower() if isinstance(given, str) else None
    if verdict := next((each for each in allowed if each == word), None):
        return verdict
    raise ApiError(400, 'decision must be "approve" or "reject"', code="invalid_decision")


def _vote_view(task_id: str, word: Verdict, approver: str, recorded: Recorded) -> JsonObject:
    answer = {
        "task_id": task_id,
        "deferral_id": recorded.deferral_id,
        "decision": word,
        "approver": approver,
        "status": recorded.status,
        "votes": recorded.approvals,
        "quorum": recorded.quorum,
    }
    if recorded.grant_id:
        answer["grant_id"] = recorded.grant_id
    return answer


@rate_limited
async def list_deferrals(request: Request) -> Response:
    node, caller, query = node_of(request), caller_of(request), read_query(request, ListQuery)
    wanted = DeferralFilter(q=query.q, tool=query.tool, requester=query.requester, rule=query.rule)
    page = await deferral_lists.search(
        node,
        caller,
        wanted,
        pending=query.status == "pending",
        limit=query.limit,
        cursor=query.cursor,
    )
    may_read = node.entitlements.may_read_text
    views = [deferral_view(each, for_approver=may_read(caller, each)) for each in page.items]
    return json_response({"deferrals": views, "next": page.next})


@rate_limited
async def get_deferral(request: Request) -> Response:
    node, caller, deferral_id = node_of(request), caller_of(request), path_id(request)
    deferral = await deferrals.read(node, deferral_id)
    if deferral is None or not node.entitlements.may_see(caller, deferral):
        raise ApiError(404, f"deferral not found: {deferral_id}", code="deferral_not_found")
    view = deferral_view(deferral, for_approver=node.entitlements.may_read_text(caller, deferral))
    view["deliveries"] = [*map(delivery_view, await read_deliveries(node.connection, deferral.id))]
    if read_query(request, GetQuery).reveal:
        view["args"] = Raw(deferrals.reveal_arguments(node, caller, deferral))
    return json_response(view)


routes = [
    Route("/tasks/{id}/decisions", post_decision, methods=["POST"]),
    Route("/decisions", post_decisions, methods=["POST"]),
    Route("/deferrals", list_deferrals),
    Route("/deferrals/{id}", get_deferral),
]
