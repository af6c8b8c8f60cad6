"""Ends running commands when their worker dies, even by SIGKILL.

The worker runs this file as a program, and writes it a line with the live process groups
whenever they change. The pipe closes when the worker ends, however it ends.
"""

import os
import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress


def kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


class Watchdog:
    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None
        # A child that a Python tool forks would keep the pipe open after the worker's death.
        os.register_at_fork(after_in_child=self._close_pipe)

    def start(self) -> None:
        """Start the program unless it is running."""
        if self._process is None or self._process.poll() is not None:
            self._close_pipe()
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                env={},
                start_new_session=True,
            )

    def watch(self, group: int) -> None:
        self._groups.add(group)
        self._report()

    def forget(self, group: int) -> None:
        self._groups.discard(group)
        self._report()

    def _report(self) -> None:
        if self._process and self._process.stdin:
            with suppress(BrokenPipeError):  # The next command starts another.
                self._process.stdin.write(f"{' '.join(map(str, self._groups))}\n".encode())

    def _close_pipe(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
        self._process = None


if __name__ == "__main__":
    for last_line in deque(sys.stdin, maxlen=1):
        for orphaned_group in last_line.split():
            kill_group(int(orphaned_group))
