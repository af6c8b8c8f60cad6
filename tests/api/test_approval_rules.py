"""Quorum, four eyes, edits, redaction, and hooks that hold things other than calls."""

import json

import pytest

from tests.support.calls import (
    approve,
    audit_trail,
    call_of,
    decide,
    effects,
    ended,
    get,
    paused,
    send,
    status_text,
)


@pytest.fixture
async def people(client):
    return [await client(name, node) for name, node in (("ana", 0), ("bo", 1), ("cy", 0))]


async def next_deferral(api, task_id, after):
    deferral = await paused(api, task_id)
    assert deferral["id"] != after["id"]
    return deferral


async def test_a_quorum_counts_distinct_verified_people_other_than_the_requester(
    fleet, api, people
):
    ana, bo, cy = people
    task_id = await send(ana, call_of("pair", amount=500))
    await paused(ana, task_id)
    assert (await decide(ana, task_id)).json()["code"] == "own_request"
    assert (await decide(api, task_id, approver_email="cy@corp.com")).json()[
        "code"
    ] == "unverified_approver"
    behalf = {"X-Forge-Channel-Email": "cy@corp.com"}
    assert (await decide(api, task_id, headers=behalf)).json()["code"] == "unverified_approver"
    for _ in range(2):
        vote = await decide(bo, task_id)
        assert (vote.status_code, vote.json()["votes"], vote.json()["status"]) == (
            202,
            1,
            "pending",
        )
    assert effects(fleet.folder, task_id) == []

    assert (await decide(cy, task_id)).status_code == 200
    assert status_text(await ended(ana, task_id)) == "refunded 500 EUR"
    lines = await audit_trail(api, task_id, "task_deferred_decision")
    counted = [line["fields"] for line in lines if line["fields"]["decision"] == "approve"]
    assert [(f["approver"], f["approver_verified"]) for f in counted] == [
        ("bo@corp.com", True),
        ("cy@corp.com", True),
    ]


async def test_one_reject_ends_a_quorum_even_from_someone_who_approved(people):
    ana, bo, _ = people
    task_id = await send(ana, call_of("pair", amount=500))
    await paused(ana, task_id)
    await decide(bo, task_id)
    assert (await decide(bo, task_id, "reject", note="on reflection")).status_code == 200
    assert status_text(await ended(ana, task_id)).endswith("rejected by bo@corp.com: on reflection")


@pytest.mark.parametrize("token", [None, "agent"])
async def test_four_eyes_with_an_unknown_requester_fails_closed(client, token):
    caller = await client(token)
    task = await ended(caller, await send(caller, call_of("pair", amount=500)))
    assert task["metadata"]["error"]["code"] == "denied"


async def test_an_edit_starts_the_count_again_with_only_the_editors_vote(fleet, client, people):
    _, bo, cy = people
    eve = await client("eve")
    task_id = await send(eve, call_of("pair", amount=500))
    original = await paused(eve, task_id)
    await decide(bo, task_id)
    edit = await decide(cy, task_id, args=original["args"] | {"amount": 50})
    assert (edit.status_code, edit.json()["status"]) == (202, "superseded")

    edited = await next_deferral(eve, task_id, original)
    assert (edited["args"]["amount"], edited["edited"], edited["quorum"]) == (50, True, 2)
    assert [vote["approver"] for vote in edited["votes"]] == ["cy@corp.com"]
    assert (await decide(bo, task_id)).status_code == 409
    assert (await decide(bo, task_id, deferral_id=original["id"])).status_code == 409
    assert (await decide(bo, task_id, deferral_id=edited["id"])).status_code == 200
    await ended(eve, task_id)
    assert [effect["args"]["amount"] for effect in effects(fleet.folder, task_id)] == [50]


