from playwright.async_api import expect

from tests.mcp.people import SECRET_KEY, Person, start_behind_one_address
from tests.support.fleet import Fleet
from tests.support.mcp_server import LocalMcpServer
from tests.support.oauth_provider import LocalOAuthProvider


async def test_a_person_revokes_a_connection_and_is_asked_again(tmp_path, redis_url, browser):
    with (
        LocalOAuthProvider() as provider,
        LocalMcpServer(provider.access, issuer=provider.issuer) as upstream,
    ):
        auth = {"type": "user", "issuer": provider.issuer, "scopes": ["notes:read"]}
        token = {"token": "ana", "identity": {"email": "ana@corp.com"}}
        config = {
            "mcp": {"servers": [upstream.entry("notes", auth=auth)]},
            "auth": {"providers": [{"type": "static_token", "settings": token}]},
        }
        with Fleet(tmp_path, redis_url, config, env=SECRET_KEY) as fleet:
            start_behind_one_address(fleet)
            async with fleet.client() as as_ana, fleet.client() as as_bo:
                ana, bo = Person(as_ana, "ana@corp.com"), Person(as_bo, "bo@corp.com")
                await ana.connected_to("notes")
                await bo.connected_to("notes")

                page = await browser.new_page()
                await page.goto(f"{fleet.apis[0].url}/inbox#token=ana")
                await page.get_by_role("button", name="Sign in").click()
                await page.get_by_role("link", name="Connections").click()
                await expect(page.get_by_role("listitem")).to_contain_text("notes:read")
                await page.get_by_role("button", name="Revoke notes").click()
                await expect(page.locator("main")).to_contain_text("You have connected nothing")

                assert set(provider.access.values()) == {"bo@corp.com"}
                assert await ana.link(await ana.ask("notes__read"))
                assert await bo.answer(await bo.ask("notes__read")) == "read  as bo@corp.com"
