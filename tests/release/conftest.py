"""Today's fleet, started on what the release stored. Each test finishes its own part of that."""

import shutil
from types import SimpleNamespace

import httpx2
import pytest
from redis import Redis

from tests.release import fixtures, redis_json
from tests.release.fixtures import RECORDED
from tests.release.outside import CHATS, SIGNING_KEY, Outside
from tests.support.calls import TOOLS_FILE, decide, effects, ended, paused
from tests.support.fleet import Fleet


@pytest.fixture(scope="package")
def outside():
    with Outside() as services:
        services.remember(RECORDED["outside"])
        yield services


@pytest.fixture(scope="package")
def redis(redis_url):
    with Redis.from_url(redis_url, decode_responses=True) as client:
        yield client
        for key in client.keys(f"*{fixtures.PREFIX}*"):
            client.delete(key)


@pytest.fixture(scope="package")
def upgrade(tmp_path_factory, redis_url, redis, outside, slow):
    folder, shift_s = tmp_path_factory.mktemp("release"), fixtures.seconds_to_shift()
    redis_json.load(redis, fixtures.stored_data(shift_s, folder), elapsed_ms=fixtures.DOWNTIME_MS)
    shutil.copy(fixtures.FOLDER / "audit.ndjson", folder)
    files, before = TOOLS_FILE | RECORDED["files"], fixtures.answers(shift_s)
    with Fleet(folder, redis_url, RECORDED["config"], files, outside.env, CHATS) as fleet:
        url = fleet.add_api(SIGNING_KEY).url
        # Before a worker moves anything on.
        headers = {"Authorization": f"Bearer {fleet.token}"}
        with httpx2.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as api:
            after = {path: api.get(path).json() for path in before}
            listed = api.get("/deferrals").json()
        fleet.add_worker()
        yield SimpleNamespace(
            fleet=fleet, shift_s=shift_s, before=before, after=after, listed=listed
        )
        fleet.kill_all()


@pytest.fixture
def fleet(upgrade):
    return upgrade.fleet


@pytest.fixture
async def api(client):
    return await client()


@pytest.fixture
def vote(api, client):
    """`await vote("ana", task_id)` approves the task's pending call, and gives the HTTP status."""

    async def approve(person, task_id):
        deferral = await paused(api, task_id)
        return (await decide(await client(person), task_id, deferral_id=deferral["id"])).status_code

    return approve


@pytest.fixture
def runs(api, fleet):
    """`await runs(task_id)` waits for the task's end, and gives the arguments of each tool run."""

    async def arguments(task_id, state="completed"):
        task = await ended(api, task_id)
        assert task["status"]["state"] == state, task
        return [effect["args"] for effect in effects(fleet.folder, task_id)]

    return arguments
