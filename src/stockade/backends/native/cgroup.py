"""One jail's cgroup: its limits and its counters, on cgroup v2 and v1."""

import contextlib
import itertools
import operator
import os
from abc import ABC, abstractmethod

from stockade.backends.protocol import JailSpec, Usage
from stockade.host.cgroups import V2, read, write

_PERIOD_US = 100_000
# The kernel charges memory in batches, so a full cgroup may show a little less than its limit.
_BATCH_BYTES = 64 * os.sysconf("SC_PAGE_SIZE")


class Counters:
    """v1 cgroups that only count. An empty one keeps nothing of a run but a total, so it serves the next jail too."""

    def __init__(self, parents: dict[str, str]) -> None:
        self._parents = parents
        self._numbers = itertools.count()
        self._empty: list[dict[str, str]] = []

    def lend(self) -> dict[str, str]:
        if self._empty:
            return self._empty.pop()
        number = next(self._numbers)
        folders = {key: f"{parent}/counter-{number}" for key, parent in self._parents.items()}
        for folder in folders.values():
            os.mkdir(folder)
        return folders

    def take_back(self, folders: dict[str, str]) -> None:
        self._empty.append(folders)


class Cgroup(ABC):
    """Counters are opened ahead, so that reading one at the end of a run is a single call.

    A forked jail has `inherited_bytes` of its interpreter for free. They come off its limit and go onto its peak, so
    that it fares as a cold one would.
    """

    def __init__(
        self, folders: dict[str, str], counters: Counters, spec: JailSpec, inherited_bytes: int, limits_swap: bool
    ) -> None:
        own = {key: folder for key, folder in folders.items() if key != "freezer" or spec.freezable}
        self._own_folders = set(own.values())
        self._counters, self._borrowed = counters, counters.lend()
        self._folders = own | self._borrowed
        self._inherited_bytes = inherited_bytes
        self._memory_bytes = spec.memory_bytes - inherited_bytes
        self._quota_us = round(spec.cpu_cores * _PERIOD_US)
        self._fds: dict[str, int] = {}
        self._cpu_at_start = (0, 0, 0)
        try:
            for folder in self._own_folders:
                os.mkdir(folder)
            self._set_up(limits_swap)
            write(self._path("pids", "pids.max"), spec.pids)
            self._tasks = self._open("pids", "pids.current")
        except OSError:
            self.remove()
            raise

    @abstractmethod
    def open_entrances(self) -> list[int]:
        """The descriptors through which a process joins. The caller closes them."""

    @abstractmethod
    def freeze(self, frozen: bool) -> None: ...

    @abstractmethod
    def _throttle(self, quota_us: int | None) -> None: ...

    @abstractmethod
    def _set_up(self, limits_swap: bool) -> None: ...

    @abstractmethod
    def _cpu_use(self) -> tuple[int, int, int]:
        """The exact total in nanoseconds, and the user's and the system's shares, which are sampled, in any unit."""

    @abstractmethod
    def _memory(self) -> tuple[int, bool, bool]:
        """The peak, whether a process was killed for memory, and whether our own limit was the cause."""

    @abstractmethod
    def _thread_ids(self) -> list[str]: ...

    def start_counting(self) -> None:
        """What the jail has spent on getting ready is not the run's, and must not use up its first quota."""
        self._throttle(self._quota_us)
        self._cpu_at_start = self._cpu_use()

    def unthrottle(self) -> None:
        """A killed process needs CPU time to die."""
        self._throttle(None)

    def usage(self) -> Usage:
        total, user_share, system_share = map(operator.sub, self._cpu_use(), self._cpu_at_start)
        system = total * system_share // max(1, user_share + system_share)
        peak, killed, by_own_limit = self._memory()
        return Usage(
            total - system, system, peak + self._inherited_bytes, killed and by_own_limit, killed > by_own_limit
        )

    def memory_bytes(self) -> int:
        return _number(self._open("memory", "memory.current" if V2 in self._folders else "memory.usage_in_bytes"))

    def task_count(self) -> int:
        return _number(self._tasks)

    def runnable_threads(self, enough: int) -> int:
        count = 0
        for tid in reversed(self._thread_ids()):
            with contextlib.suppress(OSError, IndexError):  # it has just ended
                count += read(f"/proc/{tid}/task/{tid}/stat").rpartition(")")[2].split(None, 1)[0] == "R"
            if count >= enough:
                break
        return count

    def remove(self) -> None:
        """A cgroup that still holds a process stays, until the tree is closed or swept."""
        if self._borrowed and ("pids.current" not in self._fds or not self.task_count()):
            self._counters.take_back(self._borrowed)
        while self._fds:
            os.close(self._fds.popitem()[1])
        for folder in self._own_folders:
            with contextlib.suppress(OSError):
                os.rmdir(folder)

    def _path(self, controller: str, file: str) -> str:
        return f"{self._folders.get(V2) or self._folders[controller]}/{file}"

    def _open(self, controller: str, file: str) -> int:
        if file not in self._fds:
            self._fds[file] = os.open(self._path(controller, file), os.O_RDONLY)
        return self._fds[file]


