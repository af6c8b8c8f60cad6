"""`make bench`."""

from typing import Annotated

import typer
import uvloop

from benchmarks import (
    archive,
    conversation,
    forge_system,
    hook,
    lists,
    parked,
    records,
    redis_cost,
    scenarios,
)
from benchmarks.scenarios import Figures


def show(title: str, figures: Figures) -> None:
    print(f"{title:<34}", "  ".join(f"{name}={value:,.2f}" for name, value in figures.items()))


async def measure_forge() -> None:
    async with forge_system.start() as forge:
        await scenarios.warm_up(forge)
        show("decision to tool, held", await scenarios.decision_latency(forge))
        show("full cycles", await scenarios.throughput(forge))
        for title, figures in (await redis_cost.of_each_path(forge)).items():
            show(title, figures)
        forge.is_lean = False
        show("full cycles, four requests", await scenarios.throughput(forge))
        show("decision to tool, holder killed", await scenarios.takeover(forge))
    async with forge_system.start(worker={"hold": "0s"}) as forge:
        await scenarios.warm_up(forge)
        show("decision to tool, cold", await scenarios.decision_latency(forge))
    for title, figures in (await conversation.turn_cost()).items():
        show(title, figures)
    show("CPU of the coding agents' hook", await hook.hook_cost())


async def measure_records() -> None:
    async with forge_system.start() as forge:
        async for title, figures in records.search_cost(forge, 100_000):
            show(title, figures)


def main(
    parked_calls: Annotated[int, typer.Option("--parked", min=10_000)] = 10_000,
    archived: Annotated[int, typer.Option(min=1000, help="Records in the archive.")] = 1_000_000,
    only: Annotated[str, typer.Option(help="fleet, parked, lists, records or archive")] = "",
) -> None:
    """Measure Forge on this machine."""
    if only not in ("", "fleet", "parked", "lists", "records", "archive"):
        raise typer.BadParameter("--only takes fleet, parked, lists, records or archive")
    if only in ("", "fleet"):
        uvloop.run(measure_forge())
    if only in ("", "parked"):
        for title, figures in uvloop.run(parked.parked_cost(parked_calls)).items():
            show(title, figures)
    if only in ("", "lists"):
        for title, figures in uvloop.run(lists.list_cost()).items():
            show(title, figures)
    if only in ("", "records"):
        uvloop.run(measure_records())
    if only in ("", "archive"):
        for title, figures in archive.reading_cost(archived):
            show(title, figures)


typer.run(main)
