"""Tasks over REST."""

from typing import Literal

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from forge_api.core.errors import ApiError, json_response
from forge_api.core.node import caller_of, node_of
from forge_api.core.requests import (
    PageSize,
    WaitSeconds,
    path_id,
    read_json,
    read_query,
)
from forge_api.protocols.sending import SendParams, accept, header_text, send_and_wait
from forge_api.services import tasks
from forge_api.services.rate_limits import rate_limited
from forge_api.services.watching import until_paused_or_ended
from forge_api.views.event_stream import stream_turn
from forge_api.views.json_views import live_task_view, summary_view, task_view
from forge_api.views.links import task_path
from forge_shared.domain.tasks import ENDED, Task, TaskState


class SendBody(Struct):
    task: SendParams


class SendQuery(Struct):
    until: Literal["paused", "ended"] = "ended"


class CancelBody(Struct):
    reason: str = ""


class GetQuery(Struct, forbid_unknown_fields=True):
    wait: WaitSeconds = 0


class ListQuery(Struct, forbid_unknown_fields=True):
    state: TaskState | None = None
    limit: PageSize = 100
    cursor: str | None = None


@rate_limited
async def send(request: Request) -> Response:
    body = await read_json(request, SendBody, complaint="invalid request body")
    until_paused = read_query(request, SendQuery).until == "paused"
    task, headers = await send_and_wait(request, body.task, until_paused=until_paused)
    if "Preference-Applied" in headers or task.state not in ENDED:
        view = await live_task_view(node_of(request), task, caller_of(request))
        return json_response(view, 202, headers)
    return _step_up_challenge(task) or json_response(
        task_view(task, caller_of(request)), 200, headers
    )


def _step_up_challenge(task: Task) -> Response | None:
    error = dict(task.updates[-1].detail.metadata.get("error", {}))
    if error.pop("code", None) != "step_up_required":
        return None
    challenge = (
        f'Bearer error="step_up_required", acr_values="{header_text(error["required_acr"])}"'
    )
    body = {"error": "step_up_required", **error, "task_id": task.id}
    return json_response(body, 401, {"WWW-Authenticate": challenge})


@rate_limited
async def send_subscribe(request: Request) -> Response:
    body = await read_json(request, SendBody, complaint="invalid request body")
    accepted = await accept(request, body.task)
    return stream_turn(node_of(request), caller_of(request), accepted.task_id, accepted.turn)


@rate_limited
async def get_task(request: Request) -> Response:
    node, caller, query = node_of(request), caller_of(request), read_query(request, GetQuery)
    task = await until_paused_or_ended(
        node, caller, path_id(request), query.wait, request.is_disconnected, is_brief=True
    )
    view = await live_task_view(
        node, task, caller, for_operator=node.entitlements.is_operator(caller)
    )
    if node.config.inbox.enabled:
        view["metadata"]["page_url"] = node.public_url + task_path(task.id)
    return json_response(view)


@rate_limited
async def get_events(request: Request) -> Response:
    node, caller, task_id = node_of(request), caller_of(request), path_id(request)
    last_seen = request.headers.get("last-event-id", "").strip()
    if not last_seen:
        task = await tasks.read(node, caller, task_id, since=None)
        return stream_turn(node, caller, task_id, task.turn)

    position = int(last_seen) if last_seen.isdecimal() and len(last_seen) < 10 else None
    task = await tasks.read(node, caller, task_id, since=position)
    if position is None or not task.updates:
        message = "Last-Event-ID is not the id of one of this task's events; leave it out"
        raise ApiError(400, message, code="invalid_event_id")
    if len(task.updates) == 1 and task.state in ENDED:
        return Response(status_code=204)  # Tells a browser's EventSource to stop reconnecting.
    return stream_turn(node, caller, task_id, position + 1)


@rate_limited
async def list_tasks(request: Request) -> Response:
    node, query = node_of(request), read_query(request, ListQuery)
    page = await node.tasks.page(
        owner=node.entitlements.task_owner(caller_of(request)),
        state=query.state,
        limit=query.limit,
        cursor=query.cursor,
    )
    return json_response({"tasks": [summary_view(task) for task in page.items], "next": page.next})


async def cancel(request: Request) -> Response:
    body = await read_json(request, CancelBody, optional=True)
    task = await tasks.cancel(node_of(request), caller_of(request), path_id(request), body.reason)
    return json_response(task_view(task, caller_of(request)))


routes = [
    Route("/tasks/send", send, methods=["POST"]),
    Route("/tasks/{id}", get_task),
    Route("/tasks/sendSubscribe", send_subscribe, methods=["POST"]),
    Route("/tasks", list_tasks),
    Route("/tasks/{id}/events", get_events),
    Route("/tasks/{id}/cancel", cancel, methods=["POST"]),
]
