"""Delegates a cgroup by hand, where systemd does not. It lies below the caller's, so that outer limits hold."""

import contextlib
import os
import pwd
from collections.abc import Iterator

from stockade.host import cgroups, leaf, remedies
from stockade.model.errors import HostError

_DELEGATED_FILES = ("", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads", "tasks")
# A process that forks while the others are moved leaves its child behind.
_MOST_PASSES = 100


def delegate(user: pwd.struct_passwd) -> Iterator[str]:
    places = cgroups.places()
    if cgroups.V2 in places:
        folder = leaf.vacated() or places[cgroups.V2].folder
        yield from _divide(folder)
        folders = {folder}
    else:
        folders = {places[name].folder for name in cgroups.V1_CONTROLLERS if name in places}
    if not folders:
        raise HostError(f"no cgroup hierarchy is mounted. {remedies.for_mounts()}")
    for folder in sorted(folders):
        if user.pw_uid not in (0, os.stat(folder).st_uid):
            subtree = _hand_over(folder, user, v2=cgroups.V2 in places)
            yield f"Gave {subtree} to {user.pw_name}, for this shell and what it starts from now on."


def _divide(folder: str) -> Iterator[str]:
    if lacking := cgroups.lacking_controllers(folder):
        raise HostError(
            f"{folder} is not offered the {' or '.join(lacking)} controller. "
            "Add it to cgroup.subtree_control in each cgroup above."
        )
    if not cgroups.is_v2_root(folder) and cgroups.processes(folder):
        for _ in range(_MOST_PASSES):
            leaf.move_in(folder, cgroups.processes(folder))
        yield f"Moved the processes of {folder} into {folder}/{leaf.NAME}."
    cgroups.enable_controllers(folder)


def _hand_over(folder: str, user: pwd.struct_passwd, v2: bool) -> str:
    """Only root can move a process into the subtree, so the user's shell goes in now."""
    subtree = f"{folder}/stockade-user-{user.pw_uid}"
    os.makedirs(subtree, exist_ok=True)
    for name in _DELEGATED_FILES:
        with contextlib.suppress(FileNotFoundError):  # it belongs to the other cgroup version
            os.chown(f"{subtree}/{name}", user.pw_uid, user.pw_gid)
    movers = [os.getpid(), *_ancestors_of_user(user.pw_uid)]
    if v2:
        leaf.move_in(subtree, movers)
    else:
        for pid in movers:
            cgroups.write(f"{subtree}/cgroup.procs", pid)
    return subtree


def _ancestors_of_user(uid: int) -> Iterator[int]:
    pid = os.getppid()
    while pid:
        status = cgroups.read(f"/proc/{pid}/status")
        if int(status.partition("\nUid:")[2].split()[0]) == uid:
            yield pid
        pid = int(status.partition("\nPPid:")[2].split()[0])
