"""A workflow waits for a signal, then runs an activity. The store is the development server."""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.peers.servers import free_port, program, serving
from benchmarks.system import ARGUMENTS

QUEUE = "bench"


@activity.defn
async def act(args: dict[str, str]) -> int:
    return time.monotonic_ns()


@workflow.defn(name="gated")
class Gated:
    approved = False

    @workflow.run
    async def run(self, args: dict[str, str]) -> int:
        await workflow.wait_condition(lambda: self.approved)
        limit = timedelta(seconds=10)
        return await workflow.execute_activity(act, args, start_to_close_timeout=limit)

    @workflow.signal
    def approve(self) -> None:
        self.approved = True

    @workflow.query
    def is_parked(self) -> bool:
        return not self.approved


class Temporal:
    def __init__(self, client: Client, address: str, server_pid: int) -> None:
        self.workers: list[asyncio.subprocess.Process] = []
        self._client, self._address, self._server_pid = client, address, server_pid

    async def submit(self, call_id: str) -> None:
        await self._client.start_workflow("gated", ARGUMENTS, id=call_id, task_queue=QUEUE)

    async def until_parked(self, call_id: str) -> None:
        # A query is answered only once the workflow has run up to its wait.
        await self._client.get_workflow_handle(call_id).query("is_parked")

    async def approve(self, call_id: str) -> None:
        await self._client.get_workflow_handle(call_id).signal("approve")

    async def result(self, call_id: str) -> int:
        return int(await self._client.get_workflow_handle(call_id).result())

    def processes(self) -> Mapping[str, Sequence[int]]:
        alive = [worker.pid for worker in self.workers if worker.returncode is None]
        return {"worker": alive, "store": [self._server_pid]}

    async def add_worker(self) -> None:
        worker = await asyncio.create_subprocess_exec(
            sys.executable, "-m", __name__, self._address, stdout=subprocess.PIPE
        )
        self.workers.append(worker)
        assert worker.stdout
        await worker.stdout.readline()

    async def kill_holder(self, call_id: str) -> None:
        history = await self._client.get_workflow_handle(call_id).fetch_history()
        pid = int(
            history.events[-1].workflow_task_completed_event_attributes.identity.split("@")[0]
        )
        next(worker for worker in self.workers if worker.pid == pid).kill()


async def _connect_once_healthy(address: str) -> Client:
    """The server listens a moment before it serves."""
    for _ in range(100):
        with suppress(RuntimeError):
            return await Client.connect(address)
        await asyncio.sleep(0.2)
    return await Client.connect(address)


@asynccontextmanager
async def start() -> AsyncIterator[Temporal]:
    with tempfile.TemporaryDirectory(prefix="forge-bench-") as folder:
        port = free_port()
        command = [program("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
        with serving([*command, "--port", str(port), "--db-filename", f"{folder}/db"], port) as pid:
            address = f"127.0.0.1:{port}"
            system = Temporal(await _connect_once_healthy(address), address, pid)
            try:
                await system.add_worker()
                yield system
            finally:
                for worker in system.workers:
                    if worker.returncode is None:
                        worker.kill()


async def work(address: str) -> None:
    async with Worker(
        await Client.connect(address),
        task_queue=QUEUE,
        workflows=[Gated],
        activities=[act],
        # Faster than the default sandbox, which could not import this module anyway.
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        print("ready", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(work(sys.argv[1]))
