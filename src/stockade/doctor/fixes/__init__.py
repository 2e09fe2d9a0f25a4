"""What `doctor --fix` changes, as root, for the user who called sudo. Each fix yields a sentence for each change."""

import os
import pwd
from collections.abc import Iterator

from stockade.doctor.fixes import subtree, systemd, user_namespaces
from stockade.host import cgroups, remedies
from stockade.model.errors import HostError


def caller() -> pwd.struct_passwd:
    if os.geteuid() != 0:
        raise HostError(f"--fix changes the host, so it needs root. Run: {remedies.fix_command()}")
    try:
        return pwd.getpwuid(int(os.environ.get("SUDO_UID", "0")))
    except (KeyError, ValueError):
        raise HostError(f"SUDO_UID is {os.environ.get('SUDO_UID')!r}, which is no user of this host") from None


def apply(user: pwd.struct_passwd) -> Iterator[str]:
    if remedies.in_unprivileged_container():
        raise HostError(remedies.CONTAINER)
    try:
        yield from user_namespaces.allow(user)
        if remedies.has_systemd() and cgroups.V2 in cgroups.places():
            yield from systemd.delegate(user)
        else:
            yield from subtree.delegate(user)
    except OSError as error:
        raise HostError(f"cannot change the host: {error}") from None
