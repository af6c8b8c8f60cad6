"""Measures one system in a process of its own, and prints the figures as JSON."""

import importlib
import json
import sys

import uvloop

from benchmarks import scenarios


async def measure(module: str, *options: str) -> None:
    async with importlib.import_module(module).start(*options) as system:
        print(json.dumps(await scenarios.compare(system)), flush=True)


uvloop.run(measure(*sys.argv[1:]))
