"""The emergency stop, on a fleet of two API nodes."""

import asyncio
import random
from fnmatch import fnmatchcase

import pytest

from forge_api.views.presenter import present
from forge_cli.commands.diagnosis import diagnose
from forge_shared.domain.freezes import MAX_FREEZES, Freeze
from forge_shared.store.engine import freezes
from forge_shared.store.engine.deferrals import DeferralStore
from forge_shared.store.engine.runner import ScriptRunner
from tests.recovery.conftest import CONFIG
from tests.recovery.steps import approved, asked, asked_outside, audited, freeze, state_of, unfreeze
from tests.support.calls import (
    TOOLS_FILE,
    call_of,
    effects,
    get,
    release,
    send,
    status_text,
    tool_started,
)
from tests.support.clock import DAY, HOUR
from tests.support.waiting import wait_until


@pytest.mark.parametrize("tool", ["note", "refund"])
async def test_a_new_call_is_denied_with_the_reason_and_nobody_is_asked(fleet, api, tool):
    await freeze(fleet.client(1))
    task_id = await asked(fleet, tool, **({"amount": 1} if tool == "refund" else {}))

    task = await get(api, task_id)
    assert task["metadata"]["error"] == {"code": "denied", "frozen": True}
    assert "incident 7" in status_text(task)
    (record,) = (await api.get("/calls")).json()["calls"]
    assert (record["outcome"], record["authority"], record["deferrals"]) == ("denied", None, [])
    assert effects(fleet.folder) == []


@pytest.mark.parametrize("tool", ["Bash", "mcp__free"])
async def test_so_is_one_that_its_caller_would_run(fleet, api, tool):
    await freeze(api)
    view = (await api.get(f"/approvals/{await asked_outside(fleet, tool)}")).json()
    assert (view["status"], view["code"], "deferral" in view) == ("denied", "denied", False)
    assert "incident 7" in view["reason"]


async def test_pending_and_approved_calls_wait_through_a_restart_and_then_run_once(fleet, api):
    early, late = [await asked(fleet, "refund", amount=n) for n in (1, 2)]
    await approved(fleet, early)
    await freeze(api)
    pending = (await get(fleet.client(1), late))["metadata"]
    assert pending["frozen"]["reason"] == pending["deferral"]["frozen"]["reason"] == "incident 7"
    store = DeferralStore(ScriptRunner(fleet.connection, fleet.settings.config))
    assert "incident 7" in present(await store.read(pending["deferral"]["id"])).warning
    await approved(fleet, late)
    await fleet.settle()
    await fleet.restart()
    await fleet.advance(30 * DAY)

    assert not await fleet.workers[0].step()
    assert (await api.get("/freeze")).json()["waiting"] == 2
    for task_id in (early, late):
        metadata = (await get(api, task_id))["metadata"]
        assert metadata["frozen"]["reason"] == "incident 7"
        assert "frozen" in [each["code"] for each in metadata["troubles"]]
        assert "worker" not in metadata
    assert effects(fleet.folder) == []

    await unfreeze(api)
    await fleet.settle()
    assert sorted(each["task"] for each in effects(fleet.folder)) == sorted([early, late])
    assert "frozen" not in (await get(api, early))["metadata"]


async def test_a_pending_calls_deadline_keeps_running(fleet, api):
    task_id = await asked(fleet, "refund", amount=1)
    await freeze(api)
    await fleet.advance(HOUR)
    await fleet.settle()
    assert (await get(api, task_id))["metadata"]["error"]["code"] == "expired"


@pytest.mark.parametrize("tool", ["Bash", "mcp__free"])
@pytest.mark.parametrize("meanwhile", ["claims", "waits", "waits until just before the limit"])
async def test_a_cleared_call_is_not_claimed_and_does_not_time_out(fleet, api, tool, meanwhile):
    task_id = await asked_outside(fleet, tool)
    if tool == "Bash":
        await approved(fleet, task_id)
        await fleet.settle()
    await freeze(fleet.client(1))
    assert (await api.get(f"/approvals/{task_id}")).json()["frozen"]["reason"] == "incident 7"
    if meanwhile == "claims":
        refusal = await api.post(f"/approvals/{task_id}/claim")
        assert (refusal.status_code, refusal.json()["code"]) == (409, "not_approved")
        assert "incident 7" in refusal.json()["error"]
    limit = fleet.settings.config.security.defer.claim_timeout.ms
    await fleet.advance(limit - 1 if "just before" in meanwhile else 3 * limit)
    await fleet.settle()

    await unfreeze(api)
    await fleet.advance(1)
    await fleet.settle()
    assert (await api.post(f"/approvals/{task_id}/claim")).json()["claimed"]


