"""Keeps count of the memory that sessions hold between calls, so that one tenant's cannot fill the host."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import AsyncIterator

from stockade.engine.admission import Admission
from stockade.model.errors import Busy, OverQuota
from stockade.model.request import DEFAULT_TENANT
from stockade.settings import Settings


class SessionMemory:
    def __init__(self, settings: Settings, admission: Admission, host_bytes: int) -> None:
        self._settings = settings
        self._admission = admission
        self._host_bytes = host_bytes
        self._resting: Counter[str] = Counter()
        self._promised: Counter[str] = Counter()  # what the calls under way may add to that
        self._call_ended = asyncio.Event()

    def rest(self, tenant: str, more_bytes: int) -> None:
        """A negative amount gives memory back."""
        self._resting += Counter({tenant: more_bytes})
        self._admission.set_aside(more_bytes)

    def check_room(self, tenant: str, own_bytes: int, wanted_bytes: int) -> None:
        """Waiting would not free what other sessions hold, so one that has no room to grow is turned away."""
        tenants_bytes, everyones_bytes = self._resting[tenant] - own_bytes, self._resting.total() - own_bytes
        if tenants_bytes and tenants_bytes + wanted_bytes > (share := self._share(tenant)):
            raise OverQuota(
                f"tenant {tenant!r}'s other sessions hold {tenants_bytes} bytes, which leaves too little of its quota "
                f"of {share} session_memory_bytes. Close one"
            )
        if everyones_bytes and everyones_bytes + wanted_bytes > self._host_bytes:
            raise Busy(f"other sessions hold {everyones_bytes} bytes, which leaves too little memory. Close one")

    @contextlib.asynccontextmanager
    async def promise(self, tenant: str, own_bytes: int, most_bytes: int, wait_s: float | None) -> AsyncIterator[int]:
        """Gives how much a call may add. It waits while the tenant's other calls might use up the quota."""
        more_bytes, share = max(0, most_bytes - own_bytes), self._share(tenant)
        deadline = None if wait_s is None else asyncio.get_running_loop().time() + wait_s
        try:
            while (promised := self._promised[tenant]) and self._resting[tenant] + promised + more_bytes > share:
                async with asyncio.timeout_at(deadline):
                    await self._call_ended.wait()
        except TimeoutError:
            raise OverQuota(f"tenant {tenant!r}'s calls under way take all its session_memory_bytes") from None
        self.check_room(tenant, own_bytes, most_bytes)
        self._promised[tenant] += more_bytes
        try:
            yield more_bytes
        finally:
            self._promised -= Counter({tenant: more_bytes})
            self._call_ended.set()
            self._call_ended.clear()

    def _share(self, tenant: str) -> float:
        """Where nobody names a tenant, as in the library, there is nobody to leave room for."""
        settings = self._settings
        quota = settings.tenants.get(tenant, settings.quota).session_memory_bytes or settings.quota.session_memory_bytes
        if quota or tenant == DEFAULT_TENANT:
            return quota or math.inf
        return max(self._host_bytes // 2, 2 * (settings.limits.interactive.memory_bytes or 0))
