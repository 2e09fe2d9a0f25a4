"""Gets the supervisor a cgroup that it may divide, where the caller's own will not do."""

import os

from stockade.host import cgroups, leaf, remedies


def scope_command(named_cgroup: str | None) -> tuple[list[str], dict[str, str]]:
    """What to put before the supervisor's command, and into its environment. Both are empty if nothing is needed."""
    if named_cgroup or not remedies.has_systemd():
        return [], {}
    place, uid = cgroups.places().get(cgroups.V2), os.geteuid()
    if not place or leaf.vacated() or (uid == 0 and cgroups.is_v2_root(place.folder)):
        return [], {}
    command, env = ["systemd-run", "--quiet", "--collect", "--scope", "--property=Delegate=yes"], {}
    if uid != 0:
        if not os.path.exists(bus := remedies.user_bus(uid)):
            return [], {}  # the supervisor will find that it has no cgroup, and give the remedy
        # `su` and cron leave these variables unset, or set to another user's.
        env = {"XDG_RUNTIME_DIR": os.path.dirname(bus), "DBUS_SESSION_BUS_ADDRESS": f"unix:path={bus}"}
        command.append("--user")
    # The scope is outside the caller's cgroup, so the caller's limits go with it.
    outer = cgroups.outer_limits()
    quota = outer.cpu_cores and f"{max(1, round(outer.cpu_cores * 100))}%"
    limits = {"MemoryMax": outer.memory_bytes, "CPUQuota": quota, "TasksMax": outer.pids}
    return [*command, *(f"--property={name}={value}" for name, value in limits.items() if value), "--"], env
