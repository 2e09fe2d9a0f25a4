"""Runs inside WebAssembly. Its top level runs once, as the component is built, and every run starts from that memory.

The standard library's files exist only during the build, so their text is kept and imported from here.
"""

import asyncio.selector_events
import atexit
import builtins
import contextlib
import gc
import importlib
import importlib.util
import io
import os
import random
import site
import sys
import time
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import wit_world  # type: ignore[import-not-found]

_LIBRARY = os.path.dirname(random.__file__)
_LEFT_OUT = {"test", "idlelib", "tkinter", "turtledemo", "ensurepip", "site-packages", "__pycache__"}
_PRELOADED = """
    array bisect collections copy dataclasses datetime decimal enum fractions functools heapq itertools json math
    operator re statistics string traceback typing unittest _colorize ast tokenize encodings.utf_8_sig
""".split()  # noqa: SIM905


class KeptLibrary:
    """A finder and loader for the standard library. It comes last, so that a file of the program's own wins."""

    def __init__(self) -> None:
        self._texts: dict[str, bytes] = {}
        for folder, inner, names in os.walk(_LIBRARY):
            inner[:] = set(inner) - _LEFT_OUT
            for path in (f"{folder}/{name}" for name in names if name.endswith(".py")):
                with open(path, "rb") as file:
                    self._texts[path] = file.read()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not (origin := self._path_of(name)):
            return None
        inside = [os.path.dirname(origin)] if origin.endswith("/__init__.py") else None
        loader: Any = self
        return importlib.util.spec_from_file_location(name, origin, loader=loader, submodule_search_locations=inside)

    def create_module(self, spec: ModuleSpec) -> None:
        """The import system's own blank module will do."""

    def exec_module(self, module: ModuleType) -> None:
        assert module.__file__
        exec(compile(self._texts[module.__file__], module.__file__, "exec", dont_inherit=True), vars(module))

    def get_source(self, name: str) -> str:
        return importlib.util.decode_source(self._texts[self._path_of(name) or ""])

    def _path_of(self, name: str) -> str | None:
        stem = f"{_LIBRARY}/{name.replace('.', '/')}"
        return next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in self._texts), None)


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def run(self) -> int:
        path = os.path.normpath(f"/workspace/{sys.argv[0]}")
        _become_fresh(os.path.dirname(path))
        exit_code = _run_script(path)
        atexit._run_exitfuncs()
        _flush_open_files()
        return exit_code


def _become_fresh(folder: str) -> None:
    os.chdir("/workspace")
    random.seed()
    sys.path[:] = [folder]
    sys.stdin = sys.__stdin__ = open(0, encoding="utf-8", errors="surrogateescape", newline="\n", closefd=False)  # type: ignore[misc]  # noqa: SIM115
    sys.stdout = sys.__stdout__ = open(1, "w", encoding="utf-8", errors="surrogateescape", closefd=False)  # type: ignore[misc]  # noqa: SIM115
    sys.stderr = sys.__stderr__ = open(2, "w", 1, "utf-8", "backslashreplace", closefd=False)  # type: ignore[misc]  # noqa: SIM115
    own = {name.removesuffix(".py") for name in os.listdir(folder) if _is_importable(f"{folder}/{name}")}
    for name in own & _SHADOWABLE.keys():
        for module in _SHADOWABLE[name]:
            del sys.modules[module]


def _is_importable(path: str) -> bool:
    return path.endswith(".py") or os.path.exists(f"{path}/__init__.py")


def _run_script(path: str) -> int:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=path, __builtins__=builtins)
    try:
        with open(path, "rb") as file:
            exec(compile(file.read(), path, "exec", dont_inherit=True), vars(main))
    except SystemExit as leaving:
        return _exit_code(leaving)
    except BaseException as error:
        uncaught = _without_our_frame(error)
    else:
        return 0
    try:
        sys.excepthook(type(uncaught), uncaught, uncaught.__traceback__)
    except SystemExit as leaving:
        return _exit_code(leaving)
    except BaseException as error:
        for title, each in (
            ("Error in sys.excepthook:", _without_our_frame(error)),
            ("\nOriginal exception was:", uncaught),
        ):
            _say(title)
            sys.__excepthook__(type(each), each, each.__traceback__)
    return 1


def _without_our_frame(error: BaseException) -> BaseException:
    return error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)


def _exit_code(leaving: SystemExit) -> int:
    if leaving.code is None or isinstance(leaving.code, int):
        return (leaving.code or 0) & 0xFF
    _say(leaving.code)
    return 1


def _say(message: object) -> None:
    """The program may have closed or removed the stream, and an exception that leaves `run` is a trap."""
    with contextlib.suppress(Exception):
        print(message, file=getattr(sys, "stderr", None) or sys.__stderr__)


def _flush_open_files() -> None:
    """The interpreter is never shut down, which is what would do this. The build's own objects are frozen."""
    standard = [getattr(sys, name, None) for name in ("stdout", "stderr")]
    for stream in (*standard, *(found for found in gc.get_objects() if type(found) in _BUFFERED)):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]


_BUFFERED = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
_SHADOWABLE: dict[str, list[str]] = {}

for _name in _PRELOADED:
    importlib.import_module(_name)
for _name in sys.modules:
    if (_top := _name.partition(".")[0]) not in (*sys.builtin_module_names, "__main__", "os", "encodings"):
        _SHADOWABLE.setdefault(_top, []).append(_name)
sys.meta_path.append(KeptLibrary())
sys.path_importer_cache.clear()
sys.dont_write_bytecode = True
site.setquit()
# An event loop keeps a socket pair only so that threads and signals can wake it, and WASI has none of the three.
for _name in ("_make_self_pipe", "_close_self_pipe", "_write_to_self"):
    setattr(asyncio.selector_events.BaseSelectorEventLoop, _name, lambda _: None)
# WASI has no CPU clock, and the C library's stand-in counts from the build.
time.process_time, time.process_time_ns = time.monotonic, time.monotonic_ns
os._exit = wit_world.leave  # WASI's own tells only success from failure
gc.collect()
gc.freeze()
