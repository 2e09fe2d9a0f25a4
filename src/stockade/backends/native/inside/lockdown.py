"""Turns a fresh fork of the template into a jail."""

from __future__ import annotations

import os

from . import linux
from .plans import NOBODY, JailPlan
from .rootfs import CPUS_ONLINE

NO_PROFILE = "the AppArmor profile is not loaded and enforcing"

_APPARMOR_LABEL = "/proc/self/attr/apparmor/current"
_INERT = linux.MS_NOSUID | linux.MS_NODEV
_MAX_FD = 2**31 - 1


def lock_down(plan: JailPlan, cgroup_fds: list[int], network_fd: int, last_capability: int) -> int:
    """Give up everything, and return the seccomp listener. Each step needs a privilege that a later one drops."""
    join_cgroup(plan, cgroup_fds)
    enter_namespaces(network_fd)
    take_host_uid(plan.host_uid)
    mount_scratch(plan.disk_bytes, plan.cpus)
    mount_proc()
    volunteer_for_oom_kill()
    enter_user_namespace()
    drop_capabilities(last_capability)
    enter_apparmor_profile(plan.apparmor_profile)
    return install_tripwires(plan.tripwires)


def join_cgroup(plan: JailPlan, fds: list[int]) -> None:
    """On v2 the clone has done it. On v1, `0` to `tasks` avoids a global lock that can take 10 ms."""
    if not plan.cgroup_v2:
        for fd in fds:
            os.write(fd, b"0")


def enter_namespaces(network_fd: int) -> None:
    """The PID namespace came with the fork. The cgroup namespace hides the host's cgroup paths."""
    linux.setns(network_fd, linux.CLONE_NEWNET)
    linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWIPC | linux.CLONE_NEWUTS | linux.CLONE_NEWCGROUP)


def take_host_uid(uid: int | None) -> None:
    """The template's secure bits keep our capabilities until we drop them."""
    if uid is not None:
        os.setresgid(uid, uid, uid)
        os.setresuid(uid, uid, uid)
    # Otherwise /proc/self belongs to root, and neither the UID map nor /dev/stdin can be opened.
    linux.prctl(linux.PR_SET_DUMPABLE, 1)


def mount_scratch(disk_bytes: int, cpus: int) -> None:
    """One tmpfs lies behind all three writable folders, so that the limit is on their sum."""
    inodes = 1024 + disk_bytes // 4096
    linux.mount("scratch", "/workspace", "tmpfs", _INERT | linux.MS_NOEXEC, f"size={disk_bytes},nr_inodes={inodes}")
    if cpus > 1:
        # Runtimes size their thread pools from this file.
        _write("/workspace/cpus", b"0-%d\n" % (cpus - 1), os.O_CREAT)
        linux.mount("/workspace/cpus", CPUS_ONLINE, flags=linux.MS_BIND)
    for name, target in (("tmp", "/tmp"), ("shm", "/dev/shm"), ("workspace", "/workspace")):
        os.mkdir(f"/workspace/{name}")
        linux.mount(f"/workspace/{name}", target, flags=linux.MS_BIND)
    linux.mount("", "/workspace", flags=linux.MS_REMOUNT | linux.MS_BIND | _INERT)
    os.chdir("/workspace")


def mount_proc() -> None:
    """Only processes, and of those only the ones that the program could trace: not the init."""
    linux.mount("proc", "/proc", "proc", _INERT | linux.MS_NOEXEC, "hidepid=ptraceable,subset=pid")


def volunteer_for_oom_kill() -> None:
    """When memory runs out above the jail, the kernel should take a run, and not the caller or the supervisor."""
    _write("/proc/self/oom_score_adj", b"1000")


def enter_user_namespace() -> None:
    """It comes after the other namespaces, so it owns none of them and its capabilities reach nothing."""
    uid, gid = os.geteuid(), os.getegid()
    linux.unshare(linux.CLONE_NEWUSER)
    _write("/proc/self/setgroups", b"deny")
    _write("/proc/self/uid_map", b"%d %d 1" % (NOBODY, uid))
    _write("/proc/self/gid_map", b"%d %d 1" % (NOBODY, gid))


def drop_capabilities(last_capability: int) -> None:
    """By hand, because a forked Python never calls exec. The new user namespace has cleared the ambient set."""
    linux.prctl_each(linux.PR_CAPBSET_DROP, range(last_capability + 1))
    linux.capset(0)


def enter_apparmor_profile(name: str | None) -> None:
    """Stacked, because under `no_new_privs` a process that has a profile already may add one but not change it."""
    if name:
        try:
            _write(_APPARMOR_LABEL, b"stack " + name.encode())
        except OSError:
            raise RuntimeError(NO_PROFILE) from None
        if not is_confined_by(name):
            raise RuntimeError(NO_PROFILE)


def is_confined_by(profile: str) -> bool:
    try:
        with open(_APPARMOR_LABEL, "rb", buffering=0) as file:
            label = file.read()
    except OSError:
        return False
    return profile.encode() in label and label.endswith((b"(enforce)\n", b"(kill)\n", b"(mixed)\n"))


def install_tripwires(program: bytes) -> int:
    """The allow-list and `no_new_privs` are inherited. This filter takes away what only the template may call."""
    return linux.seccomp(program, linux.SECCOMP_FILTER_FLAG_NEW_LISTENER)


def keep_only_descriptors(fds: list[int]) -> None:
    """Number these from 0 and close the rest: the listener, the cgroup and all that the template holds."""
    above = max(fds) + 1
    for offset, fd in enumerate(fds):
        os.dup2(fd, above + offset)
    for offset in range(len(fds)):
        os.dup2(above + offset, offset)
    linux.close_range(len(fds), _MAX_FD)


def apply_rlimits(rlimits: list[tuple[int, int, int]]) -> None:
    for resource, soft, hard in rlimits:
        linux.setrlimit(resource, soft, hard)


def _write(path: str, data: bytes, flags: int = 0) -> None:
    fd = os.open(path, os.O_WRONLY | flags, 0o444)
    os.write(fd, data)
    os.close(fd)
