"""Says what a jail must be shown to use a language."""

import fnmatch
import glob
import hashlib
import os
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from stockade.backends.protocol import Image, Toolchain
from stockade.host.capacity import cpu_features
from stockade.languages.finder import SYSTEM_PATH, find_modules, find_tool, packages_folder
from stockade.languages.manifest import Manifest
from stockade.model.errors import InvalidRequest, InvalidSettings
from stockade.settings import Settings

OURS = "/.stockade"

_SHIPPED_DRIVERS = os.path.join(os.path.dirname(__file__), "drivers")


class Installation(NamedTuple):
    words: dict[str, str]  # what each tool's {placeholder} stands for
    path: str
    toolchain: Toolchain
    identity: str  # changes with the manifest, its drivers or its tools
    prepared_folder: str | None  # on the host; jails see it as /.stockade/prepared
    has_packages: bool
    can_warm: bool
    watched: tuple[str, ...]  # host paths whose change outdates all of this
    watched_state: str

    @property
    def outdated(self) -> bool:
        return _state(self.watched) != self.watched_state


def locate(manifest: Manifest, manifest_folder: str, settings: Settings, image: Image | None = None) -> Installation:
    if image and manifest.wasm:
        raise InvalidRequest(f"{manifest.name} runs on the native and wasm backends, and not in Docker")
    own_root = bool(image or settings.rootfs_dir)
    programs = {name: find_tool(name, manifest, settings, image) for name in manifest.tools}
    words, files = dict(programs), dict(_drivers(manifest, manifest_folder))
    links: dict[str, str] = {}
    shown: dict[str, str] = {}
    hidden: list[str] = []
    for name, tool in ({} if own_root else manifest.tools).items():
        program = programs[name]
        prefix = os.path.dirname(os.path.dirname(program))
        shown |= {_in_jail(path): path for path in [program, *_below(prefix, tool.show)]}
        hidden += map(_in_jail, _below(prefix, tool.hide))
        words[name] = program = _in_jail(program)
        if tool.venv:
            # A bare environment, so that what the host's Python has installed is neither seen nor paid for at start-up.
            words[name] = f"{OURS}/venv/bin/python3"
            files[f"{OURS}/venv/pyvenv.cfg"] = (
                f"home = {os.path.dirname(program)}\ninclude-system-site-packages = false\n"
            )
            links |= {words[name]: program, f"{OURS}/venv/bin/python": "python3"}
    if not own_root:
        shown |= {path: path for pattern in manifest.show for path in glob.glob(pattern)}
    modules = find_modules(manifest)
    shown |= {f"{OURS}/modules/{os.path.basename(folder)}": os.path.realpath(folder) for folder in modules}
    packages = _packages(manifest, settings, own_root)
    # The linker's cache is rewritten whenever a system library is.
    tools = [] if image else [(settings.rootfs_dir or "") + path for path in (*programs.values(), "/etc/ld.so.cache")]
    tools += [folder for folder in modules if folder.endswith(".dist-info")]
    # wasmtime's machine code uses all that this CPU has, and the data folder may move to another.
    cpu = cpu_features() if manifest.wasm else ""
    if cpu.startswith("flags") and "sse4_1" not in cpu.split():
        raise InvalidRequest(
            f"{manifest.name} cannot run: wasmtime needs SSE4.1. Give this virtual machine its host's type of CPU"
        )
    state = [_state(tools), image and image.id, programs]
    stamp = hashlib.sha256(msgspec.msgpack.encode([manifest, files, state, cpu])).hexdigest()[:24]
    prepared = _prepared_folder(manifest, stamp, settings)
    watched = (
        *tools,
        packages_folder(manifest, settings),
        *packages.values(),
        *filter(None, [prepared and prepared + "/.made"]),
    )
    toolchain = Toolchain(
        paths=tuple(sorted((shown | packages).items())),
        shared=((f"{OURS}/prepared", prepared),) if prepared else (),
        hidden=tuple(hidden),
        files=tuple(files.items()),
        links=tuple(links.items()),
        probed_sockets=manifest.probed_sockets,
        hide_affinity=manifest.hide_affinity,
        stamp=stamp + _state(watched),
        needs_jail=not manifest.wasm or manifest.wasm.needs_jail,
    )
    path = ":".join(dict.fromkeys([*map(os.path.dirname, words.values()), *SYSTEM_PATH]))
    has_packages = bool(packages) or own_root
    names = [os.path.basename(os.path.realpath(tool)) for tool in tools]
    can_warm = not (manifest.warm and any(fnmatch.filter(names, old) for old in manifest.warm.not_with_programs))
    return Installation(words, path, toolchain, stamp, prepared, has_packages, can_warm, watched, _state(watched))


def _drivers(manifest: Manifest, manifest_folder: str) -> Iterable[tuple[str, str]]:
    for path in manifest.drivers:
        folder = manifest_folder if os.path.exists(f"{manifest_folder}/{path}") else _SHIPPED_DRIVERS
        try:
            with open(f"{folder}/{path}", encoding="utf-8-sig") as driver:
                yield f"{OURS}/{path}", driver.read()
        except (OSError, UnicodeDecodeError) as error:
            raise InvalidSettings(f"cannot read a driver of the language {manifest.name}: {error}") from None


def _packages(manifest: Manifest, settings: Settings, own_root: bool) -> dict[str, str]:
    """A root file system brings its own packages, unless the operator names others."""
    named = manifest.name in settings.packages
    if not manifest.packages or (own_root and not named):
        return {}
    folder = packages_folder(manifest, settings)
    found = glob.glob(f"{glob.escape(folder)}/{manifest.packages.path}")
    if named and not found:
        raise InvalidSettings(f"{folder} has no {manifest.packages.path} (setting: packages.{manifest.name})")
    return {manifest.packages.shown_at: os.path.realpath(found[0])} if found else {}


def _prepared_folder(manifest: Manifest, stamp: str, settings: Settings) -> str | None:
    if not (manifest.compile and manifest.compile.prepare):
        return None
    folder = f"{settings.data_folder}/cache/prepared/{manifest.name}-{stamp}"
    try:
        os.makedirs(settings.data_folder, 0o700, exist_ok=True)
        os.makedirs(folder, 0o755, exist_ok=True)
        os.close(os.open(f"{folder}/.made", os.O_CREAT, 0o644))
    except OSError as error:
        raise InvalidSettings(f"cannot write to the data folder: {error} (setting: data_dir)") from None
    return folder


def _in_jail(path: str) -> str:
    """The jail's own writable folders would cover a toolchain that lies below the same names on the host."""
    return f"{OURS}/host{path}" if path.startswith(("/tmp/", "/workspace/", "/dev/")) else path


def _state(paths: Iterable[str]) -> str:
    found = [os.stat(path) if os.path.exists(path) else None for path in paths]
    return repr([state and (state.st_ino, state.st_size, state.st_mtime_ns) for state in found])


def _below(prefix: str, patterns: Iterable[str]) -> list[str]:
    """/usr is shown anyway. A program in ~/bin or ~/.local/bin has neighbours that are none of a jail's business."""
    home = os.path.realpath(os.path.expanduser("~"))
    if prefix in ("/", "/usr", home, f"{home}/.local"):
        return []
    return [path for pattern in patterns for path in glob.glob(f"{glob.escape(prefix)}/{pattern}")]
