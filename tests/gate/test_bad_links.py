"""A worker whose link to Redis fails, or whose own code is slow."""

import asyncio

import pytest

from tests.support.calls import (
    TOOLS_FILE,
    approve,
    audit_trail,
    call_of,
    decide,
    effects,
    ended,
    gated,
    paused,
    release,
    send,
    status_text,
    tool,
    tool_started,
)
from tests.support.clock import MINUTE, SECOND
from tests.support.redis_faults import FaultyLink
from tests.support.waiting import wait_until

CONFIG = {"tools": [tool("refund"), tool("linger")], "security": gated(refund={}, linger={})}
SLOW_CODE = """
import time
from dataclasses import dataclass
from pathlib import Path
from forge_worker import ToolContext
from forge_worker.hooks import ToolCall
from agent_tools import note

HERE = Path(__file__).parent

def stall():
    while (HERE / "stall").exists():
        (HERE / "stalled").touch()
        time.sleep(0.01)

def hook(call: ToolCall):
    stall()

@dataclass
class Order:
    id: int

    def __post_init__(self):
        if (HERE / "marked").exists():
            stall()
            (HERE / "built").touch()

def ship(context: ToolContext, order: Order) -> str:
    return note(context)
"""
FILES = TOOLS_FILE | {"slow_code.py": SLOW_CODE}


def is_started_mark(command):
    return command[0] == b"EVALSHA" and b"tool_start" in command[4]


async def once_through(fleet):
    """So that Redis knows every script."""
    task_id = await send(fleet.client(), call_of("refund", amount=0))
    await fleet.settle()
    await approve(fleet.client(), task_id)
    await fleet.settle()


async def test_a_call_rejected_while_its_worker_was_in_the_dark_never_starts(
    start_in_process, link
):
    fleet = await start_in_process(CONFIG, TOOLS_FILE)
    await once_through(fleet)
    api, (near,) = fleet.client(), fleet.workers
    task_id = await send(api, call_of("refund", amount=5))
    await fleet.settle()
    first = await approve(api, task_id)
    far = await fleet.add_worker(link.url)
    link.go_dark_after(is_started_mark)
    await far.step()
    deferral = fleet.connection.keys.of("deferral", first["id"])
    await wait_until(lambda: fleet.connection.redis.hexists(deferral, "started_at"), what="mark")

    await fleet.advance(MINUTE)
    await near.step()
    again = await paused(api, task_id)
    assert again["outcome_unknown"]
    assert (await decide(api, task_id, "reject", deferral_id=again["id"])).status_code == 200
    link.cut()
    link.heal()
    await fleet.settle()
    assert effects(fleet.folder, task_id) == []


async def test_a_hook_that_is_slow_after_an_approval_is_no_crash(start_in_process):
    security = CONFIG["security"] | {"hooks": ["slow_code:hook"]}
    config = CONFIG | {"security": security, "worker": {"hold": "1m", "lease": "1h"}}
    fleet = await start_in_process(config, FILES, workers=2)
    api, (holder, rival) = fleet.client(), fleet.workers
    task_id = await send(api, call_of("refund", amount=5))
    await holder.step()
    await paused(api, task_id)
    (fleet.folder / "stall").touch()

    async def has_answered():
        keys = fleet.connection.keys
        due = await fleet.connection.redis.zscore(keys.single("queue"), keys.job_id(task_id))
        return due > fleet.clock.now + SECOND

    try:
        await approve(api, task_id)
        await wait_until((fleet.folder / "stalled").exists, what="the recheck")
        await wait_until(has_answered, what="the holder's answer")
        await fleet.advance(SECOND)
        assert not await rival.step()
    finally:
        (fleet.folder / "stall").unlink()
    assert status_text(await ended(api, task_id)) == "refunded 5 EUR"
    assert await audit_trail(api, task_id, "task_recovered") == []


async def test_a_lease_lost_while_the_arguments_are_built_starts_nothing(start_in_process, link):
    ship = {"name": "ship", "python": "slow_code:ship"}
    config = CONFIG | {"tools": [*CONFIG["tools"], ship], "worker": {"lease": "1s"}}
    fleet = await start_in_process(config, FILES, workers=0)
    api, worker = fleet.client(), await fleet.add_worker(link.url)
    await once_through(fleet)
    task_id = await send(api, call_of("ship", order={"id": 1}))
    (fleet.folder / "stall").touch()
    link.go_dark_after(lambda sent: is_started_mark(sent) and (fleet.folder / "marked").touch())
    await worker.step()
    try:
        await wait_until((fleet.folder / "stalled").exists, what="the slow type")
        link.go_dark()
        assert (await api.post(f"/tasks/{task_id}/cancel")).status_code == 200
        await asyncio.sleep(1)  # The lease, on the worker's own clock.
    finally:
        (fleet.folder / "stall").unlink()
    await wait_until((fleet.folder / "built").exists, what="the arguments")
    await asyncio.wait(worker.turns, timeout=0.3)
    link.heal()
    await fleet.settle()
    assert effects(fleet.folder, task_id) == []


@pytest.mark.parametrize("deliver", [False, True], ids=["old connections silent", "delayed"])
async def test_a_black_hole_longer_than_the_lease_interrupts_no_tool(
    start_in_process, link, redis_url, tmp_path_factory, deliver
):
    config = CONFIG | {"worker": {"lease": "2s", "slots": 1}}
    fleet = await start_in_process(config, TOOLS_FILE, workers=0, background=True)
    api, holder = fleet.client(), await fleet.add_worker(link.url)
    task_id = await send(api, call_of("linger"))
    await approve(api, task_id)
    await tool_started(fleet.folder, task_id)
    async with FaultyLink(redis_url, tmp_path_factory.mktemp("link") / "s") as rivals_link:
        rival = await fleet.add_worker(rivals_link.url)
        link.go_dark()
        rivals_link.go_dark()
        await asyncio.sleep(2.5)
        rivals_link.heal(deliver=deliver)
        # The holder is the later to get through, as when a renewal has to time out first.
        await paused(api, await send(api, call_of("refund", amount=1)))
        link.heal(deliver=deliver)
        release(fleet.folder, task_id)
        assert await audit_trail(api, task_id, "task_recovered") == []
        assert status_text(await ended(api, task_id)) == "done lingering"
        await asyncio.gather(holder.kill(), rival.kill())
    assert [effect["tool"] for effect in effects(fleet.folder)] == ["linger"]


@pytest.mark.parametrize("fault", ["cut", "go_dark"])
async def test_a_worker_that_loses_only_its_subscription_misses_nothing(
    start_in_process, link, fault
):
    config = CONFIG | {"worker": {"hold": "1m", "lease": "3s"}}
    fleet = await start_in_process(config, TOOLS_FILE, workers=0, background=True)
    await fleet.add_worker(link.url)
    api = fleet.client()
    task_id = await send(api, call_of("linger"))
    await paused(api, task_id)
    getattr(link, fault)(subscribers_only=True)
    await approve(api, task_id)
    await tool_started(fleet.folder, task_id)
    getattr(link, fault)(subscribers_only=True)
    assert (await api.post(f"/tasks/{task_id}/cancel")).status_code == 200
    await tool_started(fleet.folder, task_id, times=2)
    assert [effect["tool"] for effect in effects(fleet.folder)] == ["linger", "linger_cancelled"]
