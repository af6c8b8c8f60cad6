import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from forge_shared.config.settings import ConfigError
from forge_worker.policy.verdicts import Cleared, Denied
from tests.policy.subjects import call

# Each call's text points along the first axis, so a score is the intent's first coordinate.
INTENTS = {"near": [8, 6], "loose": [0.4, 0.84**0.5], "far": [0, 1]}


@pytest.fixture
async def endpoint():
    fake = SimpleNamespace(inputs=[], failure=None)

    async def embed(request):
        assert (request.path, request.headers["Authorization"]) == ("/v1/embeddings", "Bearer k")
        texts = (await request.json())["input"]
        fake.inputs.append(texts)
        if fake.failure == "hang":
            await asyncio.Event().wait()
        data = [{"index": i, "embedding": INTENTS.get(t, [3, 0])} for i, t in enumerate(texts)]
        status, body = fake.failure or (200, {"data": data[::-1]})
        return web.json_response(body, status=status)

    async with RawTestServer(embed) as fake.server:
        fake.url = str(fake.server.make_url("/v1"))
        yield fake


@pytest.fixture
def aligned(policy_for, endpoint):
    def build(source="", cache_size=8, **security):
        config = {"enabled": True, "provider": "openai", "base_url": endpoint.url}
        security["intent_alignment"] = {**config, "cache_size": cache_size}
        return policy_for(source, env={"OPENAI_API_KEY": "k"}, **security)

    return build


@pytest.mark.parametrize(
    ("intent", "decision", "score", "reason"),
    [
        ("near", "allow", 0.8, "score 0.800 above threshold 0.500"),
        ("loose", "warn", 0.4, "score 0.400 below threshold 0.500"),
        ("far", "deny", 0, "score 0.000 below hard_threshold 0.300"),
        (" ", "deny", "NaN", "no stated_intent registered for task (fail-closed)"),
    ],
)
async def test_the_score_decides_and_is_audited(aligned, intent, decision, score, reason):
    policy, subject = aligned(), call(intent=intent)
    expected = Denied(f"intent_alignment: {reason}") if decision == "deny" else Cleared(subject)
    assert await policy.evaluate(subject) == expected
    assert await policy.recheck(subject) == Cleared(subject)
    fields = {"tool": "refund", "decision": decision, "reason": reason}
    assert policy.audited == [("intent_alignment", {**fields, "score": pytest.approx(score)})]


@pytest.mark.parametrize(
    "failure",
    [
        (401, {"error": "bad key private"}),
        (200, "private"),
        (200, {"data": []}),
        (200, {"data": [{"embedding": [0, 0]}, {"embedding": [1, 0]}]}),
        (200, {"data": [{"embedding": [1]}, {"embedding": [1, 0]}]}),
    ],
)
async def test_a_bad_reply_denies_and_is_not_remembered(aligned, endpoint, failure):
    policy, endpoint.failure = aligned(), failure
    verdict = await policy.evaluate(call(intent="near"))
    assert verdict.reason.startswith("intent_alignment: embedder unavailable (fail-closed): ")
    assert "private" not in f"{verdict}{policy.audited}"
    endpoint.failure = None
    assert isinstance(await policy.evaluate(call(intent="near")), Cleared)


async def test_a_silent_or_dead_endpoint_denies(aligned, endpoint):
    endpoint.failure = "hang"
    assert isinstance(await aligned(stage_timeout="100ms").evaluate(call(intent="near")), Denied)
    await endpoint.server.close()
    assert "ConnectError" in (await aligned().evaluate(call(intent="near"))).reason


async def test_the_endpoint_sees_rewritten_arguments_but_no_redacted_ones(aligned, endpoint):
    source = "def hook(call: ToolCall): return Modify(args={**call.args, 'amount': 7.5})"
    policy = aligned(source, rules={"refund": {"redact": ["card"]}})
    await policy.evaluate(call(intent="near", amount=5, card="4111"))
    assert endpoint.inputs == [
        ["near", 'Refund an order.\n\nargs: {"amount":5,"card":"[REDACTED]"}'],
        ['Refund an order.\n\nargs: {"amount":7.5,"note":"","card":"[REDACTED]"}'],
    ]


async def test_the_cache_keeps_the_texts_used_last(aligned, endpoint):
    policy = aligned(cache_size=2)
    for amount in 1, 1, 2, 1:
        await policy.evaluate(call(intent="near", amount=amount))
    assert [len(texts) for texts in endpoint.inputs] == [2, 1, 1]


async def test_a_missing_key_stops_start_up(policy_for):
    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        policy_for(intent_alignment={"enabled": True, "provider": "openai"})
