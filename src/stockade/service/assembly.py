"""Puts a server's parts together, and takes them apart in the right order."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from prometheus_client.core import GaugeMetricFamily, Metric

from stockade.jobs.jobs import Jobs
from stockade.library.async_sandbox import AsyncSandbox
from stockade.model.errors import HostError, InvalidSettings
from stockade.service.gate import Gate
from stockade.service.job_passway import JobPassway
from stockade.service.metrics import jail_metrics
from stockade.settings import Settings
from stockade.store.store import Store

if TYPE_CHECKING:
    from stockade.jobs.fleet import Fleet

_log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def assembled(store: Store, *, as_worker: bool = True) -> AsyncIterator[tuple[Gate, Jobs]]:
    """With Redis, jobs go through it, and a server that has jails is one of the workers."""
    settings, url = store.settings, store.settings.redis_url
    if not settings.local_runs and not url:
        raise InvalidSettings("a server with no jails of its own needs REDIS_URL, to reach its workers")
    async with contextlib.AsyncExitStack() as stack:
        box = await _own_jails(stack, settings)
        fleet = await _fleet(stack, settings, url) if url else None
        executor = box or fleet
        assert executor
        gate = await stack.enter_async_context(contextlib.aclosing(Gate(store, executor)))
        await gate.doorman.start()
        if box and url and as_worker:
            await stack.enter_async_context(_working(box, url))
        passway = JobPassway(gate, fleet or executor, fleet.room if fleet else lambda _: executor.window // 2)
        jobs = await stack.enter_async_context(contextlib.aclosing(Jobs(store, passway)))

        async def queue_metrics() -> list[Metric]:
            depth = GaugeMetricFamily("stockade_queue_depth", "This server's unfinished jobs", labels=["state"])
            for state, count in zip(("queued", "running"), jobs.depth, strict=True):
                depth.add_metric([state], count)
            workers = [GaugeMetricFamily("stockade_worker_slots", "Slots of all workers", fleet.slots)] if fleet else []
            return [depth, *workers]

        gate.metrics.sources.append(queue_metrics)
        if box:
            gate.metrics.sources.append(lambda: jail_metrics(box))
        yield gate, jobs


async def _own_jails(stack: contextlib.AsyncExitStack, settings: Settings) -> AsyncSandbox | None:
    if not settings.local_runs:
        return None
    box = await stack.enter_async_context(AsyncSandbox(settings))
    try:
        await box.warm_up()
    except HostError as error:
        if not settings.redis_url:
            raise
        _log.warning("every run will go to the workers, because this host cannot make jails: %s", error)
        await box.close()
        return None
    return box


async def _fleet(stack: contextlib.AsyncExitStack, settings: Settings, url: str) -> "Fleet":
    from stockade.jobs.fleet import Fleet

    return await stack.enter_async_context(contextlib.aclosing(Fleet(settings, url)))


@contextlib.asynccontextmanager
async def _working(box: AsyncSandbox, url: str) -> AsyncIterator[None]:
    from stockade.jobs.worker import work

    leaving = asyncio.Event()
    task = asyncio.create_task(work(box, url, leaving))
    try:
        yield
    finally:
        leaving.set()
        await task
