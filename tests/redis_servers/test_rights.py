import ast
import re
from pathlib import Path

import pytest

from forge_shared import store
from forge_shared.config.settings import ConfigError
from forge_shared.store.redis.rights import COMMANDS
from tests.redis_servers.setups import first_contact, run_documented

STORE = Path(store.__file__).parent
# Forge works without these, or asks for them only when the URL does.
OPTIONAL = {"info", "config", "wait", "waitaof"}
CLIENTS = re.compile(r"redis|pipe|subscription|client")


def words_in_the_store():
    """Each upper-case string, and each method that is called on a Redis client."""
    for path in STORE.rglob("*.lua"):
        yield from re.findall(r"""['"]([A-Z]+)['"]""", path.read_text())
        yield from re.findall(r"""\b(?:p?call|write)\(['"](\w+)""", path.read_text())
    for path in STORE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Constant(str(text)) if text.isupper():
                    yield text.split()[0]
                case ast.Call(ast.Attribute(on, method)) if CLIENTS.search(ast.unparse(on)):
                    yield "del" if method == "delete" else method


def test_the_list_of_rights_has_every_command_that_the_store_uses(start_server):
    known = set(start_server().client.command())
    used = {word.lower() for word in words_in_the_store()} & known
    # Here these are only the names of a redis-py method and of an error.
    used = used - OPTIONAL - {"pubsub", "readonly"}
    assert used - set(COMMANDS) == set(), "add these to forge_shared/store/redis/rights.py"
    assert {"hset", "xrange", "blpop", "subscribe"} <= used


@pytest.mark.parametrize(
    ("taken_away", "asked_for"),
    [
        ("-xadd -lpush", "+lpush +xadd"),
        ("resetchannels", "&forge:my-agent:*"),
        ("resetkeys ~forge:my-agent:*", "~arq:job:forge:my-agent:* ~arq:retry:forge:my-agent:*"),
        ("resetkeys ~forge:another:*", "ACL rules in docs/redis.md"),
        ("-evalsha", "ACL rules in docs/redis.md"),
    ],
)
async def test_a_process_refuses_to_start_and_names_the_rights_that_it_lacks(
    each_program, start_server, taken_away, asked_for
):
    server = start_server(program=each_program)
    run_documented("SETUSER forge", server)
    server.client.execute_command("ACL", "SETUSER", "forge", *taken_away.split())
    with pytest.raises(ConfigError, match=re.escape(asked_for)):
        await first_contact(f"redis://forge:working@127.0.0.1:{server.port}")


async def test_the_optional_rights_are_optional(each_program, start_server):
    server = start_server(program=each_program)
    run_documented("SETUSER forge", server)
    server.client.execute_command("ACL", "SETUSER", "forge", "-info", "-config")
    await first_contact(f"redis://forge:working@127.0.0.1:{server.port}/3?client_name=forge")
    assert server.client.info("keyspace").keys() == {"db3"}
