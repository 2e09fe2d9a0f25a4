"""The language `wasm`: WASI modules and components, in a jail and without one."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import wasmtime

import stockade
from stockade import Limits
from tests.serving import STOCKADE, running_server
from tests.waiting import wait_until

MIB = 2**20


def module(body, rest=""):
    return f"""(module
      (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
      (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
      (memory (export "memory") 1)
      (data (i32.const 0) "\\08\\00\\00\\00\\03\\00\\00\\0045\\n")
      {rest}
      (func $start (export "_start") (local $n i32) {body}))"""


def component(signature, function):
    return f"""(component
      (core module $m (func (export "run") {function}))
      (core instance $i (instantiate $m))
      (func $run {signature} (canon lift (core func $i "run")))
      (instance $cli (export "run" (func $run)))
      (export "wasi:cli/run@0.2.3" (instance $cli)))"""


def write_to(fd):
    return f"(drop (call $write (i32.const {fd}) (i32.const 0) (i32.const 1) (i32.const 12)))"


def count_to(n):
    return f"(loop (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const {n}))))"


def fill(size):
    return f"(drop (memory.grow (i32.const {size >> 16}))) (memory.fill (i32.const 0) (i32.const 1) (i32.const {size}))"


HELLO = module(write_to(1))
FOR_EVER = module("(loop (br 0))")


@pytest.mark.parametrize(
    "code",
    [HELLO, bytes(wasmtime.wat2wasm(HELLO)), "\ufeff" + HELLO.replace("\n", "\r\n")],
    ids=["text", "binary", "bom"],
)
def test_a_module_runs(anywhere, code):
    result = anywhere.run(code, "wasm")
    assert (result.status, result.stdout, result.stderr, result.exit_code) == ("SUCCESS", "45\n", "", 0)
    assert result.warm == anywhere.settings.warm


def test_the_result_says_what_was_around_the_module(box, jailed, unjailed):
    assert [each.run(HELLO, "wasm").backend for each in (box, jailed, unjailed)] == ["native", "wasm", "wasm-unjailed"]


def test_a_module_is_compiled_once(box):
    code = module(count_to(12345))
    assert [box.run(code, "wasm").compile.cached for _ in range(2)] == [False, True]


@pytest.mark.parametrize("code", [0, 3, 126, 127, 255])
def test_every_exit_code_comes_back(anywhere, code):
    result = anywhere.run(module(f"(call $exit (i32.const {code}))"), "wasm")
    assert (result.status, result.exit_code, result.stderr) == ("RUNTIME_ERROR" if code else "SUCCESS", code, "")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("unreachable", "unreachable"),
        ("(drop (i32.div_u (i32.const 1) (local.get $n)))", "integer divide by zero"),
        ("(drop (i32.load (i32.const -8)))", "out of bounds memory access"),
        ("(call $start) (call $start)", "call stack exhausted"),
    ],
)
def test_a_trap_is_a_runtime_error_that_names_its_cause(anywhere, body, cause):
    result = anywhere.run(module(body), "wasm")
    assert (result.status, result.exit_code) == ("RUNTIME_ERROR", 134)
    assert cause in result.reason


@pytest.mark.parametrize("error", [0, 1])
def test_a_component_runs(jailed, error):
    result = jailed.run(component("(result (result))", f"(result i32) (i32.const {error})"), "wasm")
    assert (result.exit_code, result.stderr) == (error, "")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("", "error"),
        ("(module (func", "expected"),
        (b"\0asm\1\0\0\0\xff", "error"),
        (b"\xff\xfa", "utf-8"),
        ("(module)", "_start"),
        ("(component)", "wasi:cli/run"),
        (component("", ""), "func() -> result"),
        (component("(result u32)", "(result i32) (i32.const 0)"), "func() -> result"),
        (component('(param "a" u32) (result (result))', "(param i32) (result i32) (i32.const 0)"), "func() -> result"),
        ('(module (import "env" "system" (func)) (func (export "_start")))', "env::system"),
    ],
)
def test_what_is_no_wasi_command_is_a_compile_error(jailed, code, cause):
    result = jailed.run(code, "wasm")
    assert result.status == "COMPILE_ERROR"
    assert cause in result.compile.stderr and "Traceback" not in result.compile.stderr


def test_a_request_cannot_supply_machine_code(anywhere):
    precompiled = bytes(wasmtime.Module(wasmtime.Engine(), HELLO).serialize())
    result = anywhere.run(precompiled, "wasm")
    assert result.status == "COMPILE_ERROR" and "precompiled" in result.compile.stderr
    with pytest.raises(stockade.InvalidRequest, match=r"\.build"):
        anywhere.run(HELLO, "wasm", files={".build/main.cwasm": precompiled})


def test_a_request_cannot_reach_the_driver_through_its_files_or_environment(anywhere):
    files = dict.fromkeys(["wasm_run.py", "json.py", "sitecustomize.py"], "print('native')")
    result = anywhere.run(HELLO, "wasm", files=files, env={"PYTHONPATH": ".", "LD_PRELOAD": "./none.so"})
    assert (result.stdout, result.stderr) == ("45\n", "")


def test_a_program_cannot_write_its_own_report(anywhere):
    result = anywhere.run(module(write_to(3)), "wasm")
    assert result.ok and result.fuel_used > 0


def test_fuel_counts_the_same_everywhere_and_grows_with_the_work(jailed, cold, unjailed):
    counts = {each.run(module(count_to(1000)), "wasm").fuel_used for each in (jailed, jailed, cold, unjailed)}
    [once] = counts
    twice, thrice = (jailed.run(module(count_to(n)), "wasm").fuel_used for n in (2000, 3000))
    assert thrice - twice == twice - once >= 1000


def test_the_fuel_limit_is_a_timeout(anywhere):
    result = anywhere.run(FOR_EVER, "wasm", limits=Limits(fuel=10_000))
    assert (result.status, result.fuel_used, result.limits.fuel) == ("TIMEOUT", 10_000, 10_000)
    assert "fuel" in result.reason
    assert anywhere.run(HELLO, "wasm", limits=Limits(fuel=10_000)).ok


def test_fuel_is_refused_where_it_cannot_be_counted(box):
    with pytest.raises(stockade.InvalidRequest, match="python runs natively"):
        box.run("pass", limits=Limits(fuel=5))
    assert box.run("pass").fuel_used is None


def test_a_fuel_ceiling_binds_webassembly_alone():
    with stockade.Sandbox(limits={"ceiling": {"fuel": 500}}) as box:
        assert box.run(FOR_EVER, "wasm").fuel_used == 500
        assert box.run("pass").limits.fuel is None
        with pytest.raises(stockade.InvalidRequest, match="ceiling of 500"):
            box.run(HELLO, "wasm", limits=Limits(fuel=501))


@pytest.mark.parametrize(("limit", "word"), [("wall_time_ms", "wall"), ("cpu_time_ms", "CPU")])
def test_time_limits_hold(anywhere, limit, word):
    result = anywhere.run(FOR_EVER, "wasm", limits=Limits(**{limit: 100}))
    assert result.status == "TIMEOUT" and word in result.reason


def test_the_memory_limit_holds(anywhere):
    limits = Limits(memory_bytes=96 * MIB, cpu_cores=1)
    assert anywhere.run(module(fill(200 * MIB)), "wasm", limits=limits).status == "MEMORY_LIMIT_EXCEEDED"
    assert anywhere.run(module(fill(20 * MIB)), "wasm", limits=limits).ok


def test_a_flood_is_stopped(anywhere):
    result = anywhere.run(module(f"(loop {write_to(1)} (br 0))"), "wasm", limits=Limits(output_bytes=30))
    assert (result.status, result.stdout) == ("OUTPUT_LIMIT_EXCEEDED", "45\n" * 10)


def test_without_a_jail_nothing_runs_unless_that_was_allowed(tmp_path):
    settings = {"backend": "wasm", "cgroup": "/cgroup.procs/none", "runtime_dir": tmp_path}
    with stockade.Sandbox(**settings) as box, pytest.raises(stockade.HostError, match="STOCKADE_ALLOW_UNJAILED_WASM"):
        box.run(HELLO, "wasm")


def test_an_unjailed_process_dies_with_its_supervisor_and_its_folder_is_swept(tmp_path):
    settings = {"backend": "wasm", "cgroup": "/cgroup.procs/none", "runtime_dir": tmp_path, "allow_unjailed_wasm": True}
    before = set(psutil.Process().children())
    with stockade.Sandbox(**settings) as box, ThreadPoolExecutor() as pool:
        assert box.run(FOR_EVER, "wasm", limits=Limits(fuel=1)).status == "TIMEOUT"
        [supervisor] = set(psutil.Process().children()) - before
        pool.submit(box.run, FOR_EVER, "wasm", limits=Limits(fuel=2 * 10**11, wall_time_ms=60_000))
        wait_until(lambda: any(child.cpu_times().user > 0.8 for child in supervisor.children()))
        children = supervisor.children()
        supervisor.kill()
        wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    with stockade.Sandbox(**settings) as box:
        assert box.run(HELLO, "wasm").ok
    assert os.listdir(tmp_path / "unjailed") == []


def test_the_command_runs_a_wat_file_with_fuel(tmp_path):
    (tmp_path / "spin.WAT").write_text(FOR_EVER)
    done = subprocess.run([*STOCKADE, "run", "--fuel=99", tmp_path / "spin.WAT"], input=b"", capture_output=True)
    assert b"fuel limit of 99" in done.stderr


def test_a_tenants_fuel_ceiling_caps_modules_and_leaves_native_runs_alone():
    with running_server(STOCKADE_QUOTA_CEILING_FUEL="700") as server:
        result = server.execute(FOR_EVER, language="wasm")
        assert (result["status"], result["fuel_used"]) == ("TIMEOUT", 700)
        assert server.execute("pass")["status"] == "SUCCESS"


def test_a_module_talks_to_a_partner(box):
    partner = stockade.Request("import sys; sys.exit(input() != '45')")
    result = box.run(HELLO, "wasm", partner=partner)
    assert (result.status, result.partner.status) == ("SUCCESS", "SUCCESS") and result.fuel_used > 0
