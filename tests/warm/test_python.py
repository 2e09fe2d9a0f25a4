"""A program cannot tell a forked interpreter from `python3 main.py`."""

# ruff: noqa: E501

import tempfile
from pathlib import Path

import pytest

from stockade import Limits, Sandbox

MIB = 1 << 20
LOUD = "class Loud:\n    def __del__(self): print('freed')\n"

START = {
    "main module": "print([(k, type(v).__name__) for k, v in globals().items()], __file__, __spec__, __cached__)",
    "argv and path": "import sys; print(sys.argv, sys.path, sys.executable, sys.prefix, sys.flags)",
    "modules": "import sys; print(sorted(sys.modules))",
    "modules after imports": "import sys, json, statistics; print(sorted(sys.modules))",
    "submodules": "import collections; print(hasattr(collections, 'abc')); import json; print(dir(json))",
    "module attributes": "import json; print(json.__file__, json.__spec__.name, type(json.__loader__).__name__)",
    "environment": "import os; print(dict(os.environ), os.getcwd(), os.umask(0), os.listdir(), os.getpid())",
    "environment of a child": "import os; os.system('env')",
    "descriptors": "import os; print(os.listdir('/proc/self/fd'), [os.get_inheritable(n) for n in range(3)])",
    "streams": "import sys\nfor s in sys.stdin, sys.stdout, sys.stderr: print(s, s.errors, s.line_buffering, s.seekable())",
    "signals": "import signal as s; print([s.getsignal(n) for n in range(1, 32)], s.pthread_sigmask(0, []))",
    "resource limits": "import resource; print([resource.getrlimit(n) for n in range(16)])",
    "locale": "import locale, sys; print(locale.setlocale(locale.LC_ALL), sys.getfilesystemencoding())",
    "collector": "import gc; print(gc.isenabled(), gc.get_threshold(), gc.garbage, gc.callbacks)",
    "no exception": "import sys; print(sys.exc_info(), hasattr(sys, 'last_value'))",
    "warnings": "import warnings; print(warnings.filters); warnings.warn('old', DeprecationWarning)",
    "main thread": "import threading as t; m = t.main_thread(); print(m is t.current_thread(), m.native_id)",
    "clocks start low": "import time; print(time.process_time() < 0.5)",
    "builtins": "import builtins; print(dir(builtins), __import__)",
    "decimal context": "import decimal; print(decimal.getcontext())",
    "abstract classes": "import numbers, decimal, fractions; print(isinstance(decimal.Decimal(1), numbers.Number))",
    "pickled by name": "import pickle, re, fractions as f; print(pickle.loads(pickle.dumps([re.compile('a'), f.Fraction(1, 3)])))",
    "lazy import in C": "import datetime; print(datetime.datetime.strptime('2020', '%Y').strftime('%A'))",
    "reload": "import importlib, json; print(importlib.reload(json).dumps([1]))",
    "import twice": "import sys, heapq as a; del sys.modules['heapq']; import heapq as b; print(a is b)",
    "blocked accelerator": "import sys; sys.modules['_heapq'] = None; import heapq; print(type(heapq.heappush))",
    "find_spec": "import importlib.util as u; print(u.find_spec('json').origin, u.find_spec('inside'))",
    "emptied path": "import sys; sys.path.clear(); import json",
    "own finder": "import sys\nclass No:\n    def find_spec(*a): raise ImportError('no')\nsys.meta_path.append(No); import absent",
}  # fmt: skip
ERRORS = {
    "traceback": "def f():\n    return 1 / 0\nf()",
    "chained": "try:\n    {}[1]\nexcept KeyError as e:\n    raise ValueError('x') from e",
    "inside a preloaded module": "import json; json.loads('{')",
    "group": "raise ExceptionGroup('g', [ValueError(1), TypeError(2)])",
    "suggestion": "import math; math.sqr(2)",
    "syntax": "print(1)\nx = (",
    "syntax warning": "print(1 is 1)",
    "NUL in the source": "print(1)\0",
    "not UTF-8": b"print('\xff')",
    "declared encoding": b"# coding: latin-1\nprint('\xe9')",
    "BOM and CRLF": b"\xef\xbb\xbfx = 1\r\nraise ValueError(x)\r\n",
    "stack": "import inspect, sys, traceback; traceback.print_stack(); print(len(inspect.stack()), sys._getframe().f_back)",
    "recursion limit": "n = 0\ndef f():\n    global n; n += 1; f()\ntry: f()\nexcept RecursionError: print(n)",
    "recursion traceback": "def f(): f()\nf()",
    "raised recursion limit": "import sys; sys.setrecursionlimit(10**5)\nf = lambda n: n and 1 + f(n - 1)\nprint(f(90000))",
    "low recursion limit": "import sys; sys.setrecursionlimit(4); print('set')",
    "own excepthook": "import sys; sys.excepthook = lambda *e: print(e[1]); 1 / 0",
    "broken excepthook": "import sys; sys.excepthook = lambda *e: [][0]; 1 / 0",
    "excepthook that exits": "import sys; sys.excepthook = lambda *e: sys.exit(9); 1 / 0",
    "end of input": "input('name? ')",
}  # fmt: skip
EXITS = {
    **{f"exit({code})": f"print('a'); exit({code})" for code in ("", 0, 3, 255, 256, -1, True, 2**70, "'why'", (1, 2))},
    "subclass of SystemExit": "class Done(SystemExit):\n    code = 7\nraise Done",
    "caught SystemExit": "try: exit(4)\nexcept SystemExit as e: print(e.code); e.code = 5; raise",
    "SystemExit in a thread": "import _thread, time; _thread.start_new_thread(exit, (3,)); time.sleep(0.05); print('on')",
    "code read from C": "import atexit; atexit.register(print, 'last'); atexit.register(getattr, SystemExit(3), 'code')",
    "code read in a bare thread": "import _thread, time\n_thread.start_new_thread(getattr, (SystemExit(3), 'code')); time.sleep(0.05); print('on')",
    "_exit drops the buffer": "import os; print('lost'); os._exit(6)",
    "abort": "import os; os.abort()",
    "segfault": "import ctypes; ctypes.string_at(0)",
    "KeyboardInterrupt": "print('a'); raise KeyboardInterrupt",
    "subclass of KeyboardInterrupt": "class Stop(KeyboardInterrupt): pass\nraise Stop",
    "SIGINT": "import atexit, signal; atexit.register(print, 'bye'); signal.raise_signal(2)",
    "alarm": "import signal, time; signal.setitimer(0, 0.01); time.sleep(3)",
    "fork": "import os\nif not os.fork(): print('child'); exit(3)\nprint(os.wait())",
    "fork that falls off the end": "import os\nif os.fork(): print(os.wait())\nprint(os.getpid())",
    "fork that raises": "import os\nif not os.fork(): 1 / 0\nprint(os.wait())",
    "process pool": "import multiprocessing as m\nwith m.Pool(2) as p: print(p.map(abs, [-1, -2]))",
    "spawned process": "import multiprocessing as m\nif __name__ == '__main__': m.get_context('spawn').Process(target=print, args=[1]).start()",
    "closed stdout": "import sys; print('a'); sys.stdout.close()",
    "closed descriptor 1": "import os; print('a'); os.close(1)",
    "full stdout": "import os; print('a'); os.dup2(os.open('/dev/full', 1), 1)",
    "no stdout": "import sys; print('a'); sys.stdout = None",
    "deleted stdout": "import sys; print('a'); del sys.stdout",
    "wrapped stdout": "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('a')",
    "detached stdout": "import sys; raw = sys.stdout.detach(); raw.write(b'a')",
    "C stdio": "import ctypes; print('python'); ctypes.CDLL(None).puts(b'c')",
    "C exit handler": "import ctypes; c = ctypes.CDLL(None); c.strdup.restype = ctypes.c_void_p\nc['__cxa_atexit'](c.puts, ctypes.c_void_p(c.strdup(b'bye')), None)",
    "both streams to one pipe": "import os, sys; os.dup2(1, 2); print('a', end=''); sys.stderr.write('b')",
}  # fmt: skip
SHUTDOWN = {
    "atexit": "import atexit; atexit.register(print, 1); atexit.register(print, 2)",
    "atexit that raises": "import atexit, sys; sys.unraisablehook = lambda u: print(u.exc_value); atexit.register(int, 'x')",
    "atexit after clearing": "import atexit; atexit._clear(); atexit.register(print, 1)",
    "thread": "import threading, time; threading.Thread(target=lambda: (time.sleep(0.05), print('late'))).start()",
    "daemon thread": "import threading, time; threading.Thread(target=time.sleep, args=[60], daemon=True).start(); print(1)",
    "executor": "from concurrent.futures import ThreadPoolExecutor as T; T().submit(print, 1)",
    "finalizer": LOUD + "x = Loud()",
    "finalizer after exit": LOUD + "x = Loud(); exit(2)",
    "finalizer after an error": LOUD + "def f():\n    x = Loud(); 1 / 0\nf()",
    "finalizer in a cycle": LOUD + "x = Loud(); x.x = x; del x",
    "finalizer with slots": "class A:\n    __slots__ = ()\n    def __del__(self): print('freed')\nx = A()",
    "finalizer of a class": "class M(type):\n    def __del__(c): print('freed')\nclass A(metaclass=M): pass",
    "finalizer on a preloaded module": LOUD + "import json; json.x = Loud()",
    "finalizer after gc.unfreeze": LOUD + "x = Loud(); import gc; gc.unfreeze()",
    "finalizer after a message": LOUD + "x = Loud(); exit('why')",
    "finalizer after an interrupt": LOUD + "x = Loud(); raise KeyboardInterrupt",
    "finalizer after an own exit class": LOUD + "class Done(SystemExit):\n    code = 7\nx = Loud(); raise Done",
    "import at exit": "import atexit, re; atexit.register(lambda: print(__import__('json').dumps(1)))",
    "generator": "def g():\n    try: yield\n    finally: print('closed')\nx = g(); next(x)",
    "coroutine never awaited": "async def f(): pass\nx = f()",
    "weakref callback": "import weakref\nclass A: pass\na = A(); import os; os.r = weakref.ref(a, eval('lambda _: print(1)', {}))",
    "weakref.finalize": "import weakref\nclass A: pass\na = A(); weakref.finalize(a, print, 'gone')",
    "unflushed file": "f = open('/dev/stdout', 'w'); f.write('kept')",
    "unflushed descriptor": "f = open(1, 'wb', closefd=False); f.write(b'kept')",
    "logging": "import logging.handlers as h, logging as l; l.root.addHandler(h.MemoryHandler(9, target=l.StreamHandler())); l.warning('w')",
    "tracer left on": "import sys; sys.settrace(lambda f, e, a: print(e, f.f_code.co_name)); (lambda: 0)()",
    "profiler left on": "import sys; sys.setprofile(lambda f, e, a: print(e, f.f_code.co_name))",
    "audit hook that refuses": "import sys\ndef no(e, a):\n    if e.startswith(('ctypes', 'gc', 'sys._')): raise OSError(e)\nsys.addaudithook(no); print(1); sys.exit(0)",
    "patched builtins": "import builtins as b; print(1); b.len = b.set = b.type = b.bool = b.getattr = b.map = None",
    "patched builtins and exit": "import builtins as b, sys; print(1); b.type = b.int = b.Exception = None; sys.exit(3)",
    "noisy builtins": "import builtins as b; b.len = b.bool = b.hasattr = lambda *a: print('called'); print(1)",
    "patched builtins and import": "import builtins as b; b.frozenset = None; import math; print(math.pi)",
    "patched os": "import os; os.getpid = os.listdir = os.getcwd = os.kill = None; import math; print(math.pi)",
    "patched sys": "import sys; sys._getframe = None; import math; print(math.pi)",
    "cleared modules": "import sys; print(1); sys.modules.clear()",
    "class with a hostile metaclass": "class M(type):\n    def __getattr__(c, n): print(n); raise AttributeError\nclass A(metaclass=M): pass\na = A(); print(1)",
}  # fmt: skip
CASES = START | ERRORS | EXITS | SHUTDOWN


