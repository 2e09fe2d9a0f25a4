"""Finds a tool where people install it, on the host, in `ROOTFS_DIR` or in an image."""

import functools
import glob
import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Callable

from stockade.backends.protocol import Image
from stockade.languages.catalog import Catalog
from stockade.languages.manifest import Manifest
from stockade.languages.placeholders import fill
from stockade.model.errors import InvalidRequest
from stockade.settings import Settings

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")

# A version manager's stand-in works only with the home folder, which a jail never gets.
_STAND_IN = re.compile(r"/shims/|cargo/bin/|/(rustup|snap|ccache|mise|volta-shim)$")


def packages_folder(manifest: Manifest, settings: Settings) -> str:
    return settings.packages.get(manifest.name) or f"{settings.data_folder}/packages/{manifest.name}"


def find_tool(name: str, manifest: Manifest, settings: Settings, image: Image | None = None) -> str:
    """Its path in the jail. Raises InvalidRequest, with the command that installs it, if it is missing."""
    tool, chosen = manifest.tools[name], settings.toolchains.get(name)
    words = {
        "own_python": glob.escape(sys._base_executable),  # type: ignore[attr-defined]
        "packages": glob.escape(packages_folder(manifest, settings)),
    }
    for pattern in _patterns(name, manifest, settings):
        if image:
            found = _in_root(pattern, lambda path: image.programs.get(path, []))
        elif rootfs := settings.rootfs_dir:
            found = _in_root(pattern, functools.partial(_glob_below, rootfs))
        else:
            found = _on_host(fill(pattern, words))
        if found:
            return found
    if chosen:
        raise InvalidRequest(f"{manifest.name} cannot run: {chosen} is not a program (setting: toolchains.{name})")
    if image:
        raise InvalidRequest(
            f"{manifest.name} cannot run: {name} is not in the image {image.name}. Use one that has it: "
            "stockade image build full --load (setting: image)"
        )
    if settings.rootfs_dir:
        raise InvalidRequest(f"{manifest.name} cannot run: {_not_in_root(name, manifest, settings.rootfs_dir)}")
    raise InvalidRequest(f"{manifest.name} cannot run: {name} is not on this host. Install it: {tool.install}")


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


def image_patterns(catalog: Catalog, settings: Settings) -> list[str]:
    """Every glob that `find_tool` may look up in an image."""
    tools = [(name, manifest) for manifest in catalog.manifests.values() for name in manifest.tools]
    return sorted({path for tool in tools for pattern in _patterns(*tool, settings) for path in _places(pattern)})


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


def _not_in_root(name: str, manifest: Manifest, rootfs: str) -> str:
    if manifest.wasm:
        return f"WebAssembly needs this host's tools, which ROOTFS_DIR {rootfs} takes the place of. Unset it"
    is_build = os.path.isdir(f"{rootfs}/rootfs")
    remedy = f"Name {rootfs}/rootfs" if is_build else "Use a root that has it: stockade image build full"
    return f"{name} is not in ROOTFS_DIR {rootfs}. {remedy}"


def _patterns(name: str, manifest: Manifest, settings: Settings) -> list[str]:
    return [glob.escape(chosen)] if (chosen := settings.toolchains.get(name)) else manifest.tools[name].find


def _places(pattern: str) -> list[str]:
    return [pattern] if pattern.startswith("/") else [f"{folder}/{pattern}" for folder in SYSTEM_PATH]


def _in_root(pattern: str, matches: Callable[[str], list[str]]) -> str | None:
    return next((max(found, key=version_order) for path in _places(pattern) if (found := matches(path))), None)


def _glob_below(rootfs: str, path: str) -> list[str]:
    return [found.removeprefix(rootfs) for found in glob.glob(glob.escape(rootfs) + path)]
