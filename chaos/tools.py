"""The gated tool. It is copied beside forge.yaml, and keeps its own record of every run."""

import json
import time
from pathlib import Path

from forge_worker import ToolContext

EFFECTS = Path(__file__).with_name("effects.jsonl")


def pay(context: ToolContext, amount: int, memo: str, work_ms: int) -> str:
    """Record the effect, then take long enough for a fault to land before the result is stored."""
    args = {"amount": amount, "memo": memo, "work_ms": work_ms}
    with EFFECTS.open("ab", buffering=0) as effects:
        effects.write(json.dumps({"task": context.task_id, "args": args}).encode() + b"\n")
    time.sleep(work_ms / 1000)
    return f"paid {amount}"
