import asyncio
import copy
import gc
import io
import itertools
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import stockade
from stockade import InvalidRequest, Limits, Request, Sandbox, StockadeError
from tests import footprint
from tests.apart import PATIENT, Sleeper, own_box, sleeping
from tests.waiting import wait_until

EVERY_BYTE = bytes(range(256))


def _python(code):
    done = subprocess.run([sys.executable, "-W", "error", "-c", code], capture_output=True, text=True, timeout=120)
    assert done.stderr == ""
    return done.stdout


def test_the_shortest_use_leaves_no_warning():
    assert _python("import stockade; print(stockade.run('print(45)').stdout, end='')") == "45\n"


def test_no_web_library_is_loaded():
    loaded = _python("from stockade import AsyncSandbox, run; import sys; run(''); print(*sys.modules)").split()
    assert "stockade.library.sandbox" in loaded
    assert not {"litestar", "uvicorn", "uvloop", "httpx", "sqlalchemy", "aiodocker", "pyseccomp"} & set(loaded)


def test_a_blocking_run_loads_no_asyncio_and_no_grading():
    loaded = _python("import stockade, sys; stockade.run(''); print(*sys.modules)").split()
    assert "stockade.library.sandbox" in loaded
    assert not {"asyncio", "ssl", "logging", "tomllib", "stockade.grading.plans", "stockade.engine"} & set(loaded)


def test_off_linux_it_imports_and_a_run_says_what_to_do():
    code = """
import asyncio, subprocess, sys, urllib.request
sys.platform = "darwin"
sys.modules["fcntl"] = sys.modules["resource"] = sys.modules["pyseccomp"] = None
from stockade import AsyncSandbox, HostError, Sandbox
del sys.modules["fcntl"]  # which macOS has
try:
    Sandbox(backend="native").run("")
except HostError as error:
    print(error)
"""
    assert "this is darwin. Use Docker" in _python(code)


def test_bytes_go_in_and_out_unchanged(box):
    result = box.run(b"cat; cat d/f >&2", "bash", stdin=EVERY_BYTE * 2000, files={"d/f": EVERY_BYTE})
    assert (result.stdout_bytes, result.stderr_bytes) == (EVERY_BYTE * 2000, EVERY_BYTE)
    assert "\ufffd" in result.stderr


def test_stdin_may_be_a_file_and_need_not_be_read(box):
    assert box.run("wc -c", "bash", stdin=io.BytesIO(bytes(3_000_000))).stdout == "3000000\n"
    assert box.run("echo done", "bash", stdin=io.BytesIO(bytes(3_000_000))).stdout == "done\n"
    assert box.run("echo done", "bash", stdin=bytes(3_000_000)).stdout == "done\n"


def test_stdin_goes_on_from_where_the_caller_has_read(box, tmp_path):
    (tmp_path / "in").write_text("header\nrest\n")
    with open(tmp_path / "in", "rb") as file:
        file.readline()
        assert box.run("cat", "bash", stdin=file).stdout == "rest\n"


def test_stdin_may_be_a_text_file(box):
    assert box.run("cat", "bash", stdin=io.StringIO("é\n")).stdout == "é\n"


def test_a_file_that_cannot_be_read_is_an_error_and_not_empty_input(box, tmp_path):
    with open(tmp_path / "out", "wb") as file, pytest.raises(InvalidRequest, match="stdin"):
        box.run("cat", "bash", stdin=file)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "cobol"}, "unknown language 'cobol'.*python"),
        ({"preset": "fast"}, "preset"),
        ({"limits": {"memory": 1}}, "memory"),
        ({"tenant_id": "a\n"}, "tenant_id"),
        ({"stdin": "\ud800"}, "cannot be sent"),
        ({"files": {"main.py": ""}}, "main.py"),
        ({"files": {"a": "", "a/b": ""}}, "clashes"),
        ({"files": {"a": bytes(9000)}, "limits": Limits(disk_bytes=8192)}, "disk_bytes"),
    ],
)
def test_a_wrong_request_is_named_and_the_sandbox_goes_on(box, options, message):
    with pytest.raises(InvalidRequest, match=message):
        box.run("", **options)
    assert box.run("print(1)").stdout == "1\n"


def test_results_survive_pickling(box):
    result = box.run("print(1)")
    assert pickle.loads(pickle.dumps(result)) == copy.deepcopy(result) == result


def test_threads_get_their_own_results():
    with Sandbox() as box, ThreadPoolExecutor(12) as threads:
        assert list(threads.map(lambda n: int(box.run(f"print({n})").stdout), range(100))) == list(range(100))


