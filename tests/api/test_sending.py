"""Sends over REST and JSON-RPC: ids, repeats, lists and bad input."""

import asyncio
import json
import secrets
from urllib.parse import quote

import pytest

from tests.support.calls import (
    approve,
    call_of,
    effects,
    ended,
    get,
    paused,
    post_send,
    send,
    status_text,
    text_of,
)
from tests.support.waiting import wait_until


async def rpc(api, method, **params):
    body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
    response = await api.post("/", json=body)
    assert (response.status_code, response.json()["id"]) == (200, 7)
    return response.json()


async def exists(api, task_id):
    async def look():
        return (await api.get(f"/tasks/{task_id}")).status_code == 200

    await wait_until(look, what=f"task {task_id}")


@pytest.mark.parametrize("leaves", [False, True], ids=["stays", "leaves"])
@pytest.mark.parametrize("transport", ["rest", "json-rpc", "rest stream", "json-rpc stream"])
async def test_a_held_request_waits_and_its_caller_may_leave(api, other, client, transport, leaves):
    params = {"id": secrets.token_hex(4), "message": call_of("refund", amount=5)}
    method = "tasks/sendSubscribe" if "stream" in transport else "tasks/send"
    envelope = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    path, body = (f"/{method}", {"task": params}) if "rest" in transport else ("/", envelope)
    request = asyncio.create_task((await client()).post(path, json=body))
    await exists(other, params["id"])
    await paused(other, params["id"])
    assert not request.done()
    if leaves:
        request.cancel()
        await asyncio.wait([request])

    await approve(other, params["id"])
    assert status_text(await ended(api, params["id"])) == "refunded 5 EUR"
    assert leaves or "refunded 5 EUR" in (await request).text


async def test_json_rpc_gets_and_cancels(api):
    task_id = await send(api, call_of("refund", amount=5))
    await paused(api, task_id)
    assert (await rpc(api, "tasks/get", id=task_id))["result"]["status"]["state"] == "deferred"
    for _ in range(2):
        task = (await rpc(api, "tasks/cancel", id=task_id))["result"]
        assert status_text(task) == "cancelled: external_signal"


async def test_the_same_id_attaches_conflicts_or_continues(fleet, api):
    task_id = await send(api, call_of("refund", amount=5, currency="CHF"))
    await send(api, call_of("refund", currency="CHF", amount=5), task_id)
    assert (await post_send(api, call_of("refund", amount=6), task_id)).status_code == 409
    await approve(api, task_id)
    await ended(api, task_id)
    await send(api, call_of("note", text="next"), task_id)
    task = await ended(api, task_id)
    assert [message["role"] for message in task["history"]] == ["user", "agent"] * 2
    assert [effect["tool"] for effect in effects(fleet.folder, task_id)] == ["refund", "note"]


async def test_a_repeated_idempotency_key_never_starts_a_turn(fleet, api, other, client):
    key = {"Idempotency-Key": secrets.token_hex(4)}
    task_id = (await post_send(api, call_of("note"), **key)).json()["id"]
    await ended(api, task_id)
    assert (await post_send(other, call_of("note"), **key)).json()["id"] == task_id
    assert (await post_send(api, call_of("note", text="other"), **key)).status_code == 409
    assert (await post_send(await client("eve"), call_of("note"), **key)).json()["id"] != task_id
    assert len(effects(fleet.folder, task_id)) == 1


@pytest.mark.parametrize(
    "task_id", ["send", "a b:c*?{d}#%", "ünï 世界", "'\"\\", "x" * 256], ids=lambda i: i[:12]
)
async def test_an_id_is_any_printable_text(api, task_id):
    await send(api, call_of("refund", amount=1), task_id)
    await approve(api, quote(task_id, safe=""))
    assert (await ended(api, quote(task_id, safe="")))["id"] == task_id


async def test_arguments_reach_the_tool_unchanged(fleet, api):
    odd = {"amount": 2**70 + 1, "currency": '\x00\u202e"[]\\😀\n', "card": "{tool}"}
    task_id = await send(api, call_of("refund", **odd))
    assert (await approve(api, task_id))["args"] == odd
    await ended(api, task_id)
    assert effects(fleet.folder, task_id)[0]["args"] == odd


async def test_invalid_arguments_fail_before_anyone_is_asked(api):
    task = await get(api, await send(api, call_of("refund", amount="lots")), wait=30)
    assert task["status"]["state"] == "failed"
    assert "amount" in status_text(task)


