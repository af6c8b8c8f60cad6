"""Measures one peer, in the peers' own environment, and prints the figures as JSON."""

import importlib
import json
import sys

import uvloop

from benchmarks import scenarios


async def measure(name: str, *options: str) -> None:
    async with importlib.import_module(f"benchmarks.peers.on_{name}").start(*options) as system:
        print(json.dumps(await scenarios.compare(system)), flush=True)


uvloop.run(measure(*sys.argv[1:]))
