"""How a request for approval ends."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Approval:
    """A spent approval: run the call once, now, with `args`."""

    id: str
    args: dict[str, Any] = field(repr=False)
    """These may differ from those asked for: a hook can rewrite them, and an approver edit them."""
    approver: str | None
    """Who decided last, or None if policy let the call through without asking anyone."""


class ForgeError(Exception):
    """There is no approval, so the call must not run. The code names the cause for a program."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class Denied(ForgeError):
    """The answer is no: policy or an approver refused, or nobody decided in time."""
