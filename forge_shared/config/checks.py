"""Checks across the config's blocks."""

from collections.abc import Collection

from forge_shared.config.settings import Settings


def api_warnings(settings: Settings, *, adapters: Collection[str], no_auth: bool) -> list[str]:
    """What an API node should say at start-up about the way it was started."""
    defer = settings.config.security.defer
    rules = defer.tools if defer.enabled else {}
    warnings = []
    for name, rule in rules.items():
        targets = [rule.to or defer.default_to, rule.escalate.to if rule.escalate else ""]
        for target in dict.fromkeys(t for t in targets if t.startswith("channel:")):
            adapter = target.split(":")[1]
            if adapter not in adapters:
                warnings.append(
                    f"security.defer routes {name} to {target} but {adapter} is not active, so "
                    "nobody is told there; the call still waits for `forge approve` or the HTTP API"
                )
    if no_auth and any(rule.approvers or defer.default_approvers for rule in rules.values()):
        warnings.append(
            "security.defer has an approver allowlist, which does not hold with --no-auth: "
            "anyone who can reach the port can claim any email"
        )
    return warnings
