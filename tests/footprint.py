"""What one sandbox or server holds on this host. Others may be running beside it."""

import contextlib
from pathlib import Path

import psutil

from stockade.host import cgroups


def supervisor_of(box):
    return psutil.Process(box._supervisor.pid)


def family(process):
    return [process, *process.children(recursive=True)]


def _each(processes, ask):
    """The answers of the processes that have not gone meanwhile."""
    answers = {}
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError, FileNotFoundError):
            answers[process] = ask(process)
    return answers


def living(processes):
    answers = _each(processes, lambda process: process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return [process for process, alive in answers.items() if alive]


def pss_bytes(processes):
    """An init shares its template's address space, which must count once."""
    inits = {process for process, pids in _each(processes, _pids).items() if pids[2:] and pids[-1] == 1}
    return sum(_each(set(processes) - inits, lambda process: process.memory_full_info().pss).values())


def _pids(process):
    """Its PID in each namespace, from the host's inwards."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return [int(pid) for pid in status.partition("NSpid:")[2].partition("\n")[0].split()]


def _with_inner_pids(supervisor, matches):
    depth = len(_pids(supervisor))
    return [process for process, pids in _each(living(supervisor.children()), _pids).items() if matches(pids[depth:])]


def keepers(supervisor):
    return _with_inner_pids(supervisor, lambda pids: pids == [1])


def templates(supervisor):
    return _with_inner_pids(supervisor, lambda pids: pids == [2])


def programs(process, name):
    """The processes below this one that have this name, parents first."""
    return [found for found, its in _each(living(family(process)), psutil.Process.name).items() if its == name]


def named(name):
    """Python code that makes its process one that `programs` finds."""
    return f"with open('/proc/self/comm', 'w') as comm: comm.write({name!r})\n"


def cgroups_of(supervisor_pid):
    """Its trees, and the cgroups of its jails."""
    parents = {Path(place.folder) for place in cgroups.places().values()}
    trees = [tree for parent in parents for tree in parent.glob(f"stockade-jails-{supervisor_pid}-*")]
    return [*trees, *(jail for tree in trees for jail in tree.glob("[0-9]*"))]


def mounts():
    """Those that a jail or its root could have left in our own namespace."""
    return {mount.point for mount in cgroups.mounts() if mount.point.startswith(("/workspace", "/tmp", "/dev/shm"))}
