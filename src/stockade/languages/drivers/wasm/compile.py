"""Turns a WASI module or component, binary or text, into machine code. No other source of machine code is trusted."""

import codecs
import sys

from wasm_engine import ENGINE, MACHINE_CODE, entry_of, module_linker
from wasmtime import FuncType, Module, WasmtimeError, component, wat2wasm

_MAGIC = b"\0asm"
_COMPONENT_LAYER = b"\1\0"


def binary_of(source: bytes) -> bytes:
    if source.startswith(_MAGIC):
        return source
    if b"\0" in source:
        sys.exit("error: this is neither a WebAssembly binary nor its text. A precompiled module is never accepted.")
    return bytes(wat2wasm(source.removeprefix(codecs.BOM_UTF8)))


def compile_module(binary: bytes) -> bytearray:
    module = Module(ENGINE, binary)
    start = next((export.type for export in module.exports if export.name == "_start"), None)
    if not isinstance(start, FuncType) or start.params:
        sys.exit("error: a WASI command must export a function `_start` that takes nothing.")
    module_linker(sys.exit).instantiate_pre(module)  # names an import that WASI does not have
    return module.serialize()


def compile_component(binary: bytes) -> bytearray:
    command = component.Component(ENGINE, binary)
    exports = command.type.exports(ENGINE)
    interfaces = [export.ty for name, export in exports.items() if name.startswith("wasi:cli/run@0.2.")]
    if not (entry_of(command) and all(map(has_run, interfaces))):
        sys.exit("error: a WASI component must export `wasi:cli/run`, with `run: func() -> result`.")
    return command.serialize()


def has_run(interface: object) -> bool:
    export = interface.exports(ENGINE).get("run") if isinstance(interface, component.ComponentInstanceType) else None
    run = export.ty if export else None
    if not isinstance(run, component.FuncType) or run.params:
        return False
    return isinstance(result := run.result, component.ResultType) and result.ok is None and result.err is None


def main(path: str) -> None:
    with open(path, "rb") as file:
        binary = binary_of(file.read())
    is_component = binary[6:8] == _COMPONENT_LAYER
    with open(MACHINE_CODE, "wb") as output:
        output.write(compile_component(binary) if is_component else compile_module(binary))
    with open(".build/argv", "w") as words:
        words.write("component" if is_component else "module")


try:
    main(sys.argv[1])
except WasmtimeError as error:
    sys.exit(f"error: {error}")
