"""A grant covers later calls with the same keys, rule, requester and session, and nothing else."""

import asyncio

import pytest

from forge_worker.policy.in_force import WorkerPolicy
from tests.gate.conftest import apply, config_with, only
from tests.support.calls import (
    TOOLS_FILE,
    call_of,
    decide,
    effects,
    gated,
    get,
    paused,
    release,
    send,
    tool,
    tool_started,
)
from tests.support.waiting import wait_until

MINUTE = 60_000
BY_ORDER = only("ana", "bo", editable=True, grants={"max": "8h", "key": "args.orders"})


class Desk:
    """Asks for the external tools `ship` and `shred`."""

    def __init__(self, fleet):
        self.fleet = fleet

    async def ask(self, orders, *, who="eve", session="s1", tool="ship", **more):
        body = {"tool": tool, "args": {"orders": orders, **more}, "context": {"session": session}}
        api = self.fleet.client(token=who)
        asked = await api.post("/approvals", json=body, headers={"Prefer": "respond-async"})
        await self.fleet.settle()
        return (await api.get(f"/approvals/{asked.json()['id']}")).json()

    async def is_covered(self, *given, **more):
        return (await self.ask(*given, **more))["status"] == "approved"

    async def vote(self, asked, who="ana", **body):
        body = {"deferral_id": asked["deferral"]["id"], "grant": "1h", **body}
        return await decide(self.fleet.client(token=who), asked["id"], **body)

    async def grant(self, orders):
        response = await self.vote(await self.ask(orders))
        assert response.status_code == 200, response.text
        return response.json()["grant_id"]

    async def listed(self, who=None):
        return (await self.fleet.client(token=who).get("/grants")).json()["grants"]


@pytest.fixture
def desk_with(start_in_process):
    async def start(rule=BY_ORDER, **security):
        tools = [{"name": name, "external": True} for name in ("ship", "shred")]
        config = config_with(gated(**{"sh*": rule}) | security) | {"tools": tools}
        return Desk(await start_in_process(config))

    return start


async def test_it_covers_its_keys_in_its_scope_for_its_time(desk_with):
    desk = await desk_with(guardrails={"deny_commands": [{"pattern": "XXX"}]})
    asked = await desk.ask(["a", "b"])
    assert asked["deferral"]["grant_offer"] == {
        "max_ms": 480 * MINUTE,
        "keys": ["a", "b"],
        "text": "For up to 8 hours, a grant lets eve@corp.com run ship unasked, in this "
        "conversation, for:\n• a\n• b\n"
        "Only args.orders is compared, so anything else in the call may differ.",
    }
    grant_id = (await desk.vote(asked)).json()["grant_id"]
    await desk.grant(["c"])
    for orders in ("a", ["b", "a"], ["a", "c"]):
        assert await desk.is_covered(orders, note="other arguments")
    for orders in (["a", "d"], "A", [], "", 7, None, ["a", 7]):
        assert not await desk.is_covered(orders)
    for other in ({"who": "cy"}, {"session": "s2"}, {"session": ""}, {"tool": "shred"}):
        assert not await desk.is_covered("a", **other)
    assert (await desk.ask("a", note="XXX"))["status"] == "denied"

    used = await desk.ask("a", who="eve-asks")
    await desk.fleet.client(token="eve").post(f"/approvals/{used['id']}/claim")
    [record] = (await desk.fleet.client().get("/calls?outcome=claimed")).json()["calls"]
    assert (record["authority"], record["grant_keys"]) == ("grant", ["a"])
    assert record["grants"] == [{"id": grant_id, "rule": "sh*", "given_by": ["ana@corp.com"]}]
    await desk.fleet.advance(60 * MINUTE - MINUTE)
    assert await desk.is_covered("a")
    await desk.fleet.advance(MINUTE)
    assert (await desk.is_covered("a"), await desk.listed()) == (False, [])


async def test_those_who_would_have_been_asked_see_what_ran_on_it(desk_with):
    desk = await desk_with()
    await desk.grant("a")
    used = await desk.ask("a")
    await desk.fleet.client(token="eve").post(f"/approvals/{used['id']}/claim")
    for who, seen in {"ana": [used["id"]], "bo": [used["id"]], "cy": []}.items():
        found = await desk.fleet.client(token=who).get("/calls?outcome=claimed")
        assert [call["task_id"] for call in found.json()["calls"]] == seen


