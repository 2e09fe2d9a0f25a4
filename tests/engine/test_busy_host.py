"""A busy host never changes a verdict."""

import functools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

from stockade import Sandbox
from stockade.engine.watchdog import WaitMeter
from tests.apart import own_box, own_server

BUSY = "import time\nstart = time.process_time()\nwhile time.process_time() - start < 1: pass"
SLEEPS_FIRST = "import time; time.sleep(0.5)\n" + BUSY
SLEEPS = "import time; print(time.time()); time.sleep(3.5); print(time.time())"


def _map_in_own_sandbox(runtime_dir, codes):
    with Sandbox(runtime_dir=runtime_dir) as box:
        return box.map(codes)


def _from_one_process(code, tmp_path):
    with own_box() as box:
        return box.map([code] * 16)


def _from_four_processes(code, tmp_path):
    with multiprocessing.get_context("fork").Pool(4) as pool:
        batches = pool.map(functools.partial(_map_in_own_sandbox, tmp_path), [[code] * 4] * 4, chunksize=1)
    return [result for batch in batches for result in batch]


@pytest.mark.parametrize(
    ("run_sixteen", "code"),
    [(_from_one_process, SLEEPS_FIRST), (_from_four_processes, BUSY), (_from_four_processes, SLEEPS_FIRST)],
    ids=["one process, asleep first", "four processes", "four processes, asleep first"],
)
def test_sixteen_busy_runs_succeed(run_sixteen, code, tmp_path):
    assert [(result.status, result.reason) for result in run_sixteen(code, tmp_path)] == [("SUCCESS", None)] * 16


@pytest.mark.parametrize("run_sixteen", [_from_one_process, _from_four_processes])
def test_sixteen_sleepers_succeed_together(run_sixteen, tmp_path):
    results = run_sixteen(SLEEPS, tmp_path)
    assert [result.status for result in results] == ["SUCCESS"] * 16
    starts, ends = zip(*(map(float, result.stdout.split()) for result in results), strict=True)
    assert max(starts) < min(ends)


@pytest.mark.parametrize(("code", "allowed"), [(BUSY, {"SUCCESS", 503}), (SLEEPS, {"SUCCESS"})], ids=["busy", "asleep"])
def test_sixteen_runs_over_http(code, allowed):
    with own_server() as server, ThreadPoolExecutor(16) as threads:
        body = {"language": "python", "code": code}
        responses = list(threads.map(lambda _: server.http.post("/api/v1/execute", json=body), range(16)))
    assert {"SUCCESS"} <= {response.json().get("status", response.status_code) for response in responses} <= allowed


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
