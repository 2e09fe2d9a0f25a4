"""Has systemd delegate the controllers to a user's own manager, and keep that manager running."""

import os
import pwd
from collections.abc import Iterator

from stockade.doctor.fixes.system import install, run
from stockade.host import cgroups, remedies
from stockade.model.errors import HostError

_DROP_IN = f"[Service]\nDelegate={' '.join(cgroups.CONTROLLERS)}\n"


def delegate(user: pwd.struct_passwd) -> Iterator[str]:
    if user.pw_uid == 0:
        return  # the system's manager gives root a scope with every controller
    unit = f"user@{user.pw_uid}.service"
    if install(file := f"/etc/systemd/system/{unit}.d/stockade.conf", _DROP_IN):
        yield f"Delegated the memory, cpu and pids controllers to {user.pw_name}, in {file}."
    run("systemctl", "daemon-reload")
    if not os.path.exists(f"/var/lib/systemd/linger/{user.pw_name}"):
        run("loginctl", "enable-linger", user.pw_name)
        yield f"Turned on lingering for {user.pw_name}, so that jails can be made outside a login."
    run("systemctl", "start", unit)
    bus = remedies.user_bus(user.pw_uid)
    as_user = ("runuser", "-u", user.pw_name, "--", "env", "-u", "DBUS_SESSION_BUS_ADDRESS")
    own_manager = (*as_user, f"XDG_RUNTIME_DIR={os.path.dirname(bus)}", "systemctl", "--user")
    # A manager reads its controllers as it starts. A restart would end the user's desktop; this ends nothing.
    run(*own_manager, "daemon-reexec")
    if not os.path.exists(bus):
        try:
            run(*own_manager, "start", "dbus.socket")
        except HostError as error:
            raise HostError(f"{error} {remedies.NO_USER_BUS}, and then this command again.") from None
        yield f"Started the user bus of {user.pw_name}."
