"""Why a host cannot make jails, and what to do about it."""

import os
import sys

from stockade.host import cgroups

NOT_LINUX = (
    f"Stockade's jail is built from Linux kernel features, and this is {sys.platform}. "
    "Run it on Linux 5.15 or later: a virtual machine or WSL 2 will do."
)
CONTAINER = (
    "This is an unprivileged container, which cannot make namespaces or cgroups. Run Stockade on the host, "
    "or start the container with: docker run --privileged --cgroupns=private, and make stockade its command."
)
USER_NAMESPACE_SYSCTLS = {
    "user.max_user_namespaces": ("0", "15000"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
}
APPARMOR_SYSCTL = "kernel.apparmor_restrict_unprivileged_userns"
_CAP_SYS_ADMIN = 21


def sysctl(name: str) -> str | None:
    path = "/proc/sys/" + name.replace(".", "/")
    return cgroups.read(path).strip() if os.access(path, os.R_OK) else None


def in_container() -> bool:
    return any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io")))


def in_unprivileged_container() -> bool:
    bounding = cgroups.read("/proc/self/status").partition("CapBnd:")[2].split()[0]
    return not int(bounding, 16) >> _CAP_SYS_ADMIN & 1


def has_systemd() -> bool:
    return os.path.isdir("/run/systemd/system")


def for_cgroups() -> str:
    if in_unprivileged_container():
        return CONTAINER
    if os.geteuid() != 0:
        return "No cgroup is delegated to you. Run: sudo stockade doctor --fix"
    return (
        "Start Stockade alone in its cgroup (as a container's command, or a service with Delegate=yes), "
        "or set STOCKADE_CGROUP to an empty cgroup that has the memory, cpu and pids controllers."
    )


def for_namespaces() -> str:
    if in_unprivileged_container():
        return CONTAINER
    for name, (off, on) in USER_NAMESPACE_SYSCTLS.items():
        if sysctl(name) == off:
            return f"User namespaces are off. Run: sudo stockade doctor --fix (it sets {name}={on})"
    if os.geteuid() != 0 and sysctl(APPARMOR_SYSCTL) == "1":
        return "AppArmor restricts user namespaces. Run: sudo stockade doctor --fix (it adds a profile for Stockade)"
    return "Stockade needs Linux 5.15 or later with namespaces, seccomp and overlayfs. Run: stockade doctor"
