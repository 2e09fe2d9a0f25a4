"""Finds a manifest's tools, on the host or in `ROOTFS_DIR`, and says what a jail must be shown to use them."""

import fnmatch
import glob
import os
import re
import shutil
import sys
from collections.abc import Sequence
from typing import NamedTuple

from stockade.backends.protocol import Toolchain
from stockade.languages.manifest import Manifest, Tool
from stockade.model.errors import InvalidRequest
from stockade.settings import Settings

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")

_OURS = "/.stockade"


class Installation(NamedTuple):
    words: dict[str, str]  # what each of the manifest's {placeholders} stands for
    path: str
    toolchain: Toolchain
    can_warm: bool


def locate(manifest: Manifest, manifest_folder: str, settings: Settings) -> Installation:
    """Raises InvalidRequest, with the command that installs it, if a tool is missing."""
    words: dict[str, str] = {}
    shown, hidden, files, links, programs = [], [], [], [], []
    for name, tool in manifest.tools.items():
        words[name] = program = _find(name, tool, manifest, settings)
        programs.append(os.path.basename(os.path.realpath((settings.rootfs_dir or "") + program)))
        if settings.rootfs_dir:
            continue
        prefix = os.path.dirname(os.path.dirname(program))
        shown += [program, *(_below(prefix, tool.show) if _is_own_prefix(prefix) else [])]
        if prefix != "/usr":
            hidden += _below(prefix, tool.hide) if _is_own_prefix(prefix) else []
        if tool.venv:
            # A bare environment, so that what the host's Python has installed is neither seen nor paid for at start-up.
            words[name] = f"{_OURS}/venv/bin/python3"
            files.append((f"{_OURS}/venv/pyvenv.cfg", f"home = {os.path.dirname(program)}\n"))
            links += [(words[name], program), (f"{_OURS}/venv/bin/python", "python3")]
    if not settings.rootfs_dir:
        shown += [path for pattern in manifest.show for path in glob.glob(pattern)]
    if manifest.warm and manifest.warm.driver:
        words["driver"] = f"{_OURS}/{os.path.basename(manifest.warm.driver)}"
        with open(os.path.join(manifest_folder, manifest.warm.driver), encoding="utf-8-sig") as driver:
            files.append((words["driver"], driver.read()))
    folders = [os.path.dirname(words[name]) for name in manifest.tools]
    toolchain = Toolchain(
        paths=tuple((path, path) for path in sorted(set(shown))),
        hidden=tuple(hidden),
        files=tuple(files),
        links=tuple(links),
        probed_sockets=manifest.probed_sockets,
    )
    cold_only = manifest.warm.not_with_programs if manifest.warm else []
    can_warm = not any(fnmatch.filter(programs, pattern) for pattern in cold_only)
    return Installation(words, ":".join(dict.fromkeys([*folders, *SYSTEM_PATH])), toolchain, can_warm)


def _find(name: str, tool: Tool, manifest: Manifest, settings: Settings) -> str:
    chosen = settings.toolchains.get(name)
    for pattern in [glob.escape(chosen)] if chosen else tool.find:
        if found := _in_rootfs(pattern, settings.rootfs_dir) if settings.rootfs_dir else _on_host(pattern):
            return found
    if chosen:
        raise InvalidRequest(f"{manifest.name} cannot run: {chosen} is not a program (setting: toolchains.{name})")
    where = f"in ROOTFS_DIR {settings.rootfs_dir}" if settings.rootfs_dir else "on this host"
    raise InvalidRequest(f"{manifest.name} cannot run: {name} is not {where}. Install it: {tool.install}")


def _on_host(pattern: str) -> str | None:
    if pattern == "{own_python}":
        candidates = [sys._base_executable]  # type: ignore[attr-defined]
    elif "/" in pattern:
        candidates = sorted(glob.glob(os.path.expanduser(pattern)), key=_version_order, reverse=True)
    else:
        candidates = [shutil.which(pattern, path=folder) for folder in (*os.get_exec_path(), *SYSTEM_PATH)]
    for path in map(os.path.realpath, filter(None, candidates)):
        # A version manager's shim works only with the home folder, which a jail never gets.
        if os.path.isfile(path) and os.access(path, os.X_OK) and "/shims/" not in path:
            return str(path)
    return None


def _in_rootfs(pattern: str, rootfs: str) -> str | None:
    for path in [pattern] if pattern.startswith("/") else [f"{folder}/{pattern}" for folder in SYSTEM_PATH]:
        if found := glob.glob(glob.escape(rootfs) + path):
            return max(found, key=_version_order).removeprefix(rootfs)
    return None


def _version_order(path: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path)]


def _is_own_prefix(prefix: str) -> bool:
    """A program in ~/bin or ~/.local/bin has neighbours that are none of a jail's business."""
    home = os.path.realpath(os.path.expanduser("~"))
    return prefix not in ("/", home, f"{home}/.local")


def _below(prefix: str, patterns: Sequence[str]) -> list[str]:
    return [path for pattern in patterns for path in glob.glob(f"{glob.escape(prefix)}/{pattern}")]
