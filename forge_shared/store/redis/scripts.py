"""Lua scripts, assembled from the `lua/` folder beside each subject of the store."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from forge_shared.store.redis.keys import lua_names

_INCLUDE = re.compile(r"^--#include (\w+/\w+)$", re.MULTILINE)
_COMMENT = re.compile(r"^ *--.*$", re.MULTILINE)
_FUNCTION = re.compile(r"^(local function \w+\(.*\)\n(?: .*\n|\n)*+end)$", re.MULTILINE)
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Script:
    source: str
    sha: str


@cache
def load_script(name: str) -> Script:
    """`<subject>/<name>`, after the key names, the base and the libraries that it includes."""
    bodies: dict[str, str] = {}

    def add(part: str, folder: str) -> None:
        subject, file = part.split("/")
        path = f"{subject}/{folder}/{file}.lua"
        text = files("forge_shared.store").joinpath(path).read_text(encoding="utf-8")
        for library in _INCLUDE.findall(text):
            add(library, "lua/lib")
        bodies.setdefault(path, text)

    add("redis/base", "lua/lib")
    add(name, "lua")
    body = _without_unused_functions(_COMMENT.sub("", "\n".join(bodies.values())))
    source = f"local prefix = ARGV[1]\n{lua_names(body)}\n{body}"
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())


def _without_unused_functions(text: str) -> str:
    """Redis makes each of a script's functions anew on every run."""
    kept, used = [], set()
    for piece in reversed(_FUNCTION.split(text)):
        words = _WORD.findall(piece)
        if not piece.startswith("local function ") or words[2] in used:
            kept.append(piece)
            used.update(words)
    return "".join(reversed(kept))
