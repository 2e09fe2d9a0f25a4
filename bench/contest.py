"""Measures several ways of doing the same work, in turns."""

import statistics
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from bench.burst import CORES, Burst, busy_memory_bytes, sustained
from bench.table import Table
from bench.timing import summarize, take_turns
from bench.work import Way, Work

T = TypeVar("T")


class Effort(NamedTuple):
    """The times are for each way."""

    rounds: int = 50
    latency_s: float = 0.4
    bursts: int = 1
    burst_s: float = 0.4
    callers: int = 2 * CORES


QUICK = Effort(rounds=1, latency_s=0, burst_s=0.05, callers=2)
_WARM_UP_S = 0.2


class Figures(NamedTuple):
    p50_ms: float
    p99_ms: float
    samples: int
    rate: float
    cpu_ms: float
    memory_mb: float


_COLUMNS = ("", "p50, ms", "p99, ms", "samples", "runs/s", "CPU a run, ms", "PSS when busy, MB")


def contest(title: str, ways: Mapping[str, Way], work: Callable[[], Work], effort: Effort) -> Table:
    """A way that fails or gives a wrong output drops out, and the others go on."""
    failures: dict[str, str] = {}

    def attempt(name: str, measure: Callable[[Way], T]) -> T | None:
        try:
            return None if name in failures else measure(ways[name])
        except Exception as error:
            failures[name] = f"{title}, {name}: {error!r:.500}"
            return None

    def each(measure: Callable[[Way], T]) -> dict[str, T | None]:
        return {name: attempt(name, measure) for name in ways}

    def time_ms(way: Way) -> float:
        return way.time_ms(work())

    each(time_ms)
    memory = each(lambda way: busy_memory_bytes(way, work, _WARM_UP_S, effort.callers))
    times = take_turns({name: partial(attempt, name, time_ms) for name in ways}, effort.rounds, effort.latency_s)
    rounds = [each(lambda way: sustained(way, work, effort.burst_s, effort.callers)) for _ in range(effort.bursts)]
    raw = {
        name: {"times_ms": times[name], "bursts": [found[name] for found in rounds], "memory_bytes": memory[name]}
        for name in ways
        if name not in failures
    }
    return Table(title, _COLUMNS, [(name, *_figures(**raw[name])) for name in raw], list(failures.values()), raw)


def figures_of(table: Table) -> dict[str, Figures]:
    return {name: Figures(*figures) for name, *figures in table.rows}


def _figures(times_ms: list[float], bursts: list[Burst], memory_bytes: int) -> Figures:
    rate = statistics.median(each.rate for each in bursts)
    cpu_ms = statistics.median(each.cpu_s * 1000 / each.runs for each in bursts)
    return Figures(*summarize(times_ms), len(times_ms), rate, cpu_ms, memory_bytes / 1e6)
