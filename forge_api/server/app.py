"""The Starlette application: its routes, its middleware and its errors."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from forge_api import channels, consent, inbox
from forge_api.core.errors import ApiError, quoted, store_unavailable
from forge_api.core.feature import Feature
from forge_api.core.node import Node
from forge_api.protocols import a2a, approvals, gateway, jsonrpc
from forge_api.protocols.rest import (
    audit_routes,
    call_routes,
    deferral_routes,
    freeze_routes,
    grant_routes,
    task_routes,
    token_routes,
)
from forge_api.server import discovery, operations
from forge_api.server.browser_guards import LocalOnly, SecurityHeaders, cors
from forge_api.server.stopping import AnswerWhenCutOff
from forge_api.sign_in.bearer import Authentication
from forge_shared.store.redis.connection import StoreUnavailable
from forge_shared.store.redis.paging import BadCursor


def features_of(node: Node) -> list[Feature]:
    core = [
        *task_routes.routes,
        *deferral_routes.routes,
        *call_routes.routes,
        *grant_routes.routes,
        *token_routes.routes,
        *freeze_routes.routes,
        *jsonrpc.routes,
        *audit_routes.routes,
        *discovery.routes,
    ]
    parts = (approvals, channels, consent, gateway, inbox, a2a)
    return [
        Feature(routes=core, open_routes=[*discovery.open_routes, *operations.open_routes]),
        *(part.feature(node) for part in parts),
    ]


def build_app(node: Node, features: Sequence[Feature]) -> Starlette:
    guarded = [route for feature in features for route in feature.routes]
    unguarded = [route for feature in features for route in feature.open_routes]
    origins = node.config.cors_origins
    app = Starlette(
        routes=[*guarded, *unguarded],
        middleware=[
            Middleware(SecurityHeaders),
            *([Middleware(LocalOnly, origins)] if node.no_auth else []),
            cors(origins),
            Middleware(AnswerWhenCutOff, node),
            Middleware(Authentication, node, _matcher(unguarded)),
        ],
        exception_handlers=dict.fromkeys(
            (ApiError, HTTPException, StoreUnavailable, BadCursor, ClientDisconnect, Exception),
            _error_response,
        ),
    )
    app.router.redirect_slashes = False
    app.state.node = node
    return app


def _matcher(routes: Sequence[Route]) -> Callable[[str, str], bool]:
    paths = defaultdict(list)
    for route in routes:
        for method in route.methods or ():
            paths[method].append(route.path_regex)

    def matches(method: str, path: str) -> bool:
        return any(pattern.fullmatch(path) for pattern in paths.get(method, ()))

    return matches


async def _error_response(request: Request, error: Any) -> Response:
    match error:
        case ApiError():
            refusal = error
        case StoreUnavailable():
            refusal = store_unavailable(error)
        case BadCursor():
            message = "invalid cursor; pass the `next` value of the previous page"
            refusal = ApiError(400, message, code="invalid_cursor")
        case ClientDisconnect():
            refusal = ApiError(400, "the request was cut short", code="invalid_body")
        case HTTPException():
            message = f"no route for {request.method} {quoted(request.scope['path'])}"
            refusal = ApiError(error.status_code, message, code="no_route", headers=error.headers)
        case _:
            refusal = ApiError(500, "internal error; see this node's log", code="internal_error")
    return refusal.response()
