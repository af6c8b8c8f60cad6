"""What Forge needs to know about the Redis server and the data already in it."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis.exceptions import AuthenticationError, ResponseError

from forge_shared.config.settings import ConfigError
from forge_shared.domain.troubles import Trouble
from forge_shared.store.redis.connection import Connection, StoreUnavailable
from forge_shared.store.redis.keys import FORMAT_VERSION, OLDER_FORMATS
from forge_shared.store.redis.rights import missing_rights

log = logging.getLogger(__name__)

MEMORY_HEADROOM = 0.1
RETRY_S = 0.25
# A replica reports to its primary every second.
MAX_REPLICA_LAG_S = 3
DURABILITY_SETTINGS = ("maxmemory-policy", "appendonly", "appendfsync")
# What Forge's in-memory stand-in for Redis answers to INFO.
STAND_IN_FIELD = "forge_stand_in"
IN_MEMORY_WARNING = (
    "state is kept in the memory of `forge run` and ends with it, pending calls included; "
    "install redis-server or valkey-server, or set FORGE_REDIS_URL"
)
CLUSTER_REFUSAL = (
    "Redis is in cluster mode, where tasks would stall because Forge's scripts use keys in many "
    "slots; use one primary, with replicas and Sentinel if you like. On a hosted service, choose "
    '"cluster mode disabled" or "non-clustered"'
)


async def is_reachable(connection: Connection) -> bool:
    try:
        await connection.command("PING")
    except StoreUnavailable:
        return False
    return True


async def check_server(connection: Connection) -> None:
    """Wait for Redis, then make sure that this process can work with it."""
    while True:
        with suppress(StoreUnavailable):
            await _refuse_cluster(connection.impatient())
            await _stamp_format(connection.impatient())
            troubles = await examine_server(connection.impatient())
            for warning in troubles + await durability_warnings(connection):
                if warning != IN_MEMORY_WARNING:  # Said by the command that starts the stand-in.
                    log.warning("%s", warning)
            return
        await asyncio.sleep(RETRY_S)


async def examine_server(connection: Connection) -> list[str]:
    """What stops promised writes for now. Raises ConfigError for what waiting cannot cure."""
    await _refuse_cluster(connection)
    with _refusals_explained():
        await _check_format(connection)
        await _check_rights(connection)
        return await _unmet_barriers(connection)


@contextmanager
def _refusals_explained() -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        _refuse_if_lasting(error)
        raise
    except ResponseError as error:
        if any(sign in str(error) for sign in ("CROSSSLOT", "CLUSTERDOWN", "in cluster mode")):
            raise ConfigError(CLUSTER_REFUSAL) from None
        raise ConfigError(
            f"Redis refused a command ({error}); check the database number in the Redis URL, "
            "and give its user the ACL rules in docs/redis.md"
        ) from None


def _refuse_if_lasting(error: StoreUnavailable) -> None:
    """Waiting cures neither a wrong password nor a wrong certificate."""
    if isinstance(error.__cause__, AuthenticationError):
        raise ConfigError(
            f"Redis refused the login ({error}); correct the user and password in the Redis URL"
        ) from None
    # redis-py keeps only the text of these two.
    if "AuthenticationError" in str(error):
        raise ConfigError(
            "a Sentinel refused the login; correct sentinel_username and sentinel_password in the "
            "Redis URL"
        ) from None
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        raise ConfigError(
            f"Redis's TLS certificate is not trusted ({error}); use the host name that it was "
            "issued for, and name its authority's file with ssl_ca_certs in the Redis URL"
        ) from None


async def _refuse_cluster(connection: Connection) -> None:
    with _refusals_explained():
        if (await _info(connection, "cluster")).get("cluster_enabled"):
            raise ConfigError(CLUSTER_REFUSAL)
        # Where INFO is forbidden, a cluster still gives itself away by refusing two slots at once.
        key = connection.keys.single
        await connection.command("EXISTS", key("format"), key("queue"), key("pending"))


async def _check_rights(connection: Connection) -> None:
    if missing := await missing_rights(connection):
        rules = " ".join(missing)
        raise ConfigError(f"the Redis user lacks rights; add these with ACL SETUSER: {rules}")


async def _unmet_barriers(connection: Connection) -> list[str]:
    """Under such a one, every send and decision is stored, and then answered with an error."""
    unmet = []
    for barrier in connection.barriers:
        try:
            reply = await connection.command(*barrier.command)
        except ResponseError as error:
            raise ConfigError(
                f"Redis refused {barrier.command[0]} ({error}); wait_replicas needs the ACL rule "
                "+wait, and wait_fsync needs +waitaof, appendonly yes, and Redis 7.2 or Valkey"
            ) from None
        if not barrier.is_met(reply):
            unmet.append(
                "Redis cannot confirm writes as its URL asks, so sends and decisions get 503; "
                "bring its replicas up, with appendonly yes for wait_fsync, or lower wait_replicas"
            )
    return unmet


async def _stamp_format(connection: Connection) -> None:
    """Mark empty data as being in this release's format."""
    name = connection.keys.single("format")
    with _refusals_explained():
        # Read first, so that a node can start while Redis is too full to take a write.
        if await connection.command("GET", name) is None:
            await connection.command("SET", name, FORMAT_VERSION, "NX")


