"""Forge as the OAuth client."""

import asyncio
import signal
from contextlib import AsyncExitStack

import httpx2
import pytest

from forge_api.auth.authenticator import Authenticator
from forge_api.core.node import Node
from forge_api.services.connections import list_connections, revoke
from forge_shared.config.load import load_settings
from forge_shared.domain.consent import pair_id
from forge_shared.domain.identity import Identity
from tests.mcp.people import SECRET_KEY, Person, everything_kept, start_behind_one_address
from tests.support.calls import (
    approve,
    audit_trail,
    call_of,
    ended,
    gated,
    get,
    paused,
    send,
    status_text,
)
from tests.support.fleet import Fleet
from tests.support.mcp_server import Call
from tests.support.oauth_provider import CLIENT_SECRET
from tests.support.waiting import wait_until

NOT_GRANTED = 'mcp notes/read: mcp: no stored token — login required: consent for "notes" not'


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, redis_url, provider, upstream, slow):
    machine = {
        "type": "oauth",
        "grant": "client_credentials",
        "client_id": "forge",
        "client_secret_env": "CLIENT_SECRET",
        "token_url": f"{provider.issuer}/token",
    }
    servers = [
        upstream.entry("notes", auth={"type": "user", "scopes": ["a b"], **provider.endpoints()}),
        upstream.entry("found", auth={"type": "user", "issuer": provider.issuer}),
        upstream.entry("public", auth={"type": "user", "client_id": "forge"}),
        upstream.entry("shared", auth={"type": "oauth", **provider.endpoints()}),
        upstream.entry("machine", auth=machine),
    ]
    config = {
        "mcp": {"servers": servers},
        "security": gated(notes__write={}),
        "egress": {"mode": "allowlist", "allowed_domains": ["127.0.0.1"]},
        "auth": {"providers": [{"type": "static_token", "settings": {"token": "nobody"}}]},
    }
    env = SECRET_KEY | {"CLIENT_SECRET": CLIENT_SECRET}
    with Fleet(tmp_path_factory.mktemp("standalone"), redis_url, config, env=env) as started:
        started.public = start_behind_one_address(started, workers=2)
        yield started


@pytest.fixture
async def client(fleet, upstream, provider):
    upstream.calls.clear()
    provider.requests.clear()
    async with AsyncExitStack() as stack:
        yield lambda token=None: stack.enter_async_context(fleet.client(0, token))


@pytest.fixture
async def operator(client):
    return await client()


@pytest.fixture
async def ana(client):
    return Person(await client())


@pytest.fixture
async def bo(client):
    return Person(await client())


@pytest.fixture
async def node(fleet):
    settings = load_settings(fleet.folder / "forge.yaml", SECRET_KEY)
    async with fleet.store() as connection:
        yield Node(settings, connection, Authenticator(settings, runtime_token="t", no_auth=False))


async def events(operator, task_id):
    async def look():
        names = [line["event"] for line in await audit_trail(operator, task_id)]
        return "session_end" in names and names

    return await wait_until(look, what="the whole audit trail")


async def test_a_call_waits_for_approval_then_for_consent_and_asks_for_each_once(
    ana, operator, upstream, provider
):
    task_id = await ana.ask("notes__write", text="hi")
    await paused(operator, task_id)
    assert provider.requests == []
    await approve(operator, task_id)

    task = await ana.waiting(task_id)
    link = await ana.link(task_id)
    assert status_text(task).endswith(f"(as {ana.email}). Open this link to continue: {link}")
    assert task["artifacts"][0]["parts"] == task["status"]["message"]["parts"]
    assert link not in str(await get(operator, task_id))
    assert upstream.calls == []
    await ana.connect(link)

    assert await ana.answer(task_id) == f"write hi as {ana.email}"
    assert upstream.calls == [Call("write", {"text": "hi"}, ana.email)]
    steps = ["task_deferred", "mcp_auth_required", "mcp_auth_resolved", "mcp_tool_call"]
    assert [name for name in await events(operator, task_id) if name in steps] == steps


async def test_explicit_endpoints_get_the_requests_that_go_forge_sends(ana, fleet, provider):
    link = await ana.link(await ana.ask("notes__read"))
    query = httpx2.URL((await ana.visit(link)).headers["location"]).params
    assert query["redirect_uri"] == f"{fleet.apis[0].url}/mcp/oauth/callback"
    assert (query["scope"], "resource" in query) == ("a b", False)

    callback = await ana.sign_in_at_provider(link)
    assert (await ana.visit(f"{callback}&iss=https://id.corp.test/realms/x")).status_code == 200
    sent = {"grant_type", "client_id", "code", "redirect_uri", "code_verifier"}
    assert provider.requests[0].keys() == sent


