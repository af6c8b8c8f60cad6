"""Waiting for a task to change. A waiter costs a bell in memory and no Redis connection."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from contextlib import aclosing, suppress
from dataclasses import replace

from forge_api.core.node import Node
from forge_api.services import tasks
from forge_shared.domain.identity import Identity
from forge_shared.domain.tasks import ENDED, PAUSED, Task, TaskState, Update
from forge_shared.store.redis.connection import StoreUnavailable

# Covers a ring that was lost, and keeps an idle stream inside every common proxy time-out.
LOOK_AGAIN_S = 10.0

IsGone = Callable[[], Awaitable[bool]]


async def moments_to_look(
    node: Node,
    task_id: str | None,
    *,
    states: Collection[TaskState] | None = None,
    seconds: float = math.inf,
    is_gone: IsGone | None = None,
) -> AsyncGenerator[None]:
    """Yields at once, and then whenever the task may have changed.

    Ends when the time is up, the client `is_gone`, or the node is stopping.
    """
    clock = asyncio.get_running_loop().time
    ends_at = clock() + seconds
    with node.doorbell.bell(task_id, states) as bell:
        yield
        while not node.stopping and clock() < ends_at:
            rang = await bell.wait(min(LOOK_AGAIN_S, ends_at - clock()))
            if not rang and is_gone and await is_gone():
                return
            yield


async def until_paused_or_ended(
    node: Node,
    caller: Identity,
    task_id: str,
    seconds: float,
    is_gone: IsGone | None = None,
    *,
    is_brief: bool = False,
) -> Task:
    return await _until_in(PAUSED | ENDED, node, caller, task_id, seconds, is_gone, is_brief)


async def until_claimable_or_ended(
    node: Node, caller: Identity, task_id: str, seconds: float, is_gone: IsGone | None = None
) -> Task:
    return await _until_in(ENDED | {"input-required"}, node, caller, task_id, seconds, is_gone)


async def _until_in(
    states: Collection[TaskState],
    node: Node,
    caller: Identity,
    task_id: str,
    seconds: float,
    is_gone: IsGone | None,
    is_brief: bool = False,
) -> Task:
    if seconds > 0:
        moments = moments_to_look(node, task_id, states=states, seconds=seconds, is_gone=is_gone)
        async with aclosing(moments):
            async for _ in moments:
                task = await tasks.read(node, caller, task_id, only_in=states, is_brief=is_brief)
                if task.state in states:
                    return task
    return await tasks.read(node, caller, task_id, is_brief=is_brief)


async def until_turn_ends(
    node: Node,
    caller: Identity,
    task_id: str,
    turn: int,
    is_gone: IsGone,
    states: Collection[TaskState],
) -> Task:
    """The task as that turn left it, even if the next has begun; or as it is, once it is in one of
    the `states` or the wait is cut short."""
    async with aclosing(moments_to_look(node, task_id, states=states, is_gone=is_gone)) as moments:
        async for _ in moments:
            # The task was accepted, so an outage is outwaited rather than reported.
            with suppress(StoreUnavailable):
                task = await tasks.read(node, caller, task_id, is_brief=True)
                for position, update in enumerate(task.updates[turn:], turn):
                    if update.state in ENDED:
                        return as_of(task, position)
                if task.state in states:
                    return task
    return await tasks.read(node, caller, task_id)


async def updates_of_turn(
    node: Node, caller: Identity, task_id: str, start: int
) -> AsyncGenerator[tuple[int, Update] | None]:
    """Each update from `start` to the end of its turn, with its position; None when idle."""
    last_yield, troubles = time.monotonic(), None
    async with aclosing(moments_to_look(node, task_id)) as moments:
        async for _ in moments:
            updates: list[Update] = []
            with suppress(StoreUnavailable):
                updates = (await tasks.read(node, caller, task_id, since=start)).updates
            for update in updates:
                yield start, update
                if update.state in ENDED:
                    return
                start += 1
            has_news = node.troubles.current not in ([], troubles)
            troubles = node.troubles.current
            if updates or has_news or time.monotonic() - last_yield > LOOK_AGAIN_S / 2:
                last_yield = time.monotonic()
                if not updates:
                    yield None


def as_of(task: Task, position: int) -> Task:
    """A task that was read whole, as it stood after one of its updates."""
    update = task.updates[position]
    return replace(
        task, state=update.state, updated_at=update.at, updates=task.updates[: position + 1]
    )
