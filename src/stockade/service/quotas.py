"""Holds a tenant's requests to its ceilings and policy, and its runs to its share."""

import asyncio
import math
import weakref
from typing import Any

from msgspec.structs import asdict, replace

from stockade.jobs.forecast import Forecast
from stockade.model.errors import InvalidRequest, OverQuota
from stockade.model.limits import Limits
from stockade.model.request import Request
from stockade.settings import Quota, Settings
from stockade.store.meter import FileMeter, Meter, Release

_LOOK_AGAIN_S = 0.05


def _given(table: Quota | Limits | None) -> dict[str, Any]:
    return {name: value for name, value in asdict(table).items() if value is not None} if table else {}


class Quotas:
    def __init__(self, settings: Settings) -> None:
        self.forecast = Forecast(settings)
        self._settings = settings
        self._quotas = {tenant: _over_default(settings.quota, own) for tenant, own in settings.tenants.items()}
        self._lines: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._freed: weakref.WeakValueDictionary[str, asyncio.Event] = weakref.WeakValueDictionary()
        self._meter: Meter = FileMeter(settings)
        if settings.redis_url:
            from stockade.store.redis_meter import RedisMeter

            self._meter = RedisMeter(settings.redis_url, self._meter)

    def of(self, tenant: str) -> Quota:
        return self._quotas.get(tenant, self._settings.quota)

    def constrain(self, request: Request) -> Request:
        """A limit that is asked for above the tenant's ceiling is refused, and one that would be derived is capped."""
        quota = self.of(request.tenant)
        if quota.ceiling:
            asked, ceiling = _given(request.limits), _given(quota.ceiling)
            for name, most in ceiling.items():
                if asked.get(name, 0) > most:
                    raise InvalidRequest(f"{name} {asked[name]} is above tenant {request.tenant!r}'s ceiling of {most}")
            expected = self.forecast.of(request)
            derived = asdict(expected.limits)
            derived["fuel"] = derived["fuel"] or (math.inf if expected.counts_fuel else 0)
            capped = {name: most for name, most in ceiling.items() if derived[name] > most}
            request = replace(request, limits=Limits(**asked, **capped))
        return replace(request, policy="strict") if quota.policy == "strict" else request

    async def take(self, tenant: str, *, wait: bool, rate: bool = True, slot: bool = True) -> Release | None:
        """With `wait`, the rate and the concurrent runs delay the run. The day's CPU always refuses it."""
        quota = self.of(tenant)
        if not (quota.runs_per_minute or quota.concurrent_runs or quota.cpu_seconds_per_day):
            return None
        if wait:
            release = await self._wait_in_line(tenant, quota, rate, slot)
        else:
            release = await self._meter.take(tenant, quota, rate=rate, slot=slot)

        def release_and_tell(cpu_s: float) -> None:
            release(cpu_s)
            if freed := self._freed.get(tenant):
                freed.set()

        return release_and_tell

    async def close(self) -> None:
        await self._meter.close()

    async def _wait_in_line(self, tenant: str, quota: Quota, rate: bool, slot: bool) -> Release:
        async with self._lines.setdefault(tenant, asyncio.Lock()):
            while True:
                freed = self._freed[tenant] = asyncio.Event()
                try:
                    return await self._meter.take(tenant, quota, rate=rate, slot=slot)
                except OverQuota as error:
                    if error.quota == "cpu_seconds_per_day":
                        raise
                timer = asyncio.get_running_loop().call_later(_LOOK_AGAIN_S, freed.set)
                await freed.wait()
                timer.cancel()


def _over_default(default: Quota, own: Quota) -> Quota:
    ceiling = _given(default.ceiling) | _given(own.ceiling)
    return replace(Quota(**_given(default) | _given(own)), ceiling=Limits(**ceiling) if ceiling else None)
