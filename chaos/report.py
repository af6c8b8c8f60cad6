"""A run's figures, for people."""

from collections import Counter
from collections.abc import Mapping

from chaos.checker import stories
from chaos.evidence import Evidence


def figures(evidence: Evidence) -> dict[str, str]:
    tasks = stories(evidence).values()
    deferrals = [event for story in tasks for event in story.events("task_deferred")]
    decisions = [reply for story in tasks for reply in story.replies["decision"]]
    counts = {
        "Seconds": evidence.run["seconds"],
        "Tool runs": len(evidence.effects),
        "Lease takeovers": sum(len(story.events("task_recovered")) for story in tasks),
        "Asked again, outcome unknown": sum("outcome_unknown" in event for event in deferrals),
        "Deadlines passed": sum(len(story.events("task_deferred_timeout")) for story in tasks),
        "Repeated requests": evidence.run["repeated_requests"],
        "Signed audit lines": len(evidence.audit),
        "Redis keys scanned": len(evidence.lifetimes),
    }
    return {
        "Gated calls": _tally(Counter(str(story.final_state) for story in tasks)),
        "Faults": _tally(evidence.run["faults"]),
        "Approvers' conduct": _tally(evidence.run["conduct"]),
        "Decisions by status": _tally(Counter(str(reply["status"]) for reply in decisions)),
        **{name: f"{count:,}" for name, count in counts.items()},
    }


def _tally(counts: Mapping[str, int]) -> str:
    parts = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))
    return f"{sum(counts.values()):,} ({parts})"
