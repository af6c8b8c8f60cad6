"""The MCP gateway, at /mcp. Its SDK is slow to import, so it loads only when that is enabled."""

from starlette.routing import Route

from forge_api.feature import Feature
from forge_api.gateway import discovery
from forge_api.node import Node


def feature(node: Node) -> Feature:
    if not node.config.gateway.enabled:
        return Feature(routes=[Route(discovery.PATH, discovery.switched_off, methods=["POST"])])
    from forge_api.gateway.door import Door

    return Feature(
        routes=[Route(discovery.PATH, Door(node), methods=["POST"])], open_routes=discovery.routes
    )
