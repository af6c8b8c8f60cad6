"""From YAML's plain values to the structs, led by their types.

msgspec's own conversion stops at the first fault and cannot name a dictionary's key, so this
walks the types itself and reports every fault with its path.
"""

import math
import re
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect as types

from forge_shared.config.findings import Findings, quoted, suggestion
from forge_shared.config.loading import go_forge
from forge_shared.config.schema.root import Config
from forge_shared.text.durations import Duration, parse_duration

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MAY_BE_ZERO = ("worker.hold", ".clock_skew")
_LARGEST_NUMBER = 10**12
_UNREADABLE: Any = object()


class _BadValue(Exception):
    """The text says what the value must be."""


@cache
def _config_shape() -> types.StructType:
    shape = types.type_info(Config)
    assert isinstance(shape, types.StructType)
    return shape


class Decoder:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.unreadable: list[str] = []
        """The paths whose values were refused. The result has defaults in their place."""

    def decode(self, data: dict[Any, Any]) -> Config:
        # Blank stand-ins let the later checks report these two in Go Forge's words.
        values = {"agent_id": "", "version": ""} | self._fields(data, _config_shape(), "")
        return Config(**values)  # type: ignore[arg-type]

    def _read(self, value: Any, shape: types.Type, path: str) -> Any:
        try:
            return self._convert(value, shape, path)
        except _BadValue as fault:
            self.findings.error(f"{path}: {fault}")
            self.unreadable.append(path)
            return _UNREADABLE

    def _convert(self, value: Any, shape: types.Type, path: str) -> Any:
        match shape:
            case types.UnionType():
                return self._convert(value, _member(value, shape), path)
            case types.StructType():
                return self._struct(_block(value), shape, path)
            case types.DictType():
                return self._dictionary(_block(value), shape, path)
            case types.VarTupleType():
                if not isinstance(value, list | tuple | None):
                    raise _BadValue("must be a list, such as [a, b]")
                items = (
                    self._read(item, shape.item_type, f"{path}[{index}]")
                    for index, item in enumerate(value or ())
                    if item is not go_forge.DROPPED
                )
                return tuple(item for item in items if item is not _UNREADABLE)
            case _:
                return _scalar(value, shape, path)

    def _struct(self, block: dict[Any, Any], shape: types.StructType, path: str) -> Any:
        if shape.tag_field:
            block = {key: value for key, value in block.items() if key != shape.tag_field}
        values = self._fields(block, shape, f"{path}.")
        if block and any(f.name == "enabled" and f.default is not True for f in shape.fields):
            self._check_switch(block, values, path)
        missing = [f.name for f in shape.fields if f.required and f.name not in values]
        if absent := [name for name in missing if block.get(name) is None]:
            raise _BadValue(f"needs {' and '.join(absent)}")
        return _UNREADABLE if missing else shape.cls(**values)

    def _fields(
        self, block: dict[Any, Any], shape: types.StructType, prefix: str
    ) -> dict[str, Any]:
        fields = _keys_of(shape)
        # Go writes "" for a choice that is left to its default.
        choices = {f.name for f in shape.fields if not f.required and _is_choice(f.type)}
        values = {}
        for key, value in block.items():
            path = f"{prefix}{key}"
            # An empty `sum` would count calls against a limit that was meant for money.
            is_unset = value == "" and (key in choices or path.endswith(".budget.sum"))
            if key not in fields:
                if not go_forge.report_go_key(path, value, self.findings):
                    self.findings.error(f"{path}: unknown key; {_key_hint(str(key), shape)}")
            elif (value is None and not _is_block(fields[key])) or is_unset:
                self._check_blank(path, fields[key])
            elif (read := self._read(value, fields[key], path)) is not _UNREADABLE:
                values[key] = read
        return values

    def _check_blank(self, path: str, shape: types.Type) -> None:
        """A blank value takes its default, except where the default may be the weaker choice."""
        if path.endswith("approvers"):
            self.findings.error(f"{path}: has no value; list the approvers, or remove the key")
        elif path.startswith("security.") and not isinstance(shape, types.VarTupleType):
            self.findings.error(
                f"{path}: has no value; give one (in quotes, if it starts with #) or remove the key"
            )

    def _check_switch(self, block: dict[Any, Any], values: dict[str, Any], path: str) -> None:
        """Rules that are written down but not in force must never go unremarked."""
        # The defaults in `defer` also serve hooks, so only its rules need the switch.
        if not (block.get("tools") if path == "security.defer" else block.keys() - {"enabled"}):
            return
        if "enabled" not in block:
            self.findings.error(
                f"{path}: enabled is missing, so its rules would not apply; "
                "add `enabled: true`, or `enabled: false` to switch them off"
            )
        elif values.get("enabled") is False:
            self.findings.warn(f"{path}: enabled is false, so its rules do not apply")

    def _dictionary(self, block: dict[Any, Any], shape: types.DictType, path: str) -> Any:
        entries = {}
        for key, value in block.items():
            name = self._read(key, shape.key_type, f"{path}.{key}")
            if name in entries:
                raise _BadValue(f"has {quoted(name)} twice; merge the two")
            read = self._read(value, shape.value_type, f"{path}.{key}")
            if name is not _UNREADABLE and read is not _UNREADABLE:
                entries[name] = read
        return entries


def _keys_of(shape: types.StructType) -> dict[str, types.Type]:
    return {
        field.name: field.type
        for field in shape.fields
        if getattr(field.type, "extra", None) != {"in_file": False}
    }


