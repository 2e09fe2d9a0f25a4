"""Builds the read-only root, once for each template, and moves into it."""

from __future__ import annotations

import os
import stat

from . import linux
from .plans import TemplatePlan

CPUS_ONLINE = "/sys/devices/system/cpu/online"

_STAGE = "/tmp"
_EMPTY = "/workspace"  # nothing is ever in the template's own
_SEALED = linux.MOUNT_ATTR_RDONLY | linux.MOUNT_ATTR_NOSUID
_DEVICES = ("null", "zero", "full", "random", "urandom")
_DEVICE_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}


def enter(plan: TemplatePlan) -> None:
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    # The stage covers a folder of the host, so whatever may lie below it is opened first.
    sources = {source: os.open(source, os.O_PATH) for _, source in plan.binds + plan.overlays}
    linux.mount("root", _STAGE, "tmpfs", options="mode=755,size=4m")
    for folder in ("/proc", "/tmp", "/workspace", "/dev/shm"):
        os.makedirs(_STAGE + folder)
    add_own_files(plan)
    add_host_folders(plan, sources)
    linux.mount_setattr(_STAGE, _SEALED | linux.MOUNT_ATTR_NODEV)
    add_devices()
    add_proc()
    # Some packages cannot be imported without a place to write. Each jail's own /tmp covers this one.
    if plan.heavy:
        linux.mount("imports", f"{_STAGE}/tmp", "tmpfs", linux.MS_NOSUID | linux.MS_NODEV | linux.MS_NOEXEC, "size=16m")
    pivot()
    for fd in sources.values():
        os.close(fd)


def add_own_files(plan: TemplatePlan) -> None:
    for path, text in [*plan.files, (CPUS_ONLINE, "0\n"), *((f"/dev/{name}", "") for name in _DEVICES)]:
        with open(_staged(path), "wb") as file:
            file.write(text.encode())
    for path, target in [*plan.links, *((f"/dev/{name}", f"/proc/self/fd{fd}") for name, fd in _DEVICE_LINKS.items())]:
        os.symlink(target, _staged(path))


def add_host_folders(plan: TemplatePlan, sources: dict[str, int]) -> None:
    """A read-only bind still lets a program reach a socket or FIFO of the host; an overlay shows only a dead copy."""
    for path, source in sorted(plan.binds + plan.overlays):
        opened, target = f"/proc/self/fd/{sources[source]}", _staged(path)
        is_folder = stat.S_ISDIR(os.fstat(sources[source]).st_mode)
        if not os.path.exists(target):
            os.mkdir(target) if is_folder else os.mknod(target)
        if is_folder and (path, source) in plan.overlays:
            linux.mount("overlay", target, "overlay", linux.MS_RDONLY, f"lowerdir={opened}:{_STAGE}{_EMPTY}")
        else:
            linux.mount(opened, target, flags=linux.MS_BIND | linux.MS_REC)
    for path in plan.hidden:
        linux.mount(_STAGE + _EMPTY, _STAGE + path, flags=linux.MS_BIND)


def add_devices() -> None:
    for name in _DEVICES:
        linux.mount(f"/dev/{name}", f"{_STAGE}/dev/{name}", flags=linux.MS_BIND)
        linux.mount_setattr(f"{_STAGE}/dev/{name}", _SEALED)


def add_proc() -> None:
    """In a user namespace a jail may mount its own /proc only while a whole one exists. The jail's covers this one."""
    linux.mount("proc", f"{_STAGE}/proc", "proc", linux.MS_NOSUID | linux.MS_NODEV | linux.MS_NOEXEC)


def pivot() -> None:
    os.chdir(_STAGE)
    linux.pivot_root(".", ".")
    linux.umount2(".", linux.MNT_DETACH)
    os.chdir("/")


def _staged(path: str) -> str:
    os.makedirs(_STAGE + os.path.dirname(path), exist_ok=True)
    return _STAGE + path
