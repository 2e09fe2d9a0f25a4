"""Beyond the shared suite: C and Python on the wasm backend give what they give natively, as far as WASI goes."""

import json
import os
import subprocess

import pytest

import stockade
from stockade import Limits
from tests.serving import STOCKADE

PYTHON = {
    "stdin by number": "print(open(0).read())",
    "arguments": "import os, sys\nprint(sys.argv, os.environ['SEED'], __name__, __file__, os.getcwd())",
    "files": "import helper\nprint(helper.X, open('in/data.txt').read())",
    "unicode": "print('é☃😀'.upper(), 'é'.encode('cp1252'))",
    "library": """
import argparse, base64, csv, decimal, difflib, fractions, hashlib, logging, pathlib, pickle, struct, textwrap, zlib
import xml.etree.ElementTree as tree
print(decimal.Decimal(1) / 7, hashlib.sha256(b'a').hexdigest(), list(csv.reader(['a,"b,c"'])), zlib.crc32(b'a'))
print(tree.fromstring('<a b="c"/>').attrib, pickle.loads(pickle.dumps({1: fractions.Fraction(1, 3)})), 2**200)
""",
    "asyncio": "import asyncio\nasync def f(): print(await asyncio.gather(asyncio.sleep(0.01, 4)))\nasyncio.run(f())",
    "clocks": "import time\nprint(time.process_time() >= 0, time.time() > 1.7e9)",
    "seeded": "import random\nrandom.seed(1)\nprint(random.random())",
    "deep recursion": "import sys\nsys.setrecursionlimit(10**5)\nf = lambda n: n and f(n - 1) + 1\nprint(f(20000))",
    "endless recursion": "def f(): f()\ntry: f()\nexcept RecursionError: print('caught')",
    "exit message": "raise SystemExit('no')",
    "hard exit": "import os\nos._exit(7)",
    "exit message with no stderr": "import sys\nsys.stderr = None\nsys.exit('no')",
    "stdout deleted": "import sys\nprint(45)\ndel sys.stdout",
    "hook that fails": "import sys\nsys.excepthook = lambda *_: [][0]\nraise ValueError('first')",
    "hook that exits": "import sys\nsys.excepthook = lambda *_: sys.exit(3)\nraise ValueError",
    "syntax": "def",
    "temporary file": "import tempfile\nwith tempfile.TemporaryFile() as f: print(f.write(b'abc'))",
    "unittest": "import unittest\nclass T(unittest.TestCase):\n def test(self): self.fail()\nunittest.main()",
}
C = {
    "numbers": 'int main() { volatile double x = 2; printf("%.9f %.3Lf %d", sqrt(x), 1.5L, clock() >= 0); }',
    "deep recursion": "int f(int n) { volatile char a[99] = {1}; return n ? f(n - 1) + a[0] : 0; }\n"
    'int main() { printf("%d", f(200000)); }',
}
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("math", "stdio", "stdlib", "time", "unistd"))
GIVEN = {
    "args": ["--", "b=é"],
    "env": {"SEED": "1=2"},
    "files": {"helper.py": "X = 5", "in/data.txt": "data"},
    "collect": ["out.txt"],
    "limits": Limits(cpu_cores=1, wall_time_ms=30_000),
}


def seen(result):
    return result.status, result.exit_code, result.stdout_bytes, result.files


@pytest.mark.parametrize("name", PYTHON)
def test_python_gives_what_it_gives_natively(box, jailed, name):
    native, wasm = box.run(PYTHON[name], **GIVEN), jailed.run(PYTHON[name], **GIVEN)
    assert seen(wasm) == seen(native), wasm.stderr
    assert wasm.stderr.splitlines()[-1:] == native.stderr.splitlines()[-1:]


@pytest.mark.parametrize("name", C)
def test_c_gives_what_it_gives_natively(box, jailed, name):
    native, wasm = (each.run(HEADERS + C[name], "c", **GIVEN) for each in (box, jailed))
    assert seen(wasm) == seen(native), wasm


def test_python_is_webassembly(anywhere):
    assert anywhere.run("import sys; print(sys.platform)").stdout == "wasi\n"


