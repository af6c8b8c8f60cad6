"""Each function puts one fault into Forge. The first six are of kinds that commit af29426 had."""

from unittest.mock import AsyncMock

from msgspec.structs import replace

from forge_api.services import decisions
from forge_shared.config.schema.security import DeferConfig
from forge_shared.domain import entitlement
from forge_shared.domain.entitlement import Entitlements
from forge_shared.store.redis import connection
from forge_shared.store.redis.scripts import Script
from forge_worker.turn.gate import Gate
from tests.authority import project


def trust_a_carried_vote(patches):
    """Any vote passes for an operator's, so an editor can approve their way into a higher tier."""
    carried = Entitlements.carried

    def trusting(self, ballots, *polls):
        return carried(self, [replace(ballot, reason="operator") for ballot in ballots], *polls)

    patches.setattr(Entitlements, "carried", trusting)


def take_any_decision_with_no_id(patches):
    patches.setattr(decisions, "_decided_all_before", AsyncMock(return_value=True))


def keep_the_first_approvers(patches):
    patches.setattr(DeferConfig, "current", lambda _, terms, *others: terms)


def start_under_an_old_policy(patches):
    _change_lua(patches, "clearance.policy ~= policy_stamp()", "false")


def take_two_credentials_for_two_people(patches):
    def is_same(one, other):
        return one.credential == other.credential

    patches.setattr(entitlement, "_is_same", is_same)


def let_an_agent_approve_for_its_person(patches):
    provider = project._provider

    def like_any_other(credential):
        written = provider(credential)
        written["settings"].pop("ask_only", None)
        return written

    patches.setattr(project, "_provider", like_any_other)


def never_spend_an_approval(patches):
    _change_lua(patches, " and not started_at", "")
    patches.setattr(Gate, "ask_again", Gate.resume)


def start_on_a_grant_that_has_ended(patches):
    _change_lua(patches, "is_repeat or not is_live_grant(id)", "is_repeat")


def forget_what_was_spent(patches):
    _change_lua(patches, "write('HINCRBY', total, 'sum', debit.amount)", "")
    _change_lua(patches, "call('HINCRBY', total, 'sum', '-' .. entry:match('^%d+'))", "")


def _change_lua(patches, old, new):
    load = connection.load_script
    assert old in load("engine/start").source

    def changed(name):
        script = load(name)
        # No script has this hash, so Redis is sent the source.
        return Script(script.source.replace(old, new), "0" * 40) if old in script.source else script

    patches.setattr(connection, "load_script", changed)


ALL = (
    trust_a_carried_vote,
    take_any_decision_with_no_id,
    keep_the_first_approvers,
    start_under_an_old_policy,
    take_two_credentials_for_two_people,
    let_an_agent_approve_for_its_person,
    never_spend_an_approval,
    start_on_a_grant_that_has_ended,
    forget_what_was_spent,
)