async def test_another_tools_freeze_does_not_keep_a_call_claimable(fleet, api):
    task_id = await asked_outside(fleet, "mcp__free")
    await freeze(api, tool="refund")
    await fleet.advance(DAY)
    await fleet.settle()
    assert (await api.get(f"/approvals/{task_id}")).json()["code"] == "unclaimed"


@pytest.mark.parametrize(
    ("caller", "stopped"),
    [
        (" ANA@Corp.com ", {"ana", "anas-agent"}),
        ("U-Ana", {"ana", "anas-agent"}),
        ("Robot-7", {"robot"}),
    ],
)
async def test_a_callers_freeze_covers_all_their_tokens_and_no_others(fleet, api, caller, stopped):
    assert (await freeze(api, caller=caller))["warnings"] == []
    tasks = {who: await asked(fleet, "note", who) for who in ("ana", "anas-agent", "ben", "robot")}
    assert {who for who, id_ in tasks.items() if await state_of(api, id_) == "failed"} == stopped


async def test_lifting_all_succeeds_though_someone_freezes_right_after(fleet, api, monkeypatch):
    lift = freezes.FreezeStore.unfreeze

    async def lift_then_freeze(*arguments):
        lifted = await lift(*arguments)
        await freeze(fleet.client(1), "the next incident")
        return lifted

    monkeypatch.setattr(freezes.FreezeStore, "unfreeze", lift_then_freeze)
    answer = await unfreeze(api)
    assert (answer["lifted"], answer["freezes"][0]["reason"]) == ([], "the next incident")


async def test_a_call_goes_on_only_when_its_last_freeze_is_lifted(fleet, api):
    task_id = await asked(fleet, "refund", "ana", amount=1)
    await freeze(api, tool="re*")
    await freeze(api, "stolen laptop", caller="ana@corp.com")
    await approved(fleet, task_id)
    assert await state_of(api, await asked(fleet, "note", "ben")) == "completed"

    assert (await api.delete("/freeze?tool=refund")).json()["code"] == "freeze_not_found"
    assert len((await unfreeze(api, tool="re*"))["freezes"]) == 1
    assert not await fleet.workers[0].step()
    assert (await get(api, task_id))["metadata"]["frozen"]["reason"] == "stolen laptop"
    await api.request("DELETE", "/freeze", json={"caller": "Ana@corp.com"})
    await fleet.settle()
    assert await state_of(api, task_id) == "completed"
    assert (
        [each["reason"] for each in await audited(api, "freeze_set")]
        == [each["reason"] for each in await audited(api, "freeze_lifted")]
        == ["incident 7", "stolen laptop"]
    )


async def test_a_worker_wakes_the_calls_that_a_dying_node_left_frozen(
    start_in_process, monkeypatch
):
    monkeypatch.setattr(freezes, "THAW_CHECK_S", 0.02)
    monkeypatch.setattr(freezes, "THAWED_AT_ONCE", 2)
    fleet = await start_in_process(CONFIG, TOOLS_FILE)
    api, tasks = fleet.client(), [await asked(fleet, "refund", amount=n) for n in range(5)]
    await freeze(api)
    for task_id in tasks:
        await approved(fleet, task_id)
    await fleet.settle()
    await api.post(f"/tasks/{tasks.pop()}/cancel")
    assert (await api.get("/freeze")).json()["waiting"] == 4

    await fleet.connection.script("engine/unfreeze", event='{"event":"freeze_lifted"}')

    async def all_ran():
        await fleet.settle()
        return sorted(each["task"] for each in effects(fleet.folder)) == sorted(tasks)

    await wait_until(all_ran, what="the thaw")