@pytest.mark.parametrize("name", CASES)
def test_warm_equals_cold(same, name):
    same(CASES[name])


def test_a_finalizer_that_only_a_cache_of_the_template_holds(box, same):
    if box.run("import sys; exit(sys.version_info < (3, 12))").ok:
        pytest.xfail("a known difference from 3.12 on: see docs/warm-start.md")
    assert same(LOUD + "import typing; typing.List[Loud]; x = Loud()").stdout == "freed\n"


def test_arguments_and_stdin(same):
    code = "import sys; print(sys.argv, sys.orig_argv, open('/dev/stdin', 'rb').read())"
    assert "'é', '', '-c'] " in same(code, args=["a b", "é", "", "-c"], stdin=b"\xff\r\n").stdout


@pytest.mark.parametrize("path", ["random.py", "random/__init__.py"])
def test_a_file_that_is_sent_shadows_a_preloaded_module(same, path):
    assert same("import random; print(random.mine)", files={path: "mine = 1"}).stdout == "1\n"


def test_a_file_shadows_what_a_preloaded_module_imports(same):
    assert same("import statistics", files={"fractions.py": "print('mine'); exit()"}).stdout == "mine\n"


@pytest.mark.parametrize("folder", [".", "/tmp"])
def test_a_file_written_at_run_time_shadows_a_preloaded_module(same, folder):
    code = f"import sys; sys.path.insert(0, {folder!r}); open('{folder}/json.py', 'w').write('print(1)'); import json"
    assert same(code).stdout == "1\n"


