"""What Prometheus sees. No label names a tenant, so their number is bounded and they reveal none."""

import functools
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.registry import Collector

from stockade.model.limits import MIB
from stockade.model.result import Status
from stockade.store.record import Record
from stockade.store.spool import Spool

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_BYTES = [MIB << power for power in range(13)]

Source = Callable[[], Awaitable[Iterable[Metric]]]


class _Gathered(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


async def exposition(sources: Iterable[Source]) -> str:
    return generate_latest(_Gathered([metric for source in sources for metric in await source()])).decode()


class Metrics:
    """Add to `sources` whatever is to be asked at each scrape."""

    def __init__(self, spool: Spool) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.sources: list[Source] = [self._own]
        self._spool = spool
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._runs = Counter("stockade_runs", "Runs that have ended", ["language", "status"], registry=registry)
        self._histograms = [
            Histogram(f"stockade_run_{name}", meaning, ["language"], buckets=buckets, registry=registry)
            for name, meaning, buckets in [
                ("wall_seconds", "Wall time of a run", _SECONDS),
                ("cpu_seconds", "CPU time of a run", _SECONDS),
                ("memory_bytes", "Peak memory of a run", _BYTES),
            ]
        ]
        self._series = functools.cache(self._find_series)

    def count(self, record: Record) -> None:
        runs, wall, cpu, memory = self._series(record.language if record.limits else "unknown", record.status)
        runs.inc()
        if record.limits:  # otherwise it was lost or cancelled, and nothing was measured
            wall.observe(record.wall_time_ms / 1000)
            cpu.observe((record.cpu_time_user_ms + record.cpu_time_system_ms) / 1000)
            memory.observe(record.peak_memory_bytes)

    async def exposition(self) -> str:
        return await exposition(self.sources)

    def _find_series(self, language: str, status: str) -> list[Any]:
        for other in Status:  # a series that first appears at 1 shows no increase
            self._runs.labels(language, other.value)
        return [self._runs.labels(language, status), *(histogram.labels(language) for histogram in self._histograms)]

    async def _own(self) -> list[Metric]:
        records, lag_s = self._spool.backlog()
        return [
            *self._registry.collect(),
            GaugeMetricFamily("stockade_audit_backlog_records", "Audit records that wait for the database", records),
            GaugeMetricFamily("stockade_audit_lag_seconds", "Age of the oldest of them", lag_s),
        ]
