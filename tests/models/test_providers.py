"""Which protocol a provider is sent, its own options, and replies that are no answer."""

from typing import get_args

import pytest

from forge_shared.config.schema.providers import PROVIDERS, Provider
from forge_worker.models.base import ModelError
from tests.models.conftest import each_protocol
from tests.support.scripted_model import raw, say


def test_the_sdks_still_list_the_default_models():
    # Not at the top, where every test process would spend seconds on them.
    import anthropic.types
    import openai.types
    from anthropic.resources.messages.messages import DEPRECATED_MODELS

    assert {*PROVIDERS} == {*get_args(Provider)}
    claude = PROVIDERS["anthropic"].default_name
    assert claude in {*get_args(get_args(anthropic.types.Model)[0])} - {*DEPRECATED_MODELS}
    assert PROVIDERS["openai"].default_name in get_args(openai.types.ChatModel)


@pytest.mark.parametrize(
    ("provider", "at_openai", "elsewhere"),
    [
        ("openai", "responses", "chat"),
        ("openai-responses", "responses", "responses"),
        ("openai-chat", "chat", "chat"),
    ],
)
def test_the_protocol_follows_the_provider_and_its_url(provider, at_openai, elsewhere):
    facts = PROVIDERS[provider]
    assert (facts.api_at(facts.url), facts.api_at("http://gpu.test/v1")) == (at_openai, elsewhere)


async def test_a_newer_openai_model_gets_its_tools_in_either_way(ask, server):
    server.default = say("done")
    with pytest.raises(ModelError, match="Function tools with reasoning_effort"):
        await ask("openai-chat/gpt-6")
    await ask("openai-chat/gpt-6", options={"reasoning_effort": "none"})
    await ask("openai-responses/gpt-6")
    assert server.requests[-1].body["store"] is False


@each_protocol
async def test_options_are_sent_as_they_are(ask, server, provider):
    options = {"temperature": 0, "thinking": {"type": "adaptive"}, "new_field": [1]}
    server.script(say("done"))
    await ask(provider, options=options)
    assert options.items() <= server.requests[0].body.items()


async def test_anthropics_betas_become_its_header(ask, server):
    server.script(say("done"))
    await ask("anthropic", options={"betas": ["a", "b"]})
    assert server.requests[0].headers["anthropic-beta"] == "a,b"
    assert "betas" not in server.requests[0].body


MALFORMED = {"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}


@pytest.mark.parametrize(
    ("provider", "body", "cause"),
    [
        ("gemini", {"choices": [MALFORMED]}, "malformed tool call"),
        ("gemini", {"choices": [MALFORMED | {"message": {"content": "On it"}}]}, "malformed"),
        ("openai", {"choices": [{"message": {"content": "<think>hm"}}]}, "empty"),
        ("openai", {"error": {"message": "upstream is down"}}, "upstream is down"),
        ("openai-responses", {"status": "failed", "error": {"message": "broke"}}, "broke"),
        ("anthropic", {"content": [], "stop_reason": "end_turn"}, "empty"),
    ],
)
async def test_a_reply_that_is_no_answer_goes_to_the_fallback(
    ask, server, events, provider, body, cause
):
    server.script(raw(body), say("from the fallback"))
    assert (await ask(provider, "ollama")).reply.text == "from the fallback"
    assert cause in events[0].fields["error"]
