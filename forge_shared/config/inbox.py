"""The `inbox` block."""

from forge_shared.config.section import Section


class InboxConfig(Section, frozen=True):
    enabled: bool = True
