import asyncio

import pytest
from mcp import MCPError

from tests.gateway.clients import (
    AGENT_TOKEN,
    ERAS,
    HASTY,
    OTHER_TOKEN,
    about,
    ask,
    connect,
    reaches,
    texts,
)
from tests.support.calls import approve, decide, effects, ended, release
from tests.support.waiting import wait_until


@pytest.mark.parametrize("era", ERAS)
async def test_it_lists_what_workers_run_and_runs_a_repeated_call_again(fleet, era):
    async with connect(fleet, mode=era) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        results = [await client.call_tool("note", {"text": era}) for _ in range(2)]
        assert (client.protocol_version >= "2026") == (era == "auto")
    assert {"refund", "note"} <= set(tools)
    assert "Bash" not in tools
    assert tools["refund"].description == "Send money back."
    assert tools["refund"].input_schema["required"] == ["amount"]
    for result in results:
        assert (texts(result), result.is_error) == ([f"noted {era}"], False)
    assert [effect["args"] for effect in effects(fleet.folder)].count({"text": era}) == 2


@pytest.mark.parametrize("era", ERAS)
async def test_a_waiting_client_hears_progress_and_then_the_result(fleet, operator, refund, era):
    task_id = about(await ask(fleet, "refund", refund))["task_id"]

    async def on_progress(progress, total, message):
        if message == "Waiting for approval":
            await decide(operator, task_id)

    async with connect(fleet, mode=era) as client:
        result = await client.call_tool("refund", refund, progress_callback=on_progress)
    assert (texts(result), about(result)["task_id"]) == (["refunded 250 EUR"], task_id)
    assert len(effects(fleet.folder, task_id)) == 1


async def test_an_approval_waits_for_a_client_and_serves_one_run(fleet, operator, refund):
    waiting = await ask(fleet, "refund", refund)
    task_id = about(waiting)["task_id"]
    assert waiting.is_error
    assert "Waiting for approval. The call has not run" in texts(waiting)[0]
    assert about(await ask(fleet, "refund", dict(reversed(refund.items())))) == about(waiting)

    await approve(operator, task_id)
    await reaches(operator, task_id, "input-required")
    for token, args in ((OTHER_TOKEN, refund), (AGENT_TOKEN, refund | {"amount": 251})):
        assert about(await ask(fleet, "refund", args, token=token))["task_id"] != task_id
    assert effects(fleet.folder, task_id) == []

    async with connect(fleet) as client:
        assert texts(await client.call_tool("refund", refund)) == ["refunded 250 EUR"]
    assert about(await ask(fleet, "refund", refund))["task_id"] != task_id
    assert [e["task"] for e in effects(fleet.folder) if refund["card"] in str(e)] == [task_id]


async def test_clients_that_wait_together_share_one_run(fleet, operator, refund):
    task_id = about(await ask(fleet, "refund", refund))["task_id"]
    all_waiting = asyncio.Barrier(4)

    async def wait():
        async def on_progress(progress, total, message):
            if progress == 0:
                await all_waiting.wait()

        async with connect(fleet) as client:
            return await client.call_tool("refund", refund, progress_callback=on_progress)

    waiters = asyncio.gather(wait(), wait(), wait())
    await all_waiting.wait()
    await approve(operator, task_id)
    assert [texts(result) for result in await waiters] == [["refunded 250 EUR"]] * 3
    assert len(effects(fleet.folder, task_id)) == 1


async def test_ungated_calls_that_overlap_each_get_a_run(fleet):
    waiting, task_ids = asyncio.Barrier(3), set()

    async def call():
        async def on_progress(progress, total, message):
            if progress == 0:
                await waiting.wait()

        async with connect(fleet, token=OTHER_TOKEN) as client:
            return await client.call_tool("linger", {}, progress_callback=on_progress)

    def release_what_runs():
        for effect in effects(fleet.folder)[before:]:
            task_ids.add(effect["task"])
            release(fleet.folder, effect["task"])
        return calls.done()

    before = len(effects(fleet.folder))
    calls = asyncio.gather(call(), call())
    await waiting.wait()
    await wait_until(release_what_runs, what="both results")
    assert [texts(result) for result in await calls] == [["done lingering"]] * 2
    assert {about(result)["task_id"] for result in await calls} == task_ids
    assert len(task_ids) == 2


