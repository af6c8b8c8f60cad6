import pytest
from typer.testing import CliRunner

from forge_cli.main import app


@pytest.fixture
def forge():
    """Run a client command in this process."""
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False)


@pytest.fixture
def lua():
    """For tests of the in-memory stand-in for Redis."""
    pytest.importorskip("lupa", reason="needs lupa: pip install '.[lua]'")
