"""Four eyes and quorums, when one person comes through the API's app and through the inbox's."""

import re

import httpx2
import pytest

from forge_shared.net.http import authorities
from tests.support.calls import TOOLS_FILE, call_of, decide, effects, gated, get, paused, send, tool
from tests.support.oidc_provider import LocalOidcProvider

# For each issuer: its subject types, a person's access token, and their ID token.
ISSUERS = {
    "entra": (
        ["pairwise"],
        lambda name: {"sub": f"api-{name}", "tid": "t", "oid": name},
        lambda name: {"sub": f"inbox-{name}", "tid": "t", "oid": name},
    ),
    "okta": (
        ["public"],
        lambda name: {"sub": f"login-{name}", "uid": f"00u{name}"},
        lambda name: {"sub": f"00u{name}"},
    ),
    "pairwise": (
        ["pairwise"],
        lambda name: {"sub": f"api-{name}", "staff": name},
        lambda name: {"sub": f"inbox-{name}", "staff": name},
    ),
}
CAN_TELL = [("entra", {}), ("okta", {}), ("pairwise", {"person_id": "staff"})]
TEAM = {"approvers": ["group:team"]}
RULES = {
    "watched": TEAM | {"four_eyes": True},
    "pair": TEAM | {"quorum": 2},
    "own": {"approvers": ["requester"]},
}


class Company:
    def __init__(self, fleet, idp, issuer):
        self.fleet, self.idp = fleet, idp
        idp.subject_types, self._access_token, self._id_token = ISSUERS[issuer]

    def api(self, name):
        """With a new token each time, as after a refresh. Access tokens have no email."""
        token = self.idp.token(None, azp="agent", groups=["team"], **self._access_token(name))
        return self.fleet.client(token=token)

    async def ask(self, name, rule):
        self.task_id = await send(self.api(name), call_of(rule, amount=1))
        await self.fleet.settle()
        self.deferral_id = (await paused(self.fleet.client(), self.task_id))["id"]

    async def approve_by_api(self, name):
        return await decide(self.api(name), self.task_id, deferral_id=self.deferral_id)

    async def approve_in_inbox(self, name):
        email, browser = f"{name}@corp.com", self.fleet.client(token="")
        self.idp.users[email] = {"groups": ["team"], **self._id_token(name)}
        away = await browser.get("/inbox/sign-in/oidc")
        async with httpx2.AsyncClient(trust_env=False, verify=authorities()) as at_provider:
            back = await at_provider.post(away.headers["location"], data={"email": email})
        assert (await browser.get(back.headers["location"])).status_code == 303
        form_token = re.search(r'"form_token" value="(\w+)', (await browser.get("/inbox")).text)[1]
        form = {"form_token": form_token, "decision": "approve"}
        return await browser.post(f"/inbox/calls/{self.deferral_id}", data=form)

    async def has_run(self):
        await self.fleet.settle()
        state = (await get(self.fleet.client(), self.task_id))["status"]["state"]
        runs = len(effects(self.fleet.folder, self.task_id))
        assert (state, runs) in (("deferred", 0), ("completed", 1))
        return bool(runs)


@pytest.fixture
def company(start_in_process):
    async def start(issuer, claim_map):
        config = {
            "tools": [tool(name, "refund") for name in RULES],
            "auth": {
                "providers": [{"type": "oidc", "settings": idp.settings(claim_map=claim_map)}]
            },
            "inbox": {"oidc": {"client_id": "inbox"}},
            "security": gated(**RULES),
        }
        return Company(await start_in_process(config, TOOLS_FILE), idp, issuer)

    with LocalOidcProvider(alg="ES256") as idp:
        yield start


@pytest.mark.parametrize(("issuer", "claim_map"), CAN_TELL)
async def test_four_eyes_need_another_person(company, issuer, claim_map):
    corp = await company(issuer, claim_map)
    await corp.ask("ana", "watched")
    assert (await corp.approve_in_inbox("ana")).status_code == 403
    assert not await corp.has_run()
    await corp.approve_in_inbox("bo")
    assert await corp.has_run()


@pytest.mark.parametrize(("issuer", "claim_map"), CAN_TELL)
async def test_a_quorum_counts_a_person_once(company, issuer, claim_map):
    corp = await company(issuer, claim_map)
    await corp.ask("cy", "pair")
    assert (await corp.approve_by_api("ana")).is_success
    await corp.approve_in_inbox("ana")
    assert not await corp.has_run()
    await corp.approve_in_inbox("bo")
    assert await corp.has_run()


@pytest.mark.parametrize("rule", ["watched", "pair"])
async def test_a_vote_that_cannot_be_told_apart_does_not_count_and_says_why(company, rule):
    corp = await company("pairwise", {})
    await corp.ask("ana", rule)
    await corp.approve_by_api("ana")
    refused = await corp.approve_in_inbox("ana")
    assert (refused.status_code, "cannot tell you apart" in refused.text) == (403, True)
    assert not await corp.has_run()
    await corp.approve_by_api("bo")
    assert await corp.has_run()


async def test_the_requester_approves_by_single_sign_on_but_not_by_the_agents_client(company):
    corp = await company("entra", {})
    await corp.ask("ana", "own")
    assert (await corp.approve_by_api("ana")).status_code == 403
    await corp.approve_in_inbox("bo")
    assert not await corp.has_run()
    await corp.approve_in_inbox("ana")
    assert await corp.has_run()
