"""Which task gets the next free slot."""

from forge_shared.domain.identity import Identity
from forge_shared.store.fleet.counters import read_counters
from tests.store.driver import HOUR, MINUTE


async def send(store, *task_ids):
    """A task's first letter names its caller."""
    for task_id in task_ids:
        await store.submit(task_id, caller=Identity(provider="test", user_id=task_id[0]))


async def served(store, count):
    return " ".join(lease.task_id for lease in await store.take(count))


async def parked(store, *task_ids):
    await send(store, *task_ids)
    return [await store.pause(lease, hold=False) for lease in await store.take(len(task_ids))]


async def test_callers_take_turns_and_each_ones_tasks_stay_in_order(store):
    await send(store, "a9", "a5", "a7", "a1", "b2", "b1", "c1")
    assert await served(store, 10) == "a9 b2 c1 a5 b1 a7 a1"


async def test_a_lone_callers_backlog_fills_the_free_slots_and_no_more(store):
    await send(store, "a9", "a5", "a7", "a1")
    taken = await store.queue.take(3)
    assert ([lease.task_id for lease in taken.leases], taken.has_backlog) == (
        ["a9", "a5", "a7"],
        True,
    )
    await send(store, "b1")
    assert await served(store, 3) == "b1 a1"
    assert await store.redis.keys(store.keys.prefix + "line*") == []


async def test_a_caller_who_sends_one_at_a_time_starves_no_backlog(store, clock):
    await send(store, "a1", "a2", "a3")
    order = []
    for number in range(3):
        await send(store, f"b{number}")
        for _ in range(2):
            await clock.advance(store, 1)
            order.append(await served(store, 1))
    assert order == ["a1", "b0", "a2", "b1", "a3", "b2"]


async def test_resumed_work_goes_ahead_of_new_work(store):
    (deferral_id,) = await parked(store, "a1")
    await send(store, "a2", "b1")
    await store.decide(deferral_id)
    assert await served(store, 10) == "a1 b1 a2"


async def test_a_backlog_of_resumed_work_yields_only_to_a_quiet_caller(store):
    for deferral_id in await parked(store, "a1", "a2", "a3"):
        await store.decide(deferral_id)
    await send(store, "b1", "b2")
    assert await served(store, 10) == "a1 b1 a2 a3 b2"


async def test_a_cancelled_task_leaves_its_line(store):
    await send(store, "a1", "a2")
    await store.cancel("a1")
    await send(store, "a1")
    assert await served(store, 10) == "a2 a1"


async def test_timers_are_found_behind_any_backlog_and_take_no_slot(store, clock):
    (deferral_id,) = await parked(store, "a1")
    await send(store, *(f"b{number}" for number in range(150)))
    await clock.advance(store, HOUR)
    assert await store.take(0) == []
    assert (await store.deferrals.read(deferral_id)).status == "expired"
    assert await served(store, 1) == "a1"


async def test_timers_go_on_while_a_pending_call_is_in_line_for_a_new_policy(store, clock):
    lease = await store.working()
    deferral_id = await store.pause(lease)
    await lease.release(look_again=True)
    await clock.advance(store, HOUR)
    await store.take(0)
    assert (await store.deferrals.read(deferral_id)).status == "expired"


async def test_the_depth_counts_the_tasks_that_wait_for_a_slot(store, clock):
    approved, _ = await parked(store, "a1", "a2")
    await send(store, "b1")
    await store.take(1)
    await send(store, "b2", "c1")
    await store.decide(approved)
    assert (await read_counters(store.connection)).queue_depth == 3
    await clock.advance(store, MINUTE)
    await store.take(0)
    assert (await read_counters(store.connection)).queue_depth == 4
