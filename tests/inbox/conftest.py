"""One fleet, and one identity provider, for the inbox's tests."""

import re
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from forge_api.views.links import review_link
from forge_shared.config.load import load_settings
from forge_shared.store.engine.deferrals import DeferralStore
from forge_shared.store.engine.runner import ScriptRunner
from tests.support.browser import browser  # noqa: F401
from tests.support.calls import TOOLS_FILE, call_of, gated, paused, send, tool
from tests.support.fleet import Fleet
from tests.support.oidc_provider import LocalOidcProvider

TEAM = ["ana@corp.com", "bo@corp.com", "cy@corp.com"]
HOOKS = """
from forge_worker.hooks import Defer, ToolOutput

def hold_output(seen: ToolOutput):
    if seen.task_id.startswith("hold-output"):
        return Defer(approvers=["ana@corp.com"], context="about " + seen.text)
"""
RULES = {
    "refund": {"editable": True, "redact": ["card"], "context_template": "Money leaves."},
    "listed": {"approvers": ["ana@corp.com", "group:night"]},
    "pair": {"approvers": TEAM, "quorum": 2, "four_eyes": True},
    "watched": {"four_eyes": True},
    "budgeted": {
        "budget": {"sum": "args.amount", "limit": 50, "per": "caller.email", "window": "24h"},
        "grants": {"max": "1h"},
    },
    "payout": {"approvers": TEAM, "quorum": 2, "editable": True, "redact": ["card"]},
    "hasty": {"timeout": "200ms"},
    "soon": {"approvers": ["dee@corp.com"], "timeout": "2m"},
    "later": {"approvers": ["dee@corp.com"], "timeout": "2h"},
}


ANAS_AGENT = {
    "type": "static_token",
    "settings": {"token": "anas-agent", "ask_only": True, "identity": {"email": "ana@corp.com"}},
}


def token_for(name):
    identity = {"email": f"{name}@corp.com"}
    return {"type": "static_token", "name": name, "settings": {"token": name, "identity": identity}}


@pytest.fixture(scope="package")
def idp():
    with LocalOidcProvider(alg="ES256") as provider:
        yield provider


@pytest.fixture(scope="package")
def fleet(tmp_path_factory, redis_url, idp, slow):
    people = map(token_for, ("ana", "bo", "cy", "dee", "eve"))
    config = {
        "tools": [
            *(tool(name, "refund") for name in RULES),
            tool("note"),
            tool("memo", "note"),
            tool("block"),
            *({"name": name, "external": True} for name in ("Bash", "Edit")),
            tool("granting", "note"),
            tool("granting_pair", "note"),
        ],
        "auth": {
            "operators": ["ops@corp.com"],
            "providers": [*people, ANAS_AGENT, {"type": "oidc", "settings": idp.settings()}],
        },
        "inbox": {"oidc": {"client_id": "inbox", "client_secret_env": "INBOX_SECRET"}},
        "security": gated(
            **RULES,
            block={},
            Bash={"approvers": TEAM, "when": "!read_only(args.command)", "editable": True},
            Edit={"approvers": TEAM, "editable": True},
            granting={"approvers": TEAM, "grants": {"max": "8h", "key": "args.text"}},
            granting_pair={"approvers": TEAM, "quorum": 2, "grants": {"max": "8h"}},
            note={"context_template": "Writes {args}", "editable": True, "timeout": "5m"},
        )
        | {"hooks": ["hooks:hold_output"], "groups": {"night": ["cy@corp.com"]}},
        "worker": {"hold": "0s", "lease": "2s"},
        "audit": {"stderr": False},
    }
    secrets = "FORGE_SECRET_KEY=a-secret-of-the-fleet\nINBOX_SECRET=of-the-client\n"
    files = TOOLS_FILE | {"hooks.py": HOOKS, ".env": secrets}
    with Fleet(tmp_path_factory.mktemp("inbox"), redis_url, config, files) as started:
        yield started.start(apis=2, workers=1)


@pytest.fixture
async def api(client):
    return await client()


@pytest.fixture
async def store(fleet):
    async with fleet.store() as opened:
        yield opened


@pytest.fixture
def visitor(client, fleet):
    """`await visitor("ana")` is a client with her session cookie, and no other credential."""

    async def sign_in(token=None, node=0):
        http = await client("", node)
        response = await http.post("/inbox/sign-in", data={"token": token or fleet.token})
        assert response.status_code == 303, response.text
        http.form_token = re.search(r'"form_token" value="(\w+)', (await http.get("/inbox")).text)[
            1
        ]

        async def submit(path, **fields):
            return await http.post(path, data={"form_token": http.form_token, **fields})

        http.submit = submit
        return http

    return sign_in


@pytest.fixture
async def hold(client, fleet, store):
    """`await hold(tool, **args)`: eve asks, and this gives the call that then waits."""
    settings = load_settings(fleet.folder / "forge.yaml", {})
    deferrals = DeferralStore(ScriptRunner(store, settings.config))
    node = SimpleNamespace(settings=settings, config=settings.config, public_url="")
    eve = await client("eve")

    async def ask(name, /, *, task_id=None, saying=None, **args):
        message = call_of(name, **args)
        message["parts"] += [{"kind": "text", "text": saying}] if saying else []
        task_id = await send(eve, message, task_id)
        deferral = await deferrals.read((await paused(eve, quote(task_id)))["id"])
        return SimpleNamespace(
            id=deferral.id,
            task_id=task_id,
            path=f"/inbox/calls/{deferral.id}",
            link=review_link(node, deferral),
            deferral=deferral,
            node=node,
        )

    return ask


@pytest.fixture
async def open_as(browser, fleet):  # noqa: F811
    """A page, signed in through the form if a token is given. No page may break its CSP."""
    faults = []

    async def open_page(token, path="/inbox", **options):
        page = await browser.new_page(base_url=fleet.apis[1].url, **options)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        await page.goto(path)
        if token:
            await page.get_by_label("Token").fill(token)
            async with page.expect_navigation():
                await page.keyboard.press("Enter")
        return page

    yield open_page
    assert not faults
