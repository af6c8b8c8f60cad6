"""Callers and approvers. Each repeats a request until it has an answer, and writes that down."""

import asyncio
import json
import random
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import aiohttp

Json = dict[str, Any]

ENDED = ("completed", "failed", "canceled")
# What the approvers do about a deferral, and how often.
CONDUCT = {"approve": 50, "duplicate": 12, "conflict": 12, "reject": 8, "edit": 8, "cancel": 10}
MEMOS = ("rent", "", 'a "quoted"\nline', "naïve ☃ 𝄞", "[]")
HURRIED_SHARE = 0.06
REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=10)
RETRY_PAUSE_S = 0.1


class Callers:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        urls: Callable[[], list[str]],
        seed: int,
        replies: IO[str],
    ) -> None:
        self.begun = 0
        self.finished = 0
        self.conduct: Counter[str] = Counter()
        self.repeats = 0
        self._session = session
        self._urls = urls
        self._seed = seed
        self._replies = replies
        self._routing = random.Random(seed)

    async def keep_calling(self, is_enough: Callable[[], bool]) -> None:
        while not is_enough():
            self.begun += 1
            await self._call(f"call-{self.begun}")
            self.finished += 1

    async def note_final_states(self) -> None:
        cursor: str | None = ""
        while cursor is not None:
            _, page = await self._request("GET", "/tasks", params={"limit": 500, "cursor": cursor})
            for task in page["tasks"]:
                self._note("final", task["id"], state=task["status"]["state"])
            cursor = page["next"]

    async def _call(self, task_id: str) -> None:
        dice = random.Random(f"{self._seed} {task_id}")
        args = {
            "amount": dice.choice([dice.randrange(10_000), 2**60 + dice.randrange(10_000)]),
            "memo": dice.choice(MEMOS),
            "work_ms": dice.choice([0, 0, 20, 300]),
        }
        tool = "pay_hurried" if dice.random() < HURRIED_SHARE else "pay"
        part = {"kind": "data", "data": {"tool": tool, "args": args}}
        status, _ = await self._request(
            "POST",
            "/tasks/send",
            json={"task": {"id": task_id, "message": {"role": "user", "parts": [part]}}},
            headers={"Prefer": "respond-async", "Idempotency-Key": task_id},
        )
        self._note("send", task_id, status=status, args=args)
        answered = set()
        while True:
            status, task = await self._request("GET", f"/tasks/{task_id}", params={"wait": 5})
            if status != 200 or task["status"]["state"] in ENDED:
                break
            deferral = task["metadata"].get("deferral")
            if deferral and deferral["id"] not in answered:
                answered.add(deferral["id"])
                await self._answer(task_id, deferral, dice)
            else:
                await asyncio.sleep(RETRY_PAUSE_S)
        if status == 200:
            error = task["metadata"].get("error", {}).get("code")
            self._note("end", task_id, status=status, state=task["status"]["state"], error=error)
        else:
            self._note("end", task_id, status=status, state=None, error=None)

    async def _answer(self, task_id: str, deferral: Json, dice: random.Random) -> None:
        (conduct,) = dice.choices(list(CONDUCT), list(CONDUCT.values()))
        self.conduct[conduct] += 1
        # Some answers come within the worker's hold, some after it, and some at a deadline.
        await asyncio.sleep(dice.choice([0, 0, 0.05, 0.6]) * dice.random())

        async def decide(who: str, verdict: str, args: Json | None = None) -> None:
            await self._decide(task_id, deferral, who, verdict, args)

        match conduct:
            case "approve" | "reject":
                await decide("ann", conduct)
            case "duplicate":
                await asyncio.gather(*(decide(who, "approve") for who in ("ann", "ann", "bob")))
            case "conflict":
                verdicts = dice.sample(["approve", "reject"], 2)
                await asyncio.gather(*map(decide, ("ann", "bob"), verdicts))
            case "edit":
                edited = deferral["args"] | {"amount": deferral["args"]["amount"] + 1}
                await decide("ann", "approve", edited)
            case "cancel":
                delay = dice.choice([0, 0.2]) * dice.random()
                await asyncio.gather(self._cancel(task_id, delay), decide("ann", "approve"))

    async def _decide(
        self, task_id: str, deferral: Json, who: str, verdict: str, edited: Json | None
    ) -> None:
        body = {"decision": verdict, "deferral_id": deferral["id"], "approver": who, "args": edited}
        status, _ = await self._request(
            "POST",
            f"/tasks/{task_id}/decisions",
            json=body,
            headers={"Idempotency-Key": f"{deferral['id']} {who}"},
        )
        self._note(
            "decision",
            task_id,
            status=status,
            deferral=deferral["id"],
            verdict="edit" if edited else verdict,
            approver=who,
            args=edited or deferral["args"],
        )

    async def _cancel(self, task_id: str, delay_s: float) -> None:
        await asyncio.sleep(delay_s)
        status, task = await self._request("POST", f"/tasks/{task_id}/cancel")
        self._note(
            "cancel", task_id, status=status, state=status == 200 and task["status"]["state"]
        )

    async def _request(self, method: str, path: str, **options: Any) -> tuple[int, Json]:
        """Try random nodes until one gives an answer other than "come back later"."""
        while True:
            url = self._routing.choice(self._urls()) + path
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self._session.request(
                    method, url, timeout=REQUEST_TIMEOUT, **options
                ) as response:
                    if response.status not in (429, 503):
                        return response.status, await response.json() if response.ok else {}
            self.repeats += 1
            await asyncio.sleep(RETRY_PAUSE_S)

    def _note(self, kind: str, task_id: str, **facts: object) -> None:
        self._replies.write(json.dumps({"kind": kind, "task": task_id, **facts}) + "\n")
