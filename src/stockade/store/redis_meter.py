"""Counts what a tenant uses against its quota, for all the servers that share a Redis."""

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

_NOW = "local clock = redis.call('TIME'); local now = clock[1] + clock[2] / 1e6; local day = math.floor(now / 86400)"
_TAKE = f"""{_NOW}
local cost, ahead, most_runs, most_cpu = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local use = redis.call('HMGET', KEYS[1], 'full_at', 'day', 'cpu')
if most_cpu > 0 and tonumber(use[2]) == day and tonumber(use[3]) >= most_cpu then
  return 'cpu_seconds_per_day ' .. (86400 - now % 86400)
end
local owed = math.min(math.max(0, (tonumber(use[1]) or 0) - now), ahead) + cost
if owed > ahead then return 'runs_per_minute ' .. (owed - ahead) end
if most_runs > 0 then
  redis.call('ZREMRANGEBYSCORE', KEYS[2], 0, now)
  if redis.call('ZCARD', KEYS[2]) >= most_runs then return 'concurrent_runs 1' end
  redis.call('ZADD', KEYS[2], now + {_LEASE_S}, ARGV[5])
  redis.call('EXPIRE', KEYS[2], {_LEASE_S})
end
if cost > 0 then
  redis.call('HSET', KEYS[1], 'full_at', string.format('%.6f', now + owed))
  redis.call('EXPIRE', KEYS[1], {DAY_S} + math.ceil(ahead))
end
"""
_RELEASE = f"""{_NOW}
redis.call('ZREM', KEYS[2], ARGV[1])
if tonumber(ARGV[2]) > 0 then
  if tonumber(redis.call('HGET', KEYS[1], 'day')) ~= day then redis.call('HSET', KEYS[1], 'day', day, 'cpu', 0) end
  redis.call('HINCRBYFLOAT', KEYS[1], 'cpu', ARGV[2])
  if redis.call('TTL', KEYS[1]) < {DAY_S} then redis.call('EXPIRE', KEYS[1], {DAY_S}) end
end
"""
_RENEW = f"""{_NOW}
redis.call('ZADD', KEYS[2], 'XX', now + {_LEASE_S}, ARGV[1])
redis.call('EXPIRE', KEYS[2], {_LEASE_S})
"""


class RedisMeter:
    """While Redis is away, each host counts for itself."""

    def __init__(self, url: str, fallback: Meter) -> None:
        self._redis = connect(url, timeout_s=1)
        self._take, self._release, self._renew = map(self._redis.register_script, (_TAKE, _RELEASE, _RENEW))
        self._fallback = fallback
        self._outage = Outage("count quotas in Redis")
        self._next_try = 0.0
        prefix = os.urandom(8).hex()
        self._names = (f"{prefix}-{number}" for number in itertools.count())
        self._leases: dict[str, str] = {}
        self._releasing: set[asyncio.Task[None]] = set()
        self._renewing = asyncio.create_task(self._renew_leases())

    async def take(self, tenant: str, quota: Quota, *, rate: bool, slot: bool) -> Release:
        if time.monotonic() < self._next_try:
            return await self._fallback.take(tenant, quota, rate=rate, slot=slot)
        lease, most_runs = next(self._names), (slot and quota.concurrent_runs) or 0
        arguments = (*(pace(quota) if rate else (0, 0)), most_runs, quota.cpu_seconds_per_day or 0, lease)

        def release(cpu_s: float) -> None:
            cpu_s = cpu_s if quota.cpu_seconds_per_day else 0
            if self._leases.pop(lease, None) or cpu_s:
                self._releasing.add(task := asyncio.create_task(self._give_back(tenant, lease, cpu_s)))
                task.add_done_callback(self._releasing.discard)

        if self._releasing:  # a caller's next run must not overtake the end of its last
            await asyncio.wait(self._releasing)
        if most_runs:
            self._leases[lease] = tenant
        try:
            refusal = await self._take(_keys(tenant), arguments)
        except RedisError as error:
            release(0)
            self._outage.failed(Unavailable(str(error)))
            self._next_try = time.monotonic() + _RETRY_S
            return await self._fallback.take(tenant, quota, rate=rate, slot=slot)
        except asyncio.CancelledError:
            release(0)
            raise
        self._outage.over()
        if refusal:
            self._leases.pop(lease, None)
            name, retry_after_s = refusal.decode().split()
            raise over(tenant, quota, name, float(retry_after_s))
        return release

    async def close(self) -> None:
        self._renewing.cancel()
        await asyncio.gather(*self._releasing)
        await self._redis.aclose()

    async def _give_back(self, tenant: str, lease: str, cpu_s: float) -> None:
        with contextlib.suppress(RedisError):
            await self._release(_keys(tenant), (lease, cpu_s))

    async def _renew_leases(self) -> None:
        while True:
            await asyncio.sleep(_LEASE_S / 4)
            with contextlib.suppress(RedisError):
                for lease, tenant in list(self._leases.items()):
                    await self._renew(_keys(tenant), (lease,))


def _keys(tenant: str) -> tuple[str, str]:
    return f"stockade:use:{tenant}", f"stockade:running:{tenant}"
