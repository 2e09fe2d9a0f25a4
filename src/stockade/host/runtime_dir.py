"""The folder through which one user's supervisors find each other."""

import os
import stat

from stockade.model.errors import HostError


def open_runtime_dir(named: str | None) -> str:
    """It follows from the UID alone, so that a shell, a service and a cron job agree on it."""
    uid = os.geteuid()
    folder = named or ("/run/stockade" if uid == 0 else f"/tmp/stockade-{uid}")
    remedy = "Set STOCKADE_RUNTIME_DIR to a private folder."
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        found = os.lstat(folder)
    except OSError as error:
        raise HostError(f"cannot make {folder}: {error.strerror}. {remedy}") from None
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != uid or found.st_mode & 0o022:
        raise HostError(f"{folder} is not a folder that only you can write. {remedy}")
    return folder