async def _check_format(connection: Connection) -> None:
    stored = await connection.command("GET", connection.keys.single("format"))
    if stored not in (None, str(FORMAT_VERSION), *OLDER_FORMATS):
        raise ConfigError(
            f"Redis holds this agent's data in format {stored!r}, but this Forge reads format "
            f"{FORMAT_VERSION}; upgrade Forge on this node"
        )


async def durability_warnings(connection: Connection) -> list[str]:
    """The settings under which Redis could lose a pending call or an accepted decision."""
    info = await _info(connection)
    if STAND_IN_FIELD in info:
        return [IN_MEMORY_WARNING]
    settings = await _durability_settings(connection, info)
    warnings = []
    if (policy := settings.get("maxmemory-policy", "noeviction")) != "noeviction":
        warnings.append(
            f"Redis has maxmemory-policy {policy}, so it may evict pending calls; set noeviction"
        )
    if settings.get("appendonly") == "no":
        warnings.append(
            "Redis has no append-only file, so a Redis crash loses pending calls and may bring "
            "back a spent approval; set appendonly yes and appendfsync always"
        )
    elif "appendfsync" not in settings:
        unread = [name for name in DURABILITY_SETTINGS if name not in settings]
        warnings.append(
            f"Redis does not let Forge read {', '.join(unread)}, so it may lose the latest "
            "decisions in a crash; check its settings against docs/redis.md"
        )
    elif (fsync := settings["appendfsync"]) != "always":
        warnings.append(
            f"Redis has appendfsync {fsync}, so a crash of its host can lose the latest decisions "
            "and may bring back a spent approval; set appendfsync always"
        )
    return warnings


async def _durability_settings(connection: Connection, info: dict[str, Any]) -> dict[str, str]:
    """Hosted servers often forbid CONFIG. INFO then gives all but appendfsync."""
    settings = {}
    if "maxmemory_policy" in info:
        settings["maxmemory-policy"] = info["maxmemory_policy"]
    if "aof_enabled" in info:
        settings["appendonly"] = "yes" if info["aof_enabled"] else "no"
    with suppress(ResponseError):
        for name in DURABILITY_SETTINGS:
            settings |= await connection.command("CONFIG GET", name)
    return settings


async def server_troubles(connection: Connection) -> list[Trouble]:
    info, found = await _info(connection), []
    # What is left is kept for decisions and running work.
    if 0 < info.get("maxmemory", 0) * (1 - MEMORY_HEADROOM) < info.get("used_memory", 0):
        found.append(Trouble("memory_low"))
    if info.get("aof_last_write_status") == "err":
        found.append(Trouble("redis_disk_failing"))
    needed = max((barrier.needed[-1] for barrier in connection.barriers), default=0)
    if "connected_slaves" in info and (in_sync := _replicas_in_sync(info)) < needed:
        found.append(Trouble("replicas_missing", f"{in_sync} of {needed}"))
    return found


def _replicas_in_sync(info: dict[str, Any]) -> int:
    """A replica behind a dead link counts as connected for a minute, but its lag grows."""
    replicas = [info.get(f"slave{number}", {}) for number in range(info["connected_slaves"])]
    online = [replica for replica in replicas if replica.get("state") == "online"]
    return sum(replica.get("lag", 0) <= MAX_REPLICA_LAG_S for replica in online)


async def _info(connection: Connection, *section: str) -> dict[str, Any]:
    try:
        return dict(await connection.command("INFO", *section))
    except ResponseError:  # An ACL may forbid it.
        return {}
