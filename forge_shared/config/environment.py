"""The environment's part in the config, and which of its variables are secrets."""

import re
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from forge_shared.config.auth import StaticTokenProvider
from forge_shared.config.findings import Findings, quoted
from forge_shared.config.model_endpoints import KEY_VARIABLES, SHARED_KEY_VARIABLE
from forge_shared.config.schema import Config, RateLimitConfig

_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_OWN_SECRETS = (
    "FORGE_AUTH_TOKEN",
    "FORGE_REDIS_URL",
    "FORGE_SECRET_KEY",
    "FORGE_AUDIT_SIGNING_KEY_B64",
    "SLACK_APP_TOKEN",
    "SLACK_BOT_TOKEN",
    "TELEGRAM_BOT_TOKEN",
    "MSTEAMS_CLIENT_SECRET",
    "MSTEAMS_REFRESH_TOKEN",
    SHARED_KEY_VARIABLE,
    *KEY_VARIABLES.values(),
)


def apply_environment(config: Config, env: Mapping[str, str], findings: Findings) -> Config:
    public_url = config.server.public_url.strip() or env.get("AGENT_URL", "").strip()
    origins = _split(env.get("FORGE_CORS_ORIGINS", "")) or config.cors_origins
    return replace(
        config,
        cors_origins=tuple(origin.strip().rstrip("/").lower() for origin in origins),
        server=replace(
            config.server,
            public_url=public_url.rstrip("/"),
            rate_limit=_rate_limit(config.server.rate_limit, env, findings),
        ),
        audit=replace(
            config.audit,
            socket=env.get("FORGE_AUDIT_SOCKET") or config.audit.socket,
            http_endpoint=env.get("FORGE_AUDIT_HTTP_ENDPOINT") or config.audit.http_endpoint,
        ),
        egress=replace(config.egress, allowed_domains=_domains(config, env, findings)),
    )


def secret_names(config: Config) -> frozenset[str]:
    providers = config.auth.providers
    tokens = [p.settings.token_env for p in providers if isinstance(p, StaticTokenProvider)]
    tokens.append(config.inbox.oidc.client_secret_env if config.inbox.oidc else "")
    tokens += [webhook.secret_env for webhook in config.chat.webhooks.values()]
    return frozenset({*_OWN_SECRETS, *tokens, config.security.intent_alignment.api_key_env} - {""})


def _split(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(",") if part.strip())


def _domains(config: Config, env: Mapping[str, str], findings: Findings) -> tuple[str, ...]:
    def expand(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not env.get(name):
            findings.warn(f"egress.allowed_domains: ${name} is not set, so it allows no host")
        return env.get(name, "")

    return _split(_VARIABLE.sub(expand, ",".join(config.egress.allowed_domains)).lower())


def _rate_limit(
    from_file: RateLimitConfig | None, env: Mapping[str, str], findings: Findings
) -> RateLimitConfig | None:
    values, configured = {}, from_file is not None
    for field in msgspec.structs.fields(RateLimitConfig):
        name = f"FORGE_RATE_LIMIT_{field.name.upper()}"
        value = getattr(from_file, field.name, 0)
        if text := env.get(name, "").strip():
            configured = True
            try:
                value = msgspec.convert(text, field.type, strict=False)
            except msgspec.ValidationError:
                kind = "a whole number" if field.name.endswith("burst") else "a number"
                findings.error(f"{name}: must be {kind} from 0 to 1,000,000, not {quoted(text)}")
        values[field.name] = value or field.default
    return RateLimitConfig(**values) if configured else None
