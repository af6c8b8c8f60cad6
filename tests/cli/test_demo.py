import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.support.waiting import wait_until


@contextmanager
def demo(tmp_path, path):
    (tmp_path / "temp").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "forge_cli", "demo"],
        env={"PATH": str(path), "TMPDIR": str(tmp_path / "temp"), "FORGE_REDIS_URL": "unusable"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def assert_nothing_is_left(tmp_path, children):
    assert len(children) >= 4
    assert not any(child.is_running() for child in children)
    assert not list((tmp_path / "temp").iterdir())


def test_the_demo_needs_no_redis_and_no_terminal(tmp_path, lua):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/rm").symlink_to(shutil.which("rm"))
    with demo(tmp_path, tmp_path / "bin") as process:
        assert "stand-in for Redis" in process.stdout.readline()
        assert "api-1" in process.stdout.readline()
        children = psutil.Process(process.pid).children()
        story = process.stdout.read()
        assert process.wait() == 0
    for moment in ("kill -9", "stale-cache.db is gone", "rejected by", "task_deferred_timeout"):
        assert moment in story
    for moment in ("web ran unasked", "database is outside the grant", "grant_created"):
        assert moment in story
    assert_nothing_is_left(tmp_path, children)


@pytest.mark.slow
async def test_an_interrupted_demo_leaves_nothing_behind(tmp_path):
    with demo(tmp_path, os.environ["PATH"]) as process:
        parent = psutil.Process(process.pid)
        await wait_until(lambda: len(parent.children()) >= 4, what="fleet starting")
        children = parent.children()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 128 + signal.SIGINT
    assert_nothing_is_left(tmp_path, children)
