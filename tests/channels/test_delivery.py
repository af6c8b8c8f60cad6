"""What every channel is told, and how it gets there."""

import re

from tests.channels.agent import ask, delivery, shown
from tests.support.calls import approve, call_of, decide, ended, paused, send, status_text
from tests.support.deadlines import pass_time
from tests.support.waiting import wait_until


async def failures(api, adapter):
    line = rf'forge_delivery_failures_total{{adapter="{adapter}"}} (\S+)'
    return float(re.search(line, (await api.get("/metrics")).text)[1])


async def test_the_message_says_what_will_run_and_why_then_how_it_ended(api, channel):
    task_id, post = await ask(api, channel, "open", "rotate the keys")
    assert post.is_open
    for words in ("rotate the keys", f"Because {channel.name}_open is risky", "Expires in"):
        assert words in post.text
    assert "Asked by: the operator" in post.text

    deferral = await approve(api, task_id)
    post = await shown(channel, task_id, "Approved by the operator. The call succeeded.")
    assert not post.is_open
    assert "forge-internal" not in post.text
    assert len(channel.posts(task_id)) == 1
    assert (await delivery(api, deferral["id"], "delivered"))["target"] == channel.first


async def test_a_rule_with_no_context_of_its_own_shows_the_arguments_once(api, channel):
    _, post = await ask(api, channel, "listed", "rotate the keys")
    assert post.text.count("rotate the keys") == 1


async def test_the_message_shows_a_rejection_from_elsewhere(api, channel):
    task_id, _ = await ask(api, channel, "open")
    await decide(api, task_id, "reject", note="not today")
    post = await shown(channel, task_id, "Rejected by the operator.")
    assert "not today" in post.text
    assert not post.is_open


async def test_the_message_shows_a_cancel_and_an_expiry(api, fleet, channel):
    expiring, _ = await ask(api, channel, "open")
    await pass_time(fleet, expiring, minutes=10)
    cancelled, _ = await ask(api, channel, "open")
    await api.post(f"/tasks/{cancelled}/cancel")
    assert not (await shown(channel, cancelled, "Cancelled before a decision.")).is_open
    assert not (await shown(channel, expiring, "Expired with no decision.")).is_open


async def test_redacted_arguments_never_reach_the_channel(api, channel):
    task_id, post = await ask(api, channel, "secret", "hush-hush")
    await approve(api, task_id)
    assert "hush" not in repr([post, await shown(channel, task_id, "succeeded")])


async def test_a_reminder_is_sent_once_and_an_escalation_reaches_the_second_target(api, channel):
    task_id, _ = await ask(api, channel, "nagging")
    assert (await shown(channel, task_id, "Escalated.", target=channel.second)).is_open
    await shown(channel, task_id, "Escalated.")
    await wait_until(lambda: channel.reminders(task_id), what="reminder")

    await approve(api, task_id, approver_email="bo@corp.com")
    for target in (channel.first, channel.second):
        await shown(channel, task_id, "The call succeeded.", target=target)
    [reminder] = channel.reminders(task_id)
    assert "still needs a decision" in reminder


async def test_an_outage_is_shown_counted_and_outlasted_and_never_denies(api, fleet, channel):
    before = await failures(api, channel.name)

    async def is_counted():
        return await failures(api, channel.name) > before

    channel.set_outage(True)
    try:
        task_id = await send(api, call_of(f"{channel.name}_open", text="late"))
        deferral = await paused(api, task_id)
        assert "503" in (await delivery(api, deferral["id"], "retrying"))["error"]
    finally:
        channel.set_outage(False)
    await wait_until(is_counted, what="a counted failure")
    assert (await shown(channel, task_id)).is_open
    assert "error" not in await delivery(api, deferral["id"], "delivered")
    assert any(f"Could not deliver {deferral['id']}" in node.log() for node in fleet.apis)
    await approve(api, task_id)
    assert status_text(await ended(api, task_id)) == "noted late"


async def test_retry_after_holds_back_both_nodes(api, channel):
    attempts = channel.throttle(1)
    tasks = [await send(api, call_of(f"{channel.name}_open", text=str(n))) for n in range(4)]
    for task_id in tasks:
        await shown(channel, task_id)
    assert attempts[1] - attempts[0] >= 1
    assert [len(channel.posts(task_id)) for task_id in tasks] == [1] * 4


async def test_every_channel_delivers_while_the_first_is_down(api, drivers):
    down, *others = drivers.values()
    down.set_outage(True)
    try:
        stuck = [await send(api, call_of(f"{down.name}_open", text="x")) for _ in range(3)]
        await delivery(api, (await paused(api, stuck[0]))["id"], "retrying")
        for channel in others:
            await ask(api, channel, "open")
        assert down.posts(stuck[0]) == []
    finally:
        down.set_outage(False)
    for task_id in stuck:
        await shown(down, task_id)
