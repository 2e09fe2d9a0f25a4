"""Where this process stands in the cgroup hierarchy, and the limits that hold there."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

V2 = ""  # the unified hierarchy has no controller in its name
CONTROLLERS = ("memory", "cpu", "pids")
V1_CONTROLLERS = ("memory", "cpu", "cpuacct", "pids", "freezer")


class Mount(NamedTuple):
    root: str
    point: str
    kind: str
    options: list[str]


class Place(NamedTuple):
    """A cgroup's folder, and the top of the hierarchy that it is in."""

    top: str
    folder: str

    def lineage(self) -> Iterator[str]:
        folder = self.folder
        while folder.startswith(self.top):
            yield folder
            folder = os.path.dirname(folder)


class OuterLimits(NamedTuple):
    memory_bytes: int | None
    cpu_cores: float | None
    pids: int | None


def read(path: str) -> str:
    with open(path, errors="surrogateescape") as file:
        return file.read()


def write(path: str, value: object) -> None:
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, str(value).encode())
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(fd)


def mounts() -> list[Mount]:
    found = []
    for line in read("/proc/self/mountinfo").splitlines():
        head, tail = line.split(" - ", 1)
        root, point = (re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), path) for path in head.split(" ")[3:5])
        kind, _, options = tail.split(" ")
        found.append(Mount(root, point, kind, options.split(",")))
    return found


def places(named: str | None = None) -> dict[str, Place]:
    """Our own cgroup, or the named one, by controller. On a v2 host the only key is `V2`."""
    own = {}
    for line in read("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        own.update(dict.fromkeys(controllers.split(","), path))
    found = {}
    for mount in mounts():
        for controller in {"cgroup2": [V2], "cgroup": mount.options}.get(mount.kind, []):
            if controller in own:
                below = named.removeprefix(mount.point) if named else os.path.relpath(own[controller], mount.root)
                if not below.startswith(".."):
                    found[controller] = Place(mount.point, os.path.normpath(f"{mount.point}/{below}"))
    is_v1 = "memory" in own
    return {controller: place for controller, place in found.items() if (controller != V2) == is_v1}


def outer_limits(named: str | None = None) -> OuterLimits:
    """The tightest limits of that cgroup and those above it."""
    found = places(named)

    def numbers(controller: str, *files: str) -> Iterator[list[int]]:
        place = found.get(controller) or found.get(V2)
        for folder in place.lineage() if place else ():
            words = [
                word for file in files if os.path.exists(path := f"{folder}/{file}") for word in read(path).split()
            ]
            if words and words[0] not in ("max", "-1") and int(words[0]) < 2**62:
                yield [int(word) for word in words]

    quotas = numbers("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return OuterLimits(
        memory_bytes=min((n[0] for n in numbers("memory", "memory.max", "memory.limit_in_bytes")), default=None),
        cpu_cores=min((quota / period for quota, period in quotas), default=None),
        pids=min((n[0] for n in numbers("pids", "pids.max")), default=None),
    )


def is_v2_root(folder: str) -> bool:
    """Only the true root may hold processes and enable controllers at once. A container's root is not it."""
    return not os.path.exists(f"{folder}/cgroup.type")


def lacking_controllers(folder: str) -> list[str]:
    offered = read(f"{folder}/cgroup.controllers").split()
    return [controller for controller in CONTROLLERS if controller not in offered]


def enable_controllers(folder: str) -> None:
    if not set(CONTROLLERS) <= set(read(f"{folder}/cgroup.subtree_control").split()):
        write(f"{folder}/cgroup.subtree_control", " ".join(f"+{controller}" for controller in CONTROLLERS))


def processes(folder: str) -> list[int]:
    return [int(word) for word in read(f"{folder}/cgroup.procs").split()]
