"""The `chat` block."""

from typing import Literal

from forge_shared.config.chat_targets import TelegramConfig, WebhookConfig
from forge_shared.config.durations import Duration
from forge_shared.config.section import Section

Adapter = Literal["slack", "telegram", "msteams"]


class ChatConfig(Section, frozen=True):
    lease: Duration = Duration(seconds=15)
    """How long a dead node's sockets, polling and deliveries wait for another node."""
    telegram: TelegramConfig = TelegramConfig()
    webhooks: dict[str, WebhookConfig] = {}  # noqa: RUF012 (msgspec copies an empty default)
