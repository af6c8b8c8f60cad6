"""Time passes for one waiting task, so that no test has to beat a short time-out."""


async def pass_time(fleet, task_id, *, minutes):
    """Bring the deadline of the parked task's wait this much closer, and have a worker look."""
    async with fleet.store() as store:
        keys, redis, earlier = store.keys, store.redis, -minutes * 60_000
        task = keys.of("task", task_id)
        if await redis.hexists(task, "side_deadline"):
            await redis.hincrby(task, "side_deadline", earlier)
        else:
            deferral = keys.of("deferral", await redis.hget(task, "deferral_id"))
            await redis.hincrby(deferral, "deadline", earlier)
        await redis.zadd(keys.single("queue"), {keys.job_id(task_id): 0}, xx=True)
        await redis.lpush(keys.single("wake"), "1")
