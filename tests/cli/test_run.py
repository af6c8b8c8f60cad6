"""`forge run` as a real process, with the client commands against it."""

import asyncio
import json
import os
import pty
import shlex
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from forge_cli.client.api import connect
from forge_cli.commands.servers import API_READY, WORKER_READY
from forge_cli.local.fleet import Member
from tests.support.waiting import wait_until

ANA_TOKEN = "the-token-of-ana-0123456789"
ANA = {"token": ANA_TOKEN, "identity": {"email": "ana@corp.com"}}
RULES = {
    "pay": {"to": "ops", "editable": True},
    "wire": {"approvers": ["ana@corp.com"], "editable": True},
}
CONFIG = {
    "agent_id": "cli",
    "version": "0.1.0",
    "tools": [{"name": name, "python": f"tools:{name}"} for name in ("pay", "wire", "linger")],
    "auth": {"providers": [{"type": "static_token", "settings": ANA}]},
    "security": {"defer": {"enabled": True, "tools": RULES}},
}
TOOLS = """
import pathlib, time

def pay(amount: int) -> str:
    "Pay."
    return f"paid {amount}"

wire = pay

def linger(name: str) -> str:
    "Run until told to end."
    here = pathlib.Path(__file__).parent
    (here / f"{name}.started").touch()
    while not (here / f"{name}.end").exists():
        time.sleep(0.01)
    return "ended"
"""
FORGE = [sys.executable, "-m", "forge_cli"]
PAY = ["send", "--tool", "pay", "--args", '{"amount": 5}']


@contextmanager
def forge_run(folder):
    (folder / "forge.yaml").write_text(json.dumps(CONFIG))
    (folder / "tools.py").write_text(TOOLS)
    process = Member("run", ["run", "--port", "0"], folder, os.environ)
    try:
        process.announced(API_READY)
        process.announced(WORKER_READY)
        yield process
    finally:
        process.terminate()
        try:
            process.wait()
        finally:
            process.terminate()  # A stop that hangs fails the test, but leaves no Redis behind.
            print(process.log())


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with forge_run(folder):
        yield folder


@pytest.fixture
def project(running, monkeypatch):
    monkeypatch.chdir(running)
    return running


