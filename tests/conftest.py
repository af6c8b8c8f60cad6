import os
import secrets
import shutil

import pytest

from forge_shared.store.connection import Connection

KEPT_VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR", "CI")


@pytest.fixture(autouse=True, scope="session")
def clean_environment():
    """No ambient API key, base URL or proxy reaches a test or a process that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name not in KEPT_VARIABLES and not name.startswith("PYTEST_"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def need():
    """`need("nginx", install=...)` gives a program's path, or skips; in CI it fails instead."""

    def find(*programs, install):
        path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
        for program in programs:
            if found := shutil.which(program, path=path):
                return found
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        return give_up(f"needs {programs[0]}: {install}")

    return find


@pytest.fixture(scope="session")
def real_redis(need):
    """The path of a real server, for tests that fakeredis cannot serve."""
    return need("redis-server", "valkey-server", install="apt-get install redis-server")


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory, clean_environment):
    """One server for the whole run. Tests keep apart by using their own `agent_id`."""
    from forge_cli.embedded_redis import embedded_redis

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
