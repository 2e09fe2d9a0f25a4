"""Makes runs on the workers, with the calls of `AsyncSandbox`."""

import asyncio
import contextlib
import itertools
import math
import time
from typing import Any

import msgspec
from msgspec.structs import asdict, replace
from redis.exceptions import RedisError
from saq import Job

from stockade.jobs import pools
from stockade.jobs.forecast import Expected, Forecast
from stockade.jobs.roster import Pool, Roster
from stockade.model.errors import Busy, Unavailable
from stockade.model.language import LanguageInfo
from stockade.model.limits import Limits
from stockade.model.request import Request
from stockade.model.result import Result, internal_error, new_id
from stockade.model.stopwatch import Stopwatch
from stockade.settings import Settings
from stockade.store.chores import Outage
from stockade.store.record import LOSS_LISTENER
from stockade.store.redis_link import connect
from stockade.supervisor import wire

_WATCH_S = 0.25
_MOST_LOSSES = 5
# A run that Redis does not know is given this long for its answer to arrive.
_MISSING_S = 2


class _Sent:
    def __init__(self, pool: Pool, job: Job, stopwatch: Stopwatch) -> None:
        self.pool = pool
        self.stopwatch = stopwatch
        self.job = job
        self.seen_at = math.inf
        self.reply: asyncio.Future[msgspec.Raw | None] = asyncio.get_running_loop().create_future()

    def settle(self, reply: msgspec.Raw | None) -> None:
        """None says that the run was lost."""
        if not self.reply.done():
            self.reply.set_result(reply)


