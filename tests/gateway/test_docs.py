import asyncio
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from forge_cli.local.fleet import ApiNode
from tests.gateway.clients import AGENT_TOKEN
from tests.support.calls import approve
from tests.support.waiting import wait_until

PAGE = (Path(__file__).parents[2] / "docs" / "gateway.md").read_text()


def documented(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.S)[1]


@pytest.mark.slow
async def test_the_example_works_as_written(tmp_path, redis_url):
    init = [sys.executable, "-m", "forge_cli", "init", tmp_path]
    await asyncio.to_thread(subprocess.run, init, check=True)
    with (tmp_path / "forge.yaml").open("a") as config:
        config.write(documented("yaml"))
    (tmp_path / ".env").write_text(f"FORGE_AGENT_TOKEN={AGENT_TOKEN}\n")
    server = ApiNode("run", ["run", "--port", "0"], tmp_path, {"FORGE_REDIS_URL": redis_url})
    try:
        server.wait_until_ready()
        env = {"FORGE_URL": server.url, "FORGE_AGENT_TOKEN": AGENT_TOKEN}
        example = await asyncio.create_subprocess_exec(
            sys.executable, "-c", documented("python"), env=env, stdout=subprocess.PIPE
        )
        token = (tmp_path / ".forge" / "runtime.token").read_text().strip()
        headers = {"Authorization": f"Bearer {token}"}
        async with httpx2.AsyncClient(base_url=server.url, headers=headers) as operator:

            async def pending():
                return (await operator.get("/deferrals")).json()["deferrals"]

            (deferral,) = await wait_until(pending, what="deferral")
            await approve(operator, deferral["task_id"])
        printed, _ = await example.communicate()
    finally:
        server.terminate()
        server.wait()
    assert printed.decode().startswith("Refunded 250.00 on order A-17")
