"""What the guest takes from the host."""

import os
import platform
import shutil
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class MissingOnHost(Exception):
    """The host lacks something that the guest needs."""


def find_tool(name: str) -> Path:
    found = shutil.which(name, path=f"{os.environ.get('PATH', '')}:{SYSTEM_PATH}")
    if not found:
        raise MissingOnHost(f"{name} is not installed; `make test-vm` installs it")
    return Path(found)


def require_x86_64() -> None:
    if platform.machine() != "x86_64":
        raise MissingOnHost(f"the guest runs the host's programs on x86_64, and this host is {platform.machine()}")


def search_path() -> str:
    """The guest's PATH. Node may be outside the system's folders, as it is with nvm."""
    node_folder = str(_node().parent)
    extra = [] if node_folder in SYSTEM_PATH.split(":") else [node_folder]
    return ":".join([f"{sys.prefix}/bin", *extra, SYSTEM_PATH])


def needed_folders() -> list[Path]:
    """Folders that every user of the guest must reach, parents first."""
    folders = (CHECKOUT, CHECKOUT.parent / "shared", Path(sys.prefix), Path(sys.base_prefix), _node().parents[1])
    # A link and its target may lie behind different closed folders.
    return sorted({form for folder in folders if folder.exists() for form in (folder, folder.resolve())})


def _node() -> Path:
    return find_tool("node").resolve()
