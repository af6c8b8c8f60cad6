import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from forge_shared.domain.deferrals import Question
from forge_shared.domain.rules import Rule
from forge_shared.process.lifecycle import running
from forge_shared.store.engine.leases import LeaseLost
from forge_shared.store.redis.doorbell import Doorbell
from forge_shared.text.durations import Duration
from forge_worker.turn.wait import Wait
from tests.store.driver import ARGS, CALLER, HOUR, LEASE, SECOND
from tests.support.waiting import wait_until

LARGE_ARGS = json.dumps({"card": "4111", "text": "é\n" * 3000}, separators=(",", ":"))


def question(args=ARGS, **terms):
    rule = Rule(name="r", timeout=Duration(milliseconds=HOUR), **terms)
    return Question(kind="tool_call", terms=rule, requester=CALLER, tool="pay", args=args)


@asynccontextmanager
async def own_doorbell(store):
    doorbell = Doorbell(store.connection, store.keys.of("worker", store.connection.node_id))
    async with running(doorbell.run()):
        await doorbell.connected.wait()
        yield doorbell


async def hold(store, doorbell, lease, asked):
    holding = asyncio.create_task(Wait(doorbell, 60, lambda: True).until_settled(lease, asked, ""))
    pending = store.keys.single("pending")
    (deferral_id,) = await wait_until(lambda: store.redis.zrange(pending, 0, -1), what="pause")
    return holding, deferral_id


async def test_a_cancel_during_the_hold_is_a_lost_lease_and_not_an_answer(store):
    doorbell = Doorbell(store.connection, "unheard")
    holding, _ = await hold(store, doorbell, await store.working(), question())
    await store.cancel()
    doorbell.ring_all()
    with pytest.raises(LeaseLost):
        await holding


@pytest.mark.parametrize(
    ("asked", "votes"),
    [
        (question(), ["approve"]),
        (question(), ["reject"]),
        (question(quorum=2), ["approve", "approve"]),
        (question(quorum=2), ["approve", "reject"]),
        (question(LARGE_ARGS, redact=("card",)), ["approve"]),
    ],
)
async def test_a_ring_brings_the_holder_just_what_a_read_would(store, clock, asked, votes):
    lease = await store.working()
    lease.read_if_settled = None
    async with own_doorbell(store) as doorbell:
        holding, deferral_id = await hold(store, doorbell, lease, asked)
        for number, vote in enumerate(votes):
            await clock.advance(store, 1)
            await store.decide(deferral_id, vote, who=f"voter{number}")
        told = await holding
    assert told == replace(await store.deferrals.read(deferral_id), read_at=told.settled_at)
    assert (told.question, len(told.votes)) == (asked, len(votes))


async def test_a_late_ring_about_an_earlier_question_settles_nothing(store):
    lease = await store.working()
    async with own_doorbell(store) as doorbell:
        with doorbell.bell("t") as bell:
            await store.decide(await store.pause(lease))
            assert await bell.wait(30)
    assert lease.settled_by(bell.news).status == "approved"
    await store.pause(lease)
    assert lease.settled_by(bell.news) is None


async def test_a_holder_that_is_slow_to_write_after_a_decision_keeps_its_task(store, clock):
    async def job_score():
        return await store.redis.zscore(store.keys.single("queue"), store.keys.job_id("t"))

    async with own_doorbell(store) as doorbell:
        holding, deferral_id = await hold(store, doorbell, await store.working(), question())
        await store.decide(deferral_id)
        renewed_to = (await holding).settled_at + LEASE.ms

    async def is_renewed():
        return await job_score() == renewed_to

    await wait_until(is_renewed, what="the renewal")
    await clock.advance(store, SECOND)
    assert await store.take() == []
