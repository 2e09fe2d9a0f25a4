"""The two ways in which a fix touches the system: a root-owned file, and a command."""

import os
import shlex
import subprocess
from pathlib import Path

from stockade.model.errors import HostError


def install(path: str, text: str, mode: int = 0o644, gid: int = 0) -> bool:
    """Returns whether the file's text changed. Modes do not follow the umask, which sudo takes from its caller."""
    file = Path(path)
    changed = not file.exists() or file.read_text() != text
    umask = os.umask(0o022)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    finally:
        os.umask(umask)
    os.chown(file, 0, gid)
    file.chmod(mode)
    return changed


def run(*command: str) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise HostError(f"`{shlex.join(command)}` failed: {done.stderr.strip()}")
