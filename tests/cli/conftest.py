import pytest
from typer.testing import CliRunner

from forge_cli.main import app


@pytest.fixture
def forge():
    """Run a client command in this process."""
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False)
