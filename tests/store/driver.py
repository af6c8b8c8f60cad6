"""The store as API nodes and workers use it, with no process around it."""

import json
import secrets

from forge_shared.config.schema.root import Config, WorkerConfig
from forge_shared.domain.audit_events import AuditEvent
from forge_shared.domain.consent import pair_id
from forge_shared.domain.deferrals import Ballot, Question, digest_of
from forge_shared.domain.identity import Identity
from forge_shared.domain.messages import Message, Part
from forge_shared.domain.rules import Rule
from forge_shared.domain.tasks import UpdateDetail
from forge_shared.domain.transcript import Inbound
from forge_shared.store.engine.consents import ConsentStore
from forge_shared.store.engine.deferrals import Changed, DeferralStore
from forge_shared.store.engine.leases import Clearance
from forge_shared.store.engine.queue import Queue
from forge_shared.store.engine.runner import Idempotency, NotFound, ScriptRunner
from forge_shared.store.engine.tasks import Submission, TaskStore
from forge_shared.store.redis.connection import Connection
from forge_shared.text.durations import Duration
from forge_shared.text.json_text import to_json

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
CALLER = Identity(provider="test", email="cal@corp.example")
LEASE = WorkerConfig().lease
ARGS, OTHER_ARGS = '{"amount":1}', '{"amount":2}'
READ_WHOLE = {
    "string": ("GET",),
    "hash": ("HGETALL",),
    "set": ("SMEMBERS",),
    "list": ("LRANGE", 0, -1),
    "zset": ("ZRANGE", 0, -1, "WITHSCORES"),
    "stream": ("XRANGE", "-", "+"),
}


class Driver:
    """One process's connection. Two drivers with one `agent_id` are two members of a fleet."""

    def __init__(self, url, agent_id, *, lease=LEASE, **options):
        self.url, self.agent_id = url, agent_id
        self.connection = Connection(url, agent_id, **options)
        self.keys, self.redis = self.connection.keys, self.connection.redis
        self.config = Config(agent_id=agent_id, version="1.0.0", worker=WorkerConfig(lease=lease))
        runner = ScriptRunner(self.connection, self.config)
        self.tasks, self.deferrals = TaskStore(runner), DeferralStore(runner)
        self.consents, self.queue = ConsentStore(runner), Queue(runner)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.connection.close()

    async def submit(self, task_id="t", text="go", key=None, caller=CALLER):
        message = Message("user", (Part("text", text=text),))
        return await self.tasks.submit(
            Submission(
                task_id=task_id,
                inbound=Inbound(message, caller),
                shown=message,
                correlation_id=secrets.token_hex(4),
                idempotency=Idempotency.of(key, scope="send", request=[task_id, text]),
            )
        )

    async def take(self, count=10, *, begins=True):
        """As a worker does, it notes a try for each job that it `begins`."""
        leases = (await self.queue.take(count)).leases
        for lease in leases if begins else ():
            await self.redis.set(f"arq:retry:{self.keys.job_id(lease.task_id)}", 1)
        for lease in leases:
            await lease.load()
        return leases

    async def working(self, task_id="t"):
        await self.submit(task_id)
        return next(lease for lease in await self.take() if lease.task_id == task_id)

    async def pause(self, lease, args=ARGS, *, hold=True, timeout_ms=HOUR, **terms):
        terms = Rule(name="pay", timeout=Duration(milliseconds=timeout_ms), **terms)
        question = Question(kind="tool_call", terms=terms, requester=CALLER, tool="pay", args=args)
        return (await lease.pause(question, "", hold=hold)).deferral_id

    async def decide(self, deferral_id, decision="approve", who="ann", key=None):
        voter = Identity(provider="test", email=f"{who}@corp.example")
        ballot = Ballot(decision=decision, voter=voter, approver=who, via="api")
        idempotency = Idempotency.of(key, scope=who, request=[deferral_id, decision])
        while seen := await self.deferrals.read(deferral_id):
            if (outcome := await self.deferrals.decide(seen, ballot, "", idempotency)) != Changed():
                return outcome
        return await self.deferrals.earlier_answer(idempotency) if idempotency else NotFound()

    async def start(self, lease, args=ARGS, **differently):
        event = AuditEvent("tool_exec", {"phase": "start"})
        await lease.mark_started(
            await self.clearance(lease, args, **differently), event, UpdateDetail()
        )

    async def clearance(self, lease, args, **differently):
        """On an approval if the step has asked for one, as a worker's would be."""
        asked = await self.redis.hexists(self.keys.of("task", lease.task_id), "waits")
        authority = "approval" if asked and not lease._unsaved.outcome else "policy"
        given = {"tool": "pay", "digest": digest_of(args), "authority": authority, "policy": ""}
        return Clearance(**given | differently)

    async def await_claim(self, lease, args=ARGS):
        what = {"args": args, "clearance": to_json(await self.clearance(lease, args))}
        await lease.await_prerequisite("claim", UpdateDetail(), HOUR, tool="pay", **what)

    async def await_consent(self, lease):
        await lease.await_prerequisite(
            "consent",
            UpdateDetail(),
            HOUR,
            tool="pay",
            pair=pair_id(CALLER.key, "crm"),
            subject=CALLER.key,
            server="crm",
            consent_id=f"c_{secrets.token_hex(4)}",
            url="",
            event='{"event":"mcp_auth_required"}',
        )

    async def resolve_consent(self, action):
        return await self.consents.resolve(CALLER.key, "crm", action)

    async def claim_call(self, task_id="t", *, caller_runs_it=True, args=None):
        if args is None:
            task = await self.tasks.read(task_id, since=None)
            args = task.claimable_args if task else ""
        return await self.tasks.claim_call(
            task_id, owner=CALLER.key, caller_runs_it=caller_runs_it, args=args
        )

    async def cancel(self, task_id="t"):
        return await self.tasks.cancel(task_id, owner=None, reason="test")

    async def state(self, task_id="t"):
        return await self.redis.hget(self.keys.of("task", task_id), "state")

    async def states_seen(self, task_id="t"):
        events = await self.redis.xrange(self.keys.single("events"))
        return [event["state"] for _, event in events if event["task_id"] == task_id]

    async def audited(self):
        entries = await self.redis.xrange(self.keys.single("audit-raw"))
        return [json.loads(entry["event"])["event"] for _, entry in entries]

    async def lifetimes(self):
        """Each of the agent's keys, with -1 if it never expires."""
        names = await self.redis.keys(f"*{self.keys.prefix}*")
        return dict(zip(names, await self._each(("PTTL", name) for name in names), strict=True))

    async def contents(self):
        """Everything stored, but for the replies that are kept for retries."""
        names = [name for name in await self.lifetimes() if ":operation:" not in name]
        reads = [READ_WHOLE[kind] for kind in await self._each(("TYPE", name) for name in names)]
        commands = ((read[0], name, *read[1:]) for name, read in zip(names, reads, strict=True))
        return dict(zip(names, await self._each(commands), strict=True))

    async def _each(self, commands):
        pipeline = self.redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return await pipeline.execute()
