"""Counts what a tenant uses against its quota, for all the servers that share a Redis.

While a tenant is well within its quota, a server borrows a little of it for a moment, and its runs ask Redis nothing.
What is lent counts as used, so no bound is passed; and a refusal waits until the loans are back, so none is false.
"""

import asyncio
import contextlib
import itertools
import os
import time

from redis.exceptions import RedisError

from stockade.model.errors import Unavailable
from stockade.settings import Quota
from stockade.store.chores import Outage
from stockade.store.meter import DAY_S, Meter, Release, over, pace
from stockade.store.redis_link import connect

# A run's place among the concurrent ones is a lease, so that a dead server's places come free.
_LEASE_S = 10
_RETRY_S = 1
_LOAN_S = 0.5
_LOAN_BACK_S = _LOAN_S + 0.25
# After a refusal, nothing is lent for this long.
_TIGHT_S = 60
# A loan is this part of what is left of the rate's bucket and of the day's CPU.
_LOAN_PART = 16

_NOW = "local clock = redis.call('TIME'); local now = clock[1] + clock[2] / 1e6; local day = math.floor(now / 86400)"
_TAKE = f"""{_NOW}
local cost, ahead, most_runs, most_cpu = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local runs, place, borrowing = tonumber(ARGV[5]), ARGV[6], ARGV[7] == '1'
local use = redis.call('HMGET', KEYS[1], 'full_at', 'day', 'cpu', 'lent_until', 'tight_until')
local function note(name, moment)
  redis.call('HSET', KEYS[1], name, string.format('%.6f', moment))
  redis.call('EXPIRE', KEYS[1], {DAY_S} + math.ceil(ahead))
end
local function refuse(name, retry_after)
  note('tight_until', now + {_TIGHT_S})
  local lent_for = (tonumber(use[4]) or 0) - now
  return lent_for > 0 and 'wait ' .. lent_for or name .. ' ' .. retry_after
end
local cpu_left = most_cpu - (tonumber(use[2]) == day and tonumber(use[3]) or 0)
if most_cpu > 0 and cpu_left <= 0 then return 'cpu_seconds_per_day ' .. (86400 - now % 86400) end
local owed = math.min(math.max(0, (tonumber(use[1]) or 0) - now), ahead) + cost * runs
if runs > 0 and owed > ahead then return refuse('runs_per_minute', owed - ahead) end
local places = 0
if most_runs > 0 then
  redis.call('ZREMRANGEBYSCORE', KEYS[2], 0, now)
  places = redis.call('ZCARD', KEYS[2])
end
if place ~= '' then
  if places >= most_runs then return refuse('concurrent_runs', 1) end
  places = places + 1
  redis.call('ZADD', KEYS[2], now + {_LEASE_S}, place)
  redis.call('EXPIRE', KEYS[2], {_LEASE_S})
end
local lent = math.floor(math.min(1000, cost > 0 and (ahead - owed) / cost / {_LOAN_PART} or 1000))
if not borrowing or 2 * places > most_runs or now < (tonumber(use[5]) or 0) then lent = 0 end
if lent > 0 then note('lent_until', now + {_LOAN_BACK_S}) end
if cost > 0 then note('full_at', now + owed + cost * lent) end
if lent > 0 then return 'loan ' .. lent .. ' ' .. (cpu_left / {_LOAN_PART}) end
"""
_GIVE_BACK = f"""{_NOW}
for index = 3, #ARGV do redis.call('ZREM', KEYS[2], ARGV[index]) end
if tonumber(ARGV[1]) > 0 then
  if tonumber(redis.call('HGET', KEYS[1], 'day')) ~= day then redis.call('HSET', KEYS[1], 'day', day, 'cpu', 0) end
  redis.call('HINCRBYFLOAT', KEYS[1], 'cpu', ARGV[1])
  if redis.call('TTL', KEYS[1]) < {DAY_S} then redis.call('EXPIRE', KEYS[1], {DAY_S}) end
end
local full_at = tonumber(redis.call('HGET', KEYS[1], 'full_at'))
if full_at then redis.call('HSET', KEYS[1], 'full_at', string.format('%.6f', full_at - ARGV[2])) end
"""
_RENEW = f"""{_NOW}
redis.call('ZADD', KEYS[2], 'XX', now + {_LEASE_S}, ARGV[1])
redis.call('EXPIRE', KEYS[2], {_LEASE_S})
"""


class _Loan:
    """It starts with no places, and keeps those of the runs that end."""

    def __init__(self, runs: int, cost_s: float, cpu_s: float, timer: asyncio.TimerHandle) -> None:
        self.runs = runs
        self.cost_s = cost_s
        self.cpu_s = cpu_s
        self.timer = timer
        self.used_cpu_s = 0.0
        self.places: list[str] = []


