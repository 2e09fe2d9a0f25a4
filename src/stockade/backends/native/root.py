"""Decides what a jail's root holds: the host's toolchains, or all of `ROOTFS_DIR`."""

import glob
import os
from typing import NamedTuple

from stockade.backends.identity import ETC_FILES
from stockade.backends.protocol import Toolchain
from stockade.host import cgroups
from stockade.model.errors import HostError

_SYSTEM = (
    "/usr/bin",
    "/usr/lib*",
    "/usr/share",
    "/usr/include",
    "/bin",
    "/lib*",
    "/etc/alternatives",
    "/etc/ld.so.cache",
)
_NEVER_FROM_ROOTFS = {"proc", "sys", "dev", "tmp", "workspace", "run", "home", "root", "boot", "lost+found"}


class Root(NamedTuple):
    binds: list[tuple[str, str]]
    overlays: list[tuple[str, str]]
    hidden: list[str]
    files: list[tuple[str, str]]
    links: list[tuple[str, str]]


def plan_root(toolchain: Toolchain, rootfs_dir: str | None, data_folder: str) -> Root:
    root = Root([], [], list(toolchain.hidden), list(toolchain.files), list(toolchain.links))
    if rootfs_dir:
        for name in sorted(set(os.listdir(rootfs_dir)) - _NEVER_FROM_ROOTFS):
            _add(root, f"/{name}", f"{rootfs_dir}/{name}", root.overlays)
    else:
        root.files.extend(ETC_FILES.items())
        for path in sorted(path for pattern in _SYSTEM for path in glob.glob(pattern)):
            _add(root, path, path, root.binds)
    for path, source in sorted(toolchain.paths):
        if not any(_is_within(path, shown) for shown, _ in root.binds + root.overlays + root.links):
            root.overlays.append((path, source))
    root.binds.extend(toolchain.shared)
    for _, source in root.overlays:
        _refuse_private(source, data_folder)
    root.hidden.extend(_shown_as(data_folder, root.binds) if os.path.isdir(data_folder) else ())
    # An overlay leaves out what is mounted below its folder.
    points = {mount.point for mount in cgroups.mounts()}
    root.overlays.extend(
        {(path, point) for point in points for path in _shown_as(point, root.overlays)} - {*root.overlays}
    )
    return root


def _add(root: Root, path: str, source: str, mounts: list[tuple[str, str]]) -> None:
    if os.path.islink(source):
        root.links.append((path, os.readlink(source)))
    elif os.path.isdir(source) or os.path.isfile(source):
        mounts.append((path, source))


def _is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def _shown_as(host_path: str, mounts: list[tuple[str, str]]) -> list[str]:
    return [path + host_path.removeprefix(source) for path, source in mounts if _is_within(host_path, source)]


def _refuse_private(source: str, data_folder: str) -> None:
    homes = [os.path.expanduser("~"), "/root", *glob.glob("/home/*")]
    for private in map(os.path.realpath, [data_folder, *homes, *(f"{home}/.cargo" for home in homes)]):
        if _is_within(private, os.path.realpath(source)):
            raise HostError(
                f"a jail would be shown {source}, which holds {private}. Give the toolchain its own folder."
            )
