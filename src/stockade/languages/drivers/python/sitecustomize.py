"""Imported as a jail's Python starts: adds the operator's packages, and makes `plt.show()` save figures."""

from __future__ import annotations

import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class ShowBySaving:
    """Waits on `sys.meta_path` for the Agg backend, whose own `show` does nothing."""

    shown = 0

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "matplotlib.backends.backend_agg":
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_mend(backend: Any) -> None:
            load(backend)
            manager = type("FigureManager", (backend.FigureManagerBase,), {"pyplot_show": self.show})
            manager.show = lambda instance: self.save(instance.canvas.figure)  # type: ignore[attr-defined]
            backend.FigureCanvasAgg.manager_class = manager
            backend.show = self.show

        spec.loader.exec_module = load_and_mend
        return spec

    def show(self, *_: Any, **__: Any) -> None:
        pyplot = sys.modules["matplotlib.pyplot"]
        for number in pyplot.get_fignums():
            self.save(pyplot.figure(number))
        pyplot.close("all")

    def save(self, figure: Any) -> None:
        self.shown += 1
        figure.savefig(f"/workspace/figure-{self.shown}.png", format="png")


if os.path.isdir("/.stockade/packages"):
    site.addsitedir("/.stockade/packages")
sys.meta_path.insert(0, ShowBySaving())