class RedisMeter:
    """While Redis is away, each host counts for itself."""

    def __init__(self, url: str, fallback: Meter) -> None:
        self._redis = connect(url, timeout_s=1)
        self._take, self._return, self._renew = map(self._redis.register_script, (_TAKE, _GIVE_BACK, _RENEW))
        self._fallback = fallback
        self._outage = Outage("count quotas in Redis")
        self._next_try = 0.0
        prefix = os.urandom(8).hex()
        self._names = (f"{prefix}-{number}" for number in itertools.count())
        self._places: dict[str, str] = {}  # and whose each is
        self._loans: dict[str, _Loan] = {}
        self._borrowing: set[str] = set()
        self._returning: dict[asyncio.Task[None], str] = {}
        self._renewing = asyncio.create_task(self._renew_leases())

    async def take(self, tenant: str, quota: Quota, *, rate: bool, slot: bool) -> Release:
        runs, needs_place = int(rate and bool(quota.runs_per_minute)), slot and bool(quota.concurrent_runs)
        if loan := self._loans.get(tenant):
            if loan.runs < runs:
                self._end_loan(tenant)
            elif loan.places or not needs_place:
                loan.runs -= runs
                return self._release(tenant, quota, loan.places.pop() if needs_place else "")
        if time.monotonic() >= self._next_try:
            try:
                return await self._ask(tenant, quota, runs, next(self._names) if needs_place else "")
            except RedisError as error:
                self._outage.failed(Unavailable(str(error)))
                self._next_try = time.monotonic() + _RETRY_S
        return await self._fallback.take(tenant, quota, rate=rate, slot=slot)

    async def close(self) -> None:
        self._renewing.cancel()
        for tenant in list(self._loans):
            self._end_loan(tenant)
        await asyncio.gather(*self._returning)
        await self._redis.aclose()

    async def _ask(self, tenant: str, quota: Quota, runs: int, place: str) -> Release:
        while True:
            # A caller's next run must not overtake the end of its last.
            if earlier := [task for task, whose in self._returning.items() if whose == tenant]:
                await asyncio.wait(earlier)
            word, *numbers = await self._count(tenant, quota, runs, place)
            if word == "wait":
                self._end_loan(tenant)
                await asyncio.sleep(min(float(numbers[0]), _LOAN_S / 10))
                continue
            if word == "loan":
                timer = asyncio.get_running_loop().call_later(_LOAN_S, self._end_loan, tenant)
                self._loans[tenant] = _Loan(int(numbers[0]), pace(quota)[0], float(numbers[1]), timer)
            elif word != "granted":
                self._end_loan(tenant)
                raise over(tenant, quota, word, float(numbers[0]))
            if place:
                self._places[place] = tenant
            return self._release(tenant, quota, place)

    async def _count(self, tenant: str, quota: Quota, runs: int, place: str) -> list[str]:
        bounds = (*pace(quota), quota.concurrent_runs or 0, quota.cpu_seconds_per_day or 0)
        if borrowing := tenant not in self._loans and tenant not in self._borrowing:
            self._borrowing.add(tenant)
        try:
            answer: bytes = await self._take(_keys(tenant), (*bounds, runs, place, int(borrowing))) or b"granted"
        except (RedisError, asyncio.CancelledError):
            self._give_back(tenant, 0, 0, [place] if place else [])  # it may have been counted
            raise
        finally:
            if borrowing:
                self._borrowing.remove(tenant)
        self._outage.over()
        return answer.decode().split()

    def _release(self, tenant: str, quota: Quota, place: str) -> Release:
        def release(cpu_s: float) -> None:
            cpu_s, places = cpu_s if quota.cpu_seconds_per_day else 0, [place] if place else []
            if loan := self._loans.get(tenant):
                loan.places += places
                loan.used_cpu_s += cpu_s
                if loan.used_cpu_s > loan.cpu_s:
                    self._end_loan(tenant)
            else:
                self._give_back(tenant, cpu_s, 0, places)

        return release

    def _end_loan(self, tenant: str) -> None:
        if loan := self._loans.pop(tenant, None):
            loan.timer.cancel()
            self._give_back(tenant, loan.used_cpu_s, loan.runs * loan.cost_s, loan.places)

    def _give_back(self, tenant: str, cpu_s: float, unspent_s: float, places: list[str]) -> None:
        async def send() -> None:
            with contextlib.suppress(RedisError):
                await self._return(_keys(tenant), (cpu_s, unspent_s, *places))

        for place in places:
            self._places.pop(place, None)
        if cpu_s or unspent_s or places:
            self._returning[task := asyncio.create_task(send())] = tenant
            task.add_done_callback(self._returning.pop)

    async def _renew_leases(self) -> None:
        while True:
            await asyncio.sleep(_LEASE_S / 4)
            with contextlib.suppress(RedisError):
                for place, tenant in list(self._places.items()):
                    await self._renew(_keys(tenant), (place,))


def _keys(tenant: str) -> tuple[str, str]:
    return f"stockade:use:{tenant}", f"stockade:running:{tenant}"
