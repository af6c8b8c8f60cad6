"""Sign-ins to the inbox. Redis holds a digest of each cookie, so reading Redis yields none."""

import hashlib
import secrets

import msgspec

from forge_shared.identity import Identity
from forge_shared.jsontext import to_json
from forge_shared.store.connection import Connection


async def open_session(connection: Connection, identity: Identity, lifetime_ms: int) -> str:
    """The secret for the browser to keep."""
    secret = secrets.token_urlsafe(32)
    await connection.command("SET", _key(connection, secret), to_json(identity), "PX", lifetime_ms)
    return secret


async def read_session(connection: Connection, secret: str) -> Identity | None:
    stored = await connection.command("GET", _key(connection, secret))
    return msgspec.json.decode(stored, type=Identity) if stored else None


async def close_session(connection: Connection, secret: str) -> None:
    await connection.command("DEL", _key(connection, secret))


def _key(connection: Connection, secret: str) -> str:
    return connection.keys.of("session", hashlib.sha256(secret.encode()).hexdigest())
