import asyncio
import contextlib

import pytest

from stockade.model.errors import OverQuota
from stockade.settings import Quota
from stockade.store import redis_meter
from stockade.store.redis_meter import RedisMeter


def with_two_meters(redis, work):
    async def main():
        one, two = RedisMeter(redis.url, None), RedisMeter(redis.url, None)
        try:
            return await work(one, two)
        finally:
            await asyncio.gather(one.close(), two.close())

    return asyncio.run(main())


async def take_all(meter, quota):
    releases = []
    with contextlib.suppress(OverQuota):
        while len(releases) < 1000:
            releases.append(await meter.take("ann", quota, rate=True, slot=True))
    return releases


def test_runs_well_within_a_quota_seldom_ask_redis(redis):
    quota = Quota(runs_per_minute=1e6, concurrent_runs=64, cpu_seconds_per_day=1e6)

    async def caller(meter):
        for _ in range(200):
            release = await meter.take("ann", quota, rate=True, slot=True)
            await asyncio.sleep(0)
            release(0.25)

    with_two_meters(redis, lambda one, two: asyncio.gather(*map(caller, [one, two] * 4)))
    with redis.client() as client:
        assert client.info("commandstats")["cmdstat_evalsha"]["calls"] < 1600 / 4
        assert (float(client.hget("stockade:use:ann", "cpu")), client.zcard("stockade:running:ann")) == (400, 0)


@pytest.fixture
def brief_loans(monkeypatch):
    """A loan is back long before Redis stops waiting for it, however loaded the machine is."""
    monkeypatch.setattr(redis_meter, "_LOAN_S", 0.1)


@pytest.mark.parametrize(
    ("quota", "left"), [(Quota(runs_per_minute=0.01, burst=200), 197), (Quota(concurrent_runs=8), 8)]
)
def test_what_one_server_has_borrowed_is_not_lost_to_another(redis, brief_loans, quota, left):
    async def work(one, two):
        for release in [await one.take("ann", quota, rate=True, slot=True) for _ in range(3)]:
            release(0)
        return len(await take_all(two, quota)), len(await take_all(one, quota))

    assert with_two_meters(redis, work) == (left, 0)


@pytest.mark.parametrize("quota", [Quota(runs_per_minute=0.01, burst=200), Quota(concurrent_runs=200)])
def test_servers_that_race_get_exactly_the_quota(redis, brief_loans, quota):
    taken = with_two_meters(redis, lambda *meters: asyncio.gather(*(take_all(meter, quota) for meter in meters * 3)))
    assert sum(map(len, taken)) == 200


def test_a_loan_does_not_stretch_the_day_s_cpu(redis):
    async def work(one, two):
        quota = Quota(cpu_seconds_per_day=10)
        for _ in range(40):
            (await one.take("ann", quota, rate=True, slot=True))(0.25)
        return await take_all(one, quota)

    assert with_two_meters(redis, work) == []