async def test_an_edit_keeps_redacted_values_and_is_audited(fleet, api):
    task_id = await send(api, call_of("editable", amount=500, card="4111-SECRET"))
    shown = await paused(api, task_id)
    assert shown["args"]["card"] == "[REDACTED]"
    malformed = await decide(api, task_id, args=shown["args"] | {"amount": "less"})
    assert (malformed.status_code, malformed.json()["code"]) == (400, "invalid_args")
    stray = await decide(api, task_id, args=shown["args"] | {"currency": ["[REDACTED]"]})
    assert (stray.status_code, "which value" in stray.text) == (400, True)

    assert (await decide(api, task_id, args=shown["args"] | {"amount": 200})).status_code == 200
    task = await ended(api, task_id)
    assert effects(fleet.folder, task_id)[0]["args"] == {
        "amount": 200,
        "currency": "EUR",
        "card": "4111-SECRET",
    }
    trail = await audit_trail(api, task_id)
    edit, carried = (line["fields"] for line in trail if line["event"] == "task_deferred_decision")
    assert (edit["decision"], edit["edited_digest"]) == ("edit", carried["args_digest"])
    assert "SECRET" not in json.dumps([shown, task, trail])


async def test_a_tools_refusal_of_an_edit_is_not_quoted_if_it_could_hold_a_redacted_value(api):
    task_id = await send(api, call_of("editable", amount=500, card="4111"))
    # An integer to JSON Schema, but not to the tool.
    await decide(api, task_id, args=(await paused(api, task_id))["args"] | {"amount": 1e30})
    assert status_text(await ended(api, task_id)).endswith("by forge-internal was refused")


async def test_only_an_approver_can_reveal_redacted_arguments_and_it_is_audited(api, client):
    eve = await client("eve")
    task_id = await send(eve, call_of("editable", amount=500, card="4111"))
    path = f"/deferrals/{(await paused(eve, task_id))['id']}?reveal=true"
    assert (await eve.get(path)).status_code == 403
    assert (await api.get(path)).json()["args"]["card"] == "4111"
    (line,) = await audit_trail(api, task_id, "task_deferred_revealed")
    assert line["fields"]["approver"] == "forge-internal"
    assert line["fields"].keys() >= {"tool", "kind", "deferral_id", "args_digest"}


async def test_an_edit_that_policy_changes_is_asked_again_under_the_old_rule(fleet, api):
    task_id = await send(api, call_of("editable", amount=500))
    original = await paused(api, task_id)
    # Below the rule's `when`, and with defaults left for the tool to fill in.
    await decide(api, task_id, args={"amount": 5})
    edited = await next_deferral(api, task_id, original)
    assert (edited["votes"], edited["args"]["currency"]) == ([], "EUR")
    assert '"amount":5,' in edited["context"]
    assert effects(fleet.folder, task_id) == []
    await approve(api, task_id)
    assert status_text(await ended(api, task_id)) == "refunded 5 EUR"


async def test_a_hook_and_a_rule_are_each_asked(fleet, api):
    task_id = await send(api, call_of("refund", amount=5), "hold-tool_call")
    asked = [await approve(api, task_id, approver_email="ana@corp.com") for _ in range(2)]
    assert sorted(deferral["to"] for deferral in asked) == ["", "channel:slack:#refunds"]
    await ended(api, task_id)
    assert len(effects(fleet.folder, task_id)) == 1


@pytest.mark.parametrize("kind", ["tool_output", "reply"])
@pytest.mark.parametrize("word", ["approve", "reject"])
async def test_held_output_is_hidden_from_the_requester_and_never_rerun(fleet, client, kind, word):
    eve, ana = await client("eve"), await client("ana")
    task_id = await send(eve, call_of("note", text="x"), f"hold-{kind}-{word}")
    deferral = await paused(eve, task_id)
    assert deferral["kind"] == kind
    path = f"/deferrals/{deferral['id']}"
    assert "noted" not in json.dumps([await get(eve, task_id), (await eve.get(path)).json()])
    assert (await ana.get(path)).json()["content"] == "noted x"

    await decide(ana, task_id, word)
    await ended(eve, task_id)
    replay = (await eve.get(f"/tasks/{task_id}/events")).text
    assert ("noted x" in replay) == (word == "approve")
    assert len(effects(fleet.folder, task_id)) == 1


async def test_a_held_message_stops_everything_behind_it(fleet, api):
    message = call_of("note")
    message["parts"].append({"kind": "text", "text": "please"})
    task_id = await send(api, message, "hold-message")
    assert (await paused(api, task_id))["content"] == "please"
    assert effects(fleet.folder, task_id) == []
    await approve(api, task_id, approver_email="ana@corp.com")
    assert (await ended(api, task_id))["status"]["state"] == "completed"
