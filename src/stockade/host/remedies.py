"""Why a host cannot make jails, and what to do about it."""

import os
import shlex
import sys

import msgspec

from stockade.host import apparmor, cgroups, leaf

NOT_LINUX = (
    f"Stockade's jail is built from Linux kernel features, and this is {sys.platform}. "
    "Use Docker (STOCKADE_BACKEND=docker), or Linux 5.15 or later: a virtual machine or WSL 2 will do."
)
CONTAINER = (
    "This is an unprivileged container, which cannot make namespaces or cgroups. Run Stockade on the host, "
    "or start the container with: docker run --privileged --cgroupns=private"
)
NO_USER_BUS = "systemd's user bus is not installed. Run: sudo apt-get install dbus-user-session"
APPARMOR_SYSCTL = "kernel.apparmor_restrict_unprivileged_userns"
_CAP_SYS_ADMIN = 21


def sysctl(name: str) -> str | None:
    path = sysctl_path(name)
    return cgroups.read(path).strip() if os.access(path, os.R_OK) else None


def sysctl_path(name: str) -> str:
    return "/proc/sys/" + name.replace(".", "/")


def sysctls_to_set(uid: int) -> dict[str, str]:
    """Those that deny this user a user namespace, with the values that allow one."""
    switches = {"user.max_user_namespaces": "15000"} | ({"kernel.unprivileged_userns_clone": "1"} if uid else {})
    return {name: on for name, on in switches.items() if sysctl(name) == "0"}


def in_unprivileged_container() -> bool:
    """Under systemd, a missing capability is more likely a hardened service's."""
    bounding = cgroups.read("/proc/self/status").partition("CapBnd:")[2].split()[0]
    return not int(bounding, 16) >> _CAP_SYS_ADMIN & 1 and not has_systemd()


def has_systemd() -> bool:
    return os.path.isdir("/run/systemd/system")


def user_bus(uid: int) -> str:
    return f"/run/user/{uid}/bus"


def fix_command() -> str:
    """Spelled in full, because sudo has a PATH of its own, and root's Python does not see a user's packages."""
    script = os.path.join(os.path.dirname(sys.executable), "stockade")
    packages = dict.fromkeys(file.rsplit("/", depth)[0] for file, depth in ((__file__, 3), (msgspec.__file__, 2)))
    by_module = ["env", f"PYTHONPATH={':'.join(packages)}", sys.executable, "-m", "stockade"]
    sudo = ["sudo"] if os.geteuid() != 0 or "SUDO_UID" in os.environ else []
    return shlex.join([*sudo, *([script] if os.path.exists(script) else by_module), "doctor", "--fix"])


def for_mounts() -> str:
    if in_unprivileged_container():
        return CONTAINER
    return "Mount one: sudo mount -t cgroup2 cgroup2 /sys/fs/cgroup"


def for_systemd() -> str:
    if os.geteuid() != 0:
        return f"Your systemd user manager does not answer. Run: {fix_command()}"
    return "Run Stockade as a service with Delegate=yes, or set STOCKADE_CGROUP to an empty cgroup."


def for_cgroups(named: str | None) -> str:
    own = cgroups.places().get(cgroups.V2)
    if in_unprivileged_container():
        return CONTAINER
    if own and os.statvfs(own.top).f_flag & os.ST_RDONLY:
        return f"{own.top} is read-only. In a service, set ProtectControlGroups=no; give a container --privileged."
    if own and (lacking := cgroups.lacking_controllers(own.top)):
        return (
            f"This machine offers no {' or '.join(lacking)} controller. "
            "Boot with cgroup_enable=memory and no cgroup_disable; for a container, have its host delegate them."
        )
    if named and named != leaf.vacated():
        return _for_named_cgroup(named, v2=own is not None)
    if os.geteuid() == 0:
        return (
            "Other processes share this cgroup, so it cannot be divided. "
            f"To move them all into a leaf of it, run: {fix_command()}"
        )
    if own and has_systemd():
        if not os.path.exists(user_bus(os.geteuid())):
            return f"Your systemd user manager, or its bus, is not running. Run: {fix_command()}"
        if lacking := cgroups.lacking_controllers(own.folder):
            return f"systemd does not delegate the {' or '.join(lacking)} controller to you. Run: {fix_command()}"
    return f"No cgroup is delegated to you that is free of other processes. Run: {fix_command()}"


def _for_named_cgroup(named: str, v2: bool) -> str:
    if not v2:
        hierarchies = ", ".join(cgroups.V1_CONTROLLERS[:-1])
        return f"STOCKADE_CGROUP is {named}. It must be a path that you may write in each of {hierarchies}."
    return (
        f"STOCKADE_CGROUP is {named}. It must be a cgroup that you may write, with the memory, cpu and pids "
        "controllers and no process of its own. Unless you are root, start Stockade in a cgroup below it."
    )


def user_namespace_restriction() -> str | None:
    """The remedy, if a setting of this host is known to deny us user namespaces."""
    if switches := sysctls_to_set(os.geteuid()):
        return f"User namespaces are turned off by {' and '.join(switches)}. Run: {fix_command()}"
    if os.geteuid() != 0 and sysctl(APPARMOR_SYSCTL) == "1" and not apparmor.command_prefix():
        return f"AppArmor restricts user namespaces. To add a profile for Stockade, run: {fix_command()}"
    return None


def for_namespaces() -> str:
    if in_unprivileged_container():
        return CONTAINER
    return user_namespace_restriction() or (
        "Stockade needs Linux 5.15 or later with namespaces, seccomp and overlayfs, "
        "and must not be started in a chroot or under a policy that restricts them."
    )
