"""A v2 cgroup that holds processes cannot be divided. Moving them into a leaf frees it for jails, under its limits."""

import contextlib
import os

from stockade.host import cgroups

NAME = "stockade-main"


def vacated() -> str | None:
    """The cgroup above ours, if we are in its leaf and may write it."""
    place = cgroups.places().get(cgroups.V2)
    if not place or place.folder == place.top:
        return None
    parent, name = os.path.split(place.folder)
    return parent if name == NAME and os.access(parent, os.W_OK) else None


def step_aside(named: str | None = None) -> str | None:
    """If we are alone in a v2 cgroup that we may divide, and no other is named, move into its leaf and return it."""
    place = cgroups.places().get(cgroups.V2)
    if not place or place != cgroups.places(named).get(cgroups.V2) or cgroups.is_v2_root(place.folder) or vacated():
        return None
    folder = place.folder
    if not os.access(f"{folder}/cgroup.subtree_control", os.W_OK) or cgroups.lacking_controllers(folder):
        return None
    if cgroups.processes(folder) != [os.getpid()]:
        return None
    move_in(folder, [os.getpid()])
    return folder


def step_back(folder: str) -> None:
    """Leave the cgroup as it was found, so that it can take processes again. It stays divided while it is in use."""
    with contextlib.suppress(OSError):
        if next(os.walk(folder))[1] == [NAME] and cgroups.processes(f"{folder}/{NAME}") == [os.getpid()]:
            cgroups.write(f"{folder}/cgroup.subtree_control", " ".join(f"-{name}" for name in cgroups.CONTROLLERS))
            cgroups.write(f"{folder}/cgroup.procs", 0)
            os.rmdir(f"{folder}/{NAME}")


def move_in(folder: str, pids: list[int]) -> None:
    os.makedirs(f"{folder}/{NAME}", exist_ok=True)
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            cgroups.write(f"{folder}/{NAME}/cgroup.procs", pid)
