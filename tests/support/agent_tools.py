"""The tools of the agent under test. Each run leaves a line in effects.jsonl beside this file."""

import asyncio
import json
import os
import signal
import time
from pathlib import Path

from forge_worker import ToolContext

HERE = Path(__file__).parent


def _record(tool, context, **args):
    effect = {"tool": tool, "task": context.task_id, "key": context.idempotency_key, "args": args}
    with (HERE / "effects.jsonl").open("a") as effects:
        effects.write(json.dumps(effect | {"pid": os.getpid()}) + "\n")


def _may_end(context):
    return (HERE / f"release-{context.task_id}").exists()


def refund(context: ToolContext, amount: int, currency: str = "EUR", card: str = "") -> str:
    """Send money back."""
    _record("refund", context, amount=amount, currency=currency, card=card)
    return f"refunded {amount} {currency}"


def note(context: ToolContext, text: str = "") -> str:
    """Write something down."""
    _record("note", context, text=text)
    return f"noted {text}"


def block(context: ToolContext) -> str:
    """Block the thread until the test releases this task."""
    _record("block", context)
    while not _may_end(context):
        time.sleep(0.02)
    return "unblocked"


async def block_loop(context: ToolContext) -> str:
    """Block an event loop, as a careless async tool does."""
    return block(context)


async def linger(context: ToolContext) -> str:
    """Wait politely, and record being cancelled."""
    _record("linger", context)
    try:
        while not _may_end(context):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        _record("linger_cancelled", context)
        raise
    return "done lingering"


def crash(context: ToolContext) -> str:
    """Kill the worker."""
    _record("crash", context)
    os.kill(os.getpid(), signal.SIGKILL)
    return "unreachable"
