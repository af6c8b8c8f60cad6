"""What Forge needs to know about the Redis server and the data already in it."""

import asyncio
import logging
from contextlib import suppress

from redis.exceptions import AuthenticationError, ResponseError

from forge_shared.config.settings import ConfigError
from forge_shared.store.connection import Connection, StoreUnavailable
from forge_shared.store.keys import FORMAT_VERSION
from forge_shared.store.rights import missing_rights

log = logging.getLogger(__name__)

MEMORY_HEADROOM = 0.1
RETRY_S = 0.25


async def is_reachable(connection: Connection) -> bool:
    try:
        await connection.command("PING")
    except StoreUnavailable:
        return False
    return True


async def check_server(connection: Connection) -> None:
    """Wait for Redis, then make sure that this process can work with it."""
    while True:
        try:
            await _check_format(connection.impatient())
            await _check_rights(connection.impatient())
            await _check_barriers(connection.impatient())
            for warning in await durability_warnings(connection):
                log.warning("%s", warning)
            return
        except StoreUnavailable as error:
            _refuse_if_lasting(error)
        except ResponseError as error:
            raise ConfigError(
                f"Redis refused a command ({error}); check the database number in the Redis URL, "
                "and give its user the ACL rules in docs/redis.md"
            ) from None
        await asyncio.sleep(RETRY_S)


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


async def _check_rights(connection: Connection) -> None:
    if missing := await missing_rights(connection):
        rules = " ".join(missing)
        raise ConfigError(f"the Redis user lacks rights; add these with ACL SETUSER: {rules}")


async def _check_barriers(connection: Connection) -> None:
    """Otherwise every send and decision would be stored, and then answered with an error."""
    for barrier in connection.barriers:
        try:
            await connection.command(*barrier.command)
        except ResponseError as error:
            raise ConfigError(
                f"Redis refused {barrier.command[0]} ({error}); wait_replicas needs the ACL rule "
                "+wait, and wait_fsync needs +waitaof, appendonly yes, and Redis 7.2 or Valkey"
            ) from None


async def _check_format(connection: Connection) -> None:
    """Stamp empty data with this release's format, and refuse data in any other."""
    name = connection.keys.single("format")
    # Read first, so that a node can start while Redis is too full to take a write.
    if (stored := await connection.command("GET", name)) is None:
        await connection.command("SET", name, FORMAT_VERSION, "NX")
        stored = await connection.command("GET", name)
    if stored != str(FORMAT_VERSION):
        raise ConfigError(
            f"Redis holds this agent's data in format {stored!r}, but this Forge reads format "
            f"{FORMAT_VERSION}; upgrade Forge on this node"
        )


async def durability_warnings(connection: Connection) -> list[str]:
    """The settings under which Redis could lose a pending call or an accepted decision."""
    settings: dict[str, str] = {}
    # Hosted servers often forbid CONFIG; their settings are then the operator's to check.
    with suppress(ResponseError):
        for pattern in ("maxmemory-policy", "append*"):
            settings |= await connection.command("CONFIG GET", pattern)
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
    elif (fsync := settings.get("appendfsync", "always")) != "always":
        warnings.append(
            f"Redis has appendfsync {fsync}, so a crash of its host can lose the latest decisions "
            "and may bring back a spent approval; set appendfsync always"
        )
    return warnings


async def memory_is_low(connection: Connection) -> bool:
    """Whether what is left should be kept for decisions and running work."""
    try:
        memory = await connection.command("INFO", "memory")
    except ResponseError:  # fakeredis has no INFO, and an ACL may forbid it.
        return False
    limit = int(memory.get("maxmemory", 0))
    return 0 < limit * (1 - MEMORY_HEADROOM) < int(memory["used_memory"])
