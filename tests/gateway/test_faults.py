"""On a fleet of its own, whose worker may die."""

import asyncio

import pytest

from tests.a2a.conftest import static_token
from tests.gateway.clients import AGENT_TOKEN, about, ask, connect, texts
from tests.support.calls import TOOLS_FILE, approve, effects, ended, gated, get, tool, tool_started
from tests.support.deadlines import pass_time
from tests.support.fleet import Fleet


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, redis_url, slow):
    config = {
        "tools": [tool("refund"), tool("linger")],
        "security": gated(refund={}, linger={}),
        "auth": {"providers": [static_token("agent", AGENT_TOKEN)]},
        "gateway": {"enabled": True, "wait": "100ms"},
        "worker": {"lease": "2s"},
    }
    with Fleet(tmp_path_factory.mktemp("faults"), redis_url, config, TOOLS_FILE) as started:
        yield started.start(apis=2, workers=1)


async def test_an_approval_that_no_client_comes_back_for_lapses(fleet, operator, refund):
    task_id = about(await ask(fleet, "refund", refund))["task_id"]
    await approve(operator, task_id)
    assert (await get(operator, task_id, wait=30))["status"]["state"] == "input-required"
    await pass_time(fleet, task_id, minutes=10)
    await ended(operator, task_id)
    async with connect(fleet) as client:
        result = await client.call_tool("refund", refund)
    assert about(result)["error"]["code"] == "unclaimed"
    assert effects(fleet.folder) == []


async def test_a_retry_does_not_rerun_a_call_whose_worker_died(fleet, operator):
    task_id = about(await ask(fleet, "linger", {}))["task_id"]

    async def keep_asking():
        async with connect(fleet) as client:
            while "interrupted" not in texts(result := await client.call_tool("linger", {}))[0]:
                pass
        return result

    asking = asyncio.create_task(keep_asking())
    await approve(operator, task_id)
    await tool_started(fleet.folder, task_id)
    fleet.workers[0].kill()
    await asyncio.to_thread(fleet.add_worker)
    result = await asyncio.wait_for(asking, 30)
    assert (about(result)["task_id"], about(result)["state"]) == (task_id, "deferred")
    assert len(effects(fleet.folder)) == 1
