"""Two `Admission`s on one folder stand for two supervisors."""

import asyncio
import itertools

import pytest

from stockade import Busy
from stockade.engine.admission import Admission
from stockade.engine.ledger import Load
from stockade.host.capacity import Capacity

ROOM = Capacity(slots=4, cpu_cores=2, memory_bytes=1000)
EVERYTHING = Load(1, 2000, 1)


@pytest.fixture
def scenario(tmp_path):
    def run(play, folder=tmp_path):
        async def main():
            first, second = Admission(ROOM, str(folder)), Admission(ROOM, str(folder))
            try:
                return await asyncio.wait_for(play(first, second), 60)
            finally:
                first.close()
                second.close()

        return asyncio.run(main())

    return run


async def _count_admitted(admissions, load):
    for count in range(99):
        try:
            await admissions[count % len(admissions)].admit("t", load, 0.01)
        except Busy:
            return count
    return None


@pytest.mark.parametrize("supervisors", [1, 2])
@pytest.mark.parametrize(
    ("load", "fitting"),
    [(Load(1, 1, 1), 4), (Load(1, 1000, 1), 2), (Load(1, 1, 300), 3), (Load(1, 1, 5000), 1)],
    ids=["slots", "cpu", "memory", "larger than the host"],
)
def test_runs_are_admitted_while_they_fit(scenario, supervisors, load, fitting):
    assert scenario(lambda *both: _count_admitted(both[:supervisors], load)) == fitting


def test_a_sleeper_gives_back_its_cpu_but_not_its_memory(scenario):
    async def play(first, second):
        (await first.admit("t", Load(1, 2000, 500), None)).use(0)
        return await _count_admitted([second], Load(1, 500, 250))

    assert scenario(play) == 2


async def _order_of(blocker, askers):
    order = []

    async def ask(name, admission, load):
        with await admission.admit(name, load, None):
            order.append(name)
            await asyncio.sleep(0)

    with await blocker.admit("blocker", EVERYTHING, None):
        tasks = [asyncio.create_task(ask(*asker)) for asker in askers]
        await asyncio.sleep(0)
    await asyncio.gather(*tasks)
    return "".join(order)


def test_tenants_take_turns(scenario):
    assert scenario(lambda one, _: _order_of(one, [(name, one, EVERYTHING) for name in "aaaabbc"])) == "abcabaa"


def test_supervisors_take_turns(scenario):
    def play(first, second):
        return _order_of(first, [("a", first, EVERYTHING)] * 3 + [("b", second, EVERYTHING)] * 3)

    assert scenario(play) == "ababab"


def test_small_runs_do_not_starve_a_large_one(scenario):
    small = Load(1, 100, 1)
    order = scenario(lambda one, _: _order_of(one, [("s", one, small)] * 9 + [("L", one, EVERYTHING)]))
    assert order.index("L") == 1


@pytest.mark.parametrize("was_admitted", [False, True])
def test_a_cancelled_waiter_holds_nothing(scenario, was_admitted):
    async def play(first, second):
        with await first.admit("t", EVERYTHING, None):
            waiter = asyncio.create_task(first.admit("t", EVERYTHING, None))
            await asyncio.sleep(0)
            if not was_admitted:
                waiter.cancel()
        waiter.cancel()
        await asyncio.wait([waiter])
        return await _count_admitted([second], Load(1, 500, 1))

    assert scenario(play) == 4


def test_the_folder_may_be_longer_than_a_socket_address(scenario, tmp_path):
    (folder := tmp_path / ("x" * 120)).mkdir()
    assert scenario(lambda *both: _count_admitted(both, Load(1, 1000, 1)), folder) == 2


@pytest.mark.parametrize("hogged", [Load(4, 0, 4), Load(1, 2000, 1), Load(1, 0, 1000)], ids=["slots", "cpu", "memory"])
def test_long_runs_of_one_tenant_do_not_starve_another(scenario, hogged):
    async def play(admission, _):
        await admission.admit("hog", hogged, None)
        more = asyncio.create_task(admission.admit("hog", Load(1, 500, 40), None))
        await admission.admit("other", Load(1, 500, 40), 30)
        return more.cancel()

    assert scenario(play)


def test_the_reserve_is_bounded_however_many_tenants_ask(scenario):
    async def play(admission, _):
        await admission.admit("hog", Load(4, 0, 4), None)
        asking = [admission.admit(f"tenant {number}", Load(1, 0, 1), None) for number in range(10)]
        for turn in itertools.islice(asyncio.as_completed(asking), 2):
            await turn
        await asyncio.sleep(0.3)
        return admission.held.slots

    assert scenario(play) == 6
