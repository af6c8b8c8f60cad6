"""The docs say what the code does, and their commands work as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from forge_cli.local.fleet import ApiNode
from forge_shared.domain.tasks import MOVES
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").glob("*/README.md")]
)


def shell_block(page, containing):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)
    return next(block for block in blocks if containing in block)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_lists_every_page():
    docs = ROOT / "docs"
    listed = {docs / path for path in re.findall(r"\]\(([^)#]+)", (docs / "README.md").read_text())}
    assert set(docs.rglob("*.md")) - listed == {docs / "README.md"}


def test_the_state_diagram_is_the_table_of_moves():
    page = (ROOT / "docs" / "architecture.md").read_text()
    drawn = re.findall(r"^ +(\w+) --> (\w+): (.*)$", page, re.M)
    assert {(a.replace("_", "-"), b.replace("_", "-")): why for a, b, why in drawn} == MOVES


@pytest.mark.slow
async def test_the_quick_start_and_the_curl_example_work_as_written(tmp_path, need):
    need("curl", install="apt-get install curl")
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(script, **more):
        shell = ["sh", "-ec", script]
        done = subprocess.run(shell, cwd=tmp_path, env=env | more, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    first_terminal = shell_block("README.md", "forge init")
    assert first_terminal.splitlines()[-1].startswith("forge run")
    run("forge init")
    server = ApiNode("run", ["run", "--port", "0"], tmp_path, env)
    try:
        server.wait_until_ready()
        send, pending, approve, task = shell_block("README.md", "forge approve").splitlines()
        run(send)
        # A person types these more slowly than the worker acts, and a script may not.
        await wait_until(lambda: "first" in run(pending), what="pause")
        run(approve)
        await wait_until(lambda: "completed" in run(task), what="end")
        token = (tmp_path / ".forge" / "runtime.token").read_text()
        curled = run(
            shell_block("docs/http-api.md", "curl"), FORGE_URL=server.url, FORGE_AUTH_TOKEN=token
        )
        assert '"status":"approved"' in curled
    finally:
        server.terminate()
        server.wait()
