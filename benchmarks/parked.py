"""What parked calls cost Forge, and whether they slow anything else down."""

import asyncio
import statistics
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import product

from benchmarks import forge_system, scenarios
from benchmarks.forge_system import Forge
from benchmarks.scenarios import Figures

FIRST = 500
"""Parked before memory is first read, so that the growth leaves out what a fleet needs once."""
SAMPLES = 100
IDLE_S = 10
SETTLE_S = 8
"""Longer than a hold, so that every call is cold and the audit trail is sealed."""


async def parked_cost(most: int) -> dict[str, Figures]:
    """The same figures for two fleets, of which one has a tenth of the other's calls."""
    async with forge_system.start() as small, forge_system.start() as large:
        fleets = {most // 10: small, most: large}
        growth = {size: await _fill(forge, size) for size, forge in fleets.items()}
        idle = await asyncio.gather(*map(_idle_commands_per_s, fleets.values()))
        times = await _time_in_turn(fleets)
    figures = {}
    for size, commands in zip(fleets, idle, strict=True):
        figures[f"{size} parked"] = {"idle_redis_commands_per_s": commands, **times[size]}
        figures[f"bytes per call, of {size}"] = growth[size]
    return figures


async def _fill(forge: Forge, size: int) -> Figures:
    before, after = await _park(forge, FIRST), await _park(forge, size - FIRST)
    return {role: (after[role] - before[role]) / (size - FIRST) for role in after}


async def _park(forge: Forge, count: int) -> Figures:
    """Gives the memory that is then in use."""
    await scenarios.repeat(lambda: scenarios.park(forge), count)
    await asyncio.sleep(SETTLE_S)
    audit = sum(
        forge.redis.execute_command("MEMORY USAGE", f"forge:bench:audit-{name}", "SAMPLES", 0)  # type: ignore[no-untyped-call]
        for name in ("raw", "chain")
    )
    used = forge.server_info("memory")["used_memory"]
    worker = scenarios.memory_bytes(forge)["worker"]
    return {"redis": used - audit, "redis_audit": audit, "worker": worker}


async def _idle_commands_per_s(forge: Forge) -> float:
    def commands() -> int:
        return int(forge.server_info("stats")["total_commands_processed"])

    before = commands()
    await asyncio.sleep(IDLE_S)
    return (commands() - before) / IDLE_S


async def _requests(forge: Forge) -> dict[str, Callable[[], Awaitable[object]]]:
    return {
        "list_tasks_ms": partial(forge.ask, "/tasks"),
        "list_deferrals_ms": partial(forge.ask, "/deferrals"),
        "inbox_ms": partial(forge.fetch_inbox, await forge.sign_in()),
        "new_task_ms": partial(scenarios.park, forge),
        "cycle_ms": partial(scenarios.cycle, forge),
    }


async def _time_in_turn(fleets: dict[int, Forge]) -> dict[int, Figures]:
    """The fleets take turns, so that a change in the machine's speed falls on both alike."""
    requests = {size: await _requests(forge) for size, forge in fleets.items()}
    names = list(requests[max(fleets)])
    times: dict[tuple[int, str], list[float]] = defaultdict(list)
    for name, _, size in product(names, range(SAMPLES), fleets):
        began = time.monotonic()
        await requests[size][name]()
        times[size, name].append((time.monotonic() - began) * 1000)
    return {size: {name: statistics.median(times[size, name]) for name in names} for size in fleets}
