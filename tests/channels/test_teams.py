"""What is particular to Teams: whose requests count, and as whom."""

import time

import pytest

from tests.channels.agent import ask, shown
from tests.support.calls import approve, call_of, paused, send
from tests.support.fake_teams import CHANNEL, SECRET, text_of
from tests.support.oidc_provider import new_key
from tests.support.waiting import wait_until

pytestmark = pytest.mark.parametrize("chat", ["msteams"], indirect=True)

OTHER_TENANT = "07000000-0000-4000-8000-000000000009"


async def test_a_click_needs_the_connectors_token_for_this_bot(api, chat):
    task_id, post = await ask(api, chat, "open")
    fake = chat.fake
    click = fake.click_by("ana", post.raw, "Approve")
    for token in (
        "",
        "not-a-token",
        fake.token(key=new_key()),
        fake.token(aud="another-bot"),
        fake.token(iss=f"{fake.url}/another-issuer"),
        fake.token(exp=int(time.time()) - 600),
        fake.token(serviceurl=f"{fake.url}/another-service"),
    ):
        assert (await chat.deliver(click, token=token)).status_code == 401
    assert (await chat.deliver(click | {"serviceUrl": ""})).status_code == 400
    await paused(api, task_id)
    assert (await chat.deliver(click)).json()["value"] == "Approved."


async def test_only_a_persons_click_in_the_conversation_asked_counts(api, chat):
    task_id, post = await ask(api, chat, "open")
    click = chat.fake.click_by("ana", post.raw, "Approve")
    foreign = chat.fake.click_by("ana", post.raw, "Approve", tenant=OTHER_TENANT)
    for activity in (foreign, click | {"channelId": "webchat"}):
        assert (await chat.deliver(activity)).status_code == 403
    for activity, words in (
        (click | {"value": click["value"] | {"trigger": "automatic"}}, "does not know"),
        (click | {"from": {"id": "29:ana"}}, "who you are"),
        (chat.fake.click_by("unknown", post.raw, "Approve"), "who you are"),
        (chat.fake.click_by("ana", post.raw | {"conversation": "a:1"}, "Approve"), "nothing to"),
    ):
        assert words in (await chat.deliver(activity)).json()["value"]
    await paused(api, task_id)


async def test_guests_need_an_allowlist_and_another_tenants_emails_name_no_one(api, chat):
    chat.fake.members |= {
        "guest": {"email": "bo@corp.com", "userRole": "guest"},
        "outsider": {"email": "bo@corp.com", "tenantId": OTHER_TENANT},
        "mailless": {"userPrincipalName": "ana@corp.com"},
    }
    _, unlisted = await ask(api, chat, "open")
    task_id, listed = await ask(api, chat, "pair")
    for post, person in ((unlisted, "guest"), (unlisted, "outsider"), (listed, "outsider")):
        assert "not one of the approvers" in await chat.approve(post, person)
    for person in ("guest", "mailless"):
        await chat.approve(listed, person)
    await shown(chat, task_id, "Approved by bo@corp.com, ana@corp.com")


async def test_text_that_swells_in_a_card_fits_and_no_function_in_it_is_run(api, chat):
    text = "{{DATE(2030-01-01T00:00:00Z)}}\\😀" * 1500 + " rm -rf /"
    task_id, post = await ask(api, chat, "open", text)
    assert "[cut: " in post.text
    assert post.live == ""
    assert "rm -rf /" in await chat.whole_text(post, "ana")
    await chat.reject(post, "ana", "😀" * 4096)
    await shown(chat, task_id, "Rejected by")


async def test_a_mention_gives_the_target_and_one_pasted_from_a_link_works(api, chat):
    _, post = await ask(api, chat, "pasted")
    mention = chat.fake.click_by("ana", post.raw, "Approve") | {"type": "message", "value": None}
    await chat.deliver(mention)
    assert text_of(chat.fake.showing("I bring")[-1]).endswith(f"channel:msteams:{CHANNEL}")
    assert await chat.approve(post, "ana") == "Approved."


async def test_a_team_without_the_app_is_reported_with_the_fix(api, fleet, chat):
    task_id = await send(api, call_of("msteams_not_joined", text="x"))
    deferral = await paused(api, task_id)

    async def error():
        deliveries = (await api.get(f"/deferrals/{deferral['id']}")).json()["deliveries"]
        return deliveries and deliveries[0].get("error")

    assert "add the Forge app" in await wait_until(error, what="failed delivery")
    await approve(api, task_id)
    assert not any(SECRET in member.log() for member in fleet.members)
