"""A sandbox that spreads its runs over several supervisors."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from stockade import AsyncSandbox
from stockade.host import capacity
from stockade.settings import Settings
from stockade.supervisor.handle import new_supervisors, next_in_line
from tests import footprint
from tests.apart import PATIENT, Sleeper, own_box, sleeping
from tests.waiting import wait_until

CODES = [f"print({number})" for number in range(40)]
OUTPUTS = [f"{number}\n" for number in range(40)]


def _started(box):
    return [psutil.Process(each.pid) for each in box._supervisors if each.pid]


@pytest.mark.parametrize(
    ("under_way", "number"), [([99], 0), ([7, 0], 0), ([8, 0, 0], 1), ([3, 8, 0], 0), ([8, 8, 0], 2), ([12, 9, 10], 1)]
)
def test_a_run_goes_to_the_first_with_room_or_else_to_the_least_busy(under_way, number):
    assert next_in_line(under_way) == number


@pytest.mark.parametrize(("cores", "allowed", "count"), [(2, 2, 1), (7, 7, 1), (64, 64, 16), (64, 2.5, 1)])
def test_there_is_one_for_every_four_cores_that_may_be_used(monkeypatch, cores, allowed, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(cores)))
    monkeypatch.setattr(capacity, "measure", lambda *_: capacity.of(allowed, 1, None))
    assert len(new_supervisors(Settings())) == count


def test_a_batch_starts_the_others_and_closing_ends_them_all():
    with own_box(supervisors=2) as box:
        assert ([box.run(code).stdout for code in CODES[:10]], len(_started(box))) == (OUTPUTS[:10], 1)
        assert [result.stdout for result in box.map(CODES)] == OUTPUTS
        first, second = _started(box)
        assert footprint.templates(second)
        processes = footprint.family(first) + footprint.family(second)
    assert footprint.living(processes) == []


def test_threads_spread_their_runs_and_share_the_slots():
    with own_box(supervisors=2, slots=1) as box, ThreadPoolExecutor(8) as threads:
        with sleeping(lambda code: box.run(code, limits=PATIENT)):
            runs = []
            for code in CODES[:8]:
                runs.append(threads.submit(box.run, code))
                wait_until(lambda: sum(map(len, box._lines_to)) == len(runs) + 1)
            assert (len(_started(box)), any(run.done() for run in runs)) == (2, False)
        assert [run.result().stdout for run in runs] == OUTPUTS[:8]


def test_tasks_spread_their_runs(tmp_path):
    async def main():
        async with AsyncSandbox(supervisors=2, runtime_dir=tmp_path) as box:
            return [result.stdout for result in await box.map(CODES)], _started(box)

    outputs, supervisors = asyncio.run(main())
    assert (outputs, len(supervisors), footprint.living(supervisors)) == (OUTPUTS, 2, [])


def test_a_death_costs_a_batch_only_the_runs_of_that_supervisor():
    sleeper = Sleeper()
    with own_box(supervisors=2) as box, ThreadPoolExecutor(1) as thread:
        batch = thread.submit(box.map, [*CODES[:8], sleeper.code], limits=PATIENT)
        sleeper.wait_for_start()
        _started(box)[1].kill()
        *kept, lost = batch.result()
    assert ([result.stdout for result in kept], lost.status) == (OUTPUTS[:8], "INTERNAL_ERROR")
