import asyncio
import subprocess
import sys

import pytest

from tests.support.fleet import Fleet

AGENT = {"type": "static_token", "name": "agent", "settings": {"token": "agent"}}
CONFIG = {"auth": {"providers": [AGENT]}, "audit": {"stderr": False}}


@pytest.fixture(scope="module")
def served(tmp_path_factory, redis_url, slow):
    with Fleet(tmp_path_factory.mktemp("audit"), redis_url, CONFIG, {}) as started:
        yield started.start(apis=1, workers=0)


async def test_only_operators_read_the_chain_and_any_caller_the_keys(served):
    async with served.client(0, "agent") as agent, served.client(0, "wrong") as stranger:
        assert [(await agent.get(p)).status_code for p in ("/audit", "/audit/head")] == [403, 403]
        assert (await stranger.get("/.well-known/forge-audit-keys")).status_code == 401
        keys = await agent.get("/.well-known/forge-audit-keys")
    assert (keys.headers["Content-Type"], keys.json()) == ("application/jwk-set+json", {"keys": []})


async def test_a_bad_query_is_refused_by_name(served):
    async with served.client() as operator:
        for name, value in [("after", "-1"), ("limit", "1001"), ("last", "x"), ("task", "a")]:
            reply = await operator.get("/audit", params={name: value})
            assert (reply.status_code, name in reply.json()["error"]) == (400, True)


async def test_follow_shows_a_new_event_and_an_export_reaches_its_head(served, tmp_path):
    command = [sys.executable, "-m", "forge_cli", "audit"]
    node = ["--url", served.apis[0].url, "--auth-token", served.token]

    async def start(*argv):
        return await asyncio.create_subprocess_exec(
            *command, *argv, cwd=tmp_path, stdout=subprocess.PIPE
        )

    async with served.client(0, "wrong") as stranger:
        await stranger.get("/before")
        tail = await start("tail", "--follow", *node)
        try:
            await tail.stdout.readuntil(b"path=/before")
            await stranger.get("/after")
            await tail.stdout.readuntil(b"path=/after")
        finally:
            tail.kill()
            await tail.wait()
    assert (
        await (await start("export", "--append", "log", "--save-head", "head", *node)).wait() == 0
    )
    assert await (await start("verify", "log", "--head", "head", "--require-genesis")).wait() == 0
    assert '"path":"/after"' in (tmp_path / "log").read_text()