async def test_its_uses_are_found_by_its_givers_email_whatever_name_they_voted_under(desk_with):
    desk = await desk_with()
    voted = await desk.vote(
        await desk.ask("a"), None, approver="Ana", approver_email="ana@corp.com"
    )
    assert voted.status_code == 200, voted.text
    used = await desk.ask("a")
    found = await desk.fleet.client().get("/calls?approver=ana@corp.com")
    assert used["id"] in [call["task_id"] for call in found.json()["calls"]]


async def test_with_no_key_it_covers_just_those_arguments(desk_with):
    desk = await desk_with(only("ana", grants={"max": "1h"}))
    await desk.grant("a")
    assert [await desk.is_covered(orders) for orders in ("a", "b")] == [True, False]


async def test_a_grant_that_is_not_allowed_counts_no_vote(desk_with):
    desk = await desk_with()
    asked, keyless = await desk.ask("a"), await desk.ask([])
    for call, body in [
        *((asked, {"grant": text}) for text in ("8h1s", "0s", "-1h", "soon", "", "60", 60)),
        (asked, {"decision": "reject"}),
        (asked, {"args": {"orders": "b"}}),
        (keyless, {}),
    ]:
        assert (await desk.vote(call, **body)).status_code == 400, body
    pending = (await desk.fleet.client().get("/deferrals")).json()["deferrals"]
    assert ([each["votes"] for each in pending], await desk.listed()) == ([[], []], [])


@pytest.mark.parametrize(("second", "minutes"), [("10m", 10), ("8h", 60), (None, 0)])
async def test_it_needs_the_whole_quorum_and_lasts_as_the_shortest(desk_with, second, minutes):
    desk = await desk_with(BY_ORDER | {"quorum": 2})
    asked = await desk.ask("a")
    for _ in range(2):
        assert (await desk.vote(asked)).status_code == 202
    assert not await desk.is_covered("a")
    assert (await desk.vote(asked, "bo", grant=second)).status_code == 200
    if minutes:
        await desk.fleet.advance(minutes * MINUTE - MINUTE)
        assert await desk.is_covered("a")
        await desk.fleet.advance(MINUTE)
    assert not await desk.is_covered("a")


@pytest.mark.parametrize("who", ["ana", "eve", "ops"])
async def test_once_it_is_revoked_not_even_a_cleared_call_starts_on_it(desk_with, who):
    desk = await desk_with()
    grant_id = await desk.grant("a")
    cleared, fleet = await desk.ask("a"), desk.fleet
    assert (await desk.listed("bo"), len(await desk.listed("aud"))) == ([], 1)
    for other, status in (("bo", 404), ("aud", 403)):
        assert (await fleet.client(token=other).delete(f"/grants/{grant_id}")).status_code == status
    assert [each["id"] for each in await desk.listed(who)] == [grant_id]
    assert (await fleet.client(token=who).delete(f"/grants/{grant_id}")).status_code == 200
    claim = asyncio.create_task(fleet.client(token="eve").post(f"/approvals/{cleared['id']}/claim"))
    await wait_until(lambda: settled(fleet, claim), what="the claim's answer")
    assert claim.result().json()["code"] == "not_approved"


async def settled(fleet, request):
    await fleet.settle()
    return request.done()


@pytest.mark.parametrize(
    ("rule", "desk_people", "survives"),
    [({}, ["ana", "cy"], True), ({}, ["bo"], False), ({"timeout": "1h"}, ["ana"], False)],
)
async def test_it_ends_for_good_with_its_rule_or_its_giver(desk_with, rule, desk_people, survives):
    by_group, groups = BY_ORDER | {"approvers": ["group:desk"]}, {"desk": ["ana@corp.com"]}
    desk = await desk_with(by_group, groups=groups)
    await desk.grant("a")
    changed = {"desk": only(*desk_people)["approvers"]}
    for security in (
        gated(**{"sh*": by_group | rule}) | {"groups": changed},
        gated(**{"sh*": by_group}) | {"groups": groups},
    ):
        await apply(desk.fleet, security)
        assert await desk.is_covered("a") == survives


