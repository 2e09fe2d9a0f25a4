"""Imported as a jail's Python starts: adds the operator's packages, and fits a few modules to the jail."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Mender:
    """Waits on `sys.meta_path` for the modules that need it, and has the method that is named after each load it."""

    shown = 0

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in ("matplotlib.backends.backend_agg", "matplotlib.font_manager", "uuid"):
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            load, mend = spec.loader.exec_module, getattr(self, name.rpartition(".")[2])
            spec.loader.exec_module = lambda module: mend(module, load)
        return spec

    def uuid(self, module: Any, load: Any) -> None:
        """The system's library would open a network socket to learn a hardware address. A random one will do."""
        load(module)
        module._generate_time_safe, module._GETTERS = None, []

    def font_manager(self, module: Any, load: Any) -> None:
        """It would start fc-list, which the strict policy forbids. It searches the usual folders anyway."""
        import subprocess

        def missing(*_: Any, **__: Any) -> Any:
            raise FileNotFoundError

        real, subprocess.check_output = subprocess.check_output, missing
        try:
            load(module)
        finally:
            subprocess.check_output = real

    def backend_agg(self, backend: Any, load: Any) -> None:
        """Its own `show` does nothing."""
        load(backend)
        manager = type("FigureManager", (backend.FigureManagerBase,), {"pyplot_show": self.show})
        manager.show = lambda instance: self.save(instance.canvas.figure)  # type: ignore[attr-defined]
        backend.FigureCanvasAgg.manager_class = manager
        backend.show = self.show

    def show(self, *_: Any, **__: Any) -> None:
        pyplot = sys.modules["matplotlib.pyplot"]
        for number in pyplot.get_fignums():
            self.save(pyplot.figure(number))
        pyplot.close("all")

    def save(self, figure: Any) -> None:
        figure.savefig(self.next_path(), format="png")

    def next_path(self) -> str:
        self.shown += 1
        return f"/workspace/figure-{self.shown}.png"


def flush_and_die(*_: Any) -> None:
    try:
        for stream in (sys.__stdout__, sys.stdout, sys.stderr):
            if stream and not stream.closed:
                stream.flush()
    finally:
        os.kill(os.getpid(), _signal.SIGKILL)


_signal.signal(_signal.SIGRTMAX, flush_and_die)
if os.path.isdir("/.stockade/packages"):
    site.addsitedir("/.stockade/packages")
sys.meta_path.insert(0, Mender())
