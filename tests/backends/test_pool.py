"""The pool's bookkeeping, with tokens in place of jails."""

import asyncio
import random

import pytest

from stockade.backends.pool import Pool
from stockade.backends.protocol import JailSpec, Toolchain


class Token:
    def __init__(self, spec):
        self.spec, self.alive, self.closed = spec, True, 0

    def close(self):
        self.closed += 1


@pytest.mark.parametrize("most_waiting", [0, 1, 4])
@pytest.mark.parametrize("seed", range(20))
def test_every_taker_is_answered_and_every_jail_is_closed_once(seed, most_waiting):
    choose, made = random.Random(seed), []

    async def pause():
        for _ in range(choose.randrange(6)):
            await asyncio.sleep(0)

    async def make(spec, awaited):
        await pause()
        if choose.random() < 0.2:
            raise OSError("no jail")
        made.append(Token(spec))
        return made[-1]

    async def use(pool, spec):
        token = await pool.take(spec)
        assert (token.spec, token.closed) == (spec, 0)
        token.close()

    async def main():
        pool, takers = Pool(make, most_waiting), []
        for _ in range(100):
            takers.append(asyncio.create_task(use(pool, choose.choice("aaabcdef"))))
            await pause()
            if choose.random() < 0.3:
                choose.choice(takers[-3:]).cancel()
            if choose.random() < 0.1:
                pool.tidy(lambda _: choose.random() < 0.5)
        outcomes = await asyncio.wait_for(asyncio.gather(*takers, return_exceptions=True), 60)
        assert not [outcome for outcome in outcomes if isinstance(outcome, AssertionError)]
        pool.tidy(lambda _: False)
        await asyncio.sleep(0.005)
        assert sum(not token.closed for token in made) <= most_waiting
        await pool.close()

    asyncio.run(main())
    assert {token.closed for token in made} == {1}


def test_a_jail_that_died_while_it_waited_is_not_handed_out():
    made = []

    async def make(spec, awaited):
        made.append(Token(spec))
        return made[-1]

    async def main():
        pool = Pool(make, 4)
        await pool.take("a")
        _, waiting = made
        waiting.alive = False
        assert (await pool.take("a")).alive
        assert waiting.closed == 1
        await pool.close()

    asyncio.run(main())


@pytest.mark.parametrize("costly", [False, True])
def test_only_costly_jails_stop_waiting_when_nobody_comes(monkeypatch, costly):
    monkeypatch.setattr("stockade.backends.pool._COSTLY_KEPT_S", -1)
    spec = JailSpec(
        toolchain=Toolchain(), memory_bytes=1, cpu_cores=1, pids=1, open_files=1, disk_bytes=1, costly=costly
    )
    made = []

    async def make(spec, awaited):
        made.append(Token(spec))
        return made[-1]

    async def main():
        pool = Pool(make, 4)
        await pool.take(spec)
        pool.tidy(lambda _: False)
        assert [token.closed for token in made] == [0, costly]

    asyncio.run(main())
