import pytest

from tests.support.calls import approve, call_of, decide, ended, send, sse_frames, status_text
from tests.support.nginx import behind_nginx


def subscribe(api, task_id):
    body = {"task": {"id": task_id, "message": call_of("refund", amount=5)}}
    return api.stream("POST", "/tasks/sendSubscribe", json=body)


async def until_paused(frames):
    seen = []
    async for frame in frames:
        seen.append(frame)
        if "data" in frame and frame["data"]["status"]["state"] == "deferred":
            return seen
    raise AssertionError(f"the stream ended with no pause: {seen}")


def outline(frames):
    return [(frame["event"], frame["data"]["status"]["state"]) for frame in frames]


async def test_a_dropped_stream_resumes_on_another_node_with_all_that_it_missed(api, other):
    async with subscribe(api, "dropped") as response:
        before = await until_paused(sse_frames(response))
    assert outline(before) == [("status", state) for state in ("submitted", "working", "deferred")]
    assert before[-1]["data"]["metadata"]["deferral"]["tool"] == "refund"
    await approve(api, "dropped")
    await ended(api, "dropped")

    async with other.stream(
        "GET", "/tasks/dropped/events", headers={"Last-Event-ID": before[-1]["id"]}
    ) as response:
        after = [frame async for frame in sse_frames(response)]
    assert outline(after) == [
        ("status", "working"),
        ("progress", "working"),
        ("progress", "working"),
        ("result", "completed"),
    ]
    assert [status_text(frame["data"]) for frame in after[1:]] == [
        "Executing refund...",
        "Completed refund",
        "refunded 5 EUR",
    ]
    assert [int(frame["id"]) for frame in before + after] == list(range(7))

    for last_seen, status in (("6", 204), ("7", 400), ("-1", 400), ("x", 400)):
        response = await api.get("/tasks/dropped/events", headers={"Last-Event-ID": last_seen})
        assert response.status_code == status


@pytest.mark.parametrize(("act", "state"), [("reject", "failed"), ("cancel", "canceled")])
async def test_a_stream_ends_in_the_state_that_the_task_did(api, other, act, state):
    async with subscribe(api, f"stream-{act}") as response:
        frames = sse_frames(response)
        await until_paused(frames)
        await (
            other.post(f"/tasks/stream-{act}/cancel")
            if act == "cancel"
            else decide(other, f"stream-{act}", act)
        )
        assert outline([frame async for frame in frames])[-1] == ("result", state)


async def test_a_stream_starts_at_the_latest_turn(api):
    task_id = await send(api, call_of("note", text="one"))
    await ended(api, task_id)
    await send(api, call_of("note", text="two"), task_id)
    async with api.stream("GET", f"/tasks/{task_id}/events") as response:
        results = [frame async for frame in sse_frames(response) if frame["event"] == "result"]
    assert [status_text(frame["data"]) for frame in results] == ["noted two"]


async def test_bad_params_to_a_json_rpc_stream_give_one_error_event(api):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tasks/sendSubscribe", "params": {}}
    async with api.stream("POST", "/", json=body) as response:
        (frame,) = [frame async for frame in sse_frames(response)]
    assert (frame["event"], frame["data"]["error"]["code"]) == ("error", -32602)


@pytest.mark.slow
async def test_the_pause_and_keep_alives_pass_nginx_with_default_settings(
    fleet, other, need, tmp_path
):
    site = f"server {{ listen 8080; location / {{ proxy_pass {fleet.apis[0].url}; }} }}"
    async with (
        behind_nginx(need, tmp_path, site, fleet.token) as api,
        subscribe(api, "proxied") as response,
    ):
        frames = sse_frames(response, comments=True)
        await until_paused(frames)
        assert await anext(frames) == {"": "keep-alive"}
        await approve(other, "proxied")
        assert [frame async for frame in frames][-1]["event"] == "result"
