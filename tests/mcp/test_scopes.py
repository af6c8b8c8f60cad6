"""A server that wants more scopes, and a provider that takes a client's own document."""

from urllib.parse import parse_qs, urlsplit

import pytest
from starlette.responses import Response

from forge_shared.config.load import load_settings
from forge_shared.net.oauth.client import OAuthClient
from forge_shared.store.secrets.vault import Vault
from tests.mcp.people import SECRET_KEY, Person, start_behind_one_address
from tests.support.calls import approve, gated
from tests.support.fleet import Fleet
from tests.support.mcp_server import LocalMcpServer
from tests.support.oauth_provider import LocalOAuthProvider
from tests.support.waiting import wait_until


def lacking(scope):
    challenge = f'Bearer error="insufficient_scope", scope="{scope}"'
    return Response("", 403, {"WWW-Authenticate": challenge})


@pytest.fixture(scope="module")
def provider():
    with LocalOAuthProvider() as started:
        started.access["the-fleets-token"] = "fleet"
        yield started


@pytest.fixture(scope="module")
def notes(provider):
    with LocalMcpServer(provider.access, issuer=provider.issuer) as server:
        yield server


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, redis_url, notes, slow):
    servers = [
        notes.entry("mine", auth={"type": "user", "issuer": notes.issuer, "scopes": ["read"]}),
        notes.entry("ours", auth={"type": "bearer", "token_env": "NOTES"}),
    ]
    config = {"mcp": {"servers": servers}, "security": gated(mine__write={})}
    env = SECRET_KEY | {"NOTES": "the-fleets-token"}
    with Fleet(tmp_path_factory.mktemp("scopes"), redis_url, config, env=env) as started:
        start_behind_one_address(started)
        yield started


@pytest.fixture
async def ana(fleet, notes):
    notes.calls.clear()
    async with fleet.client() as api:
        yield Person(api)


async def test_a_lacking_scope_asks_for_consent_again_and_keeps_the_approval(fleet, ana, notes):
    await ana.connected_to("mine")
    notes.call_replies.append(lacking("write bad\\\\scope"))
    task_id = await ana.ask("mine__write", text="hi")
    async with fleet.client() as operator:
        await approve(operator, task_id)
    link = await ana.link(task_id)
    assert await ana.answer(await ana.ask("mine__read")) == f"read  as {ana.email}"

    asked = parse_qs(urlsplit((await ana.visit(link)).headers["location"]).query)
    assert {"read", "write"} <= set(asked["scope"][0].split())
    await ana.connect(link)
    assert await ana.answer(task_id) == f"write hi as {ana.email}"
    assert [call.tool for call in notes.calls] == ["read", "read", "write"]


async def test_consent_is_asked_once_for_each_new_scope_and_no_more(ana, notes):
    notes.call_replies += [lacking("admin"), lacking("admin")]
    task_id = await ana.ask("mine__read")
    first = await ana.link(task_id)
    await ana.connect(first)

    async def next_link():
        return (link := await ana.link(task_id)) != first and link

    await ana.connect(await wait_until(next_link, what="a second prompt"))
    assert "no longer works" in await ana.answer(task_id)
    assert notes.calls == []


async def test_a_fixed_token_is_told_what_it_lacks(ana, notes):
    notes.call_replies.append(lacking("write"))
    text = await ana.answer(await ana.ask("ours__read"))
    assert text.endswith("the token lacks the scope write (HTTP 403); the call was refused")


async def test_forge_names_itself_by_its_document_where_it_cannot_register(
    fleet, ana, provider, monkeypatch
):
    takes = {
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }
    discovery = provider._discovery() | takes
    monkeypatch.setattr(provider, "_discovery", lambda: discovery)
    public = "https://forge.test"
    settings = load_settings(fleet.folder / "forge.yaml", SECRET_KEY | {"AGENT_URL": public})
    async with fleet.store() as redis:
        client = OAuthClient(settings.config.mcp.servers[0], settings, Vault(redis, settings))

        async def query():
            return parse_qs(urlsplit((await client.start(ana.email, "browser", public)).url).query)

        assert not (await query())["client_id"][0].startswith(public)
        del discovery["registration_endpoint"]
        client = OAuthClient(settings.config.mcp.servers[0], settings, Vault(redis, settings))
        asked = await query()

    here = fleet.apis[0].url
    document = (await ana.visit(asked["client_id"][0].replace(public, here))).json()
    assert document["client_id"].replace(here, public) == asked["client_id"][0]
    assert [uri.replace(here, public) for uri in document["redirect_uris"]] == asked["redirect_uri"]
