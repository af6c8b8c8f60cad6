"""A Redis that a test may kill, and a proxy that loses replies."""

import asyncio
import socket
from urllib.parse import urlsplit

import hiredis

from chaos.redis_server import OwnRedis

__all__ = ["OwnRedis", "ReplyLosingProxy", "free_port"]


def free_port():
    """Left in TIME_WAIT: the kernel gives it to no other test, but a server may ask for it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return probe.getsockname()[1]


class ReplyLosingProxy:
    """Lets every script run, but cuts the connection in place of its first reply."""

    def __init__(self, upstream_url, socket_path):
        self._upstream = urlsplit(upstream_url).path
        self._path = str(socket_path)
        self._seen = set()
        self.url = f"unix://{socket_path}"
        self.lost = 0

    async def __aenter__(self):
        self._server = await asyncio.start_unix_server(self._serve, self._path)
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _serve(self, from_client, to_client):
        from_redis, to_redis = await asyncio.open_unix_connection(self._upstream)
        operations = set()

        async def requests():
            parser = hiredis.Reader()
            while data := await from_client.read(65536):
                parser.feed(data)
                while command := parser.gets():
                    if command[0].startswith(b"EVAL"):
                        operations.add(tuple(command[-2:]))
                to_redis.write(data)

        async def replies():
            while data := await from_redis.read(65536):
                if operations - self._seen and not data.startswith(b"-NOSCRIPT"):
                    self._seen |= operations
                    self.lost += 1
                    return
                to_client.write(data)

        pumps = [asyncio.create_task(requests()), asyncio.create_task(replies())]
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for pump in pumps:
                pump.cancel()
            to_client.close()
            to_redis.close()
