"""Connecting, declining and revoking an account, in Chromium."""

import pytest
from playwright.async_api import expect

from tests.mcp.people import SECRET_KEY, Person, start_behind_one_address
from tests.support.fleet import Fleet


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, redis_url, provider, upstream, slow):
    auth = {"type": "user", "issuer": provider.issuer, "scopes": ["notes:read"]}
    tokens = [
        {"type": "static_token", "settings": {"token": n, "identity": {"email": f"{n}@corp.com"}}}
        for n in ("ana", "bo", "cy", "dee", "eve")
    ]
    config = {
        "mcp": {"servers": [upstream.entry("notes", auth=auth)]},
        "auth": {"providers": [*tokens, {"type": "oidc", "settings": provider.settings()}]},
        "inbox": {"oidc": {"client_id": "inbox"}},
    }
    with Fleet(tmp_path_factory.mktemp("connect"), redis_url, config, env=SECRET_KEY) as started:
        start_behind_one_address(started)
        yield started


@pytest.fixture
async def page(browser, fleet):
    return await (await browser.new_context(base_url=fleet.apis[0].url)).new_page()


async def sign_in(page, token):
    await page.get_by_label("Token").fill(token)
    await page.get_by_role("button", name="Sign in", exact=True).click()


async def allow(page, email):
    await page.get_by_label("Email").fill(email)
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.get_by_role("heading")).to_have_text("Connected")


@pytest.mark.parametrize(
    ("name", "answer", "told"),
    [("ana", None, "the provider has revoked"), ("bo", (503, {}), "the provider did not confirm")],
)
async def test_a_person_connects_from_their_task_and_revokes(
    page, client, provider, monkeypatch, name, answer, told
):
    person = Person(await client(), f"{name}@corp.com")
    task_id = await person.ask("notes__read")
    await page.goto(f"/inbox/tasks/{task_id}")
    await sign_in(page, name)
    async with page.expect_popup() as opened:
        await page.get_by_role("link", name="Connect notes").click()
    await allow(await opened.value, person.email)
    await expect(page.locator("main")).to_contain_text(f"as {person.email}")
    assert await person.answer(task_id) == f"read  as {person.email}"

    if answer:
        monkeypatch.setitem(provider.overrides, "/revoke", answer)
    await page.get_by_role("link", name="Connections").click()
    await expect(page.get_by_role("listitem")).to_contain_text("notes:read")
    await page.get_by_role("button", name="Revoke notes").click()
    await expect(page.locator("main")).to_contain_text(told)
    assert (person.email in provider.access.values()) == bool(answer)
    assert await person.link(await person.ask("notes__read"))


async def test_a_link_leads_on_after_signing_in_with_the_wrong_token_and_then_the_right(
    page, client
):
    cy = Person(await client(), "cy@corp.com")
    await page.goto(await cy.link(await cy.ask("notes__read")))
    await sign_in(page, "dee")
    await page.get_by_role("button", name="Sign in as someone else").click()
    await sign_in(page, "cy")
    await allow(page, cy.email)
    await page.reload()
    await expect(page.get_by_role("heading")).to_have_text("Already connected")


async def test_only_its_owner_sees_or_declines_a_prompt(page, client):
    eve, operator = Person(await client(), "eve@corp.com"), await client()
    task_id = await eve.ask("notes__read")
    link = await eve.link(task_id)
    for path in (f"tasks/{task_id}", "tasks?everyone=1", "connections"):
        assert link not in (await operator.get(f"/inbox/{path}")).text

    await page.goto("/inbox/tasks")
    await sign_in(page, "eve")
    decline = page.get_by_role("button", name="Decline notes")
    form = {"consent": await decline.get_attribute("value")}
    await operator.post("/inbox/connections/decline", data=form)
    assert await eve.link(task_id) == link
    await decline.click()
    await expect(page.locator("main")).to_contain_text('consent for "notes" was declined')
