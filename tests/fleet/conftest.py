import pytest

from tests.support.calls import TOOLS_FILE
from tests.support.fleet import Fleet


@pytest.fixture
def start_fleet(tmp_path, redis_url, slow):
    """For a test that kills processes, and so cannot share them."""
    fleets = []

    def start(config, *, apis=1, workers=1, url=redis_url, files=None, env=None):
        config = {"audit": {"stderr": False}, **config}
        fleet = Fleet(tmp_path, url, config, TOOLS_FILE | (files or {}), env)
        fleets.append(fleet)
        return fleet.start(apis, workers)

    yield start
    for fleet in fleets:
        fleet.__exit__()
