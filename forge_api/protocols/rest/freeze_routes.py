"""The emergency stop, for operators."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from forge_api.core.errors import ApiError, json_response
from forge_api.core.node import caller_of, node_of, require_operator
from forge_api.core.requests import MAX_ID_LENGTH, read_json
from forge_api.services import freezes
from forge_shared.domain.freezes import MAX_REASON, Freeze
from forge_shared.store.engine.freezes import Standing, read_freezes
from forge_shared.text.durations import timestamp
from forge_shared.text.json_text import JsonObject

Name = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]


class Scope(Struct, forbid_unknown_fields=True):
    reason: Annotated[str, Meta(max_length=MAX_REASON)] = ""
    tool: Name | None = None
    caller: Name | None = None


async def get_freezes(request: Request) -> Response:
    require_operator(request)
    everything = Freeze(reason="", by="")
    return json_response(_view(await read_freezes(node_of(request).connection, everything)))


async def freeze(request: Request) -> Response:
    require_operator(request)
    node, (reason, tool, caller) = node_of(request), await _read_scope(request)
    if not reason:
        raise ApiError(400, "give a reason: every refused caller is told it", code="invalid_body")
    wanted = Freeze(reason=reason, tool=tool, caller=caller, by=caller_of(request).display_name)
    stored, warnings = await freezes.freeze(node, wanted)
    await node.history.check()  # So that this node could put it back, were Redis to lose it.
    view = _view(await read_freezes(node.connection, stored))
    return json_response(view | {"freeze": _freeze_view(stored), "warnings": warnings})


async def unfreeze(request: Request) -> Response:
    require_operator(request)
    node, (_, tool, caller) = node_of(request), await _read_scope(request)
    lifted = await node.freezes.unfreeze(caller_of(request).display_name, tool, caller)
    await node.history.check()
    standing = await read_freezes(node.connection)
    if (tool or caller) and standing.freezes and not lifted:
        scopes = "; ".join(each.scope for each in standing.freezes)
        message = f"no freeze has exactly this tool and caller, so these still stand: {scopes}"
        raise ApiError(404, message, code="freeze_not_found")
    view = _view(standing) | {"lifted": [_freeze_view(each) for each in lifted]}
    del view["running"]
    return json_response(view)


async def _read_scope(request: Request) -> tuple[str, str, str]:
    """From the body or the query, since some clients and proxies drop the body of a DELETE."""
    body = await read_json(request, JsonObject, optional=True)
    try:
        scope = msgspec.convert({**request.query_params, **body}, Scope)
    except msgspec.ValidationError as error:
        raise ApiError(400, f"invalid body: {error}", code="invalid_body") from None
    for name, value in (("tool", scope.tool), ("caller", scope.caller)):
        # An unset shell variable must not turn one freeze into all of them.
        if value is not None and not (value.strip() and value.strip().isprintable()):
            message = f"{name} is empty or not printable; leave it out to mean every {name}"
            raise ApiError(400, message, code="invalid_body")
    return scope.reason.strip(), (scope.tool or "").strip(), (scope.caller or "").strip().lower()


def _view(standing: Standing) -> JsonObject:
    return {
        "frozen": bool(standing.freezes),
        "freezes": [_freeze_view(each) for each in standing.freezes],
        "waiting": standing.waiting,
        "running": [
            vars(each) | {"started_at": timestamp(each.started_at)} for each in standing.running
        ],
    }


def _freeze_view(freeze: Freeze) -> JsonObject:
    return {
        "reason": freeze.reason,
        "tool": freeze.tool or None,
        "caller": freeze.caller or None,
        "caller_names": freeze.names,
        "by": freeze.by,
        "at": timestamp(freeze.at),
    }


routes: list[Route] = [
    Route("/freeze", get_freezes),
    Route("/freeze", freeze, methods=["POST"]),
    Route("/freeze", unfreeze, methods=["DELETE"]),
]
