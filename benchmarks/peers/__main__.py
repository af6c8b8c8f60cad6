"""`make bench-peers`: every system in turn, for several rounds, so that all meet the same noise."""

import argparse
import json
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.peers.chart import draw

PEERS = {
    "LangGraph": ["benchmarks.peers.on_langgraph", "sync"],
    "DBOS": ["benchmarks.peers.on_dbos"],
    "Temporal": ["benchmarks.peers.on_temporal"],
}


def measure(python: str, arguments: list[str]) -> dict[str, float]:
    command = [python, "-m", "benchmarks.measure", *arguments]
    results = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return {f"{row} {name}": value for row in results for name, value in results[row].items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forge_python", help="the Python in which Forge is installed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="write the medians to this SVG file")
    options = parser.parse_args()

    systems = {"Forge": (options.forge_python, ["benchmarks.forge_system"])}
    systems |= {name: (sys.executable, arguments) for name, arguments in PEERS.items()}
    samples: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in systems}
    for number in range(1, options.rounds + 1):
        for name, how in systems.items():
            print(f"round {number}: {name}", file=sys.stderr)
            for figure, value in measure(*how).items():
                samples[name][figure].append(value)

    medians: dict[str, dict[str, float]] = {name: {} for name in systems}
    for name, figures in samples.items():
        for figure, values in figures.items():
            median = medians[name][figure] = statistics.median(values)
            spread = f"{min(values):,.1f} to {max(values):,.1f}"
            print(f"{name:<10} {figure:<24} {median:>9,.1f}  ({spread})")
    if options.chart:
        draw(medians, options.chart)


main()
