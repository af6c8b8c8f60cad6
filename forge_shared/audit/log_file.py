"""Appending to a file of audit lines that an earlier writer may have left half written."""

import fcntl
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from forge_shared.audit.lines import MAX_READ_BYTES

_LINE_START = b'{"ts":"'
_FIRST_LOOK_BYTES = 8192


class LogFile:
    def __init__(self, path: Path) -> None:
        """Open or create the file and lock it. BlockingIOError means that another writer has it."""
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        self._file = open(  # noqa: SIM115
            path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)
        )
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self._file.close()
            raise

    def mend(self) -> bytes:
        """Remove a half-written line from the end, and return the last whole one, if any."""
        size = self._file.seek(0, os.SEEK_END)
        look = _FIRST_LOOK_BYTES
        while True:
            self._file.seek(max(0, size - look))
            whole, _, torn = self._file.read().rpartition(b"\n")
            _, found, last = whole.rstrip().rpartition(b"\n")
            if found or look >= min(size, 2 * MAX_READ_BYTES):
                break
            look *= 8

        if torn.strip() and _is_json(torn):
            self._file.write(b"\n")
            return torn.strip()
        if torn.strip() and not _LINE_START.startswith(torn[: len(_LINE_START)]):
            raise OSError("it ends with text that is not an audit line")
        if torn:
            self._file.truncate(size - len(torn))
        return last.strip()

    def append(self, lines: Sequence[bytes]) -> None:
        self._file.write(b"".join(line + b"\n" for line in lines))
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def _is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
