"""Reaching one server, over streamable HTTP or a child's standard streams."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import Implementation

from forge_shared.config.mcp import McpServer
from forge_shared.config.settings import Settings
from forge_shared.lifecycle import cancel_all
from forge_worker.mcp.replies import MAX_REPLY_BYTES, bounded_client
from forge_worker.tools.environment import workspace_of


@dataclass
class Visit:
    """One use of a server, and what its HTTP traffic shows about whether a call can have run."""

    token: str = field(default="", repr=False)
    calling: bool = False
    accepted_calls: int = 0
    """Requests sent since `calling` was set, less those that were answered 401."""
    refusals: list[int] = field(default_factory=list)
    """The error statuses that requests got."""

    @property
    def token_was_refused(self) -> bool:
        # A 401 can also come later, to a request that resumes an accepted call's stream.
        return 401 in self.refusals and not self.accepted_calls


class Transport(Protocol):
    def session(self, visit: Visit) -> AbstractAsyncContextManager[Client]: ...

    async def close(self) -> None: ...


def _client(target: Any, settings: Settings) -> Client:
    config = settings.config
    return Client(
        target,
        client_info=Implementation(name=f"forge-{config.agent_id}", version=config.version),
        cache=None,
        # By then the tool has run, and calling its result a failure would invite a second run.
        validate_tool_results=False,
    )


class HttpTransport:
    """A new session for each use, so nothing is shared between users or goes stale."""

    def __init__(self, server: McpServer, settings: Settings) -> None:
        self._url = server.url
        self._settings = settings

    @asynccontextmanager
    async def session(self, visit: Visit) -> AsyncIterator[Client]:
        async with bounded_client(auth=Witness(visit)) as http:
            streams = streamable_http_client(
                self._url, http_client=http, max_sse_event_size=MAX_REPLY_BYTES
            )
            async with _client(streams, self._settings) as client:
                yield client

    async def close(self) -> None:
        """Nothing stays open."""


class Witness(httpx2.Auth):
    def __init__(self, visit: Visit) -> None:
        self._visit = visit

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        visit = self._visit
        if visit.token:
            request.headers["Authorization"] = f"Bearer {visit.token}"
        is_call = visit.calling and request.method == "POST"
        visit.accepted_calls += is_call
        response = yield request
        if response.is_error and request.method == "POST":
            visit.refusals.append(response.status_code)
            visit.accepted_calls -= is_call and response.status_code == 401


class StdioTransport:
    """One child for the worker, started on first use and again if it has ended."""

    def __init__(self, server: McpServer, settings: Settings) -> None:
        env = {name: settings.env[name] for name in server.env_passthrough if name in settings.env}
        self._parameters = StdioServerParameters(
            command=str(settings.root / server.command)
            if "/" in server.command
            else server.command,
            args=list(server.args),
            env=env | server.env,
            cwd=workspace_of(settings),
        )
        self._settings = settings
        self._lock = asyncio.Lock()
        self._client: Client | None = None
        self._owners: list[asyncio.Task[None]] = []

    @asynccontextmanager
    async def session(self, visit: Visit) -> AsyncIterator[Client]:
        client = self._client
        if client is None or not await _answers(client):
            client = await self._replace(client)
        yield client

    async def close(self) -> None:
        self._client = None
        await cancel_all(self._owners)

    async def _replace(self, dead: Client | None) -> Client:
        async with self._lock:
            if self._client is None or self._client is dead:
                await self.close()
                started: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
                self._owners = [asyncio.create_task(self._own(started))]
                self._client = await started
            return self._client

    async def _own(self, started: asyncio.Future[Client]) -> None:
        """The SDK's client has to be left by the task that entered it."""
        try:
            async with _client(self._parameters, self._settings) as client:
                started.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:
            if isinstance(error, OSError):
                error.filename = self._parameters.command  # uvloop leaves it out.
            with suppress(asyncio.InvalidStateError):
                started.set_exception(error)


async def _answers(client: Client) -> bool:
    """Asked before a call, since a child found dead by the call leaves its outcome unknown."""
    try:
        await client.list_tools()
    except ConnectionClosedError:
        return False
    return True
