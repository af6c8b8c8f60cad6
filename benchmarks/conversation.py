"""What one more turn writes to Redis, early and late in a long conversation."""

import time

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from benchmarks import forge_system
from benchmarks.forge_system import Forge
from benchmarks.scenarios import Figures

SAMPLED_TURNS = 10
MESSAGE = {"role": "user", "parts": [{"kind": "text", "text": "x" * 300}]}
CHOICE = {
    "index": 0,
    "finish_reason": "stop",
    "message": {"role": "assistant", "content": "y" * 300},
}


async def turn_cost(lengths: tuple[int, ...] = (50, 500)) -> dict[str, Figures]:
    async def complete(request: web.BaseRequest) -> web.Response:
        return web.json_response({"choices": [CHOICE]})

    async with RawTestServer(complete) as server:
        model = {"provider": "ollama", "name": "any", "base_url": str(server.make_url("/v1"))}
        async with forge_system.start(model=model) as forge:
            # A rewrite would shrink the file whose growth is measured.
            forge.redis.config_set("auto-aof-rewrite-percentage", 0)
            costs, done = {}, 0
            for length in lengths:
                await _converse(forge, length - SAMPLED_TURNS - done)
                before = await _totals(forge)
                ms = await _converse(forge, SAMPLED_TURNS)
                after = await _totals(forge)
                growth = {name: (after[name] - before[name]) / SAMPLED_TURNS for name in after}
                costs[f"a turn, at turn {length}"], done = growth | {"ms": ms}, length
            return costs


async def _converse(forge: Forge, turns: int) -> float:
    """The mean time of a turn."""
    began = time.monotonic()
    for _ in range(turns):
        await forge.submit("conversation", MESSAGE)
        await forge.until("conversation", "completed")
    return (time.monotonic() - began) * 1000 / turns


async def _totals(forge: Forge) -> Figures:
    await forge.until_audit_is_sealed()
    persistence = forge.server_info("persistence")
    return {
        "redis_writes": persistence["rdb_changes_since_last_save"],
        "redis_bytes": persistence["aof_current_size"],
    }