async def test_another_rule_still_asks(desk_with):
    desk = await desk_with([BY_ORDER, only("cy", name="second")])
    await desk.grant("a")
    asked = await desk.ask("a")
    assert asked["deferral"]["rule"] == "second"
    assert (await desk.vote(asked, "cy", grant=None)).status_code == 200
    await desk.fleet.settle()
    assert (await desk.fleet.client(token="eve").post(f"/approvals/{asked['id']}/claim")).is_success


async def test_a_key_shows_no_redacted_value(desk_with):
    desk = await desk_with(BY_ORDER | {"redact": ["orders"]})
    await desk.grant("secret")
    assert [await desk.is_covered(orders) for orders in ("secret", "[REDACTED]")] == [True, False]
    for path in ("/grants", "/calls", "/deferrals?status=settled", "/audit"):
        assert "secret" not in (await desk.fleet.client().get(path)).text


@pytest.mark.parametrize("outcome", ["unknown", "failed"])
async def test_an_outcome_that_its_caller_reports_as_unknown_is_asked_about(desk_with, outcome):
    desk = await desk_with()
    await desk.grant("a")
    eve, used = desk.fleet.client(token="eve"), await desk.ask("a", boxes=1)
    await eve.post(f"/approvals/{used['id']}/claim")
    await eve.post(f"/approvals/{used['id']}/outcome", json={"outcome": outcome})
    assert await desk.is_covered("a", boxes=1) == (outcome == "failed")
    assert await desk.is_covered("a", boxes=2)


async def test_it_never_covers_the_repeat_of_an_unknown_outcome(start_in_process):
    config = config_with(gated(linger=only("ana", grants={"max": "1h"})))
    fleet = await start_in_process(config | {"tools": [tool("linger")]}, TOOLS_FILE)
    eve, ana = fleet.client(token="eve"), fleet.client(token="ana")
    first = await send(eve, call_of("linger"))
    release(fleet.folder, first)
    await fleet.settle()
    assert (await decide(ana, first, grant="1h")).status_code == 200
    await fleet.settle()
    second = await send(eve, call_of("linger"))
    await fleet.workers[0].step()
    await tool_started(fleet.folder, second)
    await fleet.workers[0].kill()
    await fleet.add_worker()
    await fleet.advance(MINUTE)
    await fleet.settle()
    again = await paused(eve, second)
    assert (again["outcome_unknown"], "grant_offer" in again) == (True, False)
    assert [attempt["approved_by"] for attempt in again["attempts"]] == [[]]
    assert (await decide(ana, second, deferral_id=again["id"], grant="1h")).status_code == 400
    sent_anew = await send(eve, call_of("linger"))
    await fleet.settle()
    assert await paused(eve, sent_anew)
    assert [each["tool"] for each in effects(fleet.folder)].count("linger") == 2


async def test_a_change_of_policy_does_not_spend_the_approval_of_a_repeat(
    start_in_process, monkeypatch
):
    rule = only("ana", grants={"max": "1h"})
    config = config_with(gated(linger=rule)) | {"tools": [tool("linger"), tool("refund")]}
    fleet = await start_in_process(config, TOOLS_FILE)
    eve, ana = fleet.client(token="eve"), fleet.client(token="ana")
    first = await send(eve, call_of("linger"))
    release(fleet.folder, first)
    await fleet.settle()
    await decide(ana, first, grant="1h")
    await fleet.settle()
    second = await send(eve, call_of("linger"))
    await fleet.workers[0].step()
    await tool_started(fleet.folder, second)
    await fleet.workers[0].kill()
    release(fleet.folder, second)

    # The next worker holds the task, and learns of the new policy only when its start is refused.
    monkeypatch.setattr(WorkerPolicy, "follow", lambda _: asyncio.Event().wait())
    fleet.write(config | {"worker": {"hold": "1m"}})
    holder = await fleet.add_worker()
    await fleet.advance(MINUTE)
    await holder.step()
    again = await paused(eve, second)
    stricter = config | {"security": gated(linger=rule, refund=rule)}
    await fleet.apply_policy(stricter, followed=False)
    assert (await decide(ana, second, deferral_id=again["id"])).status_code == 200

    assert (await get(eve, second, wait=30))["status"]["state"] == "completed"
    records = (await fleet.client().get("/calls")).json()["calls"]
    attempts = [
        (each["authority"], each["outcome"]) for each in records if each["task_id"] == second
    ]
    assert attempts == [("approval", "succeeded"), ("grant", "unknown")]
