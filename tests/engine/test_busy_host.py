"""A busy host never changes a verdict."""

import contextlib
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

from stockade import Limits, Request, Sandbox
from stockade.engine.watchdog import WaitMeter
from tests.apart import PATIENT, Sleeper, own_server
from tests.waiting import wait_until

# Sixteen of these on two cores need more than their wall time, and one alone needs well under it.
BUSY = "import time\nstart = time.process_time()\nwhile time.process_time() - start < {}: pass"
UNDER_THE_DEFAULTS = Request(BUSY.format(1))
BRIEF = Request(BUSY.format(0.5), limits=Limits(wall_time_ms=2500))
SLEEPS_FIRST = Request("import time; time.sleep(0.25)\n" + BRIEF.code, limits=BRIEF.limits)


def _map_in_own_sandbox(runtime_dir, requests):
    with Sandbox(runtime_dir=runtime_dir) as box:
        return [(result.status, result.reason) for result in box.map(requests)]


@contextlib.contextmanager
def sixteen(request, processes, runtime_dir):
    """Gives a call that waits for their verdicts."""
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        shares = [(runtime_dir, [request] * (16 // processes))] * processes
        batches = pool.starmap_async(_map_in_own_sandbox, shares, chunksize=1)
        yield lambda: [verdict for batch in batches.get() for verdict in batch]


def wake_together(sleeper):
    try:
        wait_until(lambda: len(sleeper.processes()) == 16)
    finally:
        sleeper.wake()


@pytest.mark.parametrize(
    ("processes", "each"),
    [(1, SLEEPS_FIRST), (4, UNDER_THE_DEFAULTS), (4, SLEEPS_FIRST)],
    ids=["one process, asleep first", "four processes", "four processes, asleep first"],
)
def test_sixteen_busy_runs_succeed(processes, each, tmp_path):
    with sixteen(each, processes, tmp_path) as verdicts:
        assert verdicts() == [("SUCCESS", None)] * 16


@pytest.mark.parametrize("processes", [1, 4])
def test_sixteen_sleepers_succeed_together(processes, tmp_path):
    sleeper = Sleeper()
    with sixteen(Request(sleeper.code, limits=PATIENT), processes, tmp_path) as verdicts:
        wake_together(sleeper)
        assert verdicts() == [("SUCCESS", None)] * 16


def test_sixteen_runs_over_http():
    sleeper = Sleeper()
    with own_server(STOCKADE_SLOT_WAIT_MS="100000") as server, ThreadPoolExecutor(16) as threads:
        asleep = threads.map(lambda _: server.execute(sleeper.code, limits={"wall_time_ms": 120_000}), range(16))
        wake_together(sleeper)
        busy = threads.map(lambda _: server.execute(BRIEF.code, limits={"wall_time_ms": 2500}), range(16))
        assert [result["status"] for result in (*asleep, *busy)] == ["SUCCESS"] * 32


@pytest.mark.parametrize(
    ("ticks", "waited_s"),
    [
        ([(0.5, 0.5)] * 4, 0),
        ([(0.25, 0.5)] * 4, 2),
        ([(0, 0)] * 4, 0),
        ([(1, 0.5), (0, 0.5)] * 2, 0),
        ([(0, 0), (0, 0.5)] * 4, 0),
    ],
    ids=["its full share", "half of it", "asleep", "a quota spent in bursts", "caught as it wakes"],
)
def test_only_cpu_that_was_wanted_and_not_given_counts_as_waiting(ticks, waited_s):
    meter = WaitMeter()
    for cpu_s, wanted_cores in ticks:
        meter.tick(1, cpu_s, wanted_cores)
    assert meter.waited_s == waited_s
