"""A test that takes `channel` runs on every driver; `chat`, on those where people click; `talk`,
on those where they also talk to the agent. `-k slack` starts only that adapter."""

import importlib
from pathlib import Path

import pytest

from tests.channels.agent import fleet_for
from tests.channels.driver import Chat

DRIVERS = {
    path.stem: importlib.import_module(f"tests.channels.drivers.{path.stem}").Driver
    for path in sorted((Path(__file__).parent / "drivers").glob("*.py"))
}
CHATS = [name for name, driver in DRIVERS.items() if issubclass(driver, Chat)]


@pytest.fixture(scope="package")
def drivers(request, tmp_path_factory, redis_url, slow):
    """By name, each on the one running fleet."""
    chosen = [item.nodeid for item in request.session.items if "drivers" in item.fixturenames]
    names = [name for name in DRIVERS if any(name in test for test in chosen)]
    if any("every_c" in test for test in chosen) or not names:
        names = list(DRIVERS)
    started = {name: DRIVERS[name]() for name in names}
    with fleet_for(started.values(), tmp_path_factory.mktemp("channels"), redis_url):
        yield started


@pytest.fixture
def fleet(drivers):
    return next(iter(drivers.values())).fleet


@pytest.fixture
async def api(fleet):
    async with fleet.client(-1) as client:
        yield client


async def _in_use(driver):
    if isinstance(driver, Chat):
        await driver.connected()
    return driver, len(driver.violations())


@pytest.fixture(params=list(DRIVERS))
async def channel(request, drivers):
    driver, earlier = await _in_use(drivers[request.param])
    yield driver
    assert driver.violations()[earlier:] == []


@pytest.fixture(params=CHATS)
async def chat(request, drivers):
    driver, earlier = await _in_use(drivers[request.param])
    yield driver
    assert driver.violations()[earlier:] == []


@pytest.fixture(params=[name for name in CHATS if DRIVERS[name].converses])
async def talk(request, drivers):
    driver, earlier = await _in_use(drivers[request.param])
    yield driver
    assert driver.violations()[earlier:] == []
