"""Consent links in Slack, whoever makes them, on fleets in which one node holds the socket."""

import asyncio
import secrets

import pytest

from tests.channels.agent import ask, asking_for, fleet_for, said, shown
from tests.channels.drivers.slack import Driver
from tests.mcp.people import Person
from tests.support.calls import audit_trail, call_of, ended, send, status_text
from tests.support.fake_platform import FakePlatform
from tests.support.fake_slack import GENERAL, Refusal, buttons, text_of, user_id
from tests.support.waiting import wait_until

READ = asking_for(("notes__read", "it"))
PUBLIC_URL = "https://forge.example"


class WithNotes(Driver):
    files = {}  # noqa: RUF012

    def __init__(self, config, env):
        self.config = config | {"chat": {"lease": "6s", "slack": {"sockets": 1}}}
        self.rules, self._more_env = {}, env

    def __enter__(self):
        super().__enter__()
        self.env = self.env | self._more_env
        return self

    async def connected(self):
        await self.fake.connected(1)


@pytest.fixture(scope="module")
def platform(provider):
    with FakePlatform(provider) as started:
        yield started


@pytest.fixture(scope="module")
def managed(tmp_path_factory, redis_url, upstream, platform, slow):
    servers = [upstream.entry("notes", auth={"type": "user"})]
    driver = WithNotes({"mcp": {"servers": servers}, "platform": platform.block}, platform.env)
    with fleet_for([driver], tmp_path_factory.mktemp("slack-consent"), redis_url):
        yield driver


@pytest.fixture
async def slack(managed):
    await managed.connected()
    yield managed
    assert managed.violations() == []


@pytest.fixture
async def api(slack):
    async with slack.fleet.client(-1) as client:
        yield client


@pytest.fixture
def name(slack):
    slack.fake.add_user(new := f"n{secrets.token_hex(3)}")
    return new


async def direct_message(slack, name, words="Connect notes"):
    def look():
        return slack.fake.showing(words, slack.fake.dm_of(name))

    [message] = await wait_until(look, what=f"direct message saying {words!r}")
    return message


async def grant(api, platform, email):
    platform.grant(email, "notes")
    await api.post("/mcp/consent", json={"subject": email, "server": "notes", "granted": True})


async def test_in_a_thread_only_the_asker_sees_the_platforms_link(api, slack, platform, name):
    thread = await slack.write(name, READ)
    copy = await direct_message(slack, name)
    link = buttons(copy)["Connect notes"]["url"]
    assert link.startswith(f"{platform.provider.issuer}/authorize?")
    assert "Expires in" in text_of(copy)
    await said(slack, thread, "Waiting for you to connect notes")
    [prompt] = [m for m in slack.fake.messages if link in str(m) and m["channel"] == GENERAL]
    assert (prompt["user"], prompt["thread_ts"]) == (user_id(name), thread)

    await slack.fake.click(name, prompt, "Connect notes")
    await grant(api, platform, f"{name}@corp.com")
    await said(slack, thread, f"Finished: read it as {name}@corp.com")
    assert buttons(await direct_message(slack, name, "Connected to notes")) == {}


async def test_a_request_by_direct_message_is_prompted_there(slack, name):
    await slack.fake.dm(name, READ)
    await direct_message(slack, name)
    assert {"users": user_id(name)} not in slack.fake.called("conversations.open")


async def test_someone_who_asked_over_http_is_found_by_email_and_alone_can_cancel(api, slack, name):
    person = Person(api, f"{name}@corp.com")
    tasks = [await person.ask("notes__read") for _ in range(2)]
    [link] = {await person.link(task_id) for task_id in tasks}
    prompt = await direct_message(slack, name)
    assert buttons(prompt)["Connect notes"]["url"] == link

    assert "Only the person" in await slack.told("eve", slack.fake.click("eve", prompt, "Cancel"))
    await slack.fake.click(name, prompt, "Cancel")
    for task_id in tasks:
        assert "not granted (declined)" in await person.answer(task_id)
    await direct_message(slack, name, "Cancelled connecting notes")


@pytest.mark.parametrize("cause", ["users_not_found", "add the scope im:write"])
async def test_a_prompt_that_cannot_be_delivered_strands_nothing(api, slack, platform, name, cause):
    email = "unknown@corp.com" if cause == "users_not_found" else f"{name}@corp.com"
    if cause != "users_not_found":
        refusal = Refusal("missing_scope", needed="im:write")
        slack.fake.failures["conversations.open"].append(refusal)
    async with slack.fleet.client(-1) as own:
        task_id = await Person(own, email).ask("notes__read")
    await wait_until(lambda: any(cause in node.log() for node in slack.fleet.apis), what="log")
    await wait_until(lambda: audit_trail(api, task_id, "mcp_auth_required"), what="audit line")
    await grant(api, platform, email)
    assert status_text(await ended(api, task_id)) == f"read  as {email}"


async def test_a_dead_nodes_socket_and_unfinished_post_pass_to_another(api, slack):
    fleet, fake = slack.fleet, slack.fake
    [holder] = [node for node in fleet.apis if "Connected to Slack" in node.log()]
    await ask(api, slack, "open")
    next(node for node in fleet.apis if node is not holder).kill()
    fake.stalled = {"chat.postMessage"}
    async with fleet.client(fleet.apis.index(holder)) as client:
        task_id = await send(client, call_of("slack_open", text="inherited"))
    await wait_until(lambda: task_id in str(fake.called("chat.postMessage")), what="attempt")
    holder.kill()
    assert slack.posts(task_id) == []
    fake.stalled = set()
    await asyncio.to_thread(fleet.add_api)

    post = await shown(slack, task_id)
    await slack.connected()
    await slack.approve(post, "ana")
    await shown(slack, task_id, "The call succeeded.")
    assert len(slack.posts(task_id)) == 1


@pytest.mark.slow
async def test_forges_own_link_is_delivered_the_same_way(tmp_path, redis_url, provider, upstream):
    servers = [upstream.entry("notes", auth={"type": "user", "issuer": provider.issuer})]
    slack = WithNotes({"mcp": {"servers": servers}, "server": {"public_url": PUBLIC_URL}}, {})
    with fleet_for([slack], tmp_path, redis_url) as fleet:
        await slack.connected()
        thread = await slack.write("ana", READ)
        link = buttons(await direct_message(slack, "ana"))["Connect notes"]["url"]
        assert link.startswith(f"{PUBLIC_URL}/mcp/oauth/start?")
        async with fleet.client() as client:
            ana, node = Person(client, "ana@corp.com"), fleet.apis[0].url
            started = await ana.visit(link.replace(PUBLIC_URL, node))
            # A browser sends a Secure cookie only over https, which the public address has.
            for cookie in ana.cookies.jar:
                cookie.secure = False
            form = {"email": ana.email, "action": "allow"}
            callback = (await ana.visit(started.headers["location"], form)).headers["location"]
            await ana.visit(callback.replace(PUBLIC_URL, node))
        await said(slack, thread, "Finished: read it as ana@corp.com")