class Fleet:
    def __init__(self, settings: Settings, url: str) -> None:
        self._strict = settings.policy == "strict"
        self._forecast = Forecast(settings)
        self._redis: Any = connect(url, pools.TIMEOUT_S)
        self._inbox = f"stockade:answers:{new_id()}"
        self._keys = (f"{self._inbox[-12:]}-{number}" for number in itertools.count())
        self._roster = Roster(self._redis)
        self._sent: dict[str, _Sent] = {}
        self._outage = Outage("reach the workers through Redis")
        self._tasks = {asyncio.create_task(self._watch()), asyncio.create_task(self._listen())}

    @property
    def slots(self) -> int:
        return self._roster.slots

    @property
    def window(self) -> int:
        return max(32, 2 * self.slots)

    def room(self, language: str) -> int:
        return self._roster.room(language)

    async def run(
        self, request: Request, /, *, wait_s: float | None = None, stopwatch: Stopwatch | None = None
    ) -> Result:
        expected, stopwatch = self._forecast.of(request), stopwatch or Stopwatch()
        deadline = None if wait_s is None else time.monotonic() + wait_s
        losses, patience_s = 0, 1.0
        while losses < _MOST_LOSSES:
            stopwatch.set(0, going=False)  # an attempt that was turned away or lost is not the tenant's cost
            pool = await self._roster.choose(request.tenant, expected, None if deadline is None else _left(deadline))
            stopwatch.set(0, going=True)
            try:
                reply = await self._offer(
                    pool, request, expected, min(patience_s, _left(deadline)), deadline, stopwatch
                )
                if reply:
                    return wire.unpack_reply(bytearray(reply), wire.RESULT)
                losses += 1
                if losses < _MOST_LOSSES and (listener := LOSS_LISTENER.get()):
                    listener()
            except Busy:
                patience_s *= 2  # or a large run would give way to small ones for ever
                if not _left(deadline):
                    raise Busy(f"no worker had room within {wait_s:g} s") from None
        return internal_error(request, f"the run was lost {losses} times, with its worker or with Redis")

    async def languages(self) -> list[LanguageInfo]:
        await self.warm_up()
        return self._roster.languages()

    async def warm_up(self) -> None:
        if not self.slots:
            await self._look()
        if not self.slots:
            raise Unavailable("no worker can be reached. Start one with `stockade worker` and the same REDIS_URL")

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._redis.aclose()

    def _spelled_out(self, request: Request, expected: Expected, pool: Pool) -> bytes:
        """The presets and the policy are this server's, whatever the worker's are."""
        cores = (request.limits and request.limits.cpu_cores) or min(expected.limits.cpu_cores, pool.ability.cpu_cores)
        limits = replace(Limits(**asdict(expected.limits)), cpu_cores=cores)
        return msgspec.msgpack.encode(
            replace(request, limits=limits, policy="strict" if self._strict else request.policy)
        )

    async def _offer(
        self,
        pool: Pool,
        request: Request,
        expected: Expected,
        patience_s: float,
        deadline: float | None,
        stopwatch: Stopwatch,
    ) -> msgspec.Raw | None:
        arguments = {
            "request": self._spelled_out(request, expected, pool),
            "wait_s": patience_s,
            "answer_to": self._inbox,
        }
        job = Job("run", arguments, pool.queue, key=next(self._keys), timeout=0, ttl=-1)
        sent = self._sent[job.key] = _Sent(pool, job, stopwatch)
        pool.sent[request.tenant] += 1
        try:
            with contextlib.suppress(RedisError):  # whether it arrived or not, the watch finds out
                await pool.queue.enqueue(job)
            sent.seen_at = time.monotonic()
            if deadline is not None:
                await asyncio.wait([sent.reply], timeout=max(_left(deadline), _WATCH_S))
                if not sent.reply.done() and await self._withdraw(sent):
                    raise Busy
            return await sent.reply
        except asyncio.CancelledError:
            self._tasks.add(task := asyncio.create_task(self._stop(sent)))
            task.add_done_callback(self._tasks.discard)
            raise
        finally:
            del self._sent[job.key]
            self._roster.give_back(pool, request.tenant)

    async def _withdraw(self, sent: _Sent) -> bool:
        try:
            return await sent.pool.queue.withdraw(sent.job)
        except RedisError:
            return False

    async def _stop(self, sent: _Sent) -> None:
        with contextlib.suppress(RedisError):
            await sent.pool.queue.stop(sent.job)

    async def _listen(self) -> None:
        while True:
            try:
                popped = await self._redis.blpop([self._inbox], pools.BLOCK_S)
            except RedisError:
                await asyncio.sleep(_WATCH_S)
                continue
            if popped:
                answer = msgspec.msgpack.decode(popped[1], type=pools.Answer)
                if sent := self._sent.get(answer.key):
                    sent.settle(answer.reply)

    async def _watch(self) -> None:
        while True:
            await self._look()
            await asyncio.sleep(_WATCH_S)

    async def _look(self) -> None:
        """Learn which workers are alive, and which runs have gone with a worker, a whole pool or Redis's memory."""
        under_way = [sent for sent in self._sent.values() if sent.seen_at != math.inf]
        try:
            adverts = await pools.adverts(self._redis)
            async with self._redis.pipeline(transaction=False) as pipeline:
                for sent in under_way:
                    pipeline.exists(sent.job.id)
                known = await pipeline.execute()
            self._outage.over()
        except RedisError as error:
            self._outage.failed(Unavailable(str(error)))
            adverts, known = [], [False] * len(under_way)
        now = time.monotonic()
        self._roster.count_slots(adverts, now)
        ran_s = {key: seconds for advert in adverts for key, seconds in advert.holding.items()}
        for sent, exists in zip(under_way, known, strict=True):
            if exists:  # it may have started just after the last advert
                longest_s = ran_s.get(sent.job.key, 0) + pools.ADVERT_EVERY_S
                sent.stopwatch.set(min(sent.stopwatch.read(), longest_s), going=True)
            if exists and not sent.pool.slots and await self._withdraw(sent):
                sent.settle(msgspec.Raw(msgspec.msgpack.encode(("its workers have left", "Busy"))))
            elif exists and now - sent.pool.seen_at < _MISSING_S:
                sent.seen_at = now
            elif now - sent.seen_at > (pools.TIMEOUT_S if self._outage.error else _MISSING_S):
                sent.settle(None)
                if exists:
                    await self._stop(sent)


def _left(deadline: float | None) -> float:
    return math.inf if deadline is None else max(0, deadline - time.monotonic())
