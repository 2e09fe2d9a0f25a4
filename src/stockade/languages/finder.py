"""Finds a tool where people install it, on the host or in `ROOTFS_DIR`."""

import glob
import importlib.util
import os
import re
import shutil
import sys

from stockade.languages.manifest import Manifest
from stockade.languages.placeholders import fill
from stockade.model.errors import InvalidRequest
from stockade.settings import Settings

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")

# A version manager's stand-in works only with the home folder, which a jail never gets.
_STAND_IN = re.compile(r"/shims/|cargo/bin/|/(rustup|snap|ccache|mise|volta-shim)$")


def packages_folder(manifest: Manifest, settings: Settings) -> str:
    return settings.packages.get(manifest.name) or f"{settings.data_folder}/packages/{manifest.name}"


def find_tool(name: str, manifest: Manifest, settings: Settings) -> str:
    """Its path in the jail. Raises InvalidRequest, with the command that installs it, if it is missing."""
    tool, chosen = manifest.tools[name], settings.toolchains.get(name)
    words = {
        "own_python": glob.escape(sys._base_executable),  # type: ignore[attr-defined]
        "packages": glob.escape(packages_folder(manifest, settings)),
    }
    for pattern in [glob.escape(chosen)] if chosen else tool.find:
        found = _in_rootfs(pattern, settings.rootfs_dir) if settings.rootfs_dir else _on_host(fill(pattern, words))
        if found:
            return found
    if chosen:
        raise InvalidRequest(f"{manifest.name} cannot run: {chosen} is not a program (setting: toolchains.{name})")
    where = f"in ROOTFS_DIR {settings.rootfs_dir}" if settings.rootfs_dir else "on this host"
    raise InvalidRequest(f"{manifest.name} cannot run: {name} is not {where}. Install it: {tool.install}")


def find_modules(manifest: Manifest) -> list[str]:
    """The folders of the packages that a WebAssembly language borrows from Stockade's own environment."""
    folders = []
    for name in manifest.wasm.modules if manifest.wasm else ():
        spec = importlib.util.find_spec(name)
        if not (spec and spec.origin):
            raise InvalidRequest(
                f"{manifest.name} cannot run: {name} is missing. Install it: pip install 'stockade[wasm]'"
            )
        folder = os.path.dirname(spec.origin)
        folders += [folder, *glob.glob(f"{glob.escape(folder)}-*.dist-info")]
    return folders


def version_order(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def _on_host(pattern: str) -> str | None:
    if "/" in pattern:
        candidates = sorted(glob.glob(os.path.expanduser(os.path.expandvars(pattern))), key=version_order, reverse=True)
    else:
        folders = (*os.get_exec_path(), *SYSTEM_PATH)
        candidates = [found for folder in folders if (found := shutil.which(pattern, path=folder))]
    for path in map(os.path.realpath, candidates):
        if os.path.isfile(path) and os.access(path, os.X_OK) and not _STAND_IN.search(path):
            return path
    return None


def _in_rootfs(pattern: str, rootfs: str) -> str | None:
    for path in [pattern] if pattern.startswith("/") else [f"{folder}/{pattern}" for folder in SYSTEM_PATH]:
        if found := glob.glob(glob.escape(rootfs) + path):
            return max(found, key=version_order).removeprefix(rootfs)
    return None