def _key_hint(key: str, shape: types.StructType) -> str:
    names = list(_keys_of(shape))
    homes = _paths_to(key, _config_shape(), "") if key not in names else []
    hint = suggestion(key, names)
    if homes and not hint.startswith("did you mean"):
        return f"check its indentation: it belongs at {' or '.join(homes[:3])}"
    return hint


def _paths_to(key: str, shape: types.Type, prefix: str) -> list[str]:
    """Every place in the schema where this key is known."""
    match shape:
        case types.StructType(fields=fields):
            here = [f"{prefix}{key}"] if key in _keys_of(shape) else []
            return here + [p for f in fields for p in _paths_to(key, f.type, f"{prefix}{f.name}.")]
        case types.DictType():
            return _paths_to(key, shape.value_type, f"{prefix}<name>.")
        case types.VarTupleType():
            return _paths_to(key, shape.item_type, f"{prefix[:-1]}[].")
        case types.UnionType():
            blocks = [each for each in shape.types if not isinstance(each, types.VarTupleType)]
            return [path for member in blocks for path in _paths_to(key, member, prefix)]
        case _:
            return []


def _is_block(shape: types.Type) -> bool:
    if isinstance(shape, types.UnionType):
        return any(map(_is_block, shape.types))
    return isinstance(shape, types.StructType | types.DictType)


def _is_choice(shape: types.Type) -> bool:
    if isinstance(shape, types.UnionType):
        return any(map(_is_choice, shape.types))
    return isinstance(shape, types.LiteralType)


def _block(value: Any) -> dict[Any, Any]:
    """An empty block is a block with its defaults, so `cli_execute:` alone still gates."""
    if not isinstance(value, dict | None):
        raise _BadValue("must be a block of `key: value` lines")
    return value or {}


def _member(value: Any, union: types.UnionType) -> types.Type:
    members = [member for member in union.types if not isinstance(member, types.NoneType)]
    if len(members) == 1:
        return members[0]
    if isinstance(members[-1], types.VarTupleType):  # One block, or a list of them.
        return members[-1] if isinstance(value, list) else members[0]
    by_tag = {str(m.tag): m for m in members if isinstance(m, types.StructType)}
    tag = str(_block(value).get("type") or "").strip().lower()
    if tag in go_forge.AUTH_TYPES:
        raise _BadValue(f"Forge lacks Go Forge's {tag} provider; use {' or '.join(by_tag)}")
    if tag not in by_tag:
        raise _BadValue(f"unknown type {quoted(tag)}; {suggestion(tag, by_tag)}")
    return by_tag[tag]


def _scalar(value: Any, shape: types.Type, path: str) -> Any:
    match shape:
        case types.Metadata(extra={"fold": True}):
            return _name(value)
        case types.StrType(pattern=str(pattern)):
            if not re.search(pattern, text := _text(value).strip()):
                raise _BadValue(f"{quoted(text)} does not have the form {pattern}")
            return text
        case types.StrType():
            return _text(value)
        case types.LiteralType():
            word = str(value).strip().lower()
            if word not in shape.values:
                raise _BadValue(
                    f"unknown value {quoted(value)}; {suggestion(word, map(str, shape.values))}"
                )
            return word
        case types.BoolType():
            if (word := str(value).strip().lower()) not in _BOOLEANS:
                raise _BadValue("must be true or false")
            return _BOOLEANS[word]
        case types.IntType() | types.FloatType():
            return _number(value, shape)
        case types.CustomType():
            return _duration(value, may_be_zero=path.endswith(_MAY_BE_ZERO))
        case _:
            return _claim(value)


def _claim(value: Any) -> Any:
    try:
        return msgspec.json.decode(msgspec.json.encode(value))
    except (TypeError, ValueError):
        raise _BadValue("must be a value that JSON can hold") from None


def _text(value: Any) -> str:
    if value is None:
        raise _BadValue("has no value; give one (in quotes, if it starts with #)")
    if not isinstance(value, str):
        raise _BadValue("must be text; put it in quotes")
    return value


def _name(value: Any) -> str:
    if isinstance(value, dict) and list(value) == ["group"]:
        raise _BadValue('write a group with no space after the colon, as "group:name"')
    return _text(value).strip().lower()


def _number(value: Any, shape: types.IntType | types.FloatType) -> float:
    whole = isinstance(shape, types.IntType)
    low = -_LARGEST_NUMBER if shape.ge is None else shape.ge
    high = _LARGEST_NUMBER if shape.le is None else shape.le
    try:
        number: float = msgspec.convert(value, int if whole else float, strict=False)
    except msgspec.ValidationError:
        number = math.nan
    if not low <= number <= high:
        kind = "a whole number" if whole else "a number"
        span = f"from {low} to {high:,}" if shape.le or number > high else f"of at least {low}"
        raise _BadValue(f"must be {kind} {span}, not {quoted(value)}")
    return number


def _duration(value: Any, *, may_be_zero: bool) -> Duration:
    text = str(value).lower().replace(" ", "")
    if text != "0" and text.replace(".", "", 1).isdigit():
        raise _BadValue(f"{quoted(text)} needs a unit; write {text[:20]}s for seconds")
    try:
        duration = parse_duration(text)
    except ValueError:
        raise _BadValue(
            f"must be a duration such as 30s, 5m or 1h30m, up to ten years, not {quoted(value)}"
        ) from None
    if duration.ms < 1 and not may_be_zero:
        raise _BadValue("must be at least 1ms; remove the key to get the default")
    return duration
