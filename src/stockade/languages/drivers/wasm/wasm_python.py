"""The prepared CPython component."""

import functools
from collections.abc import Callable

import wasm_run
from wasm_engine import ENGINE, OURS, component_linker
from wasm_run import RUN
from wasmtime import component

_LINKER = component_linker()
with _LINKER.root() as root:
    root.add_func("leave", lambda _, exit_code: RUN.leave(exit_code))


def get_ready() -> None:
    wasm_run.get_ready()
    load_python()


@functools.cache
def load_python() -> Callable[[], int]:
    # Mapped, which is safe here: no program is given this folder. Not by the template, whose descriptors a jail loses.
    cpython = component.Component.deserialize_file(ENGINE, f"{OURS}/prepared/python.cwasm")
    run = _LINKER.instantiate(RUN.store, cpython).get_func(RUN.store, "run")
    assert run
    return functools.partial(run, RUN.store)
