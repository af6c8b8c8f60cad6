import pytest

SKILL = "---\nmetadata:\n  forge:\n    {}\n---\nAbout guardrails: none.\n"


@pytest.mark.parametrize(
    "text",
    [
        "mcp: {token_store_path: tokens}",
        "schedules: [nightly]",
        "model: {provider: ollama, auth_scheme: bearer}",
        "security: {intent_drift: {enabled: true}}",
        "security: {pdp: {enabled: false}}",
        "builtin_tools: [web_search, http_request]",
        "tools: [{name: web_search, config: {provider: tavily}}]",
    ],
)
def test_a_missing_feature_is_a_warning(load, text):
    settings = load(text)
    (warning,) = settings.warnings
    assert "Forge lacks" in warning
    assert settings.config.tool_names == ("http_request",)


@pytest.mark.parametrize(
    "text",
    [
        "security: {pdp: {enabled: true, endpoint: x}}",
        "security: {pdp: {endpoint: x}}",
        "security: {policy_path: policy.yaml}",
        "guardrails_path: rules.json",
        "auth: {providers: [{type: azure_ad}]}",
    ],
)
def test_a_missing_safeguard_is_an_error(problems, text):
    (problem,) = problems(text)
    assert "Forge lacks" in problem


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("guardrails.json", "{}"),
        ("SKILL.md", SKILL.format("guardrails: {deny_commands: [{pattern: rm}]}")),
        ("skills/a.md", "\ufeff" + SKILL.format("denied_tools: [a]").replace("\n", "\r\n")),
        ("skills/a/SKILL.md", SKILL.format("denied_tools:\n      - http_request")),
        (".forge-output/policy-scaffold.json", '{"skill_guardrails": {"deny_output": []}}'),
    ],
)
def test_rules_in_go_forges_other_files_stop_start_up(tmp_path, problems, name, content):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    (problem,) = problems()
    assert f"{name}: holds Go Forge guardrails" in problem


def test_a_skill_without_rules_does_not(tmp_path, load):
    (tmp_path / "SKILL.md").write_text(SKILL.format("requires: {bins: [ls]}"))
    assert load().config.agent_id == "demo"


def test_a_python_tool_may_take_the_name_of_a_missing_built_in(load):
    assert "web_search" in load("tools: [{name: web_search, python: 'a:b'}]").config.tool_names


def test_entries_after_a_dropped_tool_keep_their_index(problems):
    assert problems("tools: [{name: web_search}, {}]") == ("tools[1]: needs name",)
