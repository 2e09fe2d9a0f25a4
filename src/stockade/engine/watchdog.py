"""Watches a running jail: stops it at its limits, and tells admission how much CPU it really wants."""

import asyncio
import math
import time
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from stockade.backends.protocol import Jail, Usage
from stockade.engine.admission import Slot
from stockade.model.limits import AppliedLimits

_TICK_S = 0.02
_IDLE_CORES = 0.02
# A program that is caught wanting the CPU at this many ticks in a row is taken to have wanted it throughout.
_SURE_TICKS = 3
# A run is given up, as our fault, once it has waited this long and ten times its wall time.
_LONGEST_WAIT_S = 10
# How long a busy host may stretch a grace.
_GRACE_SLACK_S = 2


class Stop(Enum):
    WALL_TIME = auto()
    CPU_TIME = auto()
    OUTPUT = auto()
    MEMORY = auto()
    OVERLOAD = auto()


class Grace(NamedTuple):
    """A warning before the kill. The verdict is settled by then, whatever the program does with the time."""

    warn: Callable[[], bool]  # says whether the warning was delivered
    seconds: float


class Demand(NamedTuple):
    cpu_s: float  # used so far
    cores: float  # wanted at this instant


def demand_of(jail: Jail, usage: Usage, limits: AppliedLimits) -> Demand:
    cores = min(limits.cpu_cores, jail.runnable_threads(math.ceil(limits.cpu_cores)))
    return Demand((usage.cpu_user_ns + usage.cpu_system_ns) / 1e9, cores)


class WaitMeter:
    """Adds up the time that a run lost because the host gave it less CPU than its limit allows."""

    def __init__(self) -> None:
        self._banked = self._streak = 0.0
        self._ticks = _SURE_TICKS  # a program wants the CPU from its first instant

    @property
    def waited_s(self) -> float:
        return self._banked + (max(0.0, self._streak) if self._ticks >= _SURE_TICKS else 0)

    def tick(self, elapsed_s: float, cpu_s: float, wanted_cores: float) -> None:
        if not wanted_cores:
            self._banked, self._streak, self._ticks = self.waited_s, 0, 0
            return
        # Signed, because a quota is spent in bursts. The first tick may be mostly sleep, so it can only count against.
        lost_s = elapsed_s - cpu_s / wanted_cores
        self._streak += lost_s if self._ticks else min(0, lost_s)
        self._ticks += 1


class Watchdog:
    """Runs from entering the `with` block to leaving it. Time spent waiting for a busy host is not charged."""

    def __init__(
        self,
        jail: Jail,
        limits: AppliedLimits,
        slot: Slot,
        grace: Grace | None = None,
        cpu_before_s: float = 0,
        partner: Callable[[], Demand] | None = None,
    ) -> None:
        """A jail that waits for its `partner` also waits for the host, so the two are metered as one."""
        self._partner = partner
        self.stop: Stop | None = None
        self.warned = False
        self._grace = grace
        self._cpu_before_s = cpu_before_s
        self.wall_s = 0.0
        self._jail = jail
        self._limits = limits
        self._slot = slot
        self._meter = WaitMeter()
        self._cpu_s = 0.0
        self._loop = asyncio.get_running_loop()

    def __enter__(self) -> "Watchdog":
        self._started = self._last_tick = time.monotonic()
        self._timer = self._loop.call_later(min(_TICK_S, self._limits.wall_time_ms / 1000), self._tick)
        return self

    def __exit__(self, *error: object) -> None:
        self._timer.cancel()
        if not self.stop:
            self.wall_s = self._charged_s(time.monotonic())

    def halt(self, why: Stop) -> None:
        if not self.stop:
            self.stop = why
            self.wall_s = self._charged_s(time.monotonic())
            if self._grace and why not in (Stop.MEMORY, Stop.OVERLOAD) and self._grace.warn():
                self.warned = True
                self._timer.cancel()
                self._cpu_s = self._spent_s(self._jail.usage())
                deadline = time.monotonic() + self._grace.seconds + _GRACE_SLACK_S
                self._timer = self._loop.call_later(_TICK_S, self._tick_grace, self._grace.seconds, deadline)
            else:
                self._jail.kill()

    def _tick_grace(self, left_s: float, deadline: float) -> None:
        """Running and sleeping use the grace up. Waiting for the CPU does not."""
        if self._jail.ended.done():
            return
        before_s, self._cpu_s = self._cpu_s, self._spent_s(self._jail.usage())
        left_s -= self._cpu_s - before_s if self._jail.runnable_threads(1) else _TICK_S
        if left_s <= 0 or time.monotonic() > deadline:
            self._jail.kill()
        else:
            self._timer = self._loop.call_later(_TICK_S, self._tick_grace, left_s, deadline)

    def _spent_s(self, usage: Usage) -> float:
        return (usage.cpu_user_ns + usage.cpu_system_ns) / 1e9 - self._cpu_before_s

    def _charged_s(self, now: float) -> float:
        return now - self._started - self._meter.waited_s

    def _tick(self) -> None:
        if self.stop or self._jail.ended.done():
            return
        limits, usage, now = self._limits, self._jail.usage(), time.monotonic()
        cpu_s, own_cores = self._spent_s(usage), demand_of(self._jail, usage, limits).cores
        partner_cpu_s, partner_cores = self._partner() if self._partner else (0, 0)
        elapsed_s, spent_s = now - self._last_tick, cpu_s + partner_cpu_s - self._cpu_s
        self._last_tick, self._cpu_s = now, cpu_s + partner_cpu_s
        wanted_cores = max(own_cores, partner_cores)
        self._meter.tick(elapsed_s, spent_s, wanted_cores)
        used_cores = min(limits.cpu_cores, spent_s / elapsed_s)
        self._slot.use(max(wanted_cores, used_cores if used_cores > _IDLE_CORES else 0))

        wall_left_s = limits.wall_time_ms / 1000 - self._charged_s(now)
        cpu_left_s = limits.cpu_time_ms / 1000 - cpu_s
        if usage.out_of_memory or usage.starved_of_memory:
            self.halt(Stop.MEMORY)
        elif wall_left_s <= 0:
            self.halt(Stop.WALL_TIME)
        elif cpu_left_s < 0:
            self.halt(Stop.CPU_TIME)
        elif self._meter.waited_s > max(_LONGEST_WAIT_S, limits.wall_time_ms / 100):
            self.halt(Stop.OVERLOAD)
        else:
            self._timer = self._loop.call_later(max(0.001, min(_TICK_S, wall_left_s, cpu_left_s)), self._tick)
