"""The launcher to which `doctor --fix` attaches an AppArmor profile, so that no interpreter needs one."""

import os

LAUNCHERS = "/usr/local/libexec/stockade"


def launcher(uid: int) -> str:
    return f"{LAUNCHERS}/launch-{uid}"


def command_prefix() -> list[str]:
    """What to put before a command that makes user namespaces. Empty where no launcher is installed."""
    path = launcher(os.geteuid())
    return [path] if os.access(path, os.X_OK) and os.stat(path).st_uid == 0 else []
