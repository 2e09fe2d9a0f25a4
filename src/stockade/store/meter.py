"""Counts what a tenant uses against its quota, for all the servers that share a data folder."""

import fcntl
import os
import struct
import time
from collections.abc import Callable
from typing import Protocol

from stockade.model.errors import OverQuota, Unavailable
from stockade.settings import Quota, Settings
from stockade.store.folder import data_path, open_private
from stockade.store.keyring import hash_key

DAY_S = 86_400

# When the rate's bucket will be full again, the day, and the CPU seconds used on it.
_USE = struct.Struct("ddd")
_BYTE_LOCK = struct.Struct("hhqqi4x")

Release = Callable[[float], None]


class Meter(Protocol):
    async def take(self, tenant: str, quota: Quota, *, rate: bool, slot: bool) -> Release:
        """Count one run against the rate, among the concurrent runs, or both; or raise `OverQuota` and count nothing.

        Call what is returned, once, with the CPU seconds that were used.
        """

    async def close(self) -> None: ...


def pace(quota: Quota) -> tuple[float, float]:
    """The seconds that one run costs, and how many seconds' worth may be spent ahead."""
    if not quota.runs_per_minute:
        return 0, 0
    cost_s = 60 / quota.runs_per_minute
    return cost_s, cost_s * (quota.burst or max(1, quota.runs_per_minute))


def over(tenant: str, quota: Quota, name: str, retry_after_s: float = 1) -> OverQuota:
    return OverQuota(f"tenant {tenant!r} has reached its quota of {getattr(quota, name):g} {name}", retry_after_s, name)


class FileMeter:
    """A file for each tenant. A run holds a lock on one of its bytes, which the kernel frees if the server dies."""

    def __init__(self, settings: Settings) -> None:
        self._folder = data_path(settings, "quotas")

    async def take(self, tenant: str, quota: Quota, *, rate: bool, slot: bool) -> Release:
        try:
            fd = self._open(tenant)
            try:
                _count(fd, tenant, quota, rate, slot)
            except BaseException:
                os.close(fd)
                raise
        except OSError as error:
            raise Unavailable(f"the use of quotas cannot be recorded: {error.strerror}") from None

        def release(cpu_s: float) -> None:
            try:
                if cpu_s and quota.cpu_seconds_per_day:
                    full_at, day, used_s = _lock_and_read(fd, time.time())
                    os.pwrite(fd, _USE.pack(full_at, day, used_s + cpu_s), 0)
            finally:
                os.close(fd)

        return release

    async def close(self) -> None:
        """Nothing stays open between runs."""

    def _open(self, tenant: str) -> int:
        path = f"{self._folder}/{hash_key(tenant)}"
        try:
            return open_private(path, os.O_RDWR)
        except FileNotFoundError:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            return open_private(path, os.O_RDWR)


def _count(fd: int, tenant: str, quota: Quota, rate: bool, slot: bool) -> None:
    now = time.time()
    full_at, day, used_s = _lock_and_read(fd, now)
    if quota.cpu_seconds_per_day and used_s >= quota.cpu_seconds_per_day:
        raise over(tenant, quota, "cpu_seconds_per_day", DAY_S - now % DAY_S)
    if rate and quota.runs_per_minute:
        cost_s, ahead_s = pace(quota)
        owed_s = min(max(0, full_at - now), ahead_s) + cost_s
        if owed_s > ahead_s:
            raise over(tenant, quota, "runs_per_minute", owed_s - ahead_s)
        full_at = now + owed_s
    if slot and quota.concurrent_runs and not any(_hold(fd, byte) for byte in range(quota.concurrent_runs)):
        raise over(tenant, quota, "concurrent_runs")
    os.pwrite(fd, _USE.pack(full_at, day, used_s), 0)
    fcntl.flock(fd, fcntl.LOCK_UN)


def _lock_and_read(fd: int, now: float) -> tuple[float, float, float]:
    fcntl.flock(fd, fcntl.LOCK_EX)
    full_at, day, used_s = _USE.unpack(os.pread(fd, _USE.size, 0).ljust(_USE.size, b"\0"))
    return full_at, now // DAY_S, used_s if day == now // DAY_S else 0


def _hold(fd: int, byte: int) -> bool:
    try:
        fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _BYTE_LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0))
    except BlockingIOError:
        return False
    return True
