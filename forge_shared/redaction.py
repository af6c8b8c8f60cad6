"""Hiding named arguments from everyone but the tool."""

from collections.abc import Collection
from typing import Any

REDACTED = "[REDACTED]"


def redact(value: Any, names: Collection[str]) -> Any:
    """A copy with the value of each named key hidden, at any depth and in any letter case."""
    if not names:
        return value
    hidden = {name.lower() for name in names}

    def hide(node: Any) -> Any:
        if isinstance(node, dict):
            return {k: REDACTED if k.lower() in hidden else hide(v) for k, v in node.items()}
        return [hide(item) for item in node] if isinstance(node, list) else node

    return hide(value)


def unredact(edited: Any, original: Any) -> Any:
    """Put the original value back wherever an editor left the placeholder."""
    if edited == REDACTED and original is not None:
        return original
    if isinstance(edited, dict) and isinstance(original, dict):
        return {key: unredact(value, original.get(key)) for key, value in edited.items()}
    if isinstance(edited, list) and isinstance(original, list) and len(edited) == len(original):
        return [unredact(new, old) for new, old in zip(edited, original, strict=True)]
    return edited
