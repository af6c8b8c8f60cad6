"""The `chat.telegram`, `chat.msteams` and `chat.webhooks` blocks."""

from typing import Annotated, Literal

from msgspec import Meta

from forge_shared.config.section import Folded, Section

Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
"""The name of an environment variable."""


class TelegramConfig(Section, frozen=True):
    bot_token_env: Variable = "TELEGRAM_BOT_TOKEN"
    mode: Literal["polling", "webhook"] = "polling"
    webhook_path: Annotated[str, Meta(pattern=r"^(/[\w-]+)+$")] = "/telegram/webhook"
    users: dict[int, Folded] = {}  # noqa: RUF012 (msgspec copies an empty default)
    """Telegram knows no emails, so the operator vouches for one per numeric user id."""
    allow_unmapped_users: bool = False
    """Whether people missing from `users` may start tasks. Anyone on Telegram can find a bot."""


class TeamsConfig(Section, frozen=True):
    tenant_id_env: Variable = "MSTEAMS_TENANT_ID"
    client_id_env: Variable = "MSTEAMS_CLIENT_ID"
    client_secret_env: Variable = "MSTEAMS_CLIENT_SECRET"


class WebhookConfig(Section, frozen=True):
    url: Annotated[str, Meta(pattern=r"^https?://[^\s/]+\S*$")]
    secret_env: Variable
