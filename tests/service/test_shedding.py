import contextlib
from types import SimpleNamespace

import pytest

from stockade import Busy, OverQuota
from stockade.service.shedding import Shedder

ROOM = 4


@pytest.fixture
def shedder():
    return Shedder(wait_s=10**6)


def waiting(shedder, count, tenant="a"):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(shedder.admitting(tenant, ROOM))
        return stack.pop_all()


def wait_in_vain(shedder):
    with pytest.raises(Busy, match="in vain"), shedder.admitting("a", ROOM):
        raise Busy("in vain")


def test_a_long_line_is_cut_only_once_a_wait_has_run_out_and_only_for_its_own_tenant(shedder):
    with waiting(shedder, 100):
        wait_in_vain(shedder)
        with pytest.raises(Busy, match="100 runs are ahead"):
            waiting(shedder, 1)
        waiting(shedder, 100, "b").close()
    waiting(shedder, 100).close()


@pytest.mark.parametrize(("ahead", "served", "is_cut"), [(100, 10, True), (50, 10, False), (100, ROOM - 1, False)])
def test_a_line_that_would_take_twice_the_wait_is_cut_before_any_wait_runs_out(monkeypatch, ahead, served, is_cut):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("stockade.service.shedding.time", clock)
    shedder = Shedder(wait_s=3)
    with waiting(shedder, ahead):
        clock.now = 60  # a slow start says nothing of the pace
        waiting(shedder, served).close()
        clock.now = 61
        with pytest.raises(Busy, match="ahead") if is_cut else contextlib.nullcontext():
            waiting(shedder, 1).close()


def test_a_quotas_refusal_does_not_cut_the_line(shedder):
    with waiting(shedder, 100):
        with pytest.raises(OverQuota), shedder.admitting("a", ROOM):
            raise OverQuota("too many")
        waiting(shedder, 1).close()


@pytest.mark.parametrize(("served", "room"), [(0, ROOM), (40, 20)])
def test_the_line_has_room_for_half_of_what_was_served_lately(shedder, served, room):
    with waiting(shedder, 1):
        waiting(shedder, served).close()
        wait_in_vain(shedder)
        with waiting(shedder, room), pytest.raises(Busy, match="ahead"):
            waiting(shedder, 1)
