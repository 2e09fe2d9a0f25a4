"""Reads what the program has used from the container's kernel, where the program cannot write."""

from __future__ import annotations

import os
import resource
import time

from stockade.backends.docker.inside import frames
from stockade.backends.docker.inside.plan import Plan

_CGROUP = "/sys/fs/cgroup"
_V1_MEMORY = ("usage_in_bytes", "max_usage_in_bytes", "oom_control", "limit_in_bytes")
_V2_MEMORY = ("current", "peak", "events", "max")
_NEAR_BYTES = 2 << 20
_TICK_NS = 10_000_000


class Meter:
    """Made before the fork, so that it can leave the agent's own memory out."""

    interval_s = 0.02

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._peak = 0
        self._agent_bytes = self._memory_now()
        self.start_counting()

    def start_counting(self) -> None:
        self._cpu_at_start, self._own_at_start = self._cpu(), time.process_time_ns()

    def usage(self) -> bytes:
        total, user, system = (max(0, now - then) for now, then in zip(self._cpu(), self._cpu_at_start, strict=True))
        system = total * system // max(1, user + system)
        killed, starved = self._watch_memory()
        own, peak = time.process_time_ns() - self._own_at_start, min(self._peak, self._plan.memory_bytes)
        return frames.USAGE_BODY.pack(total - system, system, own, peak, killed, starved, _runnable(self._plan.cpus))

    def held_bytes(self) -> int:
        """What the program holds now, and all that is allowed for the rest of the container."""
        return max(0, self._memory_now() - self._agent_bytes) + self._plan.container_bytes - self._plan.memory_bytes

    def _cpu(self) -> tuple[int, int, int]:
        """The nanoseconds of all but the agent, and two counts that split them into user and system time."""
        raise NotImplementedError

    def _memory_now(self) -> int:
        raise NotImplementedError

    def _watch_memory(self) -> tuple[bool, bool]:
        """Brings the peak up to date. Returns whether the program's own limit stopped it, and whether another did."""
        raise NotImplementedError


class CgroupMeter(Meter):
    """A container sees its own cgroup, read-only."""

    def __init__(self, plan: Plan) -> None:
        self._v2 = os.path.exists(f"{_CGROUP}/cgroup.controllers")
        prefix, names = ("memory.", _V2_MEMORY) if self._v2 else ("memory/memory.", _V1_MEMORY)
        self._now, peak, self._events, limit = (f"{_CGROUP}/{prefix}{name}" for name in names)
        # Before Linux 5.19, cgroup v2 keeps no peak.
        self._highest = peak if os.path.exists(peak) else None
        if int(_read(limit)) > plan.container_bytes:
            raise ValueError("the memory limit is not in force")
        super().__init__(plan)

    def _cpu(self) -> tuple[int, int, int]:
        own = time.process_time_ns()
        if self._v2:
            stat = _table(f"{_CGROUP}/cpu.stat")
            total, user, system = stat[b"usage_usec"] * 1000, stat[b"user_usec"], stat[b"system_usec"]
        else:
            stat = _table(f"{_CGROUP}/cpuacct/cpuacct.stat")
            total, user, system = int(_read(f"{_CGROUP}/cpuacct/cpuacct.usage")), stat[b"user"], stat[b"system"]
        return total - own, user, system

    def _memory_now(self) -> int:
        return int(_read(self._now))

    def _watch_memory(self) -> tuple[bool, bool]:
        highest = int(_read(self._highest)) if self._highest else max(self._memory_now(), _largest_process_bytes())
        self._peak = max(self._peak, highest - self._agent_bytes)
        events = _table(self._events)
        at_limit = events[b"oom"] > 0 if self._v2 else highest > self._plan.container_bytes - _NEAR_BYTES
        killed = events[b"oom_kill"] > 0
        return killed and at_limit, killed and not at_limit


class GvisorMeter(Meter):
    """gVisor has no cgroups inside, and the one outside holds gVisor too. So the memory limit is also kept here."""

    interval_s = 0.04

    def __init__(self, plan: Plan) -> None:
        self._last_bytes = self._mapped_bytes = 0
        self._exceeded = False
        self._fork_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + _NEAR_BYTES
        super().__init__(plan)

    def _cpu(self) -> tuple[int, int, int]:
        gone = resource.getrusage(resource.RUSAGE_CHILDREN)
        user, system = int(gone.ru_utime * 1e9), int(gone.ru_stime * 1e9)
        # Parents come before their children, so a child that is reaped meanwhile is missed once, not counted twice.
        for pid in _processes():
            if fields := _stat(f"/proc/{pid}/stat"):
                user += (int(fields[11]) + int(fields[13])) * _TICK_NS
                system += (int(fields[12]) + int(fields[14])) * _TICK_NS
        return user + system, user, system

    def _memory_now(self) -> int:
        found = {line.split()[0]: int(line.split()[1]) * 1024 for line in _read("/proc/meminfo").splitlines()}
        self._mapped_bytes = max(self._mapped_bytes, found[b"Mapped:"])
        return found[b"AnonPages:"]

    def _watch_memory(self) -> tuple[bool, bool]:
        now = self._memory_now() - self._agent_bytes
        # Every process began as a copy of the agent, and keeps that size as its peak across an exec.
        resident = _largest_process_bytes()
        largest = resident - self._mapped_bytes if resident > self._fork_bytes else 0
        # gVisor gives freed pages back a moment later, so one reading alone proves nothing.
        self._exceeded |= max(min(now, self._last_bytes), largest) > self._plan.memory_bytes
        self._peak, self._last_bytes = max(self._peak, now, largest), now
        return self._exceeded, False


def _largest_process_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024


def _processes() -> list[int]:
    return sorted(int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1")


def _runnable(enough: int) -> int:
    count = 0
    for pid in _processes():
        try:
            threads = os.listdir(f"/proc/{pid}/task")
        except OSError:
            continue
        for thread in threads:
            count += _stat(f"/proc/{pid}/task/{thread}/stat")[:1] == [b"R"]
            if count == enough:
                return count
    return count


def _stat(path: str) -> list[bytes]:
    """The fields after the name, which the program chooses. None of them if it has gone."""
    try:
        return _read(path).rpartition(b")")[2].split()
    except OSError:
        return []


def _table(path: str) -> dict[bytes, int]:
    words = _read(path).split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def _read(path: str) -> bytes:
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, 4096)
    finally:
        os.close(fd)
