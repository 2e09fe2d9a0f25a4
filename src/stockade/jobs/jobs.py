"""Accepts jobs and sees them through. A job belongs to the server that accepted it, until that server dies."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Coroutine
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from stockade.jobs.books import Books
from stockade.jobs.lanes import Held, LaneName, Lanes
from stockade.jobs.passway import Passway, run_to_its_end
from stockade.jobs.webhooks import Webhooks
from stockade.model.errors import InvalidRequest, NotFound, StockadeError, Unavailable
from stockade.model.limits import MIB
from stockade.model.result import new_id
from stockade.store.job_records import NewJob, Order, StoredJob
from stockade.store.keyring import Caller
from stockade.store.store import Store

_TICK_S = 0.5
_GRACE_S = 10
# After an outage of the database every server looks dead, until it has had time to report.
_SETTLING_S = 5
# Beyond this, the requests of waiting jobs are left in the database until their turn.
_MOST_KEPT_BYTES = 16 * MIB
_MOST_UNSAVED = 256


class Jobs:
    def __init__(self, store: Store, passway: Passway) -> None:
        self.webhooks = Webhooks(store.settings, self.webhook_secret)
        self._expiry_s = store.settings.job_expiry_s
        self._passway = passway
        self._books = Books(store)
        self._held: dict[str, Held] = {}
        self._lanes = Lanes(self._room, lambda held, lane: self._spawn(self._see_through(held, lane)))
        self._running: set[str] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._kept_bytes = self._unsaved = 0
        self._may_own_more = self._has_owned = False
        self._closing = asyncio.get_running_loop().create_future()
        self._spawn(self._keep_up())

    @property
    def depth(self) -> tuple[int, int]:
        """How many of this server's jobs wait, and how many run."""
        return self._lanes.unfinished - len(self._running), len(self._running)

    async def submit(self, caller: Caller, order: Order, idempotency_key: str | None = None) -> StoredJob:
        """When this returns the job is in the database."""
        request, language, most_unfinished = self._passway.vet(caller, order.request)
        try:
            encoded = msgspec.msgpack.encode(replace(order, request=request))
            order = msgspec.msgpack.decode(encoded, type=Order)
        except (ValueError, TypeError, OverflowError) as error:
            raise InvalidRequest(str(error).replace("$.request.", "")) from None
        if order.webhook_url is not None:
            self.webhooks.check(order.webhook_url)
        await self._passway.charge(request.tenant)
        job = StoredJob(
            id=new_id(),
            state="queued",
            created_at=datetime.now(UTC),
            order=order,
            key_hash=caller.key_hash,
            owner=self._books.server,
        )
        return await self._accept(NewJob(job, encoded, language, idempotency_key, most_unfinished))

    async def get(self, caller: Caller, job_id: str, wait_s: float = 0) -> StoredJob:
        """With `wait_s`, wait that long for it to finish."""
        deadline = time.monotonic() + wait_s
        while True:
            held, left_s = self._held.get(job_id), deadline - time.monotonic()
            job = (held and left_s > 0 and not held.ended.done() and held.job) or await self._find(job_id)
            if not job or not caller.sees(job.tenant):
                raise NotFound(f"there is no job {job_id[:50]!r}; it may have expired")
            if job.finished_at:
                return job
            if left_s <= 0 or self._closing.done():
                return replace(job, state="running") if job_id in self._running else job
            del job  # many may wait for one large job
            if held and not (ended := held.ended).done():
                await asyncio.wait([ended, self._closing], timeout=left_s, return_when=asyncio.FIRST_COMPLETED)
                if ended.done() and (job := ended.result()) and job.finished_at:
                    return job
            else:
                await self._poll(job_id, deadline)

    async def cancel(self, caller: Caller, job_id: str) -> StoredJob:
        """A job that has finished stays as it is."""
        job = await self.get(caller, job_id)
        if job.finished_at:
            return job
        await self._books.ask(lambda table: table.cancel(job_id))
        self._stop(job_id)
        return await self.get(caller, job_id)

    async def webhook_secret(self, tenant: str) -> str:
        return await self._books.ask(lambda table: table.webhook_secret(tenant))

    def begin_closing(self) -> None:
        """Start no more jobs, and end the long polls."""
        if not self._closing.done():
            self._closing.set_result(None)

    async def aclose(self) -> None:
        """Jobs that run get a moment to finish. The rest are left to the next server."""
        self.begin_closing()
        deadline = time.monotonic() + _GRACE_S
        while (self._running or self._unsaved) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._has_owned:
            with contextlib.suppress(Unavailable):
                await self._books.ask(lambda table: table.resign())

    async def _accept(self, new: NewJob) -> StoredJob:
        job = new.job
        held = self._held[job.id] = Held(job.id)
        self._has_owned = True
        try:
            answer = await self._books.add(new)
        except BaseException:
            del self._held[job.id]
            self._may_own_more = True  # the commit may have gone through
            raise
        if answer is job:
            if self._kept_bytes + len(new.encoded_order) <= _MOST_KEPT_BYTES:
                held.job, held.size_bytes = job, len(new.encoded_order)
                self._kept_bytes += held.size_bytes
            self._lanes.join(held, (job.tenant, new.language))
        else:
            del self._held[job.id]
        if isinstance(answer, StockadeError):
            raise answer
        return answer

    async def _find(self, job_id: str) -> StoredJob | None:
        job = await self._books.fetch(job_id) if job_id.isprintable() else None
        oldest = time.time() - self._expiry_s
        return None if job and job.finished_at and job.finished_at.timestamp() < oldest else job

    async def _poll(self, job_id: str, deadline: float) -> None:
        """Wait for another server's job."""
        pause_s = 0.005
        while (left_s := deadline - time.monotonic()) > 0 and not self._closing.done():
            await asyncio.sleep(min(pause_s, left_s))
            pause_s = min(1.5 * pause_s, 0.2)
            if not await self._books.is_open(job_id):
                return

    def _room(self, language: str) -> int:
        return 0 if self._closing.done() or self._unsaved > _MOST_UNSAVED else self._passway.room(language)

    def _stop(self, job_id: str) -> None:
        if (held := self._held.get(job_id)) and not held.cancelled:
            held.cancelled = True
            if held.interrupt:
                held.interrupt()
            elif not held.taken:
                held.taken = True
                self._spawn(self._conclude(held, None))

    async def _see_through(self, held: Held, lane: LaneName) -> None:
        """It gives the job no name, which would keep it in memory for as long as its webhook is tried."""
        await self._conclude(held, await self._take_turn(held, lane))

    async def _take_turn(self, held: Held, lane: LaneName) -> StoredJob | None:
        try:
            job = held.job or await self._books.insist(lambda: self._books.fetch(held.id))
            if job and job.owner == self._books.server and not job.finished_at and not held.cancelled:
                return await self._run_until_stopped(held, job)
            return None
        finally:
            self._lanes.leave(lane)

    async def _run_until_stopped(self, held: Held, job: StoredJob) -> StoredJob | None:
        try:
            async with asyncio.timeout(None) as limit:
                held.interrupt = lambda: limit.reschedule(0)
                ending = await run_to_its_end(self._passway, job, self._running)
        except TimeoutError:
            return None
        finally:
            held.interrupt = None
            self._running.discard(job.id)
        return replace(job, **ending, finished_at=datetime.now(UTC), owner=job.order.webhook_url and self._books.server)

    async def _conclude(self, held: Held, ended: StoredJob | None) -> None:
        self._unsaved += 1
        try:
            stands = await self._books.insist(functools.partial(self._books.finish, ended)) if ended else False
            if not stands:
                ended = await self._books.insist(lambda: self._books.fetch(held.id))
        finally:
            self._unsaved -= 1
            self._kept_bytes -= held.size_bytes
        held.ended.set_result(ended)
        if ended and ended.owner == self._books.server:
            announce, tenant = bool(ended.order.webhook_url), ended.tenant
            # A delivery can take half an hour, so each attempt reads the job again.
            held.job, held.ended, ended = None, asyncio.Future(), None
            held.ended.set_result(None)
            if announce:
                await self.webhooks.deliver(tenant, lambda: self._books.insist(lambda: self._find(held.id)))
            await self._books.insist(lambda: self._books.let_go(held.id))
        del self._held[held.id]

    async def _keep_up(self) -> None:
        settled_at = 0.0
        while True:
            await asyncio.sleep(_TICK_S)
            began = time.monotonic()
            try:
                await self._tick(may_take_over=began > settled_at and not self._closing.done())
                self._books.outage.over()
            except Exception as error:
                self._books.outage.failed(error)
            if self._books.outage.error or time.monotonic() - began > _SETTLING_S / 2:
                settled_at = time.monotonic() + _SETTLING_S
            self._lanes.advance_all()

    async def _tick(self, may_take_over: bool) -> None:
        table = await self._books.ask(lambda table: table)
        if self._held:
            for job_id in await asyncio.to_thread(table.report, list(self._running)):
                self._stop(job_id)
        if table.was_given_up():  # what it kept of its jobs no longer says who owns them
            for held in self._held.values():
                held.job = None
        unsure, self._may_own_more = self._may_own_more, False
        try:
            if (may_take_over and await asyncio.to_thread(table.take_over)) or unsure:
                self._has_owned = True
                for job_id, tenant, language in await asyncio.to_thread(table.owned):
                    if job_id not in self._held:
                        self._held[job_id] = Held(job_id)
                        self._lanes.join(self._held[job_id], (tenant, language))
        except Unavailable:
            self._may_own_more = True
            raise
        await asyncio.to_thread(table.expire, time.time() - self._expiry_s)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
