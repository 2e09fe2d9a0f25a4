"""What is left, and what comes back, after `kill -9`."""

import pytest

from stockade import Sandbox
from tests import footprint
from tests.apart import PATIENT, Sleeper, own_box, sleeping
from tests.mixed_runs import mixed_runs
from tests.waiting import wait_until


def _holdings(supervisor):
    return len(footprint.family(supervisor)), len(footprint.cgroups_of(supervisor.pid)), supervisor.num_fds()


def _at_rest(supervisor):
    """What it holds once its last jail has gone."""
    wait_until(lambda: not any(path.name.isdigit() for path in footprint.cgroups_of(supervisor.pid)))
    return _holdings(supervisor)


def _wait_to_hold_at_most(holdings, supervisor):
    wait_until(lambda: all(now <= then for now, then in zip(_holdings(supervisor), holdings, strict=True)))


def test_a_killed_supervisor_takes_its_jails_along_and_is_replaced():
    mounts = footprint.mounts()
    with own_box(slots=1) as box, sleeping(lambda code: box.run(code, limits=PATIENT)) as (_, run):
        supervisor = footprint.supervisor_of(box)
        processes = footprint.family(supervisor)
        supervisor.kill()
        assert run.result().status == "INTERNAL_ERROR"
        wait_until(lambda: not footprint.living(processes))
        assert box.run("print(1)").stdout == "1\n"
        assert (footprint.cgroups_of(supervisor.pid), footprint.mounts() - mounts) == ([], set())


def test_a_supervisor_that_died_idle_costs_no_run():
    with own_box() as box:
        for number in range(3):
            assert box.run(f"print({number})").stdout == f"{number}\n"
            footprint.supervisor_of(box).kill()
            wait_until(lambda: not footprint.living([footprint.supervisor_of(box)]))


def test_a_batch_goes_on_after_its_supervisor_has_died():
    sleeper = Sleeper()
    with own_box(slots=2) as box:
        results = box.imap(["", sleeper.code, *(f"print({n})" for n in range(20))], limits=PATIENT)
        next(results)
        sleeper.wait_for_start()
        footprint.supervisor_of(box).kill()
        lost, *rest = results
    assert (lost.status, len(rest), rest[-1].stdout) == ("INTERNAL_ERROR", 20, "19\n")
    assert all(result.status == "INTERNAL_ERROR" or result.stdout == f"{n}\n" for n, result in enumerate(rest))


def test_the_slot_of_a_killed_supervisor_goes_to_another(tmp_path):
    with Sandbox(runtime_dir=tmp_path, slots=1) as first, Sandbox(runtime_dir=tmp_path, slots=1) as second:
        second.run("")
        with sleeping(lambda code: first.run(code, limits=PATIENT)):
            footprint.supervisor_of(first).kill()
            assert second.run("print(1)").stdout == "1\n"


@pytest.mark.parametrize("warm", [True, False])
@pytest.mark.parametrize(
    ("victims", "status"), [(footprint.templates, "SUCCESS"), (footprint.keepers, "INTERNAL_ERROR")]
)
def test_a_killed_template_or_keeper_is_replaced_and_nothing_of_it_is_left(victims, status, warm):
    with own_box(waiting_jails=0, warm=warm) as box:
        box.run("")
        supervisor = footprint.supervisor_of(box)
        processes, cgroups, descriptors = _at_rest(supervisor)
        with sleeping(lambda code: box.run(code, limits=PATIENT)) as (sleeper, run):
            old = supervisor.children(recursive=True)
            (victim,) = victims(supervisor)
            victim.kill()
            wait_until(lambda: not footprint.living([victim]))
            assert box.run("print(1)").stdout == "1\n"
            sleeper.wake()
            assert run.result().status == status
        wait_until(lambda: not any(process.is_running() for process in old))
        _wait_to_hold_at_most((processes, cgroups, descriptors + 1), supervisor)  # the second thread's connection


@pytest.mark.parametrize("victims", [footprint.templates, footprint.keepers])
def test_a_death_under_load_gives_no_program_a_wrong_verdict(victims):
    with own_box() as box:
        statuses = []
        for number, result in enumerate(box.imap(["print(1)"] * 240)):
            statuses.append(result.status)
            for victim in victims(footprint.supervisor_of(box)) if number in (30, 90, 150) else ():
                victim.kill()
    assert set(statuses) <= {"SUCCESS", "INTERNAL_ERROR"}
    assert statuses[-20:] == ["SUCCESS"] * 20


def test_mixed_runs_get_their_verdicts_and_leak_nothing():
    with own_box(waiting_jails=0) as box:
        for language in ("python", "javascript", "bash"):
            box.run("", language)
        supervisor = footprint.supervisor_of(box)
        before = _at_rest(supervisor)
        cases = mixed_runs(300, seed=0)
        results = box.map(case.request for case in cases)
        assert [(case, got) for case, got in zip(cases, results, strict=True) if not case.is_met_by(got)] == []
        _wait_to_hold_at_most(before, supervisor)
        processes = footprint.family(supervisor)
    assert (footprint.living(processes), footprint.cgroups_of(supervisor.pid)) == ([], [])