async def test_lists_page_through_everything_once(api, client):
    cy = await client("cy")
    sent = set(await asyncio.gather(*(send(api, call_of("listed", amount=n)) for n in range(25))))
    await asyncio.gather(*(paused(api, task_id) for task_id in sent))
    for path, name, field in (("/tasks", "tasks", "id"), ("/deferrals", "deferrals", "task_id")):
        seen, cursor = [], ""
        while cursor is not None:
            page = (await api.get(path, params={"limit": 7, "cursor": cursor})).json()
            seen += [item[field] for item in page[name]]
            cursor = page["next"]
        assert sorted(each for each in seen if each in sent) == sorted(sent)
        assert not sent & {item[field] for item in (await cy.get(path)).json()[name]}


def body_with(message, **task):
    return json.dumps({"task": {"message": message, **task}})


def with_part(**part):
    return body_with({"role": "user", "parts": [part]})


BAD_SENDS = [
    ("{", 400, "invalid request body"),
    (b'{"task":"\xff"}', 400, "invalid request body"),
    ('{"task":{"id":"\\ud800"}}', 400, "invalid request body"),
    ("[]", 400, "Expected `object`"),
    ('{"id":"x"}', 400, "missing required field `task`"),
    ('{"task":{}}', 400, "message role is required"),
    ('{"task":{"id":5}}', 400, "$.task.id"),
    ("[" * 100_000, 400, "nested more than 64"),
    (with_part(kind="data", data=json.loads("[" * 70 + "]" * 70)), 400, "nested more than 64"),
    (body_with("hello"), 400, "Expected `object`"),
    (body_with({"role": "user", "parts": []}), 400, "at least one element"),
    (with_part(type="text", text="x"), 400, "parts[0]: part kind is required"),
    (with_part(kind="video"), 400, 'not one of text/data/file; got "video"'),
    (with_part(kind="file", file={"uri": "x"}), 400, "file parts are not supported"),
    (
        with_part(kind="data", data={"tool": "note", "arguments": {}}),
        400,
        "unknown field `arguments`",
    ),
    (with_part(kind="data", data={"tool": "note", "args": []}), 400, "$.args"),
    (body_with(call_of("refnud")), 400, 'unknown tool "refnud"; did you mean "refund"?'),
    (body_with(text_of("hello")), 400, "has no model"),
    *(
        (body_with(call_of("note"), id=bad), 400, "invalid id")
        for bad in ("a/b", "a\nb", "..", "x" * 257)
    ),
    (body_with(call_of("note", text="x" * 2**21)), 413, "request body too large"),
]


@pytest.mark.parametrize(("body", "status", "cause"), BAD_SENDS, ids=[row[2] for row in BAD_SENDS])
async def test_a_bad_send_is_refused_with_its_cause(api, body, status, cause):
    response = await api.post("/tasks/send", content=body)
    assert response.status_code == status
    assert cause in response.json()["error"]


async def test_a_body_may_start_with_a_byte_order_mark(api):
    body = json.dumps({"task": {"message": call_of("note", text="saved")}}).encode("utf-8-sig")
    assert status_text((await api.post("/tasks/send", content=body)).json()) == "noted saved"


async def test_a_body_with_no_length_is_limited_too(api):
    async def chunks():
        for _ in range(33):
            yield b" " * 65536

    assert (await api.post("/tasks/send", content=chunks())).status_code == 413


@pytest.mark.parametrize(
    ("body", "code", "message"),
    [
        ("{", -32700, "parse error"),
        ('{"method":"tasks/get"}', -32600, 'jsonrpc must be "2.0"'),
        ('[{"jsonrpc":"2.0"}]', -32700, "Expected `object`"),
        ('{"jsonrpc":"2.0","method":"nope"}', -32601, "method not found: nope"),
        ('{"jsonrpc":"2.0","method":"tasks/get"}', -32602, "invalid params"),
        ('{"jsonrpc":"2.0","method":"tasks/get","params":{"id":"z"}}', -32602, "task not found: z"),
        ('{"jsonrpc":"2.0","method":"tasks/send","params":{}}', -32602, "invalid message"),
    ],
)
async def test_json_rpc_errors_travel_in_200(api, body, code, message):
    response = await api.post("/", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (200, code)
    assert message in response.json()["error"]["message"]


@pytest.mark.parametrize(
    "path",
    [
        *("/tasks/x?wait=soon", "/tasks/x?wait=nan", "/tasks/x?wait=-1", "/tasks/%00"),
        *("/tasks?state=asleep", "/tasks?limit=0", "/tasks?cursor=é", "/deferrals?cursor=WzFd"),
        "/deferrals?stat=settled",
    ],
)
async def test_a_bad_query_is_refused(api, path):
    assert (await api.get(path)).status_code == 400
