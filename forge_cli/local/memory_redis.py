"""fakeredis behind a Unix socket, for machines with no Redis server.

Its own TCP server is not used: that one checks no password, polls for pub/sub messages,
and cuts off a reply that does not fit the socket's buffer.
"""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fakeredis import FakeAsyncRedis, FakeServer
from fakeredis._clients._tcp_server import encode_reply
from fakeredis._commands import command
from fakeredis._socket import AsyncFakeSocket

from forge_shared.store.redis.server import STAND_IN_FIELD

READ_BYTES = 1 << 18


@contextmanager
def memory_redis(socket_path: Path) -> Iterator[None]:
    """Serve from a thread of this process until the block ends."""
    socket_path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(socket_path))
    listener.listen(socket.SOMAXCONN)
    loop, stop = asyncio.new_event_loop(), asyncio.Event()

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(_serve(listener, stop))

    thread = threading.Thread(target=serve, name="memory-redis", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        socket_path.unlink(missing_ok=True)


async def _serve(listener: socket.socket, stop: asyncio.Event) -> None:
    database = FakeServer()

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = _Client(database, writer)
        with suppress(ConnectionError, asyncio.CancelledError):
            while request := await reader.read(READ_BYTES):
                client.sendall(request)
        await client.hang_up()

    server = await asyncio.start_unix_server(converse, sock=listener, limit=READ_BYTES)
    await stop.wait()
    server.close()


class _Client(AsyncFakeSocket):
    """One connection, whose replies go straight to a real socket."""

    def __init__(self, database: FakeServer, writer: asyncio.StreamWriter) -> None:
        super().__init__(database, 0, client_class=FakeAsyncRedis)
        self._writer = writer
        self._blocked_command: asyncio.Task[Any] | None = None

    @command(name="INFO", fixed=(), repeat=(bytes,))
    def introduce_itself(self, *sections: bytes) -> bytes:
        """fakeredis has no INFO, so it would pass for a server that hides its settings."""
        return f"{STAND_IN_FIELD}:1\r\n".encode()

    def put_response(self, msg: Any) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode_reply(msg, self._client_info.protocol_version))

    def _decode_error(self, error: Any) -> Any:
        return error  # Decoding would drop the code, such as NOSCRIPT, that clients act on.

    async def _async_blocking(self, *args: Any, **kwargs: Any) -> None:
        self._blocked_command = asyncio.current_task()
        await super()._async_blocking(*args, **kwargs)

    async def hang_up(self) -> None:
        self._writer.close()
        await asyncio.sleep(0)  # A command that has only just blocked starts its task now.
        # Left waiting, a dead client's BLPOP would swallow the next item.
        if self._blocked_command:
            self._blocked_command.cancel()
            await asyncio.wait([self._blocked_command])
        with self._server.lock:
            self._cleanup(self._server)
        self.close()
