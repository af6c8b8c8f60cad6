"""What a benchmark needs of a system: pause a tool call, take a decision, run the tool."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

ARGUMENTS = {"order": "A-1001", "reason": "x" * 270}
"""About 300 bytes. The tool does nothing with them, and returns `time.monotonic_ns()`."""


class System(Protocol):
    """One worker process and a fresh store, which makes every write durable before it answers."""

    async def submit(self, call_id: str) -> None: ...

    async def until_parked(self, call_id: str) -> None: ...

    async def approve(self, call_id: str) -> None: ...

    async def result(self, call_id: str) -> int:
        """Wait for the tool's return value."""

    def processes(self) -> Mapping[str, Sequence[int]]:
        """Process ids by role, such as `worker` and `store`. The store's children count too."""


@runtime_checkable
class HasWorkers(System, Protocol):
    async def add_worker(self) -> None: ...

    async def kill_holder(self, call_id: str) -> None:
        """SIGKILL the worker that parked the call."""
