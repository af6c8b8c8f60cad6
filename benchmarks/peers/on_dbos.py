"""A workflow waits in `recv`, then runs a step. A client in another process sends the decision.

Workflows are started and awaited inside the worker, over a pipe, since DBOS's queues and its
client's waits poll, and that would be slower.
"""

import asyncio
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import uvloop
from dbos import DBOS, DBOSClient, SetWorkflowID

from benchmarks.peers.servers import postgres
from benchmarks.system import ARGUMENTS


@DBOS.step()
async def act(args: dict[str, str]) -> int:
    return time.monotonic_ns()


@DBOS.workflow()
async def gated(args: dict[str, str]) -> int:
    await DBOS.set_event_async("parked", True)
    await DBOS.recv_async("decision", timeout_seconds=86_400)
    return await act(args)


class Dbos:
    def __init__(self, url: str, store_pid: int) -> None:
        self.workers: list[asyncio.subprocess.Process] = []
        self._url, self._store_pid = url, store_pid
        self._answers: dict[str, asyncio.Future[str]] = {}
        self._readers: list[asyncio.Task[None]] = []

    async def connect(self) -> None:
        await self.add_worker()
        self._client = DBOSClient(system_database_url=self._url)

    async def submit(self, call_id: str) -> None:
        await self._ask("submit", call_id)

    async def until_parked(self, call_id: str) -> None:
        await self._ask("parked", call_id)

    async def approve(self, call_id: str) -> None:
        await self._client.send_async(call_id, "approve", "decision")

    async def result(self, call_id: str) -> int:
        return int(await self._ask("result", call_id))

    def processes(self) -> Mapping[str, Sequence[int]]:
        return {"worker": [worker.pid for worker in self.workers], "store": [self._store_pid]}

    async def add_worker(self) -> None:
        pipe, name = subprocess.PIPE, f"worker-{len(self._readers)}"
        worker = await asyncio.create_subprocess_exec(
            sys.executable, "-m", __name__, self._url, name, stdin=pipe, stdout=pipe
        )
        self.workers.append(worker)
        assert worker.stdout
        while (line := await worker.stdout.readline()) != b"ready\n":
            if not line:
                raise SystemExit("the DBOS worker did not start")
        self._readers.append(asyncio.create_task(self._read(worker.stdout)))

    async def kill_holder(self, call_id: str) -> None:
        self.workers.pop(0).kill()

    async def _ask(self, action: str, call_id: str) -> str:
        answer = self._answers[call_id] = asyncio.get_running_loop().create_future()
        assert self.workers[0].stdin
        self.workers[0].stdin.write(f"{action} {call_id}\n".encode())
        return await answer

    async def _read(self, answers: asyncio.StreamReader) -> None:
        async for line in answers:
            call_id, value = line.decode().split()
            self._answers.pop(call_id).set_result(value)


@asynccontextmanager
async def start() -> AsyncIterator[Dbos]:
    with postgres() as (url, pid):
        system = Dbos(url, pid)
        try:
            await system.connect()
            yield system
        finally:
            for worker in system.workers:
                worker.kill()


async def work(url: str, name: str) -> None:
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "executor_id": name,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    handles: dict[str, Any] = {}

    async def answer(action: str, call_id: str) -> None:
        value = 0
        if action == "submit":
            with SetWorkflowID(call_id):
                handles[call_id] = await DBOS.start_workflow_async(gated, ARGUMENTS)
        elif action == "parked":
            if not await DBOS.get_event_async(call_id, "parked"):
                raise RuntimeError("the workflow did not pause")
        else:
            handle = handles.pop(call_id, None) or await DBOS.retrieve_workflow_async(call_id)
            value = await handle.get_result()
        print(call_id, value, flush=True)

    requests = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(requests)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    print("ready", flush=True)
    async with asyncio.TaskGroup() as group:
        async for line in requests:
            group.create_task(answer(*line.decode().split()))


if __name__ == "__main__":
    uvloop.run(work(*sys.argv[1:]))