def test_a_traceback_shows_the_program_and_nothing_of_ours(jailed):
    stderr = jailed.run("def f():\n    raise ValueError('x')\nf()").stderr
    assert stderr.startswith('Traceback (most recent call last):\n  File "/workspace/main.py", line 3')
    assert "raise ValueError('x')" in stderr and "guest" not in stderr


@pytest.mark.parametrize("ending", ["sys.exit('no')", "1 / 0"])
def test_a_closed_stderr_is_no_trap(jailed, ending):
    result = jailed.run(f"import sys\nprint(45)\nsys.stderr.close()\n{ending}")
    assert (result.exit_code, result.stdout) == (1, "45\n")


def test_a_file_of_the_program_shadows_the_library(jailed):
    files = {"random.py": "X = 1", "csv.py": "X = 2"}
    assert jailed.run("import csv, random; print(random.X, csv.X)", files=files).stdout == "1 2\n"


def test_each_python_run_has_new_randomness_and_the_same_fuel(jailed, cold):
    drawn = [each.run("import random; print(random.getrandbits(64))").stdout for each in (jailed, jailed)]
    assert drawn[0] != drawn[1]
    assert len({each.run("print(sum(range(9999)))").fuel_used for each in (jailed, jailed, cold)}) == 1


def test_without_a_jail_files_are_read_and_never_written(unjailed):
    result = unjailed.run("print(open('a').read())\nopen('b', 'w')", files={"a": "text"})
    assert result.stdout == "text\n" and "PermissionError" in result.stderr


def test_without_a_jail_no_native_compiler_sees_a_request(unjailed):
    with pytest.raises(stockade.InvalidRequest, match="only in a native jail"):
        unjailed.run("int main() {}", "c")


def test_eval_says_why_it_could_grade_nothing(jailed, tmp_path):
    problem = {"task_id": "a", "prompt": "", "entry_point": "f", "test": "def check(f): assert f() == 45"}
    (tmp_path / "problems").write_text(json.dumps(problem))
    (tmp_path / "samples").write_text(json.dumps({"task_id": "a", "solution": "def f(): return 45"}))
    command = [*STOCKADE, "eval", tmp_path / "samples", "--problems", tmp_path / "problems"]
    done = subprocess.run(command, env=os.environ | {"STOCKADE_BACKEND": "wasm"}, capture_output=True, text=True)
    assert done.returncode == 125 and "Try same_process" in done.stderr


def test_only_languages_that_run_on_webassembly_are_offered(jailed):
    assert {(info.name, info.available) for info in jailed.languages()} == {
        ("c", True),
        ("python", True),
        ("wasm", True),
    }
    with pytest.raises(stockade.InvalidRequest, match="the languages are c, python, wasm"):
        jailed.run("", "bash")


@pytest.mark.parametrize(
    ("language", "code", "allowed"),
    [
        ("python", "import os", False),
        ("python", "import os\nt''", False),  # newer than the syntax of most hosts' Python
        ("python", "print('import os')", True),
        ("c", 'int main() { __asm__("nop"); }', False),
        ("c", '__asm__(".text");\nint main() {}', False),
        ("c", 'char *text = " call void asm ";\nint main() {}', True),
    ],
)
def test_the_strict_policy_holds(jailed, language, code, allowed):
    assert jailed.run(code, language).ok
    assert jailed.run(code, language, policy="strict").ok == allowed


@pytest.mark.parametrize(("cgroup", "jail"), [("", "ok"), ("/cgroup.procs/none", "failed")])
def test_the_doctor_says_whether_there_is_a_jail_and_tests_the_language_either_way(cgroup, jail, tmp_path):
    env = os.environ | {"STOCKADE_BACKEND": "wasm", "STOCKADE_CGROUP": cgroup, "STOCKADE_RUNTIME_DIR": str(tmp_path)}
    env["STOCKADE_ALLOW_UNJAILED_WASM"] = "true"
    done = subprocess.run([*STOCKADE, "doctor", "--json", "-l", "wasm"], env=env, capture_output=True)
    outcomes = {check["name"]: check["outcome"] for check in json.loads(done.stdout)["checks"]}
    assert (outcomes["jail"], outcomes["wasm"], done.returncode) == (jail, "ok", jail == "failed")
