"""What people do about a consent prompt, and where their tokens must not turn up."""

import secrets

import httpx2

from tests.support.calls import call_of, ended, get, send, status_text
from tests.support.waiting import wait_until

SECRET_KEY = {"FORGE_SECRET_KEY": "a-secret-for-the-tokens"}
READ_BY_TYPE = {
    "string": ["GET"],
    "hash": ["HGETALL"],
    "set": ["SMEMBERS"],
    "list": ["LRANGE", 0, -1],
    "zset": ["ZRANGE", 0, -1],
    "stream": ["XRANGE", "-", "+"],
}


class Person:
    """Someone new, with an API client and a browser's cookie jar."""

    def __init__(self, api, email=None):
        self.api = api
        self.email = email or f"{secrets.token_hex(4)}@corp.com"
        api.headers["X-Forge-Channel-Email"] = self.email
        self.cookies = httpx2.Cookies()

    async def ask(self, tool, **args):
        return await send(self.api, call_of(tool, **args))

    async def waiting(self, task_id):
        async def look():
            task = await get(self.api, task_id, wait=5)
            assert task["status"]["state"] not in ("completed", "failed"), task
            return task["status"]["state"] == "auth-required" and task

        return await wait_until(look, what="a wait for consent")

    async def link(self, task_id):
        task = await self.waiting(task_id)
        return task["status"]["message"]["parts"][1]["data"]["authorize_url"]

    async def answer(self, task_id):
        return status_text(await ended(self.api, task_id))

    async def visit(self, url, form=None, follow=False):
        async with httpx2.AsyncClient(
            cookies=self.cookies.jar, timeout=30, follow_redirects=follow
        ) as browser:
            return await browser.request("POST" if form else "GET", url, data=form)

    async def sign_in_at_provider(self, link, action="allow"):
        """Gives the callback's URL, not yet visited."""
        started = await self.visit(link)
        assert started.status_code == 302, started.text
        form = {"email": self.email, "action": action}
        return (await self.visit(started.headers["location"], form)).headers["location"]

    async def connect(self, link):
        page = await self.visit(await self.sign_in_at_provider(link))
        assert "<h1>Connected</h1>" in page.text, page.text

    async def connected_to(self, server):
        task_id = await self.ask(f"{server}__read")
        await self.connect(await self.link(task_id))
        assert await self.answer(task_id) == f"read  as {self.email}"


def start_behind_one_address(fleet, workers=1):
    """The first node's address is the public one."""
    env = {"AGENT_URL": fleet.add_api().url}
    for _ in range(workers):
        fleet.add_worker(env)
    return env


async def everything_kept(fleet):
    """Every value in Redis, which includes the tasks, events and audit trail, and every log."""
    async with fleet.store() as connection:
        kept = [member.log() for member in fleet.members]
        for key in await connection.command("KEYS", f"*{connection.keys.prefix}*"):
            if read := READ_BY_TYPE.get(await connection.command("TYPE", key)):
                kept.append(f"{key} {await connection.command(read[0], key, *read[1:])}")
    return "\n".join(kept)
