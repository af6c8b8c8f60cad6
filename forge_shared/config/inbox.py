"""The `inbox` block."""

from forge_shared.config.durations import Duration
from forge_shared.config.section import Section


class InboxOidc(Section, frozen=True):
    client_id: str
    client_secret_env: str = ""
    provider: str = ""
    """The name of an `oidc` entry of `auth.providers`; needed only if there are several."""
    scopes: tuple[str, ...] = ("openid", "email", "profile")


class InboxConfig(Section, frozen=True):
    enabled: bool = True
    session_lifetime: Duration = Duration(hours=8)
    oidc: InboxOidc | None = None
