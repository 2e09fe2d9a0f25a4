"""Modules that the template has loaded, kept out of `sys.modules` until the program imports them.

So the program sees the modules that a fresh interpreter would have, and a file of its own shadows one of these.
"""

from __future__ import annotations

import atexit
import builtins
import sys
from _frozen_importlib import ModuleSpec
from posix import listdir
from sys import _getframe

from . import linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

globals()["__builtins__"] = dict(vars(builtins))  # the script may replace any of them


class Preloaded:
    """A finder and loader on `sys.meta_path`."""

    def __init__(self, names: list[str], optional: list[str], at_start: set[str]) -> None:
        """Import these modules, then hide every module but those that an interpreter has at its start."""
        # Nothing recorded what these import, so they load again under watch. Our own code keeps the first copies.
        self._ours = [sys.modules.pop(name) for name in sys.modules.keys() - at_start]
        if optional:
            # Registered before the packages' own handlers, so that it runs after them.
            atexit.register(self._spare, {name.partition(".")[0] for name in optional})
            linux.keep_for_ever(self)
        self._imports = _import_and_watch(names, optional)
        self._modules = {name: sys.modules.pop(name) for name in sys.modules.keys() - at_start}
        self._needs: dict[str, tuple[dict[str, ModuleType], frozenset[str]]] = {}
        self._known_path = frozenset(sys.path)
        self._given: set[str] = set()
        self._detached = {name for name in self._modules if self._detach(name)}
        for name in (*names, *optional):
            self._needed_by(name)

    def peek(self, name: str) -> ModuleType | None:
        return self._modules.get(name)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # A reload, a second import after removal, and `importlib.util.find_spec` are all left to the real finders.
        if name not in self._modules or name in self._given or target is not None:
            return None
        if _getframe(2).f_code.co_name != "_find_and_load_unlocked" or not self._usable(name):
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The import system's own blank module will do, for `exec_module` replaces it."""

    def exec_module(self, blank: ModuleType) -> None:
        del sys.modules[blank.__name__]
        modules, _ = self._needed_by(blank.__name__)
        sys.modules.update(modules)
        self._given.update(modules)
        for name in self._detached.intersection(modules):
            package, _, attribute = name.rpartition(".")
            setattr(modules[package], attribute, modules[name])

    def hide_again(self) -> None:
        """Undo a rehearsal's imports."""
        for name in self._given:
            del sys.modules[name]
        for name in self._given & self._detached:
            self._detach(name)
        self._given.clear()

    def let_go(self) -> None:
        """At exit, so that the interpreter frees the modules in its usual order."""
        self._modules.clear()
        self._needs.clear()

    def _spare(self, packages: set[str]) -> None:
        """Keep these from the interpreter's shutdown, which would copy every page of them only to free it."""
        for name in self._given:
            if name.partition(".")[0] in packages:
                sys.modules.pop(name, None)

    def _detach(self, name: str) -> bool:
        """Take a submodule off its package, unless importing the package brings it anyway."""
        package, _, attribute = name.rpartition(".")
        if package not in self._modules or name in self._needed_by(package)[0]:
            return False
        if vars(self._modules[package]).get(attribute) is not self._modules[name]:
            return False
        delattr(self._modules[package], attribute)
        return True

    def _usable(self, name: str) -> bool:
        """False if the program has put something else in the way of this module or of one that it imports."""
        modules, top_names = self._needed_by(name)
        for other, module in modules.items():
            if sys.modules.get(other, module) is not module:
                return False
        if not self._known_path.issubset(sys.path):
            return False
        for folder in sys.path:
            if folder not in self._known_path:
                try:
                    entries = listdir(folder or ".")
                except NotADirectoryError:
                    return False
                except OSError:
                    continue
                for entry in entries:
                    if entry.partition(".")[0] in top_names:
                        return False
        return True

    def _needed_by(self, name: str) -> tuple[dict[str, ModuleType], frozenset[str]]:
        """Every hidden module that importing this one would load, and their top-level names."""
        if name not in self._needs:
            found, pending = {}, [name]
            while pending:
                other = pending.pop()
                if other not in found and other in self._modules:
                    found[other] = self._modules[other]
                    pending += [*self._imports.get(other, ()), other.rpartition(".")[0]]
            self._needs[name] = found, frozenset(other.partition(".")[0] for other in found)
        return self._needs[name]


def _import_and_watch(names: list[str], optional: list[str]) -> dict[str, set[str]]:
    """Import these modules, and return what each module that was loaded on the way imported."""
    imports: dict[str, set[str]] = {}
    loading: list[str] = []
    bootstrap: Any = sys.modules["_frozen_importlib"]
    real_import, real_load = builtins.__import__, bootstrap._load_unlocked

    def watch_load(spec: ModuleSpec) -> Any:
        before = set(sys.modules)
        loading.append(spec.name)
        try:
            return real_load(spec)
        finally:
            imports.setdefault(loading.pop(), set()).update(sys.modules.keys() - before)

    def watch_import(name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        module = real_import(name, scope, local, fromlist, level)
        if loading:
            full = module.__name__ if level else name
            imports.setdefault(loading[-1], set()).update([full, *(f"{full}.{part}" for part in fromlist or ())])
        return module

    builtins.__import__, bootstrap._load_unlocked = watch_import, watch_load  # type: ignore[assignment]
    try:
        for name in names:
            real_import(name)
        for name in optional:
            if bootstrap._find_spec(name.partition(".")[0], None):
                real_import(name)
    finally:
        builtins.__import__, bootstrap._load_unlocked = real_import, real_load
    return imports
