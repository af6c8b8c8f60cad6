"""A failover can take back writes that a worker has already been told are stored."""

from contextlib import asynccontextmanager

import pytest

from forge_shared.domain.transcript import ToolResult
from forge_shared.store.engine.leases import LeaseLost
from forge_shared.store.engine.runner import ScriptRunner
from forge_shared.store.recovery.history import recover
from tests.store.driver import ARGS, MINUTE


@asynccontextmanager
async def then_lost(store):
    """Whatever is written within the block is gone after it."""
    redis = store.redis
    kept = {
        name: await redis.execute_command("DUMP", name, NEVER_DECODE=True)
        for name in await store.lifetimes()
    }
    yield
    await redis.delete(*await store.lifetimes())
    for name, value in kept.items():
        await redis.restore(name, 0, value)


async def test_a_call_whose_pause_was_lost_does_not_pass_for_an_ungated_one(store, clock):
    lease = await store.working()
    async with then_lost(store):
        await store.decide(await store.pause(lease))
    with pytest.raises(LeaseLost):
        await store.start(lease, ARGS)

    await clock.advance(store, MINUTE)
    (successor,) = await store.take()
    assert (successor.deferrals, successor.found_started) == ([], False)


async def test_a_call_whose_decision_was_lost_goes_on_waiting(store, clock):
    lease = await store.working()
    deferral_id = await store.pause(lease)
    async with then_lost(store):
        await store.decide(deferral_id)
    with pytest.raises(LeaseLost):
        await store.start(lease, ARGS)

    await clock.advance(store, MINUTE)
    assert await store.take() == []
    assert (await store.decide(deferral_id)).status == "approved"
    (successor,) = await store.take()
    await store.start(successor, ARGS)


async def test_a_lost_result_leaves_no_gap_in_the_transcript(store, clock):
    lease = await store.working()
    await store.start(lease, ARGS)
    async with then_lost(store):
        lease.close_step("succeeded")
        lease.record(ToolResult("first", "done"))
        await lease.save()
    lease.record(ToolResult("second", "done"))
    with pytest.raises(LeaseLost):
        await lease.save()

    await clock.advance(store, MINUTE)
    (successor,) = await store.take()
    assert (len(successor.transcript), successor.found_started) == (1, True)


async def test_the_node_that_begins_a_recovery_is_told_its_time_and_count(store, clock):
    mark = store.connection.mark
    mark.is_kept = True
    await store.start(await store.working())
    await recover(ScriptRunner(store.connection, store.config), by="a test", how="audit_file")
    assert (mark.count, mark.restored_at) == (3, clock.now)
