"""Real nginx on a free loopback port."""

import asyncio
import socket
from contextlib import asynccontextmanager, suppress

import httpx2

from tests.support.redis_faults import free_port
from tests.support.waiting import wait_until

TEMP_PATHS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@asynccontextmanager
async def behind_nginx(need, folder, site, token):
    """Serves `site`, whose `listen 8080` is moved, and gives a client that goes through it."""
    nginx, port = need("nginx", install="apt-get install nginx"), free_port()
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {} http { access_log off;\n"
        + "".join(f"{name}_temp_path temp;\n" for name in TEMP_PATHS)
        + site.replace("listen 8080", f"listen 127.0.0.1:{port}")
        + "}"
    )

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    options = ["-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
    proxy = await asyncio.create_subprocess_exec(nginx, *options)
    try:
        await wait_until(is_listening, what="nginx")
        # The client gives up sooner than nginx's default of 60 s would.
        async with httpx2.AsyncClient(
            base_url=f"http://127.0.0.1:{port}",
            headers={"Authorization": f"Bearer {token}"},
            timeout=50,
        ) as client:
            yield client
    finally:
        proxy.kill()
        await proxy.wait()
