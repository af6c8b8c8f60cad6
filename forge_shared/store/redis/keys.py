"""Every Redis key and channel, with its type and lifetime. Lua gets its names from here too."""

import re
from typing import Literal, get_args

from arq.constants import job_key_prefix, retry_key_prefix

FORMAT_VERSION = 2
OLDER_FORMATS = ("1", "1 to 2")
"""What a node migrates by itself. The second marks a migration that has begun."""

# One for the whole agent.
Single = Literal[
    "format",  # string, kept: the FORMAT_VERSION that wrote this data
    "pending",  # sorted set, public: pending deferral ids by deadline
    "settled",  # sorted set, trimmed to the retention: settled deferral ids by time
    "events",  # stream, public, capped: every change of a task's state
    "queue",  # sorted set: arq's queue; a job's score is its next timer, or -1 while it is in line
    "wake",  # list, capped: tokens that end the wait of an idle worker
    "changed",  # channel: "<state> <task id>" after each change; "due <key>" for an outbox
    "counters",  # hash, kept: fleet-wide totals for the metrics
    "members",  # hash, expires: the processes that are alive
    "lost",  # hash, expires, capped: the processes that fell silent without leaving
    "trend",  # hash, expires: the queue's and the pending calls' numbers, by minute
    "roster",  # string, kept: where format 1 had its members. It stops a node of that format
    "policy",  # hash, kept: the policy in force, with its version and who applied it
    "policy-digests",  # hash, kept: for each policy's digest, its latest version
    "calls",  # sorted set, trimmed to the retention: call record ids by time
    "grants",  # sorted set, trimmed: the ids of live grants by their end
    "agent-tokens",  # sorted set, expires: the ids of live agent tokens by their end
    "aside",  # set: the tasks that a worker has left for another
    "freezes",  # hash, kept: the freezes that stand, by scope
    "frozen",  # sorted set: the tasks that a freeze holds, by the `lifted-at` of their last check
    "lifted-at",  # string, kept: when a freeze was last lifted
    "running",  # hash: for each task with a started mark, when it started and the tool
    "history",  # hash, kept: the count of decisions and starts, nodes' marks, the last recovery
    "doubted",  # list, emptied by a recovery: the tasks that it has yet to look at
    "catalog",  # string, kept: the tools that workers offer
    "catalog-notes",  # string, kept: MCP servers' instructions, and a digest of each list
    "audit-raw",  # stream, emptied by sealing: audit events as the scripts wrote them
    "audit-chain",  # stream, trimmed behind the slowest sink: sealed audit lines
    "audit-state",  # hash, kept: the chain's head and size, and each sink's position
]

# One for each id, which always comes last. "With the task" means kept while the task is active
# and for the retention after it ends.
PerId = Literal[
    "task",  # hash, public, with the task: state, times and the lease
    "updates",  # list, with the task: what the caller sees, in order
    "transcript",  # list, with the task: what a worker resumes from
    "tasks",  # sorted set for a state, public, trimmed: task ids by last change
    "open",  # sorted set for an owner: their active task ids by last change
    "ended",  # sorted set for an owner, trimmed: their ended task ids by last change
    "line",  # sorted set for new or resumed, and an owner: their tasks that wait for a slot
    "lines",  # sorted set for new or resumed: the owners who have such a line, the next one first
    "served",  # string for a line, expires: its place among the lines since it last got a slot
    "deferral",  # hash, public, kept for the retention after its step ends
    "held",  # string, with the deferral: its question, with its terms
    "payload",  # string, with the deferral: its text and its redacted values, if it is large
    "edit",  # string for a superseded deferral, until the next is asked: the edited arguments
    "call",  # hash, kept for the retention after the call ends: its record
    "grant",  # hash, until it ends: a grant and how often it was used
    "granted",  # sorted set for a scope and a key, expires: the ids of its grants by their end
    "grants-of",  # sorted set for a requester or a giver, expires: the same
    "in-doubt",  # string for a requester and a call, expires: its last outcome is unknown
    "debits",  # sorted set for a budget's account, expires: each amount, by time
    "spent",  # hash for a budget's account, expires: the sum of its debits
    "calls-of",  # sorted set for an owner or an approver, trimmed: call record ids by time
    "policy-file",  # string for a host and a path, expires: the policy that its file last had
    "votes",  # hash, with the deferral: each person's decision
    "awaiting",  # sorted set for an email or a group: pending deferral ids by deadline
    "concerned",  # sorted set for an email or a group, trimmed: settled deferral ids by time
    "claimable",  # hash for a task, until its step ends: the call that its caller may claim
    "consent",  # hash, kept for the retention after it is settled: a consent prompt
    "consenters",  # set for a consent prompt: the tasks that wait on it
    "open-consent",  # string for a user and a server, expires: their pending prompt's id
    "refused-token",  # string for a digest, expires: a platform's token that a server refused
    "oauth",  # string, encrypted, expires: an OAuth token, client, link or flow in progress
    "chat",  # expires: a channel adapter's state, such as a posted message or a cursor
    "delivery",  # hash for a deferral or a prompt, expires: how telling each target went
    "session",  # expires: a sign-in to the inbox
    "agent-token",  # hash, until it ends: an agent token's digest, person and last use
    "agent-tokens-of",  # sorted set for a person, expires: their tokens' ids by their end
    "a2a",  # expires: a standard A2A task's context and push settings
    "gateway",  # string, expires: a request to the MCP gateway that its client has withdrawn
    "result",  # hash for a task and its text, expires: the whole result for a gateway client
    "progress",  # list for a task, capped, expires: its tool's progress, for a gateway client
    "mcp-session",  # string for a conversation and an MCP server, expires: their session
    "mcp-sessions",  # sorted set for an MCP server, expires: its sessions, by when they fall idle
    "answer",  # string, expires: the first answer to an Idempotency-Key
    "operation",  # string, expires: the last reply in one of a process's retry slots
    "due",  # sorted set for an adapter, emptied by delivery: its outbox, by each entry's next try
    "lease",  # string, expires: who is doing one piece of background work
    "rate",  # string, expires: one caller's rate limit bucket
    "worker",  # channel for a worker: "<state> <task id>" when a task that it holds changes, and
    # on a second line any decision
]


class Keys:
    def __init__(self, agent_id: str) -> None:
        self.prefix = f"forge:{agent_id}:"

    def single(self, name: Single) -> str:
        return self.prefix + name

    def of(self, name: PerId, id_: str) -> str:
        return f"{self.prefix}{name}:{id_}"

    def job_id(self, task_id: str) -> str:
        """arq's job keys are shared by all agents, so a job's id starts with the prefix."""
        return self.prefix + task_id


def lua_names(script: str) -> str:
    """Lua that defines `key.<name>` and `key.<name>(id)`, given a local `prefix`."""
    entries: dict[str, str] = {name: f"prefix .. '{name}'" for name in get_args(Single)}
    starts = {name: f"prefix .. '{name}:'" for name in get_args(PerId)} | {
        "job_id": "prefix",
        "job": f"'{job_key_prefix}' .. prefix",
        "job_tries": f"'{retry_key_prefix}' .. prefix",
    }
    entries |= {name: f"function(id) return {start} .. id end" for name, start in starts.items()}
    # Redis builds this table on every run, so it holds only the names that the script uses.
    used = set(re.findall(r"\bkey\.(\w+)", script))
    named = ((name.replace("-", "_"), value) for name, value in entries.items())
    return "local key = {" + ", ".join(f"{k} = {v}" for k, v in named if k in used) + "}"
