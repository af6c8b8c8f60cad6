import os
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import redis

from forge_cli.local.embedded_redis import embedded_redis
from forge_shared.config.settings import ConfigError

OWNER = """
import pathlib, sys
from forge_cli.local.embedded_redis import embedded_redis
with embedded_redis(pathlib.Path(sys.argv[1])) as server:
    print(server.url, flush=True)
    sys.stdin.read()
"""
FORGE_WITHOUT_LUA = """
import runpy, sys
sys.modules["lupa"] = None
runpy.run_module("forge_cli", run_name="__main__")
"""


@pytest.fixture(params=["real", "memory"])
def server(request, tmp_path, monkeypatch):
    if request.param == "real":
        monkeypatch.setenv("PATH", str(Path(request.getfixturevalue("real_redis")).parent))
    else:
        request.getfixturevalue("lua")
        monkeypatch.setenv("PATH", str(tmp_path))
    with embedded_redis(tmp_path / ("a long näme " * 10)) as started:
        assert started.durable == (request.param == "real")
        yield started


def test_it_serves_all_that_the_store_needs(server):
    client, listener = (redis.Redis.from_url(server.url, socket_timeout=10) for _ in range(2))
    large = os.urandom(3_000_000)
    client.set("large", large)
    assert client.get("large") == large
    with pytest.raises(redis.exceptions.NoScriptError):
        client.evalsha("0" * 40, 0)

    blocked = listener.connection_pool.get_connection()
    blocked.send_command("BLPOP", "wake", 10)
    bell = listener.pubsub()
    bell.subscribe("bell")
    assert bell.get_message(timeout=10)["type"] == "subscribe"
    client.eval(
        """local word = cjson.decode(ARGV[1]).word
        redis.call('XADD', 'events', '*', 'word', word)
        redis.call('RPUSH', 'wake', word)
        redis.call('PUBLISH', 'bell', word)""",
        0,
        '{"word": "go"}',
    )
    assert blocked.read_response() == [b"wake", b"go"]
    assert bell.get_message(timeout=10)["data"] == b"go"
    assert client.xrange("events")[0][1] == {b"word": b"go"}


def test_a_client_that_left_while_blocked_takes_no_item(server):
    client, leaver = (redis.Redis.from_url(server.url) for _ in range(2))
    blocked = leaver.connection_pool.get_connection()
    blocked.send_command("BLPOP", "wake", 0)
    blocked.disconnect()
    while len(client.client_list()) > 1:
        pass
    client.rpush("wake", "job")
    assert client.blpop(["wake"], 1) == (b"wake", b"job")


def test_only_this_user_can_reach_it(server):
    socket_path = Path(redis.connection.parse_url(server.url)["path"])
    assert stat.S_IMODE(socket_path.parent.stat().st_mode) == 0o700


def test_a_second_owner_of_the_folder_is_refused(tmp_path):
    with embedded_redis(tmp_path) as first:
        with pytest.raises(ConfigError, match="another Forge process"), embedded_redis(tmp_path):
            pass
        assert redis.Redis.from_url(first.url).ping()


def test_a_killed_owners_server_is_replaced_with_its_data(tmp_path, real_redis, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(real_redis).parent))
    command = [sys.executable, "-c", OWNER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        client = redis.Redis.from_url(owner.stdout.readline().decode().strip())
        client.set("kept", "yes")
        orphan = psutil.Process(client.info()["process_id"])
        assert os.getpgid(orphan.pid) != os.getpgid(owner.pid), "Ctrl-C would reach it"
        owner.kill()

    with embedded_redis(tmp_path) as server:
        client = redis.Redis.from_url(server.url)
        assert client.get("kept") == b"yes"
        assert client.info()["process_id"] != orphan.pid
        assert client.config_get("appendfsync") == {"appendfsync": "always"}
        assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE


def test_a_server_that_cannot_start_says_why(tmp_path, real_redis, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(real_redis).parent))
    (tmp_path / "appendonly.aof").write_text("not a log")
    with pytest.raises(ConfigError, match=r"did not start.*append only"), embedded_redis(tmp_path):
        pass


@pytest.mark.parametrize("words", [["demo"], ["run", "--port", "0"]])
def test_with_no_server_and_no_lua_it_says_what_to_install(words, tmp_path):
    (tmp_path / "forge.yaml").write_text("{agent_id: bare, version: 0.1.0}")
    command = [sys.executable, "-c", FORGE_WITHOUT_LUA, *words]
    env = {"PATH": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    for advice in ("apt install redis-server", "brew install valkey", "forge[lua]"):
        assert advice in done.stderr


def test_a_real_server_needs_no_lua(tmp_path, real_redis, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(real_redis).parent))
    monkeypatch.setitem(sys.modules, "lupa", None)
    with embedded_redis(tmp_path) as server:
        assert redis.Redis.from_url(server.url).eval("return 1", 0) == 1
