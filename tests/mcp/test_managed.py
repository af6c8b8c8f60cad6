"""A platform holds the grants; Forge parks and resumes."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from secrets import token_hex

import pytest

from tests.mcp.people import Person, everything_kept
from tests.support.calls import approve, decide, ended, gated, paused, status_text
from tests.support.fake_platform import IDENTITY, FakePlatform
from tests.support.fleet import Fleet
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def platform(provider):
    with FakePlatform(provider) as started:
        started.grant(None, "own")
        yield started


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, redis_url, upstream, platform, slow):
    servers = [
        upstream.entry("notes", auth={"type": "user"}),
        upstream.entry("alias", auth={"type": "user", "ref": "mcp.alias"}),
        upstream.entry("own", auth={"type": "platform"}, required=True),
    ]
    config = {
        "mcp": {"servers": servers},
        "platform": platform.block,
        "security": gated(notes__write={}),
    }
    env = platform.env | {"FORGE_ORG_ID": "org-1"}
    with Fleet(tmp_path_factory.mktemp("managed"), redis_url, config, env=env) as started:
        yield started.start(apis=1, workers=1)


@pytest.fixture
async def client(fleet, platform, upstream):
    platform.overrides.clear()
    upstream.calls.clear()
    async with AsyncExitStack() as stack:
        yield lambda: stack.enter_async_context(fleet.client())


@pytest.fixture
async def operator(client):
    return await client()


@pytest.fixture
async def ana(client):
    return Person(await client())


async def test_the_link_is_the_platforms_and_its_signal_resumes_the_call(ana, operator, platform):
    tasks = [await ana.ask("alias__read") for _ in range(2)]
    (link,) = {await ana.link(task_id) for task_id in tasks}
    assert link.startswith(f"{platform.provider.issuer}/authorize?")
    assert platform.asked("/authorize", ana.email)[0]["server"] == "mcp.alias"
    assert platform.requests[-1][2]["Org-Id"] == "org-1"

    platform.grant(ana.email, "mcp.alias")
    await operator.post("/mcp/consent", json={"subject": ana.email, "server": "alias"})

    assert {await ana.answer(task_id) for task_id in tasks} == {f"read  as {ana.email}"}


async def test_forge_send_prints_the_link_and_then_the_result(fleet, platform):
    sending = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "forge_cli", "send", "--tool", "notes__read"),
        env={"FORGE_URL": fleet.apis[0].url, "FORGE_AUTH_TOKEN": fleet.token},
        cwd=fleet.folder,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        await asyncio.wait_for(sending.stderr.readuntil(b"Open this link to continue: http"), 30)
    finally:
        platform.grant("internal/forge-internal", "notes")
    assert (await sending.communicate())[0] == b"read  as internal/forge-internal\n"


async def test_a_signal_without_a_grant_runs_nothing(ana, operator, platform, upstream):
    task_id = await ana.ask("notes__read")
    await ana.waiting(task_id)
    looks = len(platform.asked("/token", ana.email))

    answer = await operator.post("/mcp/consent", json={"subject": ana.email, "server": "notes"})

    assert answer.json() == {"decision": "granted", "server": "notes", "subject": ana.email}
    await wait_until(lambda: len(platform.asked("/token", ana.email)) > looks, what="a look")
    await ana.waiting(task_id)
    assert upstream.calls == []


async def test_a_grant_is_found_with_no_signal_and_no_link(ana, platform):
    platform.overrides["/authorize"] = 200, {"authorize_url": "javascript:alert(1)"}
    task_id = await ana.ask("notes__read")
    task = await ana.waiting(task_id)
    assert status_text(task).endswith(f"connect notes to continue (as {ana.email})")
    assert "javascript" not in json.dumps(task)

    platform.grant(ana.email, "notes")

    assert await ana.answer(task_id) == f"read  as {ana.email}"


async def test_consent_that_arrives_between_the_check_and_the_pause_is_not_missed(
    ana, platform, monkeypatch
):
    begin = platform._begin

    def grant_while_making_the_link(pair):
        platform.grant(*pair)
        return begin(pair)

    monkeypatch.setattr(platform, "_begin", grant_while_making_the_link)
    assert await ana.answer(await ana.ask("notes__read")) == f"read  as {ana.email}"
    assert len(platform.asked("/authorize", ana.email)) == 1


async def test_no_token_is_asked_for_a_call_that_is_rejected(ana, operator, platform):
    task_id = await ana.ask("notes__write", text="x")
    await paused(operator, task_id)
    await decide(operator, task_id, "reject")
    await ended(operator, task_id)
    assert platform.asked("/token", ana.email) == []


async def test_a_platform_fault_is_an_error_and_not_a_prompt(ana, platform):
    platform.overrides["/token"] = 500, {}
    assert (await ana.answer(await ana.ask("notes__read"))).endswith("answered HTTP 500")


async def test_a_revoked_token_that_the_platform_still_gives_out_parks_the_call(
    ana, operator, platform, provider, upstream
):
    platform.grant(ana.email, "notes")
    provider.revoke(ana.email)
    task_id = await ana.ask("notes__write", text="x")
    await approve(operator, task_id)
    link = await ana.link(task_id)
    looks = len(platform.asked("/token", ana.email))
    await operator.post("/mcp/consent", json={"subject": ana.email, "server": "notes"})
    await wait_until(lambda: len(platform.asked("/token", ana.email)) > looks, what="a look")

    await ana.visit(link, {"email": ana.email}, follow=True)

    assert await ana.answer(task_id) == f"write x as {ana.email}"
    assert len(upstream.calls) == 1


async def test_new_tokens_that_keep_being_refused_end_the_call(
    ana, operator, platform, upstream, monkeypatch
):
    monkeypatch.setattr(platform, "answer_forge", lambda *_: (200, {"access_token": token_hex()}))
    task_id = await ana.ask("notes__write", text="x")
    await approve(operator, task_id)
    assert (await ana.answer(task_id)).endswith("the server refused the token (HTTP 401)")
    assert upstream.calls == []


async def test_the_agents_own_token_comes_from_the_platform_and_none_is_kept(ana, fleet, provider):
    assert await ana.answer(await ana.ask("own__read")) == "read  as agent"
    kept = await everything_kept(fleet)
    assert "read  as agent" in kept
    assert [secret for secret in [*provider.issued, IDENTITY] if secret in kept] == []


@pytest.mark.parametrize("path", ["start?state=s", "callback?state=s&code=c"])
async def test_forge_takes_no_code(operator, path):
    assert (await operator.get(f"/mcp/oauth/{path}")).status_code == 400


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"subject": " ", "server": "notes"}, "subject and server are required"),
        ([], "invalid body"),
    ],
)
async def test_a_bad_signal_is_refused(operator, body, complaint):
    answer = await operator.post("/mcp/consent", json=body)
    assert (answer.status_code, answer.json()["error"].startswith(complaint)) == (400, True)
