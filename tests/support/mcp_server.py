"""An MCP server built with the official SDK, on loopback, that checks bearer tokens.

    with LocalMcpServer(tokens={"secret": "agent"}) as upstream:
        config = {"mcp": {"servers": [upstream.entry("notes", auth=...)]}}
        ...
        assert upstream.calls == [Call("write", {"text": "hi"}, "agent")]

`tokens` maps each valid token to its user, and may change while the server runs. With None, the
server asks for no token.
"""

import asyncio
import socket
import threading
from typing import NamedTuple

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import JSONResponse

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = {
    "read": ("Says who is asking.", {"type": "object"}),
    "write": ("Writes a note.", TEXT),
    "fail": ("Reports an error that quotes the request's credentials.", {"type": "object"}),
    "hang": ("Never answers.", {"type": "object"}),
    "picture": ("Gives a long text and an image.", {"type": "object"}),
}


class Call(NamedTuple):
    tool: str
    args: dict
    user: str | None


class LocalMcpServer:
    def __init__(self, tokens=None, *, issuer=None):
        self.tokens = tokens
        self.issuer = issuer
        """The OAuth provider that its metadata names."""
        self.tools = dict(TOOLS)
        self.calls = []
        self.paths = set()
        """Every path that has been asked for."""
        self.down = False
        self.handshake_only = False
        """Whether to refuse what a server from before MCP 2026-07-28 would."""
        self.call_replies = []
        """Responses that the next calls get in place of the server's own, as from a proxy."""
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.url = f"{self._origin}/mcp"
        server = Server("notes", on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        self._manager = StreamableHTTPSessionManager(server, stateless=True)
        config = uvicorn.Config(
            self._serve, interface="asgi3", lifespan="off", log_config=None, ws="none"
        )
        self._http = uvicorn.Server(config)
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._http.should_exit = self._http.force_exit = True
        self._thread.join(5)

    def entry(self, name, **more):
        """An entry for `mcp.servers` that offers every tool."""
        tools = {"allow": ["*"]}
        if more.get("auth", {}).get("type") == "user":
            tools["schemas"] = [
                {"name": tool, "description": description, "input_schema": schema}
                for tool, (description, schema) in self.tools.items()
            ]
        return {"name": name, "transport": "http", "url": self.url, "tools": tools, **more}

    async def _run(self):
        async with self._manager.run():
            await self._http.serve([self._socket])

    async def _serve(self, scope, receive, send):
        answer = self._instead_of_mcp(Request(scope)) or self._manager.handle_request
        await answer(scope, receive, send)

    def _instead_of_mcp(self, request):
        metadata_path = "/.well-known/oauth-protected-resource/mcp"
        self.paths.add(request.url.path)
        if self.down:
            return JSONResponse({"error": "down"}, 503)
        if request.url.path == metadata_path and self.issuer:
            return JSONResponse({"resource": self.url, "authorization_servers": [self.issuer]})
        if request.url.path != "/mcp":
            return JSONResponse({"error": "not_found"}, 404)
        if self.handshake_only and request.headers.get("mcp-protocol-version", "") >= "2026":
            return JSONResponse({"error": "unsupported protocol version"}, 400)
        if self.tokens is not None and self._user(request) is None:
            challenge = f'Bearer resource_metadata="{self._origin}{metadata_path}"'
            return JSONResponse({"error": "invalid_token"}, 401, {"WWW-Authenticate": challenge})
        if self.call_replies and request.headers.get("mcp-method") == "tools/call":
            return self.call_replies.pop(0)
        return None

    def _user(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        return (self.tokens or {}).get(token)

    async def _list_tools(self, ctx, params):
        return types.ListToolsResult(
            tools=[
                types.Tool(name=name, description=description, input_schema=schema)
                for name, (description, schema) in self.tools.items()
            ]
        )

    async def _call_tool(self, ctx, params):
        user, args = self._user(ctx.request), params.arguments or {}
        self.calls.append(Call(params.name, args, user))
        match params.name:
            case "hang":
                await asyncio.Event().wait()
            case "fail":
                text = f"no luck with {ctx.request.headers.get('authorization')}"
                return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
            case "read" if "size" in args:
                return types.CallToolResult(content=[types.TextContent(text="x" * args["size"])])
            case "picture":
                image = types.ImageContent(data="", mime_type="image/png")
                return types.CallToolResult(content=[image, types.TextContent(text="é" * 70_000)])
        text = f"{params.name} {args.get('text', '')} as {user}"
        return types.CallToolResult(content=[types.TextContent(text=text)])
