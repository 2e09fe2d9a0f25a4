"""The cgroup that holds one supervisor's jails. It lies below our own, so that outer limits hold."""

import collections
import contextlib
import fcntl
import itertools
import os
import subprocess

from stockade.backends.native.cgroup import Cgroup, CgroupV1, CgroupV2, Counters
from stockade.backends.native.thawer import start_thawer
from stockade.backends.protocol import JailSpec
from stockade.host import cgroups, remedies
from stockade.model.errors import HostError

_PREFIX = "stockade-jails-"
_COUNTING = ("pids", "cpuacct")


class CgroupTree:
    """Each of its folders is locked while we live, so an unlocked one is a dead supervisor's and is swept."""

    def __init__(self, named: str | None) -> None:
        places = cgroups.places(named)
        self.v2 = cgroups.V2 in places
        wanted = (cgroups.V2,) if self.v2 else cgroups.V1_CONTROLLERS
        if missing := [name for name in wanted if name not in places and name != "freezer"]:
            raise HostError(f"no cgroup hierarchy with {', '.join(missing)} is mounted. {remedies.for_mounts()}")
        name = f"{_PREFIX}{os.getpid()}-{os.urandom(3).hex()}"
        self._folders = {key: f"{places[key].folder}/{name}" for key in wanted if key in places}
        if not os.access(os.path.dirname(self._folders.get("freezer", "")), os.W_OK):
            self._folders.pop("freezer", None)  # only a freezable jail needs it
        sharers = collections.Counter(self._folders.values())
        self._lent = {key: folder for key, folder in self._folders.items() if key in _COUNTING and sharers[folder] == 1}
        self._counters = Counters(self._lent)
        self._locks: dict[str, int] = {}
        self._thawer: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count()
        try:
            for folder in set(self._folders.values()):
                self._claim(folder)
            if self.v2:
                _check_reach(self._folders[cgroups.V2])
            self._limits_swap = self._can_limit_swap()
        except OSError as error:
            self.close()
            raise HostError(f"cannot set up a cgroup ({error}). {remedies.for_cgroups(named)}") from None
        if not self._limits_swap and len(cgroups.read("/proc/swaps").splitlines()) > 1:
            self.close()
            raise HostError("swap is on, and cgroups cannot limit it. Boot with swapaccount=1, or run: sudo swapoff -a")

    def create(self, spec: JailSpec, inherited_bytes: int) -> Cgroup:
        if spec.freezable and not self.v2:
            if "freezer" not in self._folders:
                raise HostError("sessions need the freezer cgroup. Mount it, and let this user write to its own there.")
            if not self._thawer or self._thawer.poll() is not None:
                self._thawer = start_thawer(self._folders["freezer"])
                # The kernel patches its own code when the host's first cgroup freezes and when its last thaws, which
                # takes longer than a session's call. An empty one that stays frozen prevents both.
                os.makedirs(empty := f"{self._folders['freezer']}/empty", exist_ok=True)
                cgroups.write(f"{empty}/freezer.state", "FROZEN")
        number = next(self._numbers)
        folders = {key: f"{folder}/{number}" for key, folder in self._folders.items() if key not in self._lent}
        return (CgroupV2 if self.v2 else CgroupV1)(folders, self._counters, spec, inherited_bytes, self._limits_swap)

    def close(self) -> None:
        if self._thawer:
            self._thawer.communicate()
            self._thawer = None
        for folder, lock in self._locks.items():
            _remove(folder)
            os.close(lock)
        self._locks.clear()

    def _claim(self, folder: str) -> None:
        parent = os.path.dirname(folder)
        # The lock on the parent keeps another supervisor from sweeping our folder before we have locked it.
        guard = _lock(parent, fcntl.LOCK_EX)
        try:
            _sweep(parent)
            if self.v2:
                cgroups.enable_controllers(parent)
            os.mkdir(folder, 0o700)
            self._locks[folder] = _lock(folder, fcntl.LOCK_EX)
        finally:
            os.close(guard)
        if self.v2:
            cgroups.enable_controllers(folder)

    def _can_limit_swap(self) -> bool:
        if self.v2:
            return os.path.exists(f"{self._folders[cgroups.V2]}/memory.swap.max")
        return os.path.exists(f"{self._folders['memory']}/memory.memsw.limit_in_bytes")


def _check_reach(folder: str) -> None:
    """To start a process in another cgroup takes the right to move processes in the one that holds both."""
    own = cgroups.places().get(cgroups.V2)
    if own:
        os.close(os.open(f"{os.path.commonpath([own.folder, folder])}/cgroup.procs", os.O_WRONLY))


def _lock(folder: str, how: int) -> int:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, how)
    except OSError:
        os.close(fd)
        raise
    return fd


def _sweep(parent: str) -> None:
    for name in os.listdir(parent):
        if name.startswith(_PREFIX):
            with contextlib.suppress(OSError):  # in use, or another user's
                lock = _lock(f"{parent}/{name}", fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(f"{parent}/{name}")
                os.close(lock)


def _remove(folder: str) -> None:
    """What cannot be removed yet is left to the next sweep."""
    for below, _, files in os.walk(folder, topdown=False):
        with contextlib.suppress(OSError):
            if "freezer.state" in files:  # on v1, a frozen process outlives even SIGKILL
                cgroups.write(f"{below}/freezer.state", "THAWED")
            os.rmdir(below)
