"""Lua scripts, assembled from the files in `lua/`."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from forge_shared.store.keys import lua_names

_INCLUDE = re.compile(r"^--#include (\w+)$", re.MULTILINE)


@dataclass(frozen=True)
class Script:
    source: str
    sha: str


@cache
def load_script(name: str) -> Script:
    """`lua/<name>.lua`, after the key names, `lib/base.lua` and what it includes from `lib/`."""
    bodies: dict[str, str] = {}

    def add(path: str) -> None:
        text = files(__package__).joinpath(f"lua/{path}.lua").read_text(encoding="utf-8")
        for library in _INCLUDE.findall(text):
            add(f"lib/{library}")
        bodies.setdefault(path, text)

    add("lib/base")
    add(name)
    body = "\n".join(bodies.values())
    source = f"local prefix = ARGV[1]\n{lua_names(body)}\n{body}"
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())
