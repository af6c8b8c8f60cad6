"""docs/your-own-agent.md and docs/a2a.md, followed as written on a real `forge run`."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import pytest

from forge_cli.local.fleet import ApiNode
from tests.approvals.asking import decide_next
from tests.approvals.programs import PATH, ROOT, documented, finished, running


@contextmanager
def forge_run(folder, redis_url):
    env = {"FORGE_AGENT_TOKEN": "agent", "FORGE_AUTH_TOKEN": "boss", "FORGE_REDIS_URL": redis_url}
    node = ApiNode("run", ["run", "--port", "0"], folder, env)
    try:
        node.wait_until_ready()
        yield node
    finally:
        node.terminate()
        node.wait()


@pytest.fixture(scope="module")
def server(tmp_path_factory, redis_url, slow):
    folder = tmp_path_factory.mktemp("documented")
    (folder / "forge.yaml").write_text(documented("yaml", "external: true"))
    with forge_run(folder, redis_url) as node:
        yield node


async def output_once_approved(server, *command):
    env = {"PATH": PATH, "FORGE_URL": server.url, "FORGE_AGENT_TOKEN": "agent"}
    headers = {"Authorization": "Bearer boss"}
    async with (
        httpx2.AsyncClient(base_url=server.url, headers=headers) as boss,
        running(*command, env=env) as program,
    ):
        await decide_next(boss)
        status, out, err = await finished(program)
    assert status == 0, err
    return out


def test_the_examples_config_is_the_documented_one():
    config = ROOT / "examples" / "your-own-agent" / "forge.yaml"
    assert config.read_text() == documented("yaml", "external: true")


async def test_the_python_lines(server):
    script = documented("python", "@forge.guard")
    out = await output_once_approved(server, sys.executable, "-c", script)
    assert out == "refunded 250 EUR on A-1\n"


async def test_the_curl_lines(server, need):
    need("curl", install="apt-get install curl")
    out = await output_once_approved(server, "sh", "-ec", documented("sh", "/claim"))
    assert '"args":{"order":"A-1","amount":250},"claimed":true' in out


@pytest.mark.slow
async def test_the_a2a_lines(tmp_path, redis_url, need):
    need("curl", install="apt-get install curl")
    init = [sys.executable, "-m", "forge_cli", "init", tmp_path]
    await asyncio.to_thread(subprocess.run, init, check=True)
    with (tmp_path / "forge.yaml").open("a") as config:
        config.write(documented("yaml", "FORGE_AGENT_TOKEN", "gateway.md"))
    with forge_run(tmp_path, redis_url) as server:
        out = await output_once_approved(server, "sh", "-ec", documented("sh", "/a2a", "a2a.md"))
    assert "TASK_STATE_AUTH_REQUIRED" in out
    assert "TASK_STATE_COMPLETED" in out
