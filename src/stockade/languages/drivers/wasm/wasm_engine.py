"""The engine and the WASI linkers, which a template makes once for all its jails."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

from wasmtime import Config, Engine, FuncType, Linker, ValType, _ffi, component

MACHINE_CODE = ".build/main.cwasm"
OURS = os.path.dirname(os.path.dirname(__file__))
PREVIEW_1 = "wasi_snapshot_preview1"

_STACK_BYTES = 64 * 2**20


def _new_engine() -> Engine:
    config = Config()
    config.consume_fuel = True
    config.parallel_compilation = False
    config.wasm_exceptions = True
    config.wasm_relaxed_simd_deterministic = True
    config.max_wasm_stack = _STACK_BYTES
    # Nothing here is asynchronous, but wasmtime wants this one to be the larger, and the binding has no setter.
    _ffi.dll.wasmtime_config_async_stack_size_set(config.ptr(), ctypes.c_size_t(2 * _STACK_BYTES))
    return Engine(config)


def module_linker(leave: Callable[[int], Any]) -> Linker:
    """wasmtime's own `proc_exit` refuses every code from 126 up."""
    linker = Linker(ENGINE)
    linker.define_wasi()
    linker.allow_shadowing = True
    linker.define_func(PREVIEW_1, "proc_exit", FuncType([ValType.i32()], []), leave)
    return linker


def component_linker() -> component.Linker:
    linker = component.Linker(ENGINE)
    linker.add_wasip2()
    return linker


def entry_of(command: component.Component) -> Any:
    """Any 0.2 version of the interface answers to this name."""
    interface = command.get_export_index("wasi:cli/run@0.2.0")
    return interface and command.get_export_index("run", interface)


ENGINE = _new_engine()
