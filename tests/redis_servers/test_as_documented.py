"""A whole fleet on a server that is set up by following docs/redis.md."""

import json
import re

import pytest
import redis

from tests.redis_servers.setups import PAGE, run_documented, tls_options, tls_query
from tests.support.calls import approve, audit_trail, call_of, ended, paused, send, status_text

CARD = "4111-1111"


async def test_a_fleet_over_mutual_tls_and_a_dashboard_with_the_documented_users(
    each_program, start_server, start_fleet, certificates
):
    settings = re.search(r"```conf\n(.*?)```", PAGE, re.S)[1].splitlines()
    options = [word for line in settings for word in f"--{line}".split()]
    server = start_server(
        *options, *tls_options(certificates), program=each_program, port_option="--tls-port"
    )
    run_documented("SETUSER forge", server)
    run_documented("SETUSER dashboard", server)
    fleet = start_fleet(f"rediss://forge:working@127.0.0.1:{server.port}?{tls_query(certificates)}")
    async with fleet.client() as api:
        await send(api, call_of("refund", amount=1, card=CARD), "done")
        await approve(api, "done")
        assert status_text(await ended(api, "done")) == "refunded 1 EUR"
        assert await audit_trail(api, "done", "task_deferred_decision")
        await send(api, call_of("refund", amount=2, card=CARD), "waiting")
        deferral = await paused(api, "waiting")
        for path in ("/tasks", "/deferrals", "/metrics"):
            assert (await api.get(path)).status_code == 200
    assert server.client.acl_log() == []
    assert not any("Redis" in member.log() for member in fleet.members)

    printed = run_documented("ZCARD", server).splitlines()
    assert printed[:3] == ["1", "waiting", "refund"]
    assert json.loads(printed[3]) == {"amount": 2, "currency": "EUR", "card": "[REDACTED]"}
    assert printed[4:8] == ["working 0", "deferred 1", "completed 1", "failed 0"]
    assert printed[9:] == ["task_id", "waiting", "state", "deferred", "deferral_id", deferral["id"]]

    login = {"username": "dashboard", "password": "looking", "decode_responses": True}
    with redis.Redis.from_url(server.url, **login) as dashboard:
        ids = {"task:<id>": "waiting", "deferral:<id>": deferral["id"], "tasks:<state>": "deferred"}
        check_the_schema_table(server.client, dashboard, ids)
        check_the_dashboards_limits(server.client, dashboard)


def read(client, kind, name):
    if kind == "hash":
        return client.hgetall(name)
    return client.xrange(name)[0][1] if kind == "stream" else client.zrange(name, 0, -1)


def check_the_schema_table(admin, dashboard, ids):
    rows = re.findall(r"^\| `(\S+)` \| (hash|zset|stream) \| (.*) \|$", PAGE, re.M)
    assert len(rows) == 5
    for pattern, kind, holds in rows:
        name = "forge:my-agent:" + re.sub("<.*>", ids.get(pattern, ""), pattern)
        assert admin.type(name) == kind
        assert (found := read(dashboard, kind, name))
        assert set(re.findall(r"`(\w+)`", holds)) <= set(found)


def check_the_dashboards_limits(admin, dashboard):
    public = re.compile(r"forge:my-agent:(task:.*|tasks:.*|deferral:.*|pending|events)")
    names = admin.keys()
    assert any(":held:" in name and CARD in admin.get(name) for name in names)
    for name in names:
        if public.fullmatch(name):
            assert CARD not in str(read(dashboard, admin.type(name), name))
        else:
            with pytest.raises(redis.exceptions.NoPermissionError):
                dashboard.hgetall(name)
    for command in ("DEL forge:my-agent:pending", "EVAL return 0", "PUBLISH c m", "SCAN 0"):
        with pytest.raises(redis.exceptions.NoPermissionError):
            dashboard.execute_command(*command.split())
