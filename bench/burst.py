"""Keeps the host busy in one way for a while. Every output is checked, and set-up and teardown are counted."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import psutil

from bench.timing import check
from bench.work import Way, Work
from tests.footprint import family, pss_bytes

CORES = len(os.sched_getaffinity(0))
_LEAD_IN_S = 0.15


class Burst(NamedTuple):
    runs: int
    seconds: float
    cpu_s: float  # of the whole machine

    @property
    def rate(self) -> float:
        return self.runs / self.seconds


def burst(
    way: Way,
    work: Callable[[], Work],
    seconds: float,
    callers: int,
    look: Callable[[], object] = int,
    look_s: float = 0.05,
) -> Burst:
    """`look` is called at intervals while it lasts."""

    def works() -> Iterator[Work]:
        yield work()
        while time.monotonic() < started + seconds:
            yield work()

    def caller() -> int:
        outputs = way.many(works()) if way.many else ((each, way.prepare(each)()) for each in works())
        return sum(check(output, each.output) is None for each, output in outputs)

    started, idle_before_s = time.monotonic(), _idle_s()
    with ThreadPoolExecutor(callers) as threads:
        counts = [threads.submit(caller) for _ in range(1 if way.many else callers)]
        while wait(counts, look_s).not_done:
            look()
    elapsed_s = time.monotonic() - started
    cpu_s = elapsed_s * psutil.cpu_count() - (_idle_s() - idle_before_s)
    return Burst(sum(count.result() for count in counts), elapsed_s, cpu_s)


def sustained(way: Way, work: Callable[[], Work], seconds: float, callers: int) -> Burst:
    """What was made ahead is used up first, or a short burst would get it for nothing."""
    if way.owners():
        burst(way, work, min(seconds, _LEAD_IN_S), callers)
    found = burst(way, work, seconds, callers)
    time.sleep(way.rest_s)
    return found


def busy_memory_bytes(way: Way, work: Callable[[], Work], seconds: float, callers: int) -> int:
    """The highest PSS of the way's own processes and of all new ones. Looking is slow, so this burst is not timed."""
    old, own, sizes = set(psutil.pids()), psutil.Process().cmdline(), [0]

    def look() -> None:
        # Until its exec, a child of ours shows all of our own memory.
        new = [each for each in psutil.process_iter(["cmdline"]) if each.pid not in old and each.info["cmdline"] != own]
        sizes.append(pss_bytes({*new, *itertools.chain.from_iterable(map(family, way.owners()))}))

    burst(way, work, seconds, callers, look)
    time.sleep(way.rest_s)
    return max(sizes)


def _idle_s() -> float:
    """The kernel times idleness exactly, and only samples who is busy."""
    times = psutil.cpu_times()
    return times.idle + times.iowait + times.steal
