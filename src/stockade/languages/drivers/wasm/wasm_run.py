"""One run of a WASI program: what it is given, and the report on how it ended.

The report goes to descriptor 3, which the program cannot name. Nothing of the request is ever in this process's own
environment, where PYTHONPATH or LD_PRELOAD would run it as native code.
"""

import functools
import json
import os
from collections.abc import Callable
from typing import NoReturn

from wasm_engine import ENGINE, MACHINE_CODE, PREVIEW_1, component_linker, entry_of, module_linker
from wasmtime import ExitTrap, Module, Store, Trap, WasiConfig, WasmtimeError, component

_REPORT_FD = 3
_ALL_FUEL = 2**63 - 1
_TRAPPED = 134  # what the wasmtime command exits with
_GUEST_ENV = {"HOME": "/tmp", "LANG": "C.UTF-8", "USER": "nobody", "PWD": "/workspace"}


class Run:
    def __init__(self) -> None:
        self.store = Store(ENGINE)
        self._fuel = _ALL_FUEL
        self.store.set_fuel(self._fuel)

    def start(self, words: list[str], load: Callable[[], Callable[[], int]]) -> NoReturn:
        """`words` are the fuel (0 for no limit), each NAME=VALUE, a `--`, and the program's own argv."""
        split = words.index("--")
        self._fuel = int(words[0]) or _ALL_FUEL
        try:
            program = load()
            self.store.set_wasi(_wasi(words[split + 1 :], dict(word.split("=", 1) for word in words[1:split])))
        except (WasmtimeError, OSError) as error:
            _report(1, failure=f"wasmtime cannot load the program: {_cause(error)}")
        self.store.set_fuel(self._fuel)
        try:
            self.leave(program())
        except ExitTrap as exit_call:
            self.leave(exit_call.code)
        except (Trap, WasmtimeError) as error:
            os.write(2, f"{error}\n".encode())
            cause = _cause(error)
            self._end(_TRAPPED, trap=cause, out_of_fuel=cause.startswith("all fuel consumed"))

    def leave(self, exit_code: int) -> NoReturn:
        self._end(exit_code & 0xFF)

    def _end(self, exit_code: int, **facts: object) -> NoReturn:
        _report(exit_code, fuel_used=self._fuel - self.store.get_fuel(), **facts)


def get_ready() -> None:
    """Pay now, while the jail waits, for the pages and the threads that any program will need."""
    store = Store(ENGINE)
    store.set_fuel(_ALL_FUEL)
    store.set_wasi(_wasi(["rehearsal"], {}))
    _call(store, Module.deserialize(ENGINE, _REHEARSAL))
    compile("from wasm_run import RUN\nRUN.start(argv[2:], a if argv[1] == '' else b)", "", "exec")
    json.dumps({"fuel_used": store.get_fuel()})


def load_module() -> Callable[[], int]:
    return functools.partial(_call, RUN.store, Module.deserialize(ENGINE, _take_machine_code()))


def load_component() -> Callable[[], int]:
    command = component.Component.deserialize(ENGINE, _take_machine_code())

    def call() -> int:
        run = component_linker().instantiate(RUN.store, command).get_func(RUN.store, entry_of(command))
        assert run
        return int(run(RUN.store).tag != "ok")

    return call


def _report(exit_code: int, **facts: object) -> NoReturn:
    os.write(_REPORT_FD, json.dumps(facts).encode())
    os._exit(exit_code)


def _call(store: Store, module: Module) -> int:
    _MODULES.instantiate(store, module).exports(store)["_start"](store)
    return 0


def _take_machine_code() -> bytes:
    """Copied, never mapped: the program may write to every file of its workspace."""
    with open(MACHINE_CODE, "rb", buffering=0) as file:
        return file.read()


def _wasi(argv: list[str], env: dict[str, str]) -> WasiConfig:
    wasi = WasiConfig()
    wasi.argv = argv
    wasi.env = list((_GUEST_ENV | env).items())
    wasi.inherit_stdin()
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    # Without a jail nothing would bound what is written, and /tmp is the host's.
    jailed = "STOCKADE_UNJAILED" not in os.environ
    wasi.preopen_dir(".", ".", jailed)
    wasi.preopen_dir(".", "/workspace", jailed)
    if jailed:
        wasi.preopen_dir("/tmp", "/tmp")
    return wasi


def _cause(error: Exception) -> str:
    """The last line is wasmtime's own. Those before it hold names that the program chose."""
    last = str(error).strip().rpartition("\n")[2]
    return last.strip().lstrip("0123456789: ").removeprefix("wasm trap: ")[:200]


RUN = Run()
_MODULES = module_linker(RUN.leave)
_REHEARSAL = Module(
    ENGINE,
    f"""(module (import "{PREVIEW_1}" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 1) (data (i32.const 16) "data")
        (func (export "_start") (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))""",
).serialize()
