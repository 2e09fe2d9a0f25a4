"""What Prometheus sees. No label names a tenant, so their number is bounded and they reveal none."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Iterable
from itertools import accumulate
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
    start_http_server,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.registry import Collector

from stockade.host.tally import BOUNDS_S, Timing
from stockade.library.async_sandbox import AsyncSandbox
from stockade.model.errors import InvalidSettings, StockadeError
from stockade.model.limits import MIB
from stockade.model.result import Compilation, Status
from stockade.store.record import Record
from stockade.store.spool import Spool

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_BYTES = [MIB << power for power in range(13)]

Source = Callable[[], Awaitable[Iterable[Metric]]]


class _Asking(Collector):
    def __init__(self, ask: Callable[[], list[Metric]]) -> None:
        self._ask = ask

    def collect(self) -> list[Metric]:
        return self._ask()


async def jail_metrics(box: AsyncSandbox) -> list[Metric]:
    try:
        tally = await box.tally()
    except StockadeError:  # the other metrics matter most when jails cannot be made
        return []
    return [
        GaugeMetricFamily("stockade_slots", "The most runs at once", tally.slots),
        GaugeMetricFamily("stockade_slots_in_use", "Runs under way", tally.slots_in_use),
        GaugeMetricFamily("stockade_runs_waiting", "Runs that wait for a slot", tally.runs_waiting),
        CounterMetricFamily("stockade_image_pull_failures", "Failed pulls of an image", tally.image_pull_failures),
        _histogram("stockade_jail_start_seconds", "How long a run waited for its jail", tally.jail_start),
        _histogram("stockade_jail_stop_seconds", "From killing a jail to its last process's end", tally.jail_stop),
    ]


def serve_jail_metrics(box: AsyncSandbox, port: int) -> None:
    """For a worker, which has no other HTTP."""
    loop, registry = asyncio.get_running_loop(), CollectorRegistry()
    registry.register(_Asking(lambda: asyncio.run_coroutine_threadsafe(jail_metrics(box), loop).result()))
    try:
        start_http_server(port, box.settings.host, registry)
    except (OSError, OverflowError) as error:
        raise InvalidSettings(f"cannot serve metrics on {box.settings.host}:{port}: {error}") from None


def _histogram(name: str, meaning: str, timing: Timing) -> Metric:
    bounds = [*(str(float(bound)) for bound in BOUNDS_S), "+Inf"]
    return HistogramMetricFamily(
        name, meaning, list(zip(bounds, accumulate(timing.counts), strict=True)), timing.total_s
    )


class Metrics:
    """Add to `sources` whatever is to be asked at each scrape."""

    def __init__(self, spool: Spool, catch_up: Callable[[], None]) -> None:
        """`catch_up` counts the runs that have ended and are not counted yet."""
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.sources: list[Source] = [self._own]
        self.collect: Callable[[], Awaitable[list[Metric]]] = self._from_sources
        self._spool = spool
        self._catch_up = catch_up
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._runs = Counter("stockade_runs", "Runs that have ended", ["language", "status"], registry=registry)
        self._crashes = Counter("stockade_jail_crashes", "Runs that ended in INTERNAL_ERROR", registry=registry)
        self._cache_hits = Counter("stockade_compile_cache_hits", "Builds found in the cache", registry=registry)
        self._cache_misses = Counter("stockade_compile_cache_misses", "Builds that were made", registry=registry)
        self._histograms = [
            Histogram(f"stockade_run_{name}", meaning, ["language"], buckets=buckets, registry=registry)
            for name, meaning, buckets in [
                ("wall_seconds", "Wall time of a run", _SECONDS),
                ("cpu_seconds", "CPU time of a run", _SECONDS),
                ("memory_bytes", "Peak memory of a run", _BYTES),
            ]
        ]
        self._series = functools.cache(self._find_series)

    def count(self, record: Record, compilation: Compilation | None) -> None:
        if compilation:
            (self._cache_hits if compilation.cached else self._cache_misses).inc()
        runs, wall, cpu, memory = self._series(record.language, record.status)
        runs.inc()
        if record.status == Status.INTERNAL_ERROR:
            self._crashes.inc()
        if record.limits:  # otherwise it was lost or cancelled, and nothing was measured
            wall.observe(record.wall_time_ms / 1000)
            cpu.observe((record.cpu_time_user_ms + record.cpu_time_system_ms) / 1000)
            memory.observe(record.peak_memory_bytes)

    async def exposition(self) -> str:
        metrics = await self.collect()
        return generate_latest(_Asking(lambda: metrics)).decode()

    async def _from_sources(self) -> list[Metric]:
        return [metric for source in self.sources for metric in await source()]

    def _find_series(self, language: str, status: str) -> list[Any]:
        for other in Status:  # a series that first appears at 1 shows no increase
            self._runs.labels(language, other.value)
        return [self._runs.labels(language, status), *(histogram.labels(language) for histogram in self._histograms)]

    async def _own(self) -> list[Metric]:
        self._catch_up()
        records, lag_s = self._spool.backlog()
        return [
            *self._registry.collect(),
            GaugeMetricFamily("stockade_audit_backlog_records", "Audit records that wait for the database", records),
            GaugeMetricFamily("stockade_audit_lag_seconds", "Age of the oldest of them", lag_s),
        ]
