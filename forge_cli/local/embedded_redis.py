"""A private Redis for `forge run`, the demo and the tests."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO
from urllib.parse import quote

import redis

from forge_cli.local.run_files import try_lock
from forge_shared.config.settings import ConfigError

SERVER_PROGRAMS = ("redis-server", "valkey-server")
MAX_SOCKET_PATH_BYTES = 100  # The kernel allows 108 on Linux and 104 on macOS.
STOP_TIMEOUT_S = 30
POLL_S = 0.02
NO_SERVER_AND_NO_LUA = (
    "neither redis-server nor valkey-server is on PATH, and the in-memory stand-in needs lupa, "
    "which is not installed; install a server (apt install redis-server, dnf install valkey, or "
    "brew install valkey), or install Forge with its lua extra, which needs a C compiler on "
    "Python 3.15: pip install '/path/to/forge[lua]'"
)


@dataclass(frozen=True)
class EmbeddedRedis:
    url: str
    durable: bool
    """False when no server program is installed, so that state ends with this process."""


@contextmanager
def embedded_redis(data_dir: Path) -> Iterator[EmbeddedRedis]:
    """Serve Redis on a Unix socket that only this user can reach, with its data in `data_dir`."""
    data_dir = data_dir.absolute()
    data_dir.mkdir(parents=True, exist_ok=True)
    data_dir.chmod(0o700)
    with (data_dir / "owner.lock").open("a") as owner_lock:
        if not try_lock(owner_lock):
            raise ConfigError(
                f"another Forge process is using {data_dir}; stop it first, "
                "or share a Redis server between them with --redis-url"
            )
        program = next(filter(None, map(shutil.which, SERVER_PROGRAMS)), None)
        # Without lupa, fakeredis would start, and then refuse every script.
        if not program and not find_spec("lupa"):
            raise ConfigError(NO_SERVER_AND_NO_LUA)
        with _socket_path(data_dir) as socket_path:
            if program:
                server = _real_server(program, data_dir, socket_path)
            else:
                from forge_cli.local.memory_redis import memory_redis

                server = memory_redis(socket_path)
                (data_dir / "url").write_text(_url(socket_path))
            with server:
                yield EmbeddedRedis(_url(socket_path), durable=program is not None)


def _url(socket_path: Path) -> str:
    return f"unix://{quote(str(socket_path))}"


@contextmanager
def _socket_path(data_dir: Path) -> Iterator[Path]:
    with ExitStack() as stack:
        path = data_dir / "redis.sock"
        if len(bytes(path)) > MAX_SOCKET_PATH_BYTES:
            # Not TMPDIR, which can be the reason that the path is long.
            short = stack.enter_context(tempfile.TemporaryDirectory(prefix="forge-", dir="/tmp"))
            path = Path(short) / path.name
        yield path


@contextmanager
def _real_server(program: str, data_dir: Path, socket_path: Path) -> Iterator[None]:
    url_file, log_file = data_dir / "url", data_dir / "redis.log"
    options = {
        "port": "0",
        "unixsocket": str(socket_path),
        "unixsocketperm": "600",
        "appendonly": "yes",
        "appendfsync": "always",
        "maxmemory-policy": "noeviction",
        "save": "",
        "hash-max-ziplist-value": "1024",  # Keeps a deferral compact. Redis 6 has only this name.
    }
    with (data_dir / "server.lock").open("a") as server_lock:
        _stop_orphan(server_lock, url_file)
        url_file.write_text(_url(socket_path))
        with log_file.open("w") as log:
            process = subprocess.Popen(
                [program, *(word for k, v in options.items() for word in (f"--{k}", v))],
                cwd=data_dir,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # The server inherits the lock, so the files stay locked while it outlives us.
                pass_fds=[server_lock.fileno()],
                # Ctrl-C must not reach it while the worker still has results to save.
                start_new_session=True,
            )
    try:
        _wait_until_loaded(process, _url(socket_path), log_file)
        yield
    finally:
        process.terminate()
        try:
            process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _stop_orphan(server_lock: IO[str], url_file: Path) -> None:
    """Stop the server that a killed owner left, so that two never write one append-only file."""
    give_up_at = time.monotonic() + STOP_TIMEOUT_S
    while not try_lock(server_lock):
        if time.monotonic() > give_up_at:
            raise ConfigError(
                f"a Redis server from an earlier run still uses {url_file.parent} and does not "
                "answer; end that process, then start again"
            )
        with suppress(redis.RedisError, OSError), _client(url_file.read_text()) as orphan:
            orphan.shutdown()
        time.sleep(POLL_S)


def _wait_until_loaded(process: subprocess.Popen[bytes], url: str, log_file: Path) -> None:
    while process.poll() is None:
        with suppress(redis.ConnectionError, redis.TimeoutError), _client(url) as server:
            server.ping()
            return
        time.sleep(POLL_S)
    last_words = " ".join(log_file.read_text(errors="replace").splitlines()[-2:])
    raise ConfigError(f"the embedded Redis did not start: {last_words} (see {log_file})")


def _client(url: str) -> redis.Redis:
    return redis.Redis.from_url(url, socket_timeout=2)