@pytest.mark.parametrize(("server", "registers"), [("found", True), ("public", False)])
async def test_endpoints_are_discovered(ana, provider, upstream, server, registers):
    await ana.connected_to(server)
    (exchange,) = provider.requests
    assert exchange["resource"] == upstream.url
    assert (exchange["client_id"] != "forge") == registers


async def test_two_tasks_share_one_prompt_and_both_resume(ana, operator):
    tasks = await asyncio.gather(ana.ask("notes__read"), ana.ask("notes__read"))
    (link,) = {await ana.link(task_id) for task_id in tasks}
    await ana.connect(link)

    assert {await ana.answer(task_id) for task_id in tasks} == {f"read  as {ana.email}"}
    trail = [name for task_id in tasks for name in await events(operator, task_id)]
    assert (trail.count("mcp_auth_required"), trail.count("mcp_auth_resolved")) == (1, 2)


async def test_no_token_crosses_to_another_user_or_server(ana, bo, upstream):
    await ana.connected_to("notes")
    await ana.waiting(await ana.ask("found__read"))
    await bo.connected_to("notes")
    assert [call.user for call in upstream.calls] == [ana.email, bo.email]


async def test_a_flow_outlives_its_node_and_cannot_be_replayed(ana, bo, fleet, upstream):
    task_id = await ana.ask("notes__read")
    link, doomed = await ana.link(task_id), fleet.add_api(fleet.public)
    callback = await ana.sign_in_at_provider(link.replace(fleet.apis[0].url, doomed.url))
    doomed.kill()

    assert (await ana.visit(callback)).status_code == 200
    replay = await bo.visit(callback)
    assert replay.status_code == 400
    assert "invalid, expired, or already-used state" in replay.text
    assert "invalid or expired consent link" in (await bo.visit(link)).text
    await ana.answer(task_id)
    assert len(upstream.calls) == 1


async def test_a_reload_or_a_second_tab_says_connected_while_that_is_true(ana, node, provider):
    link = await ana.link(await ana.ask("found__read"))
    first, second = [await ana.sign_in_at_provider(link) for _ in range(2)]
    await ana.visit(first)
    for url in (first, link, second):
        assert "<h1>Already connected</h1>" in (await ana.visit(url)).text
    assert len(provider.requests) == 1

    await revoke(node, Identity(provider="oidc", email=ana.email), "found")
    assert (await ana.visit(first)).status_code == 400


@pytest.mark.parametrize("has_own_cookie", [False, True])
async def test_another_browser_cannot_finish_a_flow(ana, bo, provider, has_own_cookie):
    link = await ana.link(await ana.ask("notes__read"))
    callback = await ana.sign_in_at_provider(link)
    if has_own_cookie:
        await bo.visit(await bo.link(await bo.ask("notes__read")))

    refusal = await bo.visit(callback)

    assert (refusal.status_code, "state/session mismatch" in refusal.text) == (400, True)
    assert (await ana.visit(callback)).status_code == 400
    assert provider.requests == []
    await ana.connect(link)


async def test_a_failed_exchange_leaves_the_link_working(ana, provider):
    link = await ana.link(await ana.ask("notes__read"))
    callback = httpx2.URL(await ana.sign_in_at_provider(link)).copy_set_param("code", "wrong")
    page = await ana.visit(callback)
    assert (page.status_code, "authorization exchange failed" in page.text) == (502, True)
    await ana.connect(link)


async def test_cancel_ends_the_wait_and_withdraws_the_link(ana, bo, provider):
    task_id = await ana.ask("notes__read")
    callback = await ana.sign_in_at_provider(await ana.link(task_id))
    cancel = {"subject": ana.email.upper(), "server": " notes ", "granted": False}

    assert (await bo.api.post("/mcp/consent", json=cancel)).status_code == 403
    assert (await ana.api.post("/mcp/consent", json=cancel | {"granted": True})).status_code == 403
    answer = await ana.api.post("/mcp/consent", json=cancel)

    assert answer.json() == {"decision": "timeout", "server": "notes", "subject": ana.email}
    assert NOT_GRANTED in await ana.answer(task_id)
    assert (await ana.visit(callback)).status_code == 400
    assert provider.requests == []
    assert (await ana.api.post("/mcp/consent", json=cancel)).status_code == 404


async def pass_the_deadline(node, person, task_id):
    keys, command = node.connection.keys, node.connection.command
    await command("DEL", keys.of("open-consent", pair_id(person.email, "notes")))
    await command("HSET", keys.of("task", task_id), "side_deadline", 1)


