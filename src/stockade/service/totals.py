"""Adds up the metrics of a server's processes."""

import fcntl
import os
from collections.abc import Iterable

import msgspec
from msgspec import Struct
from prometheus_client.core import Metric

from stockade.backends.native.inside import linux

# Each process reports these of the whole host or fleet, or they are not amounts.
_GREATEST = {"stockade_slots", "stockade_worker_slots", "stockade_audit_lag_seconds", "process_start_time_seconds"}


class Family(Struct):
    name: str
    documentation: str
    type: str
    samples: list[tuple[str, dict[str, str], float]]

    @classmethod
    def of(cls, metric: Metric) -> "Family":
        return cls(metric.name, metric.documentation, metric.type, [sample[:3] for sample in metric.samples])


def added_up(families: Iterable[Family]) -> list[Metric]:
    metrics: dict[str, Metric] = {}
    values: dict[tuple[str, str, tuple[tuple[str, str], ...]], list[float]] = {}
    for family in families:
        metrics.setdefault(family.name, Metric(family.name, family.documentation, family.type))
        for name, labels, value in family.samples:
            values.setdefault((family.name, name, tuple(sorted(labels.items()))), []).append(value)
    for (family_name, name, pairs), each in values.items():
        metrics[family_name].add_sample(name, dict(pairs), max(each) if name in _GREATEST else sum(each))
    return list(metrics.values())


class Slate:
    """What one process last reported, in memory that outlives it.

    Its successor counts on from there, because Prometheus takes a total that falls for a restart from zero.
    """

    def __init__(self) -> None:
        self._fd = linux.memfd_create("stockade-metrics")

    def write(self, metrics: list[Metric]) -> None:
        data = msgspec.msgpack.encode([Family.of(metric) for metric in metrics])
        fcntl.lockf(self._fd, fcntl.LOCK_EX)
        try:
            os.ftruncate(self._fd, os.pwrite(self._fd, data, 0))
        finally:
            fcntl.lockf(self._fd, fcntl.LOCK_UN)

    def read(self, *, gauges: bool) -> list[Family]:
        fcntl.lockf(self._fd, fcntl.LOCK_SH)
        try:
            families = msgspec.msgpack.decode(os.pread(self._fd, os.fstat(self._fd).st_size, 0), type=list[Family])
        except msgspec.DecodeError:  # nothing has been reported yet
            return []
        finally:
            fcntl.lockf(self._fd, fcntl.LOCK_UN)
        return [family for family in families if gauges or family.type != "gauge"]
