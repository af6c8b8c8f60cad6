"""The base of every block in forge.yaml."""

from msgspec import Struct


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A block that refuses keys it does not know, so that a typo never switches a gate off."""