class CgroupV2(Cgroup):
    def open_entrances(self) -> list[int]:
        return [os.open(self._folders[V2], os.O_RDONLY | os.O_DIRECTORY)]

    def freeze(self, frozen: bool) -> None:
        write(self._path(V2, "cgroup.freeze"), int(frozen))

    def _throttle(self, quota_us: int | None) -> None:
        write(self._path(V2, "cpu.max"), f"{quota_us or 'max'} {_PERIOD_US}")

    def _set_up(self, limits_swap: bool) -> None:
        write(self._path(V2, "memory.max"), self._memory_bytes)
        if limits_swap:
            write(self._path(V2, "memory.swap.max"), 0)
        self._cpu = self._open(V2, "cpu.stat")
        self._events = self._open(V2, "memory.events")
        self._highest = 0
        try:
            self._peak = self._open(V2, "memory.peak")
        except FileNotFoundError:  # before Linux 5.19, the peak is the highest of the watchdog's samples
            self._peak = self._open(V2, "memory.current")

    def _cpu_use(self) -> tuple[int, int, int]:
        counters = _table(self._cpu)
        return int(counters[b"usage_usec"]) * 1000, int(counters[b"user_usec"]), int(counters[b"system_usec"])

    def _memory(self) -> tuple[int, bool, bool]:
        events = _table(self._events)
        full = events[b"oom"] != b"0"
        self._highest = max(self._highest, _number(self._peak), self._memory_bytes * full)
        return self._highest, events[b"oom_kill"] != b"0", full

    def _thread_ids(self) -> list[str]:
        return read(self._path(V2, "cgroup.threads")).split()


class CgroupV1(Cgroup):
    def open_entrances(self) -> list[int]:
        return [os.open(f"{folder}/tasks", os.O_WRONLY) for folder in set(self._folders.values())]

    def freeze(self, frozen: bool) -> None:
        write(self._path("freezer", "freezer.state"), "FROZEN" if frozen else "THAWED")

    def _throttle(self, quota_us: int | None) -> None:
        write(self._path("cpu", "cpu.cfs_quota_us"), quota_us or -1)

    def _set_up(self, limits_swap: bool) -> None:
        write(self._path("memory", "memory.limit_in_bytes"), self._memory_bytes)
        if limits_swap:
            write(self._path("memory", "memory.memsw.limit_in_bytes"), self._memory_bytes)
        self._cpu = self._open("cpuacct", "cpuacct.usage")
        self._ticks = self._open("cpuacct", "cpuacct.stat")
        self._peak = self._open("memory", "memory.max_usage_in_bytes")
        self._oom = self._open("memory", "memory.oom_control")

    def _cpu_use(self) -> tuple[int, int, int]:
        ticks = _table(self._ticks)
        return _number(self._cpu), int(ticks[b"user"]), int(ticks[b"system"])

    def _memory(self) -> tuple[int, bool, bool]:
        peak = _number(self._peak)
        return peak, _table(self._oom)[b"oom_kill"] != b"0", peak >= self._memory_bytes - _BATCH_BYTES

    def _thread_ids(self) -> list[str]:
        return read(self._path("pids", "tasks")).split()


def _number(fd: int) -> int:
    return int(os.pread(fd, 32, 0))


def _table(fd: int) -> dict[bytes, bytes]:
    words = os.pread(fd, 448, 0).split()
    return dict(zip(words[::2], words[1::2], strict=False))