async def test_a_result_that_nobody_received_goes_to_the_next_retry(fleet, operator):
    running = await ask(fleet, "linger", {}, state="working")
    task_id = about(running)["task_id"]
    assert running.is_error
    assert "Not finished yet" in texts(running)[0]
    release(fleet.folder, task_id)
    await ended(operator, task_id)

    async with connect(fleet) as client:
        output, remark = texts(await client.call_tool("linger", {}))
    assert output == "done lingering"
    assert "Nothing ran just now" in remark
    assert len(effects(fleet.folder, task_id)) == 1


async def test_a_rejection_is_told_once_with_its_reason(fleet, operator, refund):
    task_id = about(await ask(fleet, "refund", refund))["task_id"]
    await decide(operator, task_id, "reject", note="too much")
    async with connect(fleet) as client:
        result = await client.call_tool("refund", refund)
    assert result.is_error
    assert "too much" in texts(result)[0]
    assert about(result)["error"]["code"] == "rejected"
    assert about(await ask(fleet, "refund", refund))["task_id"] != task_id


async def test_the_client_is_told_of_an_edit(fleet, operator, refund):
    task_id = about(await ask(fleet, "refund", refund))["task_id"]
    await approve(operator, task_id, args=refund | {"amount": 100, "currency": "EUR"})
    async with connect(fleet) as client:
        output, remark = texts(await client.call_tool("refund", refund))
    assert output == "refunded 100 EUR"
    assert '"amount":100' in remark
    assert refund["card"] not in remark


async def test_held_output_stays_hidden_until_it_is_released(fleet, operator):
    held = await ask(fleet, "note", {"text": "salary"})
    assert "output is held" in texts(held)[0]
    assert "salary" not in held.model_dump_json()
    await approve(operator, about(held)["task_id"])
    async with connect(fleet) as client:
        assert texts(await client.call_tool("note", {"text": "salary"}))[0] == "noted salary"
    assert len(effects(fleet.folder, about(held)["task_id"])) == 1


async def test_an_agent_cannot_approve_its_own_call(fleet, operator, refund):
    waiting = about(await ask(fleet, "refund", refund))
    task_id, approval = waiting["task_id"], {"decision": "approve", **waiting}
    accepted = {name: {"action": "accept"} for name in ("consent", "approval")}
    async with connect(fleet, HASTY) as client:
        again = await client.call_tool(
            "refund",
            refund,
            input_responses=accepted,
            request_state=waiting["deferral_id"],
            meta={"forge/call": approval},
        )
    assert about(again) == waiting
    async with fleet.client(token=AGENT_TOKEN) as agent:
        assert (await decide(agent, task_id)).status_code == 403
        assert (await agent.post(f"/approvals/{task_id}/claim")).status_code == 404
    await reaches(operator, task_id, "deferred")
    assert effects(fleet.folder, task_id) == []


@pytest.mark.parametrize(("name", "says"), [("refnud", '"refund"'), ("Bash", "/approvals")])
async def test_a_tool_that_no_worker_runs_is_a_protocol_error(fleet, name, says):
    async with connect(fleet) as client:
        with pytest.raises(MCPError, match=says) as refused:
            await client.call_tool(name, {})
    assert refused.value.code == -32602


async def test_bad_arguments_are_the_models_to_fix(fleet):
    async with connect(fleet) as client:
        result = await client.call_tool("refund", {"amount": "lots"})
    assert result.is_error
    assert "amount" in texts(result)[0]
    assert "deferral_id" not in about(result)


async def test_a_large_number_reaches_the_approver_exactly(fleet, operator):
    waiting = about(await ask(fleet, "refund", {"amount": 2**62 + 1}))
    deferral = (await operator.get(f"/deferrals/{waiting['deferral_id']}")).json()
    assert deferral["args"]["amount"] == 2**62 + 1
