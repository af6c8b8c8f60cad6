"""The tutorials, typed into bash."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from forge_cli.local.fleet import WORKER_READY, ApiNode

DOCS = Path(__file__).parents[2] / "docs"
UNTIL_ASKED = """
until forge pending --json | grep -q task_id; do kill -0 $!; done
task=$(forge pending --json | grep -o '"task_id": *"[^"]*' | sed 's/.*"//')
"""


def blocks(page, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S)


def typed(script, folder, home):
    with subprocess.Popen(
        ["bash", "-ec", script],
        cwd=folder,
        env={"HOME": str(home), "PATH": f"{Path(sys.executable).parent}:{os.defpath}"},
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as shell:
        try:
            output, _ = shell.communicate(timeout=150)
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGKILL)
            raise
    assert shell.returncode == 0, output
    return output


def typed_beside_forge_run(steps, folder, home, redis_url):
    """The second terminal's output."""
    server = ApiNode("run", ["run", "--port", "0"], folder, {"FORGE_REDIS_URL": redis_url})
    try:
        server.wait_until_ready()
        server.announced(WORKER_READY)
        script = "".join(steps).replace("http://127.0.0.1:8080", server.url)
        return typed(script.replace(" TASK", " $task"), folder, home)
    finally:
        server.terminate()
        server.wait()


@pytest.mark.slow
def test_a_coding_agent_goes_from_an_empty_folder_to_a_grant_that_is_used(tmp_path, redis_url):
    _install, start, connect, ask, look, approve, reuse = blocks("gate-your-coding-agent.md")
    assert " 0 failed" in typed(start.removesuffix("forge run\n"), tmp_path, tmp_path)
    steps = [connect, ask, UNTIL_ASKED, look, approve, "wait $!\n", reuse]
    output = typed_beside_forge_run(steps, tmp_path / "gate", tmp_path, redis_url)
    assert "forge hook claude-code" in (tmp_path / ".claude" / "settings.json").read_text()
    assert "WARNING" not in output
    assert "Only what is listed is compared" in output
    assert "--email you@example.com --grant 1h" in output
    # Or Claude Code's own prompt would ask about the call that the grant covers.
    assert output.count('"permissionDecision": "allow"') == 2
    assert "Forge: covered by a grant" in output
    assert '"deny"' not in output
    assert "npm test" in output.rpartition("permissionDecision")[2]


@pytest.mark.slow
def test_an_mcp_server_reads_at_once_and_writes_once_approved(
    tmp_path, redis_url, side_python, need
):
    for program in ("git", "curl"):
        need(program, install=f"apt-get install {program}")
    page = "gate-your-mcp-servers.md"
    _install, start, connect, ask, look, approve, check = blocks(page)
    (tmp_path / "git-server").symlink_to(Path(side_python("mcp-git")).parents[1])
    (tmp_path / "forge.yaml").write_text(*blocks(page, "yaml"))
    typed(start.removesuffix("forge run\n"), tmp_path, tmp_path)
    steps = [connect, ask, UNTIL_ASKED, look, "echo DECIDING\n", approve, "wait $!\n", check]
    output = typed_beside_forge_run(steps, tmp_path, tmp_path, redis_url)
    before, _, after = output.partition("DECIDING")
    assert "Untracked files" in before
    assert "Files staged" not in before
    assert "Files staged" in after
    assert "A  hello.txt" in after


@pytest.mark.slow
def test_your_own_agent_has_a_call_passed_one_edited_and_one_rejected(tmp_path, redis_url):
    page = "gate-your-own-agent.md"
    _install, _start, agent, look, edit, reject, check = blocks(page)
    (tmp_path / "forge.yaml").write_text(*blocks(page, "yaml"))
    (tmp_path / "agent.py").write_text(*blocks(page, "python"))
    until_third = "until forge pending --json | grep -q A-3; do kill -0 $!; done"
    steps = [agent, UNTIL_ASKED, look, edit, until_third, UNTIL_ASKED, reject, "wait $!\n", check]
    output = typed_beside_forge_run(steps, tmp_path, tmp_path, redis_url)
    assert re.findall(r"^Refunded (\d+)", output, re.M) == ["40", "200"]
    assert re.search(r"No refund on A-3: .*Ask finance", output)
