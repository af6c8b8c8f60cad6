"""Which Python `make` builds .venv with, and what it installs there."""

import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

MAKEFILE = Path(__file__).parents[2] / "Makefile"
NO_VENV = "sys.modules['ensurepip'] = None"
# Stands in for .venv/bin/python. Files in the folder say what the machine has.
VENV_PYTHON = """#!/bin/sh
case "$*" in
    *"import lupa"*) [ -e lupa ] ;;
    *"[lua]"*) echo built >> builds; [ -e cc ] && : > lupa ;;
esac
"""


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def posing_as(minor, setup="pass"):
    """A program that runs `-c CODE` as if it were Python 3.minor."""
    code = f"import sys; sys.version_info = (3, {minor}, 0); {setup}; exec(sys.argv[2])"
    return f'#!/bin/sh\nexec {shlex.join([sys.executable, "-S", "-c", code])} "$@"\n'


@pytest.mark.parametrize(
    ("installed", "chosen"),
    [
        ({"python3": posing_as(12), "python3.14": posing_as(14)}, "python3"),
        ({"python3": posing_as(9), "python3.11": posing_as(11)}, "python3.11"),
        ({"python3": posing_as(15), "python3.13": posing_as(13)}, "python3.13"),
        ({"python3": posing_as(15), "python3.13": posing_as(13, NO_VENV)}, "python3"),
        ({"python3": posing_as(9), "python3.15": posing_as(15)}, "python3.15"),
    ],
)
def test_it_prefers_a_python_that_compiles_nothing(installed, chosen, need, tmp_path):
    for name, program in installed.items():
        write_program(tmp_path / name, program)
    make = need("make", install="apt-get install make")
    plan = subprocess.check_output(
        [make, "--dry-run", "--file", MAKEFILE, ".venv/bin/pip"],
        cwd=tmp_path,
        env={"PATH": str(tmp_path)},
        text=True,
    )
    assert plan.splitlines()[-1] == f"{chosen} -m venv .venv"


@pytest.mark.parametrize(("python", "has_lua"), [("3.11", True), ("3.14", True), ("3.15", False)])
def test_lupa_is_a_dependency_only_where_it_has_wheels(python, has_lua):
    project = tomllib.loads(MAKEFILE.with_name("pyproject.toml").read_text())["project"]
    listed = map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"])
    wanted = [r for r in listed if not r.marker or r.marker.evaluate({"python_version": python})]
    assert any("lua" in each.extras or each.name == "lupa" for each in wanted) == has_lua


@pytest.fixture
def make(need, tmp_path):
    """`make(target, *what_the_machine_has)`, in a folder where Forge is already installed."""
    program = need("make", install="apt-get install make")
    for name in ("pyproject.toml", "constraints.txt", ".venv/bin/pip", ".venv/.installed"):
        write_program(tmp_path / name, "")
    write_program(tmp_path / ".venv/bin/python", VENV_PYTHON)
    write_program(tmp_path / ".venv/bin/forge", "#!/bin/sh\n")

    def run(target, *present):
        for name in present:
            write_program(tmp_path / name, "")
        command, env = [program, "--file", MAKEFILE, target], {"PATH": str(tmp_path)}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("target", "present"),
    [("install", "cc"), ("demo", "redis-server"), ("test", "valkey-server"), ("demo", "lupa")],
)
def test_lupa_is_not_built_without_need(target, present, make, tmp_path):
    assert make(target, present).returncode == 0
    assert not (tmp_path / "builds").exists()


@pytest.mark.parametrize("target", ["demo", "test"])
def test_with_no_server_lupa_is_built_once(target, make, tmp_path):
    first, second = make(target, "cc"), make(target)
    assert (first.returncode, second.returncode) == (0, 0)
    assert "pip will try to build" in first.stdout
    assert (tmp_path / "builds").read_text() == "built\n"


def test_with_no_server_and_no_compiler_it_says_what_to_install(make):
    done = make("test")
    assert done.returncode != 0
    assert "apt install redis-server" in done.stderr
    assert "pytest" not in done.stdout
