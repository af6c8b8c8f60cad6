import pytest

from forge_worker.policy.verdicts import Cleared, StepUpRequired
from tests.policy.subjects import ANA, call, with_acr

LEVELS = ["password", "mfa", "key"]


def step_up(hierarchy):
    return {"enabled": True, "tools": {"refund": "mfa"}, "acr_hierarchy": hierarchy}


@pytest.mark.parametrize(("hierarchy", "acr"), [(LEVELS, "mfa"), (LEVELS, "key"), ([], "mfa")])
async def test_a_strong_enough_acr_passes(policy_for, hierarchy, acr):
    policy = policy_for(step_up=step_up(hierarchy))
    assert isinstance(await policy.evaluate(call(caller=with_acr(acr))), Cleared)
    assert policy.events == []


@pytest.mark.parametrize(("hierarchy", "acr"), [(LEVELS, "password"), (LEVELS, "x"), ([], "key")])
async def test_a_weak_acr_is_challenged_before_anyone_is_asked(policy_for, hierarchy, acr):
    policy = policy_for(step_up=step_up(hierarchy), rules={"refund": {}})
    reason = f'presented acr "{acr}" does not satisfy required "mfa"'
    verdict = await policy.evaluate(call(caller=with_acr(acr)))
    assert verdict == StepUpRequired("refund", "mfa", reason)
    fields = {"tool": "refund", "required_acr": "mfa", "reason": reason, "presented_acr": acr}
    assert policy.audited == [("auth_step_up_required", fields)]


@pytest.mark.parametrize("caller", [ANA, with_acr(["mfa"]), with_acr(2)])
async def test_the_recheck_challenges_a_caller_with_no_acr_string(policy_for, caller):
    verdict = await policy_for(step_up=step_up(LEVELS)).recheck(call(caller=caller))
    assert verdict == StepUpRequired("refund", "mfa", "no acr claim presented")
