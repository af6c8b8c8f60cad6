"""A user's consent to an MCP server."""

from starlette.routing import Route

from forge_api.consent import flow, signals
from forge_api.feature import Feature
from forge_api.node import Node
from forge_shared.oauth.links import CALLBACK_PATH, START_PATH


def feature(node: Node) -> Feature:
    for server in node.config.mcp.servers:
        if node.config.holds_tokens_for(server):
            flow.oauth_client(node, server)  # So that a missing secret key stops the start.
    return Feature(
        routes=[
            Route("/mcp/consent", signals.consent, methods=["POST"]),
            Route("/mcp/login", flow.agent_login, methods=["POST"]),
        ],
        open_routes=[
            Route(START_PATH, flow.start),
            Route(CALLBACK_PATH, flow.callback),
            Route(CALLBACK_PATH + "/{issuer}", flow.callback),
        ],
    )
