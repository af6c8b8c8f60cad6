"""A Telegram user's consent link reaches their private chat, and no one else."""

import pytest

from tests.channels.agent import asking_for, fleet_for, said
from tests.channels.drivers.telegram import FORUM, USERS, Driver
from tests.support.fake_telegram import buttons
from tests.support.mcp_server import Call, LocalMcpServer
from tests.support.waiting import wait_until

GRANTS = """
from pathlib import Path

class Store:
    def get(self, subject, server):
        return f"token-of-{subject}" if (Path(__file__).parent / subject).exists() else None

    def discard(self, subject, server, token):
        pass

def link(subject, server):
    host = "http://localhost:9" if subject.startswith("di") else "https://id.example"
    return f"{host}/connect?who={subject}&what={server}"
"""
WRITE = asking_for(("notes__write", "hi"))


@pytest.fixture(scope="module")
def notes():
    with LocalMcpServer({"token-of-ana@corp.com": "ana"}) as server:
        yield server


@pytest.fixture(scope="module")
def bot(tmp_path_factory, redis_url, notes, slow):
    folder, driver = tmp_path_factory.mktemp("consent"), Driver()
    (folder / "grants.py").write_text(GRANTS)
    mcp = {
        "servers": [notes.entry("notes", auth={"type": "user"})],
        "token_store": "grants:Store",
        "authorize_url_provider": "grants:link",
    }
    driver.config = Driver.config | {"mcp": mcp}
    with fleet_for([driver], folder, redis_url):
        yield driver
    assert driver.violations() == []


async def private_message(bot, person, words):
    return (await wait_until(lambda: bot.fake.showing(words, USERS[person]), what=words))[0]


async def test_asked_in_a_group_the_link_waits_for_a_private_chat(bot, notes):
    thread = await bot.write("ana", WRITE)
    await said(bot, thread, "press Start")
    bot.fake.push(bot.fake.message_from(USERS["ana"], "/start"))
    prompt = await private_message(bot, "ana", "needs your notes account")
    assert buttons(prompt)["Connect notes"]["url"].startswith("https://id.example/connect?who=ana")
    assert "Expires in" in prompt["text"]
    assert "id.example" not in repr(bot.fake.showing("", FORUM))

    (bot.fleet.folder / "ana@corp.com").touch()
    await said(bot, thread, "Finished: write hi as ana")
    assert buttons(await private_message(bot, "ana", "Connected to notes")) == {}
    assert notes.calls == [Call("write", {"text": "hi"}, "ana")]
    assert len(await said(bot, thread, "press Start")) == 1


async def test_only_the_person_asked_can_cancel(bot):
    bot.fake.push(bot.fake.message_from(USERS["bo"], WRITE))
    prompt = await private_message(bot, "bo", "needs your notes account")
    assert "Only the person" in await bot.click("eve", prompt, "Cancel")
    assert await bot.click("bo", prompt, "Cancel") == "Cancelled."
    assert buttons(await private_message(bot, "bo", "Cancelled connecting notes")) == {}
    await private_message(bot, "bo", "Finished:")


async def test_a_link_that_no_button_may_hold_is_given_as_text(bot):
    bot.fake.push(bot.fake.message_from(USERS["di"], WRITE))
    await private_message(bot, "di", "http://localhost:9/connect?who=di@corp.com&what=notes")
