"""Measurements that any System can take part in."""

import asyncio
import secrets
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress

import psutil

from benchmarks.system import HasWorkers, System

Figures = dict[str, float]

AT_ONCE = 32
WARM_UP_CYCLES = 64
PARKED_FOR_S = 0.1


async def compare(system: System) -> dict[str, Figures]:
    """What every system is measured on."""
    await warm_up(system)
    figures = {"decision": await decision_latency(system), "cycles": await throughput(system)}
    if isinstance(system, HasWorkers):
        figures["takeover"] = await takeover(system)
    return figures


async def warm_up(system: System) -> None:
    await repeat(lambda: cycle(system), WARM_UP_CYCLES)


async def decision_latency(system: System, samples: int = 200) -> Figures:
    """From just before the decision is sent to the tool's first line, one call at a time."""
    times = []
    for _ in range(samples):
        call_id = await park(system)
        await asyncio.sleep(PARKED_FOR_S)
        times.append(await _approve_and_time(system, call_id))
    return percentiles(times)


async def throughput(system: System, cycles: int = 1000) -> Figures:
    """Submit, see it parked, approve, read the result."""
    before, began = cpu_seconds(system), time.monotonic()
    await repeat(lambda: cycle(system), cycles)
    rate = cycles / (time.monotonic() - began)
    spent = {role: seconds - before[role] for role, seconds in cpu_seconds(system).items()}
    return {"per_second": rate} | {f"{role}_cpu_ms": s * 1000 / cycles for role, s in spent.items()}


async def takeover(system: HasWorkers, trials: int = 3, patience_s: float = 30) -> Figures:
    """Time to the tool when the call's worker has just been killed and another is alive."""
    times = []
    for _ in range(trials):
        await system.add_worker()
        call_id = await park(system)
        await system.kill_holder(call_id)
        try:
            times.append(await asyncio.wait_for(_approve_and_time(system, call_id), patience_s))
        except TimeoutError:
            return {"not_within_s": patience_s}
    return {"p50_ms": statistics.median(times), "max_ms": max(times)}


async def park(system: System) -> str:
    call_id = secrets.token_hex(8)
    await system.submit(call_id)
    await system.until_parked(call_id)
    return call_id


async def cycle(system: System) -> None:
    await _approve_and_time(system, await park(system))


async def repeat(action: Callable[[], Awaitable[object]], times: int) -> None:
    remaining = iter(range(times))

    async def lane() -> None:
        for _ in remaining:
            await action()

    await asyncio.gather(*(lane() for _ in range(AT_ONCE)))


def percentiles(times_ms: Sequence[float]) -> Figures:
    cuts = statistics.quantiles(times_ms, n=100, method="inclusive")
    return {"p50_ms": cuts[49], "p99_ms": cuts[98]}


def cpu_seconds(system: System) -> dict[str, float]:
    # A process's count of its ended children keeps their time from dropping out of the sum.
    return _by_role(system, lambda process: sum(process.cpu_times()[:4]))


def memory_bytes(system: System) -> dict[str, float]:
    return _by_role(system, lambda process: process.memory_info().rss)


def _by_role(system: System, measure: Callable[[psutil.Process], float]) -> dict[str, float]:
    def values(role: str, pids: Sequence[int]) -> Iterator[float]:
        for parent in map(psutil.Process, pids):
            children = parent.children(recursive=True) if role == "store" else []
            for process in (parent, *children):
                with suppress(psutil.NoSuchProcess):
                    yield measure(process)

    return {role: sum(values(role, pids)) for role, pids in system.processes().items()}


async def _approve_and_time(system: System, call_id: str) -> float:
    began = time.monotonic_ns()
    await system.approve(call_id)
    return (await system.result(call_id) - began) / 1e6
