"""What servers and workers share in Redis. Workers that can run the same things form a pool, with one SAQ queue."""

import asyncio
import hashlib
import time
from typing import Any

import msgspec
from msgspec import Raw, Struct
from redis.asyncio import Redis
from redis.exceptions import RedisError
from saq import Job, Status
from saq.queue.redis import RedisQueue

from stockade.model.language import LanguageInfo

BLOCK_S = 1
TIMEOUT_S = 10
ADVERT_EVERY_S = 0.5
ADVERT_LIFE_S = 4
_WORKERS = "stockade:workers"
_load: Any = msgspec.msgpack.decode


class Ability(Struct, frozen=True):
    languages: list[LanguageInfo]
    cpu_cores: float
    memory_bytes: int

    @property
    def pool(self) -> str:
        names = sorted(info.name for info in self.languages if info.available)
        digest = hashlib.sha256(f"{names} {self.cpu_cores:g} {self.memory_bytes >> 28}".encode()).hexdigest()
        return f"stockade-{digest[:12]}"


class Advert(Struct, frozen=True):
    """A worker's sign of life. One that is leaving has no slots."""

    ability: Ability
    slots: int
    holding: dict[str, float]  # the key of each run, and the longest that it can have held a slot


class Answer(Struct, frozen=True, array_like=True):
    key: str
    reply: Raw  # a `wire.Reply`


async def advertise(redis: Redis, worker: str, advert: Advert) -> None:
    async with redis.pipeline() as pipeline:
        pipeline.set(f"{_WORKERS}:{worker}", msgspec.msgpack.encode(advert), ex=ADVERT_LIFE_S)
        pipeline.sadd(_WORKERS, f"{_WORKERS}:{worker}")
        await pipeline.execute()


async def adverts(redis: Any) -> list[Advert]:
    names = list(await redis.smembers(_WORKERS))
    found = dict(zip(names, await redis.mget(names) if names else [], strict=True))
    if gone := [name for name, advert in found.items() if not advert]:
        await redis.srem(_WORKERS, *gone)
    return [msgspec.msgpack.decode(advert, type=Advert) for advert in found.values() if advert]


class PoolQueue(RedisQueue):
    """SAQ's queue, with answers that go straight to the server that waits. That server sends a lost run again."""

    redis: Any

    def __init__(self, redis: Redis, pool: str) -> None:
        super().__init__(redis, pool, dump=msgspec.msgpack.encode, load=_load)
        self._unclaimed_since: dict[bytes, float] = {}

    async def notify(self, job: Job) -> None:
        """Nobody listens for changes of state."""

    async def update(self, job: Job, **kwargs: Any) -> None:
        """The adverts say who holds a run. Writing it again would copy its code, and could undo a cancellation."""

    async def dequeue(self, timeout: float = 0, poll_interval: float = 0) -> Job | None:
        """SAQ would ask again without a pause while Redis is away."""
        try:
            return await super().dequeue(timeout, poll_interval)
        except RedisError:
            await asyncio.sleep(BLOCK_S / 2)
            return None

    async def schedule(self, lock: int = 1) -> list[str]:
        """No run is put off until later."""
        return []

    async def sweep(self, lock: int = 60, abort: float = 5) -> list[str]:
        """Drop the runs that were taken and that no living worker holds.

        SAQ's own sweep also drops a job that was taken an instant ago, and waits five seconds for each.
        """
        try:
            taken = await self.redis.lrange(self._active, 0, -1)
            held = {self.job_id(key).encode() for advert in await adverts(self.redis) for key in advert.holding}
        except RedisError:
            self._unclaimed_since = {}
            return []
        now = time.monotonic()
        self._unclaimed_since = {name: self._unclaimed_since.get(name, now) for name in taken if name not in held}
        lost = [name.decode() for name, since in self._unclaimed_since.items() if now - since > ADVERT_LIFE_S / 2]
        for name in lost:
            await self.finish(Job("run", queue=self, key=self.job_key_from_id(name), ttl=-1), Status.ABORTED)
        return lost

    async def withdraw(self, job: Job) -> bool:
        """Take back a run, unless a worker has it."""
        if not await self.redis.lrem(self._queued, 1, job.id):
            return False
        await self.finish(job, Status.ABORTED)
        return True

    async def stop(self, job: Job) -> None:
        """Take back a run, or have its worker stop it."""
        if not await self.withdraw(job):
            await self.abort(job, "cancelled")
            await self.redis.expire(job.id, 60)  # it may have ended already
