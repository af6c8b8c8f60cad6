"""Redis replies as typed values."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from forge_shared.domain.consent import ConsentPrompt
from forge_shared.domain.deferrals import Ballot, Deferral, Ending, Question, Vote
from forge_shared.domain.entitlement import seat_of
from forge_shared.domain.freezes import Freeze
from forge_shared.store.redis.connection import StoreUnavailable
from forge_shared.text.durations import from_stored
from forge_shared.text.json_text import JsonObject, to_json
from forge_shared.text.redaction import with_values

T = TypeVar("T")

_question = msgspec.json.Decoder(Question, dec_hook=from_stored)
_ending = msgspec.json.Decoder(Ending)
_freeze = msgspec.json.Decoder(Freeze)
_vote = msgspec.json.Decoder(Vote)


class UnexpectedReply(Exception):
    def __init__(self, script: str, reply: object) -> None:
        super().__init__(f"{script}.lua replied {reply!r}, which its caller does not handle")


class Unreadable(StoreUnavailable):
    """Redis holds something that this release does not know. Another node may."""


def decoded(decoder: "msgspec.json.Decoder[T]", stored: str) -> T:
    try:
        return decoder.decode(stored)
    except msgspec.DecodeError as error:
        raise Unreadable(
            f"this node cannot read what is stored ({str(error)[:200]}); if a later release of "
            "Forge wrote it, upgrade this node"
        ) from None


def as_fields(flat: list[str]) -> dict[str, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def as_deferral(description: list[Any]) -> Deferral | None:
    """From the reply of `describe` in Lua."""
    if not description:
        return None
    deferral_id, flat, *rest = description
    return _deferral(deferral_id, as_fields(flat), *rest)


def from_news(news: str, deferral_id: str, stored: JsonObject) -> Deferral | None:
    """From `news_for_holder` in Lua, and the form in which the holder stored the deferral."""
    fields, votes = msgspec.json.decode(news)
    if fields["id"] != deferral_id:
        return None
    fields["args"] = stored["fields"]["args"]
    held, payload, now = stored["held"], stored.get("payload", ""), int(fields["settled_at"])
    return _deferral(deferral_id, fields, held, votes.values(), now, payload, "", "")


def _deferral(
    deferral_id: str,
    fields: dict[str, Any],
    question_text: str,
    votes: Iterable[str],
    now: int,
    payload: str,
    freeze: str,
    edit: str,
) -> Deferral:
    is_abridged = fields["args"] == fields.get("preview")
    question = decoded(_question, question_text)
    if payload:
        hidden, text = msgspec.json.decode(payload)
        args = hidden if isinstance(hidden, str) else with_values(fields["args"], hidden)
        question = replace(question, args=args, text=text)
    return Deferral(
        id=deferral_id,
        task_id=fields["task_id"],
        status=fields["status"],
        # Arguments with nothing to hide are stored once, in the public hash.
        question=question if question.args else replace(question, args=fields["args"]),
        shown_args=fields["args"],
        votes=tuple(sorted((_as_vote(vote, edit) for vote in votes), key=lambda vote: vote.at)),
        approver=fields["approver"],
        created_at=int(fields["created_at"]),
        deadline=int(fields["deadline"]),
        settled_at=int(fields["settled_at"]) if "settled_at" in fields else None,
        started_at=int(fields["started_at"]) if "started_at" in fields else None,
        outcome=fields.get("outcome"),
        read_at=now,
        revision=int(fields.get("revision", 0)),
        is_first="first" in fields,
        call_id=fields.get("call", ""),
        abridged_context=fields.get("preview_context", "") if is_abridged else "",
        freeze=as_freeze(freeze) if freeze else None,
        ending=decoded(_ending, fields.get("ending", "{}")),
        next_id=fields.get("next", ""),
    )


def _as_vote(stored: str, edit: str) -> Vote:
    vote = decoded(_vote, stored)
    if edit and vote.ballot.decision == "edit":
        return replace(vote, ballot=replace(vote.ballot, edited_args=edit))
    return vote


def as_freeze(stored: str) -> Freeze:
    return decoded(_freeze, stored)


def as_consent(consent_id: str, fields: dict[str, Any]) -> ConsentPrompt | None:
    if not fields:
        return None
    return ConsentPrompt(
        id=consent_id,
        subject=fields["subject"],
        server=fields["server"],
        url=fields["url"],
        status=fields["status"],
        deadline=int(fields["deadline"]),
        task_id=fields["task_id"],
    )


def vote_argument(ballot: Ballot, earlier: Iterable[Ballot] = ()) -> JsonObject:
    """For `cast_vote` in Lua."""
    return {
        "seat": seat_of(ballot.voter, earlier) or ballot.voter.key,
        "decision": ballot.decision,
        "approver": ballot.approver,
        "ballot": to_json(replace(ballot, edited_args="")),
        "event": to_json(ballot.audit_event),
    } | ({"edit": ballot.edited_args} if ballot.edited_args else {})
