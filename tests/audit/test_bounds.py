"""How much the chain keeps, and how much of it is read at once."""

import pytest

from forge_shared.audit import reading
from forge_shared.audit.log_file import LogFile
from forge_shared.config.schema.root import RetentionConfig
from forge_shared.domain.audit_events import AuditEvent
from forge_shared.store.audit import audit_log
from tests.support.waiting import wait_until

KB = 1000


async def record(node, count, kilobytes):
    for _ in range(count):
        node.record(AuditEvent("step", {"text": ["x" * KB] * kilobytes}))
    await node.flush()


async def kept_bytes(fleet):
    return sum(len(line) for line in await fleet.lines())


async def test_the_chain_keeps_the_newest_lines_that_fit_in_its_bytes(fleet):
    node = fleet.node(max_bytes=100 * KB)
    for _ in range(3):
        await record(node, 20, 10)
        await node.sealer.catch_up()
        assert 89 * KB < await kept_bytes(fleet) <= 100 * KB
    assert (await reading.read_chain(fleet.connection)).trimmed == 60 - 9


async def test_lines_that_format_1_stored_without_a_size_count_too(fleet):
    node = fleet.node()
    await record(node, 300, 20)
    await node.sealer.catch_up()
    await fleet.connection.redis.hdel(
        fleet.connection.keys.single("audit-state"), "bytes", "unsized"
    )
    await fleet.seal(fleet.start(max_bytes=100 * KB), [1])

    async def is_trimmed():
        return await fleet.connection.redis.xlen(fleet.connection.keys.single("audit-chain")) == 5

    await wait_until(is_trimmed, what="the trim")
    assert 80 * KB < await kept_bytes(fleet) <= 100 * KB


async def test_a_sink_holds_the_trim_for_as_long_as_a_node_has_it(fleet):
    retention, log = RetentionConfig(max_audit_bytes=50 * KB), fleet.root / "a.log"
    node = fleet.start(max_bytes=50 * KB, file="a.log")
    stalled_writer = LogFile(log)
    await record(node, 20, 10)
    await node.sealer.catch_up()
    assert len(await fleet.lines()) == 20
    assert await audit_log.is_too_far_behind(fleet.connection, retention)

    state = fleet.connection.keys.single("audit-state")
    (waiting,) = (name for name in await fleet.connection.redis.hkeys(state) if "waiting" in name)

    async def is_still_wanted():
        return await fleet.connection.redis.hget(state, waiting) == "0"

    await wait_until(is_still_wanted, what="the sink's hour to start again")
    lines = await fleet.lines()
    stalled_writer.close()

    async def is_trimmed():
        return await kept_bytes(fleet) <= 50 * KB

    await wait_until(is_trimmed, what="a trim with no new event")
    assert log.read_text().splitlines() == lines
    assert not await audit_log.is_too_far_behind(fleet.connection, retention)


async def test_each_read_is_bounded_in_bytes_and_no_line_is_too_long_for_it(fleet, monkeypatch):
    monkeypatch.setattr(audit_log, "MAX_READ_BYTES", 100 * KB)
    node = fleet.node(file="a.log")
    await record(node, 10, 30)
    await record(node, 1, 200)
    assert len(await audit_log.read_unsealed(fleet.connection, 500)) == 3
    await node.drain()

    async def numbers(**options):
        found = await audit_log.read_lines(fleet.connection, count=500, **options)
        return [number for number, _ in found]

    assert await numbers(after=2, until=11) == [3, 4, 5]
    assert await numbers(after=0, until=10, newest_first=True) == [10, 9, 8]
    assert await numbers(after=0, until=11, newest_first=True) == [11]
    assert (fleet.root / "a.log").read_text().splitlines() == await fleet.lines()
    assert len(await fleet.lines()) == 11

    monkeypatch.setattr(reading, "MAX_SCANNED_BYTES", 100 * KB)
    assert (await reading.read_chain(fleet.connection, task_id="none")).next == 4


@pytest.mark.parametrize("is_format_1", [False, True])
async def test_long_entries_among_short_ones_are_still_read_within_bounds(fleet, is_format_1):
    node, connection = fleet.node(), fleet.connection

    async def read_first(after):
        return len(await audit_log.read_lines(connection, after=after, until=10**6, count=500))

    await fleet.seal(node, [0])
    await record(node, 600, 0)
    await record(node, 60, 40)
    if is_format_1:
        await connection.redis.hdel(connection.keys.single("audit-state"), "long_raw", "long_line")
    assert await node.sealer.seal_batch() == 500
    assert len(await audit_log.read_unsealed(connection, 500)) == 100 + 25
    await record(node, 600, 0)
    await node.sealer.catch_up()
    assert [await read_first(after) for after in (0, 601, 661, 1200)] == [500, 25, 500, 61]


async def test_refused_votes_are_written_up_to_an_allowance_and_then_counted(fleet):
    node = fleet.node()
    for _ in range(400):
        node.record(AuditEvent("task_deferred_decision", {"authorized": False}))
    await node.drain()
    *written, count = await fleet.events()
    assert len(written) == 300
    assert count["fields"] == {"event": "task_deferred_decision", "why": "refused", "count": 100}
