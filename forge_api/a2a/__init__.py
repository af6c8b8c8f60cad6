"""Standard A2A, at /a2a. Its SDK is slow to import, so it loads when it is first needed."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from forge_api.a2a.card import PATH
from forge_api.feature import Feature
from forge_api.node import Node

Serve = Callable[[Request], Awaitable[Response]]


def feature(node: Node) -> Feature:
    door: Serve | None = None
    loading = asyncio.Lock()

    async def serve(request: Request) -> Response:
        nonlocal door
        async with loading:
            door = door or await asyncio.to_thread(_open_door, node)
        return await door(request)

    return Feature(
        routes=[
            Route(PATH, serve, methods=["POST"]),
            Route(PATH + "/{operation:path}", serve, methods=["GET", "POST", "DELETE"]),
        ],
    )


def _open_door(node: Node) -> Serve:
    from forge_api.a2a.door import Door

    return Door(node).serve