@contextmanager
def paused_send(task_id):
    """A `forge send` at its pause, and the words of the approve and reject commands it printed."""
    command = [*FORGE, *PAY, f"--id={task_id}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes) as send:
        try:
            printed = (shlex.split(line)[3:] for line in send.stdout if line.startswith("To "))
            yield send, next(printed), next(printed)
        finally:
            send.kill()


def test_the_printed_command_approves_the_pause(project, forge):
    with paused_send("-it's 100% odd?#..") as (send, approve, _):
        assert forge(*approve).stdout.startswith("Approved")
        assert send.stdout.read().endswith("paid 5\n")
        assert send.wait() == 0
    assert "HTTP 409" in forge(*approve).stderr


@contextmanager
def asked_at_a_terminal(*words):
    """A command at its question: what it has shown, and a function that types the answer."""
    ours, its = pty.openpty()
    with subprocess.Popen([*FORGE, *words], stdin=its, stdout=its, stderr=its) as command:
        os.close(its)

        def answer(text):
            os.write(ours, text.encode() + b"\n")
            return command.wait(30)

        try:
            shown = b""
            while b"[y/N]" not in shown:
                shown += os.read(ours, 4096)
            yield shown.decode(), answer
        finally:
            command.kill()
            os.close(ours)


def test_a_terminal_decides_only_the_call_that_it_showed(project, forge):
    def pause_on(amount):
        forge("send", "--tool=pay", f'--args={{"amount": {amount}}}', "--id=tty", "--no-wait")
        with connect(None, None) as client:
            return client.get("/tasks/tty", wait=30)["metadata"]["deferral"]["id"]

    first = pause_on(5)
    with asked_at_a_terminal("reject", "tty") as (shown, answer):
        assert '"amount": 5' in shown
        assert answer("") == 1
    with asked_at_a_terminal("approve", "tty") as (_, answer):
        assert forge("cancel", "tty").exit_code == 0
        assert pause_on(900) != first
        assert answer("y") == 1
    assert "`forge pending --full` shows the call" in forge("approve", "tty").stderr
    with asked_at_a_terminal("approve", "tty") as (shown, answer):
        assert '"amount": 900' in shown
        assert answer("y") == 0
    calls = json.loads(forge("calls", "tty", "--since", "1h", "--json").stdout)["calls"]
    assert [(call["args"]["amount"], len(call["votes"])) for call in calls] == [(900, 1), (5, 0)]
    summed = json.loads(forge("report", "--by", "approver", "--json").stdout)
    assert summed["rows"][0]["approvals"] >= 1
    replayed = json.loads(forge("policy", "replay", "forge.yaml", "--json").stdout)
    assert replayed["questions"]["before"] >= 2
    assert replayed["changes"] == []


def test_a_terminal_shows_an_approver_the_call_of_someone_elses_task(project, forge):
    for task_id, amount in (("theirs-2", 2), ("theirs", 1)):
        forge("send", "--tool=wire", f'--args={{"amount": {amount}}}', "--id", task_id, "--no-wait")
        with connect(None, None) as client:
            client.get(f"/tasks/{task_id}", wait=30)
    with asked_at_a_terminal("approve", "theirs", "--auth-token", ANA_TOKEN) as (shown, answer):
        assert '"amount": 1' in shown
        assert answer("y") == 0
    waiting = json.loads(forge("pending", "--json", "--auth-token", ANA_TOKEN).stdout)["deferrals"]
    assert [each["task_id"] for each in waiting] == ["theirs-2"]
    edited = forge("approve", "theirs-2", '--args={"amount": 3}', "--auth-token", ANA_TOKEN)
    suggested = shlex.split(edited.stdout.rpartition(": forge ")[2])
    assert '"amount": 3' in forge(*suggested, "--auth-token", ANA_TOKEN).stdout


async def test_a_saved_policy_is_put_in_force(project, forge):
    def shown():
        return json.loads(forge("policy", "show", "--json").stdout)

    security = CONFIG["security"] | {"stage_timeout": "9s"}
    (project / "forge.yaml").write_text(json.dumps(CONFIG | {"security": security}))
    await wait_until(
        lambda: asyncio.to_thread(lambda: shown()["file_is_in_force"]), what="the new policy"
    )
    assert (await asyncio.to_thread(shown))["version"] == 2


def test_a_reject_fails_the_send_with_the_reason(project, forge):
    with paused_send("refused") as (send, _, reject):
        assert forge(*reject, "--approver", "ana", "--note", "too much").exit_code == 0
        assert "rejected by ana: too much" in send.stdout.read()
        assert send.wait() == 1
    assert "refused" in forge("task", "--state", "failed").stdout
    assert "nothing to cancel" in forge("cancel", "refused").stderr


def test_an_edit_runs_with_the_new_arguments(project, forge):
    with paused_send("edited") as (send, approve, _):
        assert "runs or asks again" in forge(*approve, "--args", '{"amount": 2}').stdout
        assert send.stdout.read().endswith("paid 2\n")


def test_ctrl_c_leaves_the_task_waiting_until_it_is_cancelled(project, forge):
    with paused_send("left") as (send, _, _):
        send.send_signal(signal.SIGINT)
        assert "Task left goes on" in send.stdout.read()
    assert "left" in forge("pending").stdout
    assert '"amount": 5' in forge("task", "left").stdout
    assert forge("cancel", "left").stdout == "Task left is canceled.\n"
    assert "left" not in forge("pending").stdout


def test_a_second_run_is_refused_and_leaves_the_token_alone(project):
    token_file = project / ".forge/runtime.token"
    token = token_file.read_text()
    second = subprocess.run([*FORGE, "run", "--port", "0"], capture_output=True, text=True)
    assert second.returncode == 1
    assert "ERROR: another `forge run`" in second.stderr
    assert token_file.read_text() == token
    assert (len(token), stat.S_IMODE(token_file.stat().st_mode)) == (43, 0o600)


async def test_one_signal_waits_for_tools_and_a_second_does_not(tmp_path, forge, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with forge_run(tmp_path) as process:
        children = psutil.Process(process.pid).children()
        for name in ("short", "endless"):
            arguments = json.dumps({"name": name})
            forge("send", "--tool", "linger", "--args", arguments, "--id", name, "--no-wait")
            await wait_until((tmp_path / f"{name}.started").exists, what="tool started")

        process.terminate()
        await wait_until(lambda: "stopping" in process.log(), what="start of the stop")
        (tmp_path / "short.end").touch()
        await wait_until(lambda: "ended" in forge("task", "short").stdout, what="saved result")

        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not any(child.is_running() for child in children)
    assert not (tmp_path / ".forge/runtime.token").exists()


def test_with_no_redis_it_warns_only_that_state_is_in_memory(tmp_path, monkeypatch, forge, lua):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with forge_run(tmp_path) as process:
        for output in (process.log(), forge("doctor").output):
            [warning] = [
                line
                for line in output.splitlines()
                if "WARN" in line.upper() and "redis" in line.lower()
            ]
            assert "memory" in warning
            assert "does not let Forge read" not in output