def test_a_sandbox_outlives_the_thread_that_started_it():
    with Sandbox() as box:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(box.run, "").result()
        supervisor = footprint.supervisor_of(box)
        assert box.run("").ok
        assert footprint.supervisor_of(box) == supervisor


def test_it_works_inside_a_running_event_loop(box):
    async def cell():
        return box.run("print(1)").stdout, box.map(["print(2)"])[0].stdout

    assert asyncio.run(cell()) == ("1\n", "2\n")


def _square(number):
    return int(stockade.run(f"print({number} ** 2)").stdout)


def test_forked_workers_and_their_parent_get_their_own_results():
    assert _square(2) == 4
    with multiprocessing.get_context("fork").Pool(3) as pool:
        theirs = pool.map_async(_square, range(30))
        assert [_square(n) for n in range(10)] == [n * n for n in range(10)]
        assert theirs.get(120) == [n * n for n in range(30)]
    assert _square(3) == 9


def test_a_sandbox_can_be_handed_to_workers_as_an_argument():
    with Sandbox(limits={"default": {"pids": 7}}) as box, multiprocessing.get_context("fork").Pool(1) as pool:
        box.run("")
        results = pool.map(box.run, ["print(1)", "print(2)"])
    assert [(result.stdout, result.limits.pids) for result in results] == [("1\n", 7), ("2\n", 7)]


def test_a_child_that_closes_the_sandbox_leaves_the_parents_run_alone():
    with Sandbox() as box, sleeping(lambda code: box.run(code, limits=PATIENT)) as (sleeper, run):
        child = multiprocessing.get_context("fork").Process(target=box.close)
        child.start()
        child.join()
        sleeper.wake()
        assert (child.exitcode, run.result().stdout) == (0, "woken\n")


@pytest.mark.parametrize("call", [Sandbox.run, lambda box, code, **options: box.map([code], **options)])
def test_keyboard_interrupt_stops_the_run_and_the_sandbox_goes_on(box, call):
    sleeper, main = Sleeper(), threading.get_ident()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=lambda: sleeper.wait_for_start() and signal.pthread_kill(main, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        call(box, sleeper.code, limits=PATIENT)
    signal.signal(signal.SIGINT, previous)
    sleeper.wait_for_end()
    assert box.run("print(1)").stdout == "1\n"


def test_map_keeps_the_order_and_takes_every_form(box):
    forms = ["import time; time.sleep(0.2); print(0)", b"print(1)", {"code": "echo 2", "language": "sh"}]
    results = box.map([*forms, Request("print(3)"), *(f"print({n})" for n in range(4, 80))])
    assert [int(result.stdout) for result in results] == list(range(80))
    assert box.map([]) == []


def test_map_refuses_one_program_in_place_of_many(box):
    with pytest.raises(InvalidRequest, match="list"):
        box.map("print(1)")


@pytest.mark.parametrize("wrong", [{"code": "", "language": "cobol"}, 5, {"code": "", "stdn": ""}, {"stdin": ""}])
def test_imap_gives_what_came_before_a_wrong_request_and_then_names_it(box, wrong):
    results = box.imap(["print(0)", "exit(1)", wrong, "print(3)"])
    assert [next(results).status, next(results).status] == ["SUCCESS", "RUNTIME_ERROR"]
    with pytest.raises(InvalidRequest, match="request 2"):
        next(results)


def test_imap_is_lazy_and_abandoning_it_stops_its_runs(box):
    sleeper = Sleeper()
    results = box.imap(itertools.chain(["print(0)", sleeper.code], itertools.repeat("")), limits=PATIENT)
    assert next(results).stdout == "0\n"
    sleeper.wait_for_start()
    del results
    sleeper.wait_for_end()


def test_closing_stops_a_run_and_leaves_nothing():
    with own_box() as box, sleeping(lambda code: box.run(code, limits=PATIENT)) as (_, run):
        supervisor = footprint.supervisor_of(box)
        processes = footprint.family(supervisor)
        assert footprint.cgroups_of(supervisor.pid)
        box.close()
        assert (footprint.living(processes), footprint.cgroups_of(supervisor.pid)) == ([], [])
        assert run.result().status == "INTERNAL_ERROR"
        with pytest.raises(StockadeError, match="closed"):
            box.run("")


def test_a_forgotten_sandbox_is_closed_with_its_descriptors():
    gc.collect()
    before = set(os.listdir("/proc/self/fd"))
    box = Sandbox()
    box.run("")
    processes = footprint.family(footprint.supervisor_of(box))
    del box
    wait_until(lambda: not footprint.living(processes))
    assert set(os.listdir("/proc/self/fd")) <= before
