"""A rule's `when`: a CEL expression over `tool`, `args` and `caller`."""

from forge_shared.config.settings import ConfigError
from forge_worker.policy.subjects import ToolCall


class Condition:
    def __init__(self, source: str, path: str) -> None:
        import cel

        try:
            self._program = cel.compile(source)
        except ValueError as error:
            raise ConfigError(f"{path}: {error}") from None

    def is_false(self, call: ToolCall) -> bool:
        """Only a plain `false` lets a call past its rule."""
        caller = {"email": call.caller.email, "groups": list(call.caller.groups)}
        try:
            return (
                self._program.execute({"tool": call.tool, "args": call.args, "caller": caller})
                is False
            )
        except Exception:
            return False
