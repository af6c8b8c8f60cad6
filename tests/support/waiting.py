"""Waiting on conditions, so that no test sleeps for a guessed time."""

import asyncio
import inspect
import time

POLL_S = 0.02


async def wait_until(probe, *, what, timeout=30):
    """Call `probe`, which may be async, until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        seen = probe()
        if inspect.isawaitable(seen):
            seen = await seen
        if seen:
            return seen
        assert time.monotonic() < deadline, f"no {what} within {timeout} s; last saw {seen!r}"
        await asyncio.sleep(POLL_S)
