"""How much this host can run at once."""

import os
from typing import NamedTuple

from stockade.host import cgroups

_LEAST_SLOTS = 16


class Capacity(NamedTuple):
    slots: int
    cpu_cores: float
    memory_bytes: int


def measure(cgroup: str | None, slots: int | None) -> Capacity:
    outer = cgroups.outer_limits(cgroup)
    cores: float = len(os.sched_getaffinity(0))
    cores = min(cores, outer.cpu_cores or cores)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory = min(memory, outer.memory_bytes or memory)
    return of(cores, memory, slots)


def of(cores: float, memory: int, slots: int | None) -> Capacity:
    # A tenth is left for the kernel, the caller and our own processes.
    return Capacity(slots or max(_LEAST_SLOTS, int(2 * cores)), cores, memory * 9 // 10)


def allow_most_files() -> None:
    """The usual soft limit of 1,024 is for programs that call `select`."""
    import resource

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def cpu_features() -> str:
    with open("/proc/cpuinfo") as described:
        return next((line for line in described if line.startswith(("flags", "Features"))), "")
