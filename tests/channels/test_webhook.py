"""What is particular to the signed webhook."""

import base64
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from ipaddress import ip_address

import httpx2
import pytest
from standardwebhooks.webhooks import Webhook

from forge_api.channels.webhook.endpoint import Endpoint
from forge_api.delivery.channel import DeliveryFailed
from forge_shared.config.schema.chat_targets import WebhookConfig
from forge_shared.config.settings import ConfigError
from forge_shared.net.http import authorities
from tests.channels.agent import ask, shown
from tests.support.calls import call_of, decide, ended, paused, send, status_text
from tests.support.waiting import wait_until
from tests.support.webhook_receiver import SECRET

on_the_fleet = pytest.mark.parametrize("channel", ["webhook"], indirect=True)


@on_the_fleet
async def test_an_event_holds_what_a_program_needs_to_decide(api, fleet, channel):
    task_id, post = await ask(api, channel, "open", "a\u202eb")
    data = post.raw["data"]
    assert (post.raw["type"], data["agent_id"]) == ("deferral.pending", fleet.config["agent_id"])
    assert data["deferral"]["args"] == {"text": "a\u202eb"}
    assert r"a\u202eb" in data["text"]
    async with httpx2.AsyncClient(trust_env=False, verify=authorities()) as browser:
        assert (await browser.get(data["link"], follow_redirects=True)).status_code == 200

    await decide(api, data["deferral"]["task_id"], deferral_id=data["deferral"]["id"])
    assert status_text(await ended(api, task_id)).startswith("noted")
    last = (await shown(channel, task_id, "succeeded")).raw
    assert (last["type"], last["data"]["deferral"]["outcome"]) == ("deferral.approved", "succeeded")
    ids = [event["id"] for event in channel.events(task_id)]
    assert len(ids) == len(set(ids))


@on_the_fleet
async def test_a_retry_keeps_its_id_and_what_was_settled_meanwhile_still_arrives(api, channel):
    channel.fake.failures.append((500, {}))
    _, post = await ask(api, channel, "open")
    assert post.raw["id"] == channel.fake.refused[-1]["id"]

    channel.set_outage(True)
    try:
        task_id = await send(api, call_of("webhook_open", text="x"))
        await paused(api, task_id)
        await decide(api, task_id, "reject")

        def refused():
            return [(e["type"], e["data"]["deferral"]["task_id"]) for e in channel.fake.refused]

        await wait_until(lambda: ("deferral.rejected", task_id) in refused(), what="an attempt")
    finally:
        channel.set_outage(False)
    [event] = await wait_until(lambda: channel.events(task_id), what="event")
    assert event["type"] == "deferral.rejected"


def endpoint(answer, address="10.0.0.7", secret=SECRET):
    """Neither the name nor the address is ever used: the resolver and the network are stubs."""
    requests = []

    async def resolver(host):
        return [ip_address(address)]

    def network(request):
        requests.append(request)
        return answer

    config = WebhookConfig(url="https://pager.example/hook?key=hush", secret_env="SECRET")
    transport = httpx2.MockTransport(network)
    return Endpoint("pager", config, {"SECRET": secret}, resolver, transport), requests


@pytest.mark.parametrize("address", ["169.254.169.254", "127.0.0.1"])
async def test_a_name_that_leads_to_metadata_or_loopback_is_not_dialled(address):
    hook, requests = endpoint(httpx2.Response(200), address)
    with pytest.raises(DeliveryFailed, match=r"egress blocked.*chat\.webhooks\.pager\.url"):
        await hook.send("msg_1", "{}")
    assert requests == []


@pytest.mark.parametrize(
    ("status", "fix", "permanent"),
    [(307, "not followed", False), (401, "secret_env", False), (410, "url", True)],
)
async def test_a_refusal_names_its_fix_and_never_the_url(status, fix, permanent):
    hook, requests = endpoint(httpx2.Response(status, headers={"Location": "/elsewhere"}))
    with pytest.raises(DeliveryFailed, match=fix) as failure:
        await hook.send("msg_1", "{}")
    assert (failure.value.permanent, len(requests)) == (permanent, 1)
    assert "hush" not in str(failure.value)


async def test_retry_after_may_be_a_date_or_nonsense():
    soon = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    for value, seconds in ((soon, 3600), ("soon", 0), ("-5", 0), ("inf", 0)):
        hook, _ = endpoint(httpx2.Response(503, headers={"Retry-After": value}))
        with pytest.raises(DeliveryFailed) as failure:
            await hook.send("msg_1", "{}")
        assert failure.value.retry_after == pytest.approx(seconds, rel=0.1)


async def test_during_a_rotation_either_secret_verifies():
    newer = base64.b64encode(b"n" * 32).decode().rstrip("=")
    hook, requests = endpoint(httpx2.Response(200), secret=f"{newer}, {SECRET}")
    await hook.send("msg_1", '{"é": 1}')
    for secret in (newer, SECRET):
        assert Webhook(secret).verify(requests[0].content, dict(requests[0].headers)) == {"é": 1}


@pytest.mark.parametrize("secret", ["", "whsec_c2hvcnQ=", "not base64, é!" * 4])
def test_a_weak_secret_stops_start_up(secret):
    with pytest.raises(ConfigError, match="SECRET must hold at least 24 bytes"):
        endpoint(None, secret=secret)


async def test_no_url_is_logged_and_no_cookie_is_sent_back(caplog):
    caplog.set_level("DEBUG", "httpx2")
    hook, requests = endpoint(httpx2.Response(200, headers={"Set-Cookie": "a=b"}))
    for _ in range(2):
        await hook.send("msg_1", "{}")
    assert "hush" not in caplog.text
    assert [request.headers.get("Cookie") for request in requests] == [None, None]