def test_a_data_file_shadows_nothing(same):
    assert same("import json; print(json.dumps(1))", files={"json.txt": ""}).stdout == "1\n"


def test_a_request_with_an_environment_runs_cold(box):
    result = box.run("print(hash('a') == hash('a'), __debug__)", env={"PYTHONOPTIMIZE": "1"})
    assert (result.stdout, result.warm) == ("True False\n", False)


@pytest.mark.parametrize(
    "code",
    [
        "import random; print(random.random())",
        "import statistics; print(statistics.NormalDist().samples(1))",
        "import tempfile; print(tempfile.mktemp())",
    ],
)
def test_random_numbers_differ_between_runs(box, code):
    assert len({result.stdout for result in box.map([code] * 6) if result.ok}) == 6


def test_a_python_older_than_3_11_runs_cold():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as prefix:  # a jail has its own /tmp
        (python := Path(prefix, "bin/python3.10")).parent.mkdir()
        python.write_text("#!/bin/sh\necho old $1\n")
        python.chmod(0o755)
        with Sandbox(toolchains={"python": python}) as box:
            result = box.run("")
    assert (result.stdout, result.warm) == ("old main.py\n", False)


def test_a_seed_gives_the_same_numbers(same):
    same("import random; random.seed(1); print(random.random())")


@pytest.mark.parametrize("megabytes", [0, 40])
def test_peak_memory_agrees(box, cold_box, megabytes):
    code = f"x = b'x' * {megabytes * MIB}"
    cold_box.run(code)  # the first to read a file is charged for its pages
    warm, cold = box.run(code).peak_memory_bytes, cold_box.run(code).peak_memory_bytes
    assert warm > megabytes * MIB
    assert abs(warm - cold) < 4 * MIB


@pytest.mark.parametrize(("megabytes", "status"), [(54, "SUCCESS"), (64, "MEMORY_LIMIT_EXCEEDED")])
def test_the_memory_limit_falls_in_the_same_place(same, megabytes, status):
    code = f"print(len(b'x' * {megabytes * MIB}))"
    assert same(code, limits=Limits(memory_bytes=64 * MIB)).status == status


def test_open_files_and_pids_run_out_at_the_same_count(same):
    code = """
import os, time
def count(act):
    for n in range(99):
        try: act()
        except OSError: return n
print(count(lambda: os.fork() or time.sleep(9)), count(lambda: os.dup(0)))
"""
    assert same(code, limits=Limits(pids=5, open_files=16)).stdout == "4 13\n"