async def test_at_the_deadline_the_call_fails_and_its_callback_is_refused(ana, node, operator):
    task_id = await ana.ask("notes__read")
    link = await ana.link(task_id)
    callback = await ana.sign_in_at_provider(link)

    await pass_the_deadline(node, ana, task_id)

    assert f"{NOT_GRANTED} granted (timeout)" in await ana.answer(task_id)
    assert "mcp_auth_timeout" in await events(operator, task_id)
    assert [(await ana.visit(url)).status_code for url in (link, callback)] == [400, 400]


async def test_consent_given_in_time_counts_though_no_worker_ran_until_later(ana, node, fleet):
    task_id = await ana.ask("notes__read")
    link = await ana.link(task_id)
    for worker in fleet.workers:
        worker.signal(signal.SIGSTOP)
    try:
        await ana.connect(link)
        await pass_the_deadline(node, ana, task_id)
    finally:
        for worker in fleet.workers:
            worker.signal(signal.SIGCONT)
    assert await ana.answer(task_id) == f"read  as {ana.email}"


async def test_saying_no_to_the_provider_ends_the_wait(ana):
    task_id = await ana.ask("notes__read")
    page = await ana.visit(await ana.sign_in_at_provider(await ana.link(task_id), "deny"))
    assert "<h1>Declined</h1>" in page.text
    assert f"{NOT_GRANTED} granted (declined)" in await ana.answer(task_id)


async def test_a_revoked_grant_asks_for_consent_again_but_not_for_approval(
    ana, operator, provider, upstream
):
    await ana.connected_to("notes")
    provider.revoke(ana.email)
    task_id = await ana.ask("notes__write", text="again")
    await approve(operator, task_id)

    await ana.connect(await ana.link(task_id))

    assert await ana.answer(task_id) == f"write again as {ana.email}"
    assert [call.tool for call in upstream.calls] == ["read", "write"]
    assert (await events(operator, task_id)).count("task_deferred") == 1


async def test_workers_that_need_one_new_token_refresh_it_once(ana, provider):
    await ana.connected_to("notes")
    provider.revoke(ana.email, keep_refresh=True)

    tasks = await asyncio.gather(*(ana.ask("notes__read") for _ in range(5)))

    assert {await ana.answer(task_id) for task_id in tasks} == {f"read  as {ana.email}"}
    assert [form["grant_type"] for form in provider.requests].count("refresh_token") == 1


async def test_a_token_is_refreshed_as_it_nears_its_end(ana, provider, monkeypatch):
    monkeypatch.setattr(provider, "expires_in", 1)
    await ana.connected_to("notes")

    async def refreshed():
        assert await ana.answer(await ana.ask("notes__read")) == f"read  as {ana.email}"
        return any(form["grant_type"] == "refresh_token" for form in provider.requests)

    await wait_until(refreshed, what="a refresh")


async def test_a_caller_who_is_nobody_fails_before_anyone_is_asked(client):
    api = await client("nobody")
    task = await ended(api, await send(api, call_of("notes__write", text="x")))
    assert status_text(task).endswith("this caller has no email or user id")


async def test_a_person_lists_and_revokes_only_their_own_connections(ana, bo, node, provider):
    await ana.connected_to("found")
    own, other = (Identity(provider="oidc", email=person.email) for person in (ana, bo))
    assert [each.server for each in await list_connections(node, own)] == ["found"]
    assert await list_connections(node, other) == []
    assert not await revoke(node, other, "found")

    assert await revoke(node, own, "found") == "confirmed"

    assert await list_connections(node, own) == []
    assert ana.email not in provider.access.values()
    await ana.waiting(await ana.ask("found__read"))


async def test_the_agent_gets_its_own_token_with_client_credentials(ana):
    assert await ana.answer(await ana.ask("machine__read")) == "read  as machine"


async def test_an_operator_connects_the_agents_own_account_once_for_everyone(ana, bo, operator):
    assert "run `forge mcp login shared`" in await ana.answer(await ana.ask("shared__read"))
    assert (await ana.api.post("/mcp/login", json={"server": "shared"})).status_code == 403
    assert (await operator.post("/mcp/login", json={"server": "notes"})).status_code == 404

    login = await operator.post("/mcp/login", json={"server": "shared"})
    await bo.connect(login.json()["authorize_url"])

    assert await ana.answer(await ana.ask("shared__read")) == f"read  as {bo.email}"


async def test_no_token_is_kept_in_clear_or_for_ever(ana, fleet, provider, operator, node):
    await ana.connected_to("notes")
    task_id = await ana.ask("notes__fail")
    await events(operator, task_id)

    kept = await everything_kept(fleet)

    assert "no luck with Bearer [token]" in kept
    assert [secret for secret in [*provider.issued, CLIENT_SECRET] if secret in kept] == []
    names = await node.connection.command("KEYS", node.connection.keys.of("oauth", "*"))
    assert names
    assert -1 not in [await node.connection.command("PTTL", name) for name in names]
