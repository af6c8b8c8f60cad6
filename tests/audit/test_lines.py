import json

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from forge_shared.audit.lines import LineWriter
from forge_shared.audit.signing import KeyRing, Signer, canonical, generate_key

ZEROS = "0" * 64
SIGNER = Signer(generate_key(), "k1")


def write(event, *, signer=None, env=None, **more):
    entry = {"event": event if isinstance(event, bytes) else json.dumps(event).encode()}
    entry |= {"at": b"1767323045678"} | more
    raw = {name.encode(): value for name, value in entry.items()}
    return LineWriter("shop", env or {}, signer).write(raw, ZEROS)


def test_a_line_has_go_forges_key_order_escapes_and_empties():
    line = write(
        {
            "event": "llm_call",
            "fields": {"z": "<a&b>\u2028é\n", "empty": "", "whole": 2.0},
            "top": {"duration_ms": 0, "model": "m", "request_id": "", "input_tokens": 0},
        },
        env={"FORGE_ORG_ID": "default", "FORGE_WORKSPACE_ID": "w"},
        fields=b'{"a":[]}',
        task_id=b"t1",
        correlation_id=b"c1",
        seq=b"2",
        top=b'{"org_id":"acme","workflow_id":"f"}',
    )
    assert line.decode() == (
        '{"ts":"2026-01-02T03:04:05Z","event":"llm_call","schema_version":"1.0","seq":2,'
        f'"prev_hash":"{ZEROS}","correlation_id":"c1","task_id":"t1","workflow_id":"f",'
        '"org_id":"acme","workspace_id":"w","entity_id":"shop","entity_type":"agent","model":"m",'
        '"input_tokens":0,"duration_ms":0,'
        '"fields":{"a":[],"empty":"","whole":2,"z":"\\u003ca\\u0026b\\u003e\\u2028é\\n"}}'
    )


def test_an_event_cannot_set_the_chains_keys_or_invent_top_level_ones():
    top = {"prev_hash": "x", "sig": "x", "colour": "red", "duration_ms": "slow", "seq": 0}
    line = json.loads(write({"event": "e", "top": top}))
    assert line["prev_hash"] == ZEROS
    assert not {"sig", "colour", "duration_ms", "seq"} & set(line)
    assert line["fields"] == {"prev_hash": "x", "sig": "x", "colour": "red", "duration_ms": "slow"}


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (2**53 - 1, 2**53 - 1),
        (2**53, "9007199254740992"),
        (-(10**30), "-1" + "0" * 30),
        (1e300, "1e+300"),
        (1e-7, 1e-7),
        ("é" * 20_000, "é" * 16_384 + "…[truncated:40000]"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_awkward_values_are_kept_and_signed(value, written):
    line = json.loads(write({"event": "e", "fields": {"v": [value]}}, signer=SIGNER))
    assert line["fields"] == {"v": [written]}
    assert KeyRing([SIGNER.public_key]).fault_in(line) is None


@pytest.mark.parametrize(
    ("event", "more"),
    [
        (b"not json", {}),
        (b"\xff\xfe", {}),
        (b'{"event":"e","fields":{"v":"\\ud800"}}', {}),
        (b'{"event":"e","fields":{"v":1e999}}', {}),
        (b'{"event":"e","fields":{"v":' + b"[" * 5000 + b"]" * 5000 + b"}}", {}),
        ({"event": "e", "fields": {"v": ["x" * 10_000] * 200}}, {}),
        ({"event": "e"}, {"at": b"9" * 30}),
        ({"event": "e"}, {"fields": b"[1]"}),
    ],
    ids=["text", "bytes", "surrogate", "infinite", "deep", "huge", "time", "list"],
)
def test_a_malformed_entry_becomes_a_signed_line_that_says_so(event, more):
    line = json.loads(write(event, signer=SIGNER, task_id=b"t1", **more))
    assert (line["event"], line["task_id"]) == ("audit_malformed", "t1")
    assert KeyRing([SIGNER.public_key]).fault_in(line) is None


scalars = st.text() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.floats(-1e9, 1e9)
names = st.text(st.characters(codec="ascii")) | st.sampled_from(["\uff5e", "\U0001f600"])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.dictionaries(names, scalars | st.dictionaries(names, scalars, max_size=3), max_size=3))
def test_the_quick_canonical_form_is_rfc_8785(document):
    assert canonical(document) == rfc8785.dumps(document)
