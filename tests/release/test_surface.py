"""Today's code offers all that the release did, and needs nothing more from its users."""

import pytest

from tests.release import surface
from tests.release.fixtures import PREFIX, SURFACE
from tests.support.calls import call_of, paused, send


def breaks(released, today):
    found = [f"{name} is gone" for name in released if name not in today]
    for name in released.keys() & today.keys():
        was, now = released[name], today[name]
        found += [f"{name} lost {it}" for it in was["offers"] if it not in now["offers"]]
        found += [f"{name} now needs {it}" for it in now["needs"] if it not in was["needs"]]
    return found


@pytest.fixture(scope="module")
def node(slow):
    return surface.of_a_node()


@pytest.mark.parametrize("part", ["commands", "config", "routes"])
def test_a_node_keeps_its(node, part):
    assert breaks(SURFACE[part], node[part]) == []


def test_documented_variables_are_still_in_the_manual_and_the_source():
    assert breaks(SURFACE["variables"], surface.variables()) == []


def test_documented_python_names_import_and_take_the_same_arguments():
    today = {}
    for name in SURFACE["python"]:
        if not name.endswith("()"):
            today |= surface.python_name(name)
    # The docs only point to it, and its arguments exist only inside a node.
    today["forge_api.decisions.decide"] = surface.entry()
    assert breaks(SURFACE["python"], today) == []


async def test_metrics_keep_their_names_and_labels(api):
    assert breaks(SURFACE["metrics"], surface.metrics((await api.get("/metrics")).text)) == []


async def test_documented_redis_keys_hold_old_and_new_calls(api, redis, upgrade):
    assert breaks(SURFACE["redis_keys"], surface.redis_keys()) == []
    new = await paused(api, await send(api, call_of("refund", amount=9)))
    old = upgrade.before["/tasks/redacted"]["metadata"]["deferral"]
    for deferral in (new, old):
        task, stored = f"task:{deferral['task_id']}", f"deferral:{deferral['id']}"
        assert redis.hget(PREFIX + task, "deferral_id") == deferral["id"]
        assert redis.hget(PREFIX + stored, "tool") == "refund"
        assert "4242" not in redis.hget(PREFIX + stored, "args")
        found = {
            "hash task:<id>": redis.hkeys(PREFIX + task),
            "hash deferral:<id>": redis.hkeys(PREFIX + stored),
            "stream events": redis.xrevrange(PREFIX + "events", count=1)[0][1],
            "zset pending": [],
            "zset tasks:<state>": [],
        }
        today = {key: surface.entry(fields) for key, fields in found.items()}
        assert breaks(SURFACE["redis_keys"], today) == []
    assert redis.zscore(PREFIX + "pending", new["id"])
    assert redis.zscore(PREFIX + "tasks:deferred", new["task_id"])
    assert redis.zscore(PREFIX + "tasks:completed", "completed")
