import json

import pytest

from tests.support.calls import (
    audit_trail,
    call_of,
    decide,
    ended,
    paused,
    post_send,
    send,
    status_text,
)


@pytest.mark.parametrize("token", ["", "wrong"])
async def test_only_health_and_the_card_are_open(client, token):
    stranger = await client(token)
    for path in ("/", "/healthz", "/health", "/readyz", "/.well-known/agent-card.json"):
        assert (await stranger.get(path)).status_code == 200
    for request in (
        "GET /tasks",
        "GET /deferrals",
        "GET /info",
        "POST /",
        "POST /tasks/x/decisions",
    ):
        response = await stranger.request(*request.split())
        assert (response.status_code, response.json()["error"]) == (401, "unauthorized")
        assert response.headers["X-Content-Type-Options"] == "nosniff"


async def test_anothers_task_looks_like_no_task(api, client):
    agent, eve = await client("agent"), await client("eve")
    task_id = await send(agent, call_of("refund", amount=1))
    deferral = await paused(agent, task_id)
    for response in (
        await eve.get(f"/tasks/{task_id}"),
        await eve.get(f"/tasks/{task_id}/events"),
        await eve.get(f"/deferrals/{deferral['id']}"),
        await eve.post(f"/tasks/{task_id}/cancel"),
        await decide(eve, task_id),
        await post_send(eve, call_of("refund", amount=1), task_id),
        await post_send(api, call_of("refund", amount=1), task_id),
    ):
        assert response.status_code == 404
    assert task_id not in (await eve.get("/tasks")).text + (await eve.get("/deferrals")).text
    assert task_id in (await agent.get("/tasks", params={"state": "deferred"})).text
    assert await paused(api, task_id) == deferral


@pytest.mark.parametrize("tool", ["refund", "listed"])
async def test_an_agents_token_can_ask_but_never_approve(client, tool):
    agent = await client("agent")
    task_id = await send(agent, call_of(tool, amount=1))
    await paused(agent, task_id)
    pretending = {"X-Forge-Channel-Email": "ana@corp.com"}
    response = await decide(agent, task_id, headers=pretending, approver_email="ana@corp.com")
    assert response.status_code == 403


@pytest.mark.parametrize(("token", "name"), [("ana", "ana@corp.com"), ("owl", "owl")])
async def test_a_listed_person_decides_as_themselves(api, client, token, name):
    approver = await client(token)
    task_id = await send(api, call_of("listed", amount=1))
    deferral = await paused(api, task_id)
    assert deferral["id"] in (await approver.get("/deferrals")).text
    assert (await approver.get(f"/tasks/{task_id}")).status_code == 404
    assert (await decide(approver, task_id, approver="the boss")).json()["approver"] == name
    assert deferral["id"] not in (await approver.get("/deferrals")).text
    assert deferral["id"] in (await approver.get("/deferrals?status=settled")).text


async def test_a_listed_operator_decides_all_but_cannot_assert_an_email(api, client):
    ops = await client("ops")
    open_to_operators, listed = [
        await send(api, call_of(t, amount=1)) for t in ("refund", "listed")
    ]
    for task_id, status in ((open_to_operators, 200), (listed, 403)):
        await paused(ops, task_id)
        assert (await decide(ops, task_id, approver_email="ana@corp.com")).status_code == status


async def test_the_runtime_token_sends_on_a_users_behalf(api, client):
    response = await post_send(
        api, call_of("refund", amount=1), **{"X-Forge-Channel-Email": "cy@corp.com"}
    )
    task_id = response.json()["id"]
    assert (await paused(await client("cy"), task_id))["requester"] == "cy@corp.com"
    (line,) = await audit_trail(api, task_id, "auth_verify")
    assert line["fields"]["user_id"] == "forge-internal"


async def test_an_agent_cannot_use_its_tools_to_approve_itself(fleet, client):
    agent = await client("agent")

    async def result_of(message):
        return status_text(await ended(agent, await send(agent, message)))

    for path in ("../.env", "../.forge/logs/api-1.log", str(fleet.folder / "forge.yaml")):
        assert "outside the agent" in await result_of(
            call_of("cli_execute", binary="cat", args=[path])
        )
    environment = json.loads(await result_of(call_of("cli_execute", binary="env")))["stdout"]
    assert "PATH=" in environment
    assert "FORGE_" not in environment
    url = f"{fleet.apis[0].url}/tasks/any/decisions"
    assert "egress blocked" in await result_of(call_of("http_request", method="POST", url=url))


async def test_a_caller_at_its_cap_is_refused_until_something_is_decided(api, client):
    greedy = await client("greedy")
    ids = [await send(greedy, call_of("refund", amount=1)) for _ in range(20)]
    refused = await post_send(greedy, call_of("refund", amount=1))
    assert (refused.status_code, refused.json()["code"]) == (429, "too_many_pending")
    assert int(refused.headers["Retry-After"]) > 0
    assert (await post_send(greedy, call_of("refund", amount=1), ids[0])).status_code == 202

    await paused(api, ids[0])
    assert (await decide(api, ids[0])).status_code == 200
    await ended(api, ids[0])
    await send(greedy, call_of("refund", amount=1))
