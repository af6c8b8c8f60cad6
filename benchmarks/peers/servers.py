"""The peers' stores and workers, as child processes on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

START_TIMEOUT_S = 60
STILL_STARTING = 1


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise SystemExit(f"{name} is not on PATH; see docs/benchmarks.md")


@contextmanager
def serving(command: list[str], port: int, user: str | None = None) -> Iterator[int]:
    """Gives the server's process id once it listens."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=quiet, stderr=quiet, user=user, cwd="/") as server:
        try:
            give_up_at = time.monotonic() + START_TIMEOUT_S
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if server.poll() is not None or time.monotonic() > give_up_at:
                    raise SystemExit(f"{command[0]} did not start")
                time.sleep(0.1)
            yield server.pid
        finally:
            server.send_signal(signal.SIGINT)


@contextmanager
def postgres() -> Iterator[tuple[str, int]]:
    """A fresh PostgreSQL with its defaults, so fsync is on. Gives its URL and process id."""
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="forge-bench-") as folder:
        if user:
            shutil.chown(folder, user)
        create = [program("initdb"), "-D", folder, "-U", "bench", "-E", "UTF8"]
        subprocess.run(create, check=True, capture_output=True, user=user, cwd="/")
        port = free_port()
        command = [program("postgres"), "-D", folder, "-p", str(port), "-k", folder]
        with serving(command, port, user) as pid:
            ready = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "bench"]
            while subprocess.run(ready, check=False).returncode == STILL_STARTING:
                time.sleep(0.1)
            # `host` makes it a Unix socket, as Forge has to its Redis.
            yield f"postgresql://bench@localhost:{port}/postgres?host={folder}", pid
