"""What a send has in common over REST and JSON-RPC."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct
from starlette.requests import Request

from forge_api.core.node import caller_of, node_of, origin_of
from forge_api.core.requests import idempotency_key, prefers_async
from forge_api.services import tasks
from forge_api.services.inbound import parse_message
from forge_api.services.watching import until_turn_ends
from forge_shared.domain.tasks import ENDED, PAUSED, Task, TaskState
from forge_shared.store.engine.tasks import Accepted


class SendParams(Struct):
    id: str | None = None
    message: Any = None


async def accept(
    request: Request, params: SendParams, awaited: Collection[TaskState] = ()
) -> Accepted:
    return await tasks.send(
        node_of(request),
        origin_of(request),
        params.id,
        parse_message(params.message),
        via="jsonrpc" if request.scope["path"] == "/" else "rest",
        idempotency_key=idempotency_key(request),
        awaited=awaited,
    )


async def send_and_wait(
    request: Request, params: SendParams, *, until_paused: bool = False
) -> tuple[Task, dict[str, str]]:
    """The task once its turn has ended, unless the caller prefers not to wait; and headers."""
    node, caller = node_of(request), caller_of(request)
    if prefers_async(request) and not until_paused:
        accepted = await accept(request, params)
        task = accepted.created or await tasks.read(node, caller, accepted.task_id)
        return task, {"Preference-Applied": "respond-async"}
    states = ENDED | PAUSED if until_paused else ENDED
    accepted = await accept(request, params, states)
    task = await until_turn_ends(
        node, caller, accepted.task_id, accepted.turn, request.is_disconnected, states
    )
    return task, _cost_headers(task, accepted.turn) if task.state in ENDED else {}


def _cost_headers(task: Task, turn: int) -> dict[str, str]:
    last = task.updates[-1]
    headers = {"X-Forge-Duration-Ms": str(last.at - task.updates[turn].at)}
    if usage := last.detail.usage:
        headers |= {
            "X-Forge-Tokens-In": str(usage.input_tokens),
            "X-Forge-Tokens-Out": str(usage.output_tokens),
            "X-Forge-Model": header_text(usage.model),
            "X-Forge-Provider": usage.provider,
        }
    return headers


def header_text(text: str) -> str:
    """Safe as a header's value, or between quotes inside one."""
    return "".join(c if " " <= c <= "~" and c not in '"\\' else "?" for c in text).strip()
