import asyncio

import pytest

from stockade import AsyncSandbox, Busy, InvalidRequest, StockadeError
from tests import footprint
from tests.apart import PATIENT, Sleeper


@pytest.fixture
def scenario(tmp_path):
    def run(play, **settings):
        async def main():
            async with AsyncSandbox(runtime_dir=tmp_path, **settings) as box:
                await play(box)

        asyncio.run(main())

    return run


async def _start_sleeper(box):
    sleeper = Sleeper()
    task = asyncio.create_task(box.run(sleeper.code, limits=PATIENT))
    await asyncio.to_thread(sleeper.wait_for_start)
    return sleeper, task


def test_tasks_and_map_get_their_own_results(scenario):
    async def play(box):
        codes = [f"print({n})" for n in range(50)]
        for results in (await asyncio.gather(*map(box.run, codes)), await box.map(iter(codes))):
            assert [int(result.stdout) for result in results] == list(range(50))

    scenario(play)


def test_map_names_a_wrong_request(scenario):
    async def play(box):
        with pytest.raises(InvalidRequest, match="request 1: unknown language"):
            await box.map(["", {"code": "", "language": "cobol"}])
        with pytest.raises(InvalidRequest, match="list"):
            await box.map("print(1)")

    scenario(play)


def test_cancelling_stops_that_run_alone(scenario):
    async def play(box):
        (doomed, cancelled), (spared, kept) = await _start_sleeper(box), await _start_sleeper(box)
        cancelled.cancel()
        await asyncio.to_thread(doomed.wait_for_end)
        spared.wake()
        assert (await kept).stdout == "woken\n"

    scenario(play)


def test_cancelling_at_any_moment_loses_no_slot(scenario):
    async def play(box):
        for step in range(60):
            task = asyncio.create_task(box.run("sleep 60", "bash", limits=PATIENT))
            await asyncio.sleep(step % 10 / 1000)
            task.cancel()
        assert (await box.run("print(1)", wait_s=30)).stdout == "1\n"

    scenario(play, slots=1)


def test_a_caller_may_bound_its_wait(scenario):
    async def play(box):
        sleeper, task = await _start_sleeper(box)
        with pytest.raises(Busy):
            await box.run("", wait_s=0.05)
        patient = asyncio.create_task(box.run("print(1)"))
        sleeper.wake()
        assert ((await task).stdout, (await patient).stdout) == ("woken\n", "1\n")

    scenario(play, slots=1)


def test_closing_stops_a_run(scenario):
    async def play(box):
        sleeper, task = await _start_sleeper(box)
        await box.close()
        assert not sleeper.processes()
        assert (await task).status == "INTERNAL_ERROR"
        with pytest.raises(StockadeError, match="closed"):
            await box.run("")

    scenario(play)


def test_a_dead_supervisor_is_our_fault_and_is_replaced(scenario):
    async def play(box):
        _, task = await _start_sleeper(box)
        footprint.supervisor_of(box).kill()
        assert (await task).status == "INTERNAL_ERROR"
        assert (await box.run("")).ok

    scenario(play)


def test_one_sandbox_serves_one_event_loop_after_another():
    box = AsyncSandbox()
    assert [asyncio.run(box.run(f"print({n})")).stdout for n in range(2)] == ["0\n", "1\n"]
    asyncio.run(box.close())
