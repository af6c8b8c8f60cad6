import gc
import os
import secrets
import shutil
import signal
import ssl
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from forge_shared.store.redis.connection import Connection
from tests.support.clock import Clock

TESTS = Path(__file__).parent
KEPT_VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR", "CI")
FOLDERS_IN_ONE_PROCESS = (
    "a2a",
    "api",
    "approvals",
    "channels",
    "gateway",
    "inbox",
    "limits",
    "models",
    "release",
)


def pytest_addoption(parser):
    parser.addoption(
        "--histories", type=int, default=16, help="how many histories tests/authority draws"
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported now lives to the end, so spare the garbage collector from walking it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a fleet or a large SDK run in one process, so that it loads only once."""
    for item in items:
        folder = item.path.relative_to(TESTS).parts[0]
        group = folder if folder in FOLDERS_IN_ONE_PROCESS else f"{folder}/{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
        if "slow" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def do_without(what, install):
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    give_up(f"needs {what}: {install}")


@pytest.fixture(autouse=True, scope="session")
def clean_environment():
    """No ambient API key, base URL or proxy reaches a test or a process that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name not in KEPT_VARIABLES and not name.startswith("PYTEST_"):
                patch.delenv(name)
        # Or each HTTP client parses the whole bundle of authorities, which takes longer than most
        # tests do. A folder of them is read only when a certificate needs checking.
        if folder := ssl.get_default_verify_paths().capath:
            patch.setenv("SSL_CERT_DIR", folder)
        yield


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell's background job ignores SIGINT, and so would every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def slow():
    """A fixture that asks for this one marks every test that uses it as `slow`."""


@pytest.fixture(scope="session")
def need():
    """`need("nginx", install=...)` gives a program's path, or skips; in CI it fails instead."""

    def find(*programs, install):
        path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
        for program in programs:
            if found := shutil.which(program, path=path):
                return found
        return do_without(programs[0], install)

    return find


@pytest.fixture(scope="session")
def side_python():
    """`side_python(name)` gives the Python that has tests/environments/<name>.txt installed."""

    def find(name):
        python = Path(sys.prefix) / "sides" / name / "bin" / "python"
        return str(python) if python.exists() else do_without(name, "make test-environments")

    return find


@pytest.fixture(scope="session")
def side_npm(need):
    """`side_npm(name)` gives the node_modules that has tests/environments/<name>.npm installed."""

    def find(name):
        need("node", install="apt-get install nodejs")
        side = Path(sys.prefix) / "sides" / name
        is_built = (side / ".installed").exists()
        return side / "node_modules" if is_built else do_without(name, "make test-environments")

    return find


@pytest.fixture(scope="session")
def real_redis(need):
    """The path of a real server, for tests that fakeredis cannot serve."""
    return need("redis-server", "valkey-server", install="apt-get install redis-server")


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory, clean_environment):
    """One server for the whole run. Tests keep apart by using their own `agent_id`."""
    from forge_cli.local.embedded_redis import embedded_redis

    with embedded_redis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def agent_id():
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture
async def connection(redis_url, agent_id):
    opened = Connection(redis_url, agent_id)
    yield opened
    await opened.close()


@pytest.fixture
async def link(redis_url, tmp_path_factory):
    """A link to the shared server, sound until the test breaks it."""
    from chaos.link import FaultyLink

    async with FaultyLink(redis_url, tmp_path_factory.mktemp("link") / "s") as opened:
        yield opened


@pytest.fixture
def clock(monkeypatch):
    return Clock().install(monkeypatch)


@pytest.fixture
async def start_in_process(tmp_path_factory, redis_url, request):
    """`await start_in_process(config, files)` gives a started fleet on the movable clock.

    With `background=True`, workers take tasks by themselves, and time is Redis's own unless the
    test passes `clock=clock`.
    """
    from tests.support.in_process import InProcessFleet

    async def start(config, files=None, env=None, *, apis=1, workers=1, **options):
        if not options.get("background"):
            options.setdefault("clock", request.getfixturevalue("clock"))
        folder = tmp_path_factory.mktemp("fleet")
        fleet = InProcessFleet(folder, redis_url, config, files, env, **options)
        return await (await stack.enter_async_context(fleet)).start(apis, workers)

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture
async def client(fleet):
    """`await client(token, node)`; with no token, the operator; with "", a stranger."""
    async with AsyncExitStack() as stack:
        yield lambda token=None, node=0: stack.enter_async_context(fleet.client(node, token))


@pytest.fixture(scope="module")
def provider():
    from tests.support.oauth_provider import LocalOAuthProvider

    with LocalOAuthProvider() as started:
        yield started


@pytest.fixture(scope="module")
def upstream(provider):
    """An MCP server that takes the provider's tokens."""
    from tests.support.mcp_server import LocalMcpServer

    with LocalMcpServer(provider.access, issuer=provider.issuer) as server:
        yield server