async def test_it_says_which_tools_were_running_and_lets_them_end(fleet, api):
    await asked(fleet, "note")
    task_id = await send(fleet.client(token="ana"), call_of("linger"))
    await fleet.workers[0].step()
    await tool_started(fleet.folder, task_id)

    assert (await freeze(api, tool="note"))["running"] == []
    (running,) = (await freeze(api))["running"]
    assert (running["task_id"], running["tool"], running["owner"]) == (
        task_id,
        "linger",
        "ana@corp.com",
    )
    release(fleet.folder, task_id)
    await fleet.settle()
    assert await state_of(api, task_id) == "completed"
    assert not await fleet.connection.command("EXISTS", fleet.connection.keys.single("running"))


async def test_it_shows_in_health_the_metrics_and_the_doctor(fleet, api):
    await freeze(api, tool="refund")
    metrics = (await api.get("/metrics")).text
    assert "forge_freezes 1.0" in metrics
    findings = await diagnose(fleet.settings, fleet.redis_url, [])
    assert any(each.level == "error" and "incident 7" in each.text for each in findings)

    async def health():
        return (await api.get("/health")).json().get("troubles")

    assert "incident 7" not in str(await wait_until(health, what="a trouble"))


@pytest.mark.parametrize(
    ("scope", "hint"),
    [
        ({"tool": "Refund"}, '"refund"?'),
        ({"tool": "mcp__typo"}, "spelling"),
        ({"caller": "anna@corp.com"}, '"ana@corp.com"?'),
    ],
)
async def test_a_freeze_that_matches_nothing_known_stands_with_a_warning(api, scope, hint):
    answer = await freeze(api, **scope)
    assert answer["frozen"]
    assert answer["warnings"][0].endswith(hint)


async def test_a_glob_that_matches_a_tool_gets_no_warning(api):
    assert (await freeze(api, tool="mcp__*"))["warnings"] == []


async def test_bad_requests_change_nothing(fleet, api):
    for body in ({}, {"reason": " "}, {"reason": "x", "tools": "a"}, {"reason": "x", "tool": ""}):
        assert (await api.post("/freeze", json=body)).status_code == 400
    assert not (await api.get("/freeze")).json()["frozen"]
    await freeze(api)
    for query in ("tool=", "tools=refund", "caller=%20"):
        assert (await api.delete(f"/freeze?{query}")).status_code == 400
    for method in ("GET", "POST", "DELETE"):
        response = await fleet.client(token="ana").request(method, "/freeze", json={"reason": "x"})
        assert response.status_code == 403
    assert (await api.get("/freeze")).json()["frozen"]


async def test_there_is_always_room_to_freeze_everything(fleet, api):
    store = freezes.FreezeStore(ScriptRunner(fleet.connection, fleet.settings.config))
    wanted = (Freeze(reason="x", by="", tool=f"t{n}") for n in range(MAX_FREEZES))
    assert all(await asyncio.gather(*map(store.freeze, wanted)))
    response = await api.post("/freeze", json={"reason": "x", "tool": "note"})
    assert response.json()["code"] == "too_many_freezes"
    await freeze(api)
    assert len((await unfreeze(api))["lifted"]) == MAX_FREEZES + 1


async def test_globs_match_exactly_as_those_of_rules(connection):
    dice, keys = random.Random(5), connection.keys

    def word(letters, longest):
        return "".join(dice.choices(letters, k=dice.randint(1, longest)))

    names = {word("abB-]![^\\é中😀", 3) for _ in range(150)}
    for name in names:
        await connection.command("HSET", keys.single("running"), name, f"1 {name}")
        await connection.command("HSET", keys.of("task", name), "started", "running", "owner", "o")
    for glob in (word("ab**?[[]]!--^\\é😀", 7) for _ in range(300)):
        found = await freezes.read_freezes(connection, Freeze(reason="", by="", tool=glob))
        expected = {name for name in names if fnmatchcase(name, glob)}
        assert {each.tool for each in found.running} == expected, glob
