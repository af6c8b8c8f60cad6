"""The ACL rights that Forge needs.

Redis does not undo a script that is refused halfway, so a process checks them all before it starts.
"""

from forge_shared.store.redis.connection import Connection
from forge_shared.store.redis.keys import Keys

# Commands, under arguments that Redis accepts for them. `K` stands for a key, `C` for a channel.
_BY_ARGUMENTS = {
    "": "ping time",
    "K": "get mget del exists persist pttl hgetall hkeys hvals hlen llen scard smembers zcard xlen",
    "K 0": "set pexpire hget hmget hdel hexists lpush rpush lindex blpop sadd srem zrem "
    "zscore xdel",
    "K 0 0": "hset hsetnx hincrby lrange ltrim zadd zcount zrange zrangebyscore zrevrangebyscore "
    "zremrangebyscore xrange xrevrange xtrim",
    "K * 0 0": "xadd",
    "0 0": "eval evalsha",
    "C": "subscribe",
    "C 0": "publish",
}
COMMANDS = {name: sample for sample, names in _BY_ARGUMENTS.items() for name in names.split()}


async def missing_rights(connection: Connection) -> list[str]:
    """As ACL rules. Empty too on a server before Redis 7, which cannot tell."""
    keys = connection.keys
    stand_ins = {"K": keys.single("format"), "C": keys.single("changed")}
    trials = {
        f"+{name}": [name, *(stand_ins.get(word, word) for word in sample.split())]
        for name, sample in COMMANDS.items()
    }
    missing = await _refused(connection, trials)
    # A refusal does not say whether the command or its key or channel was the cause.
    if {"+subscribe", "+publish"} <= set(missing):
        missing.insert(0, f"&{keys.prefix}*")
    return missing or await _refused(connection, _places(keys))


def _places(keys: Keys) -> dict[str, list[str]]:
    def reading_and_writing(name: str) -> list[str]:
        return ["hincrby", name, "0", "0"]

    return {
        f"~{keys.prefix}*": reading_and_writing(keys.of("task", "any")),
        f"~arq:job:{keys.prefix}*": reading_and_writing(f"arq:job:{keys.job_id('any')}"),
        f"~arq:retry:{keys.prefix}*": reading_and_writing(f"arq:retry:{keys.job_id('any')}"),
        f"&{keys.prefix}*": ["publish", keys.of("worker", "any"), "0"],
    }


async def _refused(connection: Connection, trials: dict[str, list[str]]) -> list[str]:
    refused: list[str] = await connection.script("redis/check_rights", trials=list(trials.items()))
    return refused
