"""The `chat` block."""

from typing import Literal

from forge_shared.config.section import Section

Adapter = Literal["slack", "telegram", "msteams"]


class ChatConfig(Section, frozen=True):
    pass
