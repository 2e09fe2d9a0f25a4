"""Lets a user make user namespaces."""

import pwd
from collections.abc import Iterator

from stockade.doctor.fixes.system import install, run
from stockade.host import apparmor, cgroups, remedies

_PROFILE_FILE = "/etc/apparmor.d/stockade"
# An unconfined profile adds no rule but the one that it names, and lasts across the launcher's exec.
_PROFILE = f"""\
abi <abi/4.0>,

profile stockade {apparmor.LAUNCHERS}/launch-* flags=(unconfined) {{
  userns,
}}
"""
_LAUNCHER = '#!/bin/sh\nexec "$@"\n'


def allow(user: pwd.struct_passwd) -> Iterator[str]:
    for name, value in remedies.sysctls_to_set(user.pw_uid).items():
        cgroups.write(remedies.sysctl_path(name), value)
        # The last file wins at boot, and distributions link sysctl.conf as 99-sysctl.conf.
        install(file := f"/etc/sysctl.d/zz-stockade-{name}.conf", f"{name} = {value}\n")
        yield f"Set {name} to {value}, now and in {file}."
    if user.pw_uid != 0 and remedies.sysctl(remedies.APPARMOR_SYSCTL) == "1":
        changed = install(_PROFILE_FILE, _PROFILE)
        run("apparmor_parser", "--replace", _PROFILE_FILE)
        # Last, because it is the sign that the profile is there. Whoever can run it can make user namespaces.
        launcher = apparmor.launcher(user.pw_uid)
        if install(launcher, _LAUNCHER, 0o750, user.pw_gid) or changed:
            yield f"Allowed user namespaces to {launcher}, in {_PROFILE_FILE}."
