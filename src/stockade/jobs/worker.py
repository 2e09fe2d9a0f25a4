"""Takes runs from Redis and makes them in this host's jails. It needs no database, and holds no key."""

import asyncio
import contextlib
import logging
import weakref
from typing import Any, ClassVar

import msgspec
import saq
from redis.exceptions import RedisError

from stockade.host.capacity import measure
from stockade.jobs import pools
from stockade.library.async_sandbox import AsyncSandbox
from stockade.model.errors import StockadeError, Unavailable
from stockade.model.request import Request
from stockade.model.stopwatch import Stopwatch
from stockade.store.chores import Outage
from stockade.store.redis_link import connect

_log = logging.getLogger(__name__)

_ANSWER_LIFE_S = 60
_RETRY_S = 0.5


async def work(box: AsyncSandbox, url: str, leaving: asyncio.Event) -> None:
    """Once `leaving` is set it takes no more runs, and returns when those that it has are over."""
    room = measure(box.settings.cgroup, box.settings.slots)
    worker = _Worker(box, url, pools.Ability(await box.languages(), room.cpu_cores, room.memory_bytes), room.slots)
    working = asyncio.create_task(worker.start())
    await asyncio.wait([working, asyncio.create_task(leaving.wait())], return_when=asyncio.FIRST_COMPLETED)
    worker.event.set()
    await working


class _Worker(saq.Worker[Any]):
    SIGNALS: ClassVar[list[Any]] = []  # type: ignore[misc]

    def __init__(self, box: AsyncSandbox, url: str, ability: pools.Ability, slots: int) -> None:
        self._box = box
        self._ability = ability
        self._redis = connect(url, pools.TIMEOUT_S)
        self._stopwatches: weakref.WeakValueDictionary[str, Stopwatch] = weakref.WeakValueDictionary()
        self._outage = Outage("reach Redis")
        super().__init__(
            pools.PoolQueue(self._redis, ability.pool),
            [("run", self._run)],
            concurrency=slots,
            dequeue_timeout=pools.BLOCK_S,
            timers={"schedule": 1, "worker_info": 1, "sweep": 1, "abort": 1},
            shutdown_grace_period_s=(box.settings.limits.ceiling.wall_time_ms or 0) // 1000 + 60,
        )

    async def start(self) -> None:
        advertising = asyncio.create_task(self._advertise())
        names = ", ".join(info.name for info in self._ability.languages if info.available)
        _log.info("Stockade is taking jobs, %d at once, in %s", self.concurrency, names)
        try:
            await super().start()
        finally:
            advertising.cancel()
            with contextlib.suppress(RedisError):
                await pools.advertise(self._redis, self.id, pools.Advert(self._ability, 0, {}))
            await self._redis.aclose()

    async def worker_info(self, ttl: int = 60) -> Any:
        """The advert says it all, and goes on while the worker is leaving."""

    async def abort(self, abort_threshold: float) -> None:
        with contextlib.suppress(RedisError):
            await super().abort(abort_threshold)

    async def _advertise(self) -> None:
        while True:
            slots = 0 if self.event.is_set() else self.concurrency
            stopwatches = {job.key: self._stopwatches.get(job.key) or Stopwatch() for job in self.job_task_contexts}
            advert = pools.Advert(self._ability, slots, {key: each.read() for key, each in stopwatches.items()})
            try:
                await pools.advertise(self._redis, self.id, advert)
                self._outage.over()
            except RedisError as error:
                self._outage.failed(Unavailable(str(error)))
            await asyncio.sleep(pools.ADVERT_EVERY_S)

    async def _run(self, context: Any, *, request: bytes, wait_s: float, answer_to: str) -> None:
        """With no room for the run within `wait_s`, it answers Busy, and the server offers the run again."""
        reply: tuple[object, str | None]
        stopwatch = self._stopwatches[context["job"].key] = Stopwatch()
        try:
            decoded = msgspec.msgpack.decode(request, type=Request)
            reply = await self._box.run(decoded, wait_s=wait_s, stopwatch=stopwatch), None
        except msgspec.ValidationError as error:
            reply = str(error), "InvalidRequest"
        except StockadeError as error:
            reply = str(error), type(error).__name__
        answer = msgspec.msgpack.encode((context["job"].key, reply))
        for _ in range(int(_ANSWER_LIFE_S / _RETRY_S)):
            try:
                async with self._redis.pipeline(transaction=False) as pipeline:
                    pipeline.rpush(answer_to, answer)
                    pipeline.expire(answer_to, _ANSWER_LIFE_S)
                    await pipeline.execute()
                return
            except RedisError:
                await asyncio.sleep(_RETRY_S)
