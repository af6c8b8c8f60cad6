"""`interrupt()` in one node and the tool in the next, checkpointed to PostgreSQL.

LangGraph is a library: the process that decides also runs the tool, and no worker holds a call.
"""

import os
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypedDict

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.peers.servers import postgres
from benchmarks.scenarios import AT_ONCE
from benchmarks.system import ARGUMENTS


class State(TypedDict, total=False):
    args: dict[str, str]
    decision: str
    ran_at: int


async def gate(state: State) -> State:
    return {"decision": interrupt(state["args"])}


async def act(state: State) -> State:
    return {"ran_at": time.monotonic_ns()}


class LangGraph:
    def __init__(self, graphs: list[Any], store_pid: int, durability: str) -> None:
        self._idle, self._store_pid, self._durability = graphs, store_pid, durability
        self._states: dict[str, Any] = {}

    async def submit(self, call_id: str) -> None:
        await self._run(call_id, {"args": ARGUMENTS})

    async def until_parked(self, call_id: str) -> None:
        if "__interrupt__" not in self._states.pop(call_id):
            raise RuntimeError("the graph did not pause")

    async def approve(self, call_id: str) -> None:
        await self._run(call_id, Command(resume="approve"))

    async def result(self, call_id: str) -> int:
        return int(self._states.pop(call_id)["ran_at"])

    def processes(self) -> Mapping[str, Sequence[int]]:
        return {"worker": [os.getpid()], "store": [self._store_pid]}

    async def _run(self, call_id: str, given: object) -> None:
        thread = {"configurable": {"thread_id": call_id}}
        graph = self._idle.pop()
        self._states[call_id] = await graph.ainvoke(given, thread, durability=self._durability)
        self._idle.append(graph)


@asynccontextmanager
async def start(durability: str) -> AsyncIterator[LangGraph]:
    """`sync` stores each step before the next starts, as the others do. The default is `async`."""
    with postgres() as (url, pid):
        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        async with AsyncConnectionPool(url, min_size=AT_ONCE, kwargs=options, open=False) as pool:
            await AsyncPostgresSaver(pool).setup()
            graph = StateGraph(State).add_sequence([gate, act]).add_edge(START, "gate")
            # A saver runs one database operation at a time, so each call in flight gets its own.
            graphs = [graph.compile(checkpointer=AsyncPostgresSaver(pool)) for _ in range(AT_ONCE)]
            yield LangGraph(graphs, pid, durability)
