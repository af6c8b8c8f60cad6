"""A gated call takes two requests: a send that waits for its pause, and a decision for its end."""

import pytest

from tests.gate.conftest import config_with, only
from tests.support.calls import TOOLS_FILE, call_of, effects, gated, status_text


@pytest.fixture
async def fleet(start_in_process):
    rule = only("ana", "eve", when="args.amount > 100")
    return await start_in_process(config_with(gated(refund=rule)), TOOLS_FILE, background=True)


async def send(fleet, amount, until="paused"):
    task = {"id": "t", "message": call_of("refund", amount=amount)}
    return await fleet.client(token="eve").post(f"/tasks/send?until={until}", json={"task": task})


async def approve(fleet, name, wait="30"):
    path = f"/tasks/t/decisions?wait={wait}"
    return await fleet.client(token=name).post(path, json={"decision": "approve"})


async def test_a_send_comes_back_at_the_pause_and_a_decision_with_the_result(fleet):
    sent = await send(fleet, 250)
    assert (sent.status_code, sent.json()["metadata"]["deferral"]["args"]["amount"]) == (202, 250)
    answer = (await approve(fleet, "eve")).json()
    assert (answer["status"], status_text(answer["task"])) == ("approved", "refunded 250 EUR")


async def test_a_send_that_never_pauses_comes_back_at_its_end(fleet):
    sent = await send(fleet, 5)
    assert (sent.status_code, status_text(sent.json())) == (200, "refunded 5 EUR")


async def test_an_approver_learns_only_the_state_of_someone_elses_task(fleet):
    await send(fleet, 250)
    task = (await approve(fleet, "ana")).json()["task"]
    assert task == {"id": "t", "status": {"state": "completed"}}


async def test_a_repeated_send_or_decision_finds_a_task_that_will_not_ring_again(fleet):
    first, again = await send(fleet, 250), await send(fleet, 250)
    assert again.json()["metadata"]["deferral"] == first.json()["metadata"]["deferral"]
    eve, key = fleet.client(token="eve"), {"Idempotency-Key": "k"}
    for _ in range(2):
        answer = await eve.post(
            "/tasks/t/decisions?wait=300", json={"decision": "approve"}, headers=key
        )
        assert status_text(answer.json()["task"]) == "refunded 250 EUR"


async def test_a_wrong_query_sends_and_decides_nothing(fleet):
    assert (await send(fleet, 5, until="pause")).json()["code"] == "invalid_query"
    await send(fleet, 250)
    assert (await approve(fleet, "ana", wait="soon")).json()["code"] == "invalid_query"
    assert len((await fleet.client().get("/deferrals")).json()["deferrals"]) == 1
    assert effects(fleet.folder) == []
