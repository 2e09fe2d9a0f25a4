"""An honest solution gets the verdict that it would get with its tests in one process."""

import gzip
import json
import random
import re

import pytest

import stockade
from stockade import Grade
from stockade.grading import bridged
from tests.grading.data_sets import HUMANEVAL, RIGHT
from tests.needs import public_data

SAME = "def f(x): return x"
NODE = "class Node:\n    def __init__(self, v, next=None): self.v, self.next = v, next\n"
VECTOR = """
import dataclasses
@dataclasses.dataclass(frozen=True, order=True)
class V:
    x: int
    def __add__(self, o): return V(self.x + o.x)
    def __mul__(self, k): return V(self.x * k)
    def __abs__(self): return abs(self.x)
"""
HONEST = {
    "scalars": (
        SAME,
        "for v in (None, True, 1, -0.0, 1e400, 'é\\ud800\\n', b'\\xff', 2j): assert repr(f(v)) == repr(v)",
    ),
    "large numbers": (SAME, "assert f([7**9000, 1]) == [7**9000, 1] and f(-7**9000) < 0"),
    "many digits": ("import sys\nsys.set_int_max_str_digits(0)\n" + SAME, "assert len(str(f(10**5000))) == 5001"),
    "containers": (SAME, "v = [(1, [2]), {3}, frozenset([4]), {(5,): {6: 7}}, range(3)]\nassert repr(f(v)) == repr(v)"),
    "library values": (
        "from collections import *\nfrom fractions import Fraction\nimport datetime, decimal\n"
        "def f(): return Counter('aab'), deque([1], 3), OrderedDict(a=1), defaultdict(list), Fraction(1, 3), "
        "decimal.Decimal('1.10'), datetime.date(2020, 1, 2), {1: 2}.keys()",
        "c, q, o, d, r, m, t, k = f()\nassert c.most_common(1) == [('a', 2)] and c == Counter('aba')\n"
        "assert q.maxlen == 3\n"
        "assert o == {'a': 1} and d[0] == [] and r * 3 == 1 and str(m) == '1.10' and t.day == 2 and k == {1}",
    ),
    "changed arguments": (
        "def f(xs, d): xs.sort(); xs[0].append(0); d['k'] = xs",
        "inner = [1]; xs, d = [[2], inner], {}\nf(xs, d=d)\n"
        "assert xs == [[1, 0], [2]] and xs[0] is inner and d['k'] is xs",
    ),
    "identity and cycles": (SAME, "xs = []; xs.append(xs)\nassert f(xs) is xs"),
    "exceptions": (
        "class Bad(ValueError):\n    code = 7\ndef f(xs): xs.append(1); raise Bad('no')\ndef g(): {}['k']",
        "xs = []\ntry: f(xs); assert False\nexcept Bad as e: assert isinstance(e, ValueError) and "
        "(str(e), e.args, e.code, xs) == ('no', ('no',), 7, [1])\n"
        "try: g(); assert False\nexcept KeyError as e: assert e.args == ('k',)",
    ),
    "classes": (
        NODE + "def length(n): return 1 + length(n.next) if n else 0",
        "n = Node(1); n.next = Node(2)\nassert length(n) == 2 and n.next.v == 2 and n.next is n.next\n"
        "assert isinstance(n, Node) and type(n) is Node and not hasattr(n, 'w') and n != 1 and n != None",
    ),
    "the tests' own classes": (
        "def f(n): n.v += 1; return n.next",
        NODE + "n = Node(1, Node(2))\nassert f(n) is n.next and n.v == 2",
    ),
    "operators": (
        VECTOR,
        "assert V(1) + V(2) == V(3) != V(4) and V(1) < V(2) and abs(V(-2) * 2) == 4 and {V(1): 1}[V(1)]",
    ),
    "generators": ("def f(): yield from (1, 2)", "assert list(f()) == [1, 2] and 2 in f() and next(f()) == 1"),
    "callbacks": (
        "def f(g, xs): return [g(x) for x in xs]",
        "assert f(lambda x: x + 1, iter([1])) == [2] == f(len, ['ab'])",
    ),
    "a long value": (SAME, "text = 'x' * 12_000_000\nassert f(text) == text"),
    "coroutines": (
        "import asyncio\nasync def f(x): return await asyncio.sleep(0, x)",
        "import asyncio\nassert asyncio.run(f(1)) == 1",
    ),
    "introspection": (
        NODE + "def f(): 'Text.'",
        "assert vars(Node(1)) == {'v': 1, 'next': None} and f.__doc__ == 'Text.'",
    ),
    "patterns and views": (
        "import collections\ndef f(p): return collections.OrderedDict.fromkeys(p.findall('aa')).keys()",
        "import re\nassert f(re.compile('a')) == {'a'}",
    ),
    "the order of sets": (
        "def f(s): return list(s)\ndef g(xs): return set(xs)",
        "for s in ({10, 20, 30, 40, 50}, {7, 15, 23}, frozenset({8, 0, 16, 3, 35})): assert f(s) == list(s)\n"
        "assert list(g([15, 7, 23])) == list(set([15, 7, 23]))",
    ),
    "the tests' imports": (
        "def f(x): return math.sqrt(x) + len(D()) + reduce(max, [0])",
        "import math, json\nfrom collections import deque as D\nfrom functools import *\nassert f(4) == 2",
    ),
    "an expected StopIteration": (
        "def f(xs): return next(iter(xs))",
        "try: f([]); assert False\nexcept StopIteration: pass",
    ),
    "more library values": (
        "import pathlib, uuid\ndef f(): return pathlib.Path('a/b'), uuid.UUID(int=1), memoryview(b'a')",
        "from pathlib import Path\nfrom uuid import UUID\nassert f() == (Path('a', 'b'), UUID(int=1), b'a')",
    ),
    "library exceptions": (
        VECTOR + "def f(): open('/no')",
        "try: V(1).x = 2; assert False\nexcept dataclasses.FrozenInstanceError: pass\n"
        "try: f(); assert False\nexcept FileNotFoundError as e: assert (e.errno, e.filename) == (2, '/no')",
    ),
    "decorators": (
        "import functools\ndef more(g): return functools.wraps(g)(lambda x: g(x) + 1)",
        "@more\ndef h(x): return x\nassert (h(1), h.__name__) == (2, 'h')",
    ),
    "closures": ("def f(a): return lambda b: a + b", "assert f(1)(2) == 3"),
    "subclasses": (
        "import collections, enum\nP = collections.namedtuple('P', 'x count')\n"
        "class C(enum.IntEnum): A = 1\nclass E(enum.Enum): B = 2\n"
        "class S(list):\n    def push(self, v): self.append(v)",
        "assert P(1, 2) == (1, 2) and P(1, 2).count == 2 and C.A == 1 and C.A.name == 'A' and E(2) is E.B != 2\n"
        "s = S(); s.push(1); assert s == [1]; s.push(2)\n"
        "assert s == [1, 2] and isinstance(s, list) and s + [3] == [1, 2, 3]",
    ),
    "own containers": ("class T:\n    def __contains__(self, k): return k == 1", "assert 1 in T() and 2 not in T()"),
    "matches": ("import re\ndef f(s): return re.match('a+', s)", "assert f('aa').group() == 'aa' and not f('b')"),
    "imports": ("import math\nfrom math import pi\ndef f(): return pi", "assert math.isclose(f(), pi)"),
    "a builtin's name": ("def sum(a, b): return a * b", "assert sum(2, 3) == 6"),
    "printing": (
        "print('loading')\ndef f(): print('hi')",
        "import contextlib, io\nf()\n"
        "with contextlib.redirect_stdout(io.StringIO()) as o: f()\nassert o.getvalue() == 'hi\\n'",
    ),
    "recursion": ("def f(n): return n and 1 + f(n - 1)", "assert f(990) == 990"),
    "a tree's children": (
        "class T:\n    def __init__(self, v): self.v, self.kids = v, []\n"
        "def total(t): return t.v + sum(map(total, t.kids))",
        "t = T(1); t.kids.append(T(2)); t.kids[0].kids += [T(4)]\nassert total(t) == 7 and t.kids is t.kids",
    ),
    "a container that is kept": (
        "class S:\n    def __init__(self, xs): self.xs = xs\n    def push(self, v): self.xs.append([v])\n"
        "def f(x, seen=[]): seen.append(x); return seen",
        "xs = []; s = S(xs); s.push(1); xs[0].append(2); s.push(3)\nassert xs == [[1, 2], [3]] and s.xs is xs\n"
        "assert f(1) is f(2) == [1, 2]",
    ),
    "more containers than stay shared": (
        "kept = []\ndef f(xs): kept.append(xs); xs[0].append(len(kept))",
        "xs = [[]]\nfor n in range(1, 700): f([[], *range(50)]); f(xs); assert len(xs[0]) == n",
    ),
    "the same string": (SAME, "s = 'a b' * 9\nassert f(s) is s"),
    "deep values": (
        "def f(n):\n    xs = []\n    for _ in range(n): xs = [xs]\n    return xs\n"
        "def depth(xs): return 1 + depth(xs[0]) if xs else 0",
        "assert depth(f(600)) == 600",
    ),
    "classes that equal plain values": (
        "class M:\n    def __init__(self, v): self.v = v\n    def __eq__(self, o): return self.v == o\n"
        "    def __hash__(self): return hash(self.v)\n    def __mul__(self, k): return M(self.v * k)\n"
        "class L:\n    def __iter__(self): yield from (1, 2)\n    def __eq__(self, o): return list(self) == o\n"
        "def f(v): return M(v)",
        "assert f(5) == 5 != f(6) and M(5) * 2 == 10 == f(5) * 2 and L() == [1, 2] and f('a') in {'a'}",
    ),
    "operators with plain values": (
        VECTOR + "    def __sub__(self, k): return V(self.x - k)\n"
        "    def __floordiv__(self, k): return V(self.x // k)\ndef f(x): return V(x)",
        "assert V(3) - 1 == V(2) == f(1) * 2 and (V(3) - 1).x == 2 == (f(1) * 2).x == abs(V(-4) // 2)\n"
        "assert str(V(3) - 1) == 'V(x=2)' and V(1) + (V(3) - 1) == V(3) == f(2) * 2 - 1\n"
        "assert isinstance(f(1) * 2, V)",
    ),
    "changes in place": (
        "class S(list): pass\ndef f(): return S([1])",
        "s = t = S(); s += [1]; s += [2]\nassert t == [1, 2] and s is t and f() * 2 == [1, 1]",
    ),
    "input": (
        "def f(): return input() + input()",
        "import io, sys\nfrom unittest.mock import patch\n"
        "with patch('builtins.input', side_effect='ab'): assert f() == 'ab'\n"
        "sys.stdin = io.StringIO('c\\nd\\n')\nassert f() == 'cd'",
    ),
    "a seed and a depth": (
        "import random\ndef f(): return random.random()\ndef g(n): return n and 1 + g(n - 1)",
        "import random, sys\nrandom.seed(1); a = f()\nrandom.seed(1)\nassert f() == a == random.Random(1).random()\n"
        "sys.setrecursionlimit(9000)\nassert g(8000) == 8000",
    ),
    "library objects of the tests": (
        "def f(m, n, q): q.put(m.group() + n.a)",
        "import queue, re, types\nq = queue.Queue()\nf(re.match('a', 'a'), types.SimpleNamespace(a='b'), q)\n"
        "assert q.get() == 'ab'",
    ),
    "dataclasses and signatures": (
        VECTOR + "    def __radd__(self, o): return self\ndef f(a, b=2): return V(a)",
        "import inspect\nassert dataclasses.asdict(f(1)) == {'x': 1} and dataclasses.replace(f(1), x=2) == V(2)\n"
        "assert str(inspect.signature(f)) == '(a, b=2)' and abs(sum([f(1), f(2)])) == 3",
    ),
    "library classes": (
        "import re\ndef f(x): return type(x), re.match('a', 'a')",
        "import datetime, re\nkind, m = f(datetime.date.min)\nassert kind is datetime.date and isinstance(m, re.Match)",
    ),
    "causes and warnings": (
        "import warnings\ndef f(): warnings.warn('old', FutureWarning); raise ValueError from KeyError()",
        "import unittest\nt = unittest.TestCase()\n"
        "with t.assertWarns(FutureWarning), t.assertRaises(ValueError) as c: f()\n"
        "assert type(c.exception.__cause__) is KeyError",
    ),
    "endless recursion through callbacks": (
        "def f(g): g(); f(g)",
        "try: f(lambda: 0); assert False\nexcept RecursionError: pass",
    ),
    "unittest": (
        "def f(x): return 1 // x",
        "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(f(1), 1)\n"
        "        with self.assertRaises(ZeroDivisionError): f(0)\nunittest.main()",
    ),
}


def line_of(box, tmp_path, code, tests, **options):
    out = tmp_path / "results.jsonl"
    box.evaluate([{"task_id": 1, "completion": code}], [{"task_id": 1, "test_list": [tests]}], out, **options)
    return json.loads(out.read_text())


@pytest.mark.parametrize("name", HONEST)
def test_what_passes_in_one_process_passes(box, tmp_path, name):
    code, tests = HONEST[name]
    assert box.run(f"{code}\n{tests}").ok
    line = line_of(box, tmp_path, code, tests)
    assert (line["status"], line["reason"]) == (Grade.ACCEPTED, None)


@pytest.mark.parametrize(
    ("code", "status", "reason"),
    [
        ("def f(): return 2", Grade.WRONG_ANSWER, "AssertionError (at: assert f() == 1)"),
        ("def f(): return 1 / 0", Grade.RUNTIME_ERROR, "ZeroDivisionError: division by zero"),
        ("def f(:", Grade.COMPILE_ERROR, "SyntaxError"),
        ("import nowhere", Grade.RUNTIME_ERROR, "No module named 'nowhere'"),
        ("def f():\n    while True: pass", Grade.TIMEOUT, "CPU time"),
        ("def f(): return len(b'x' * 10**8)", Grade.MEMORY_LIMIT_EXCEEDED, "memory"),
        ("import os\ndef f(): os._exit(0)", Grade.RUNTIME_ERROR, "ended before the tests did"),
    ],
)
def test_a_failure_is_named(box, tmp_path, code, status, reason):
    line = line_of(box, tmp_path, code, "assert f() == 1", time_limit=0.4, memory_limit=32)
    assert (line["status"], line["passed"]) == (status, False)
    assert reason in line["reason"]


@pytest.mark.parametrize("same_process", [False, True])
def test_a_solution_may_use_the_classes_of_the_set_up_code(box, same_process):
    task = {"task_id": 1, "test_setup_code": NODE, "test_list": ["assert push(Node(1), 2).next.v == 1"]}
    sample = {"task_id": 1, "completion": "def push(n, v): return Node(v, n)"}
    assert box.evaluate([sample], [task], same_process=same_process).passed == 1


def test_the_cost_of_many_calls_is_not_the_solution_s(box, tmp_path):
    assert line_of(box, tmp_path, SAME, "for n in range(5000): assert f(n) == n", time_limit=0.15)["passed"]


def test_the_cost_of_large_arguments_is_not_the_solution_s(box, tmp_path):
    tests = "xs = list(range(10**6, 10**6 + 50_000))\nfor n in range(60): assert f(xs, n) == xs[n]"
    assert line_of(box, tmp_path, "def f(xs, n): return xs[n]", tests, time_limit=0.15)["passed"]


def test_calls_are_not_output_without_warm_start_either(cold_box):
    assert cold_box.reward(SAME, {"test_list": ["assert len(f('x' * 10**6)) == 10**6"]}, output_limit=0.01) == 1


def test_a_flood_that_the_tests_no_longer_read_is_stopped(cold_box, tmp_path):
    code = "import os\nos.write(4, b'no answer\\n')\nwhile True: os.write(4, bytes(65_536))"
    line = line_of(cold_box, tmp_path, code, "assert f()", output_limit=0.01)
    assert line["status"] == Grade.OUTPUT_LIMIT_EXCEEDED


def test_tests_that_subclass_the_solution_s_class_are_not_held_against_it(box, tmp_path):
    line = line_of(box, tmp_path, NODE, "class Leaf(Node): pass\nassert Leaf(1).v == 1")
    assert (line["status"], "same_process" in line["reason"]) == (Grade.PROBLEM_ERROR, True)


def test_it_works_without_warm_start(cold_box):
    assert cold_box.reward(RIGHT, HUMANEVAL) == 1


def test_the_strict_policy_holds_the_solution_and_not_the_bridge():
    with stockade.Sandbox(policy="strict") as box:
        assert box.reward([RIGHT, RIGHT + "import os"], HUMANEVAL) == [1, 0]
        assert box.run("import stockade_bridge.link").status is stockade.Status.SECURITY_VIOLATION


@pytest.mark.parametrize("partner", [None, stockade.Request("print()")])
@pytest.mark.parametrize("end", [bridged._SOLUTION_END, bridged._TESTS_END])
def test_one_end_alone_is_an_ordinary_program(box, end, partner):
    assert box.run(end, partner=partner, policy="strict").status is stockade.Status.SECURITY_VIOLATION
    files = {"stockade_bridge/__init__.py": ""}
    files |= {f"stockade_bridge/{name}.py": "def main(): print('mine')" for name in ("solution", "tests")}
    assert box.run(end, partner=partner, files=files).stdout == "mine\n"


@pytest.mark.parametrize("tests", [b"assert os.getcwd()", b"'\xff'; import os"])
def test_the_strict_policy_holds_the_tests_too(box, tests):
    partner = stockade.Request(bridged._TESTS_END, files={"tests.py": tests}, policy="strict")
    result = box.run(bridged._SOLUTION_END, files={"solution.py": SAME}, partner=partner).partner
    assert result.status is stockade.Status.SECURITY_VIOLATION or '"broken"' in result.stderr


def humaneval():
    return [
        json.loads(line)
        for line in gzip.decompress(public_data("humaneval/HumanEval.jsonl.gz").read_bytes()).splitlines()
    ]


def test_humaneval_s_reference_solutions_all_pass(box):
    problems = humaneval()
    assert sum(box.reward([problem["canonical_solution"] for problem in problems], problems)) == 164


def test_mutated_solutions_get_the_verdicts_of_one_process(box):
    swaps = {"+": "-", "-": "+", "<": "<=", ">": ">=", "==": "!=", "0": "1", "1": "2", "True": "False", "and": "or"}
    chooser, problems, mutants = random.Random(5), [], []
    for problem in humaneval():
        code = problem["canonical_solution"]
        spots = list(re.finditer(r"==|[-+<>](?!=)|\b(0|1|True|and)\b", code))
        if spots and "while" not in code and "random" not in problem["test"]:
            spot = chooser.choice(spots)
            problems.append(problem)
            mutants.append(code[: spot.start()] + swaps[spot[0]] + code[spot.end() :])
    whole = [
        f"{p['prompt']}{m}\n{p['test']}\ncheck({p['entry_point']})" for p, m in zip(problems, mutants, strict=True)
    ]
    expected = [float(result.ok) for result in box.map(whole, preset="benchmark")]
    assert box.reward(mutants, problems) == expected
    assert 0 < sum(expected) < len(expected) / 2


def test_thousands_of_sets_whose_order_cannot_be_kept_cost_little(box):
    code = "def f(n):\n    s = set(range(99)); s.difference_update(range(2, 90)); s.add(n)\n    return s"
    code += "\ndef g(): return [f(n) for n in range(20_000)]"
    assert box.reward(code, {"test_list": ["assert len(g()) == 20_000"]}) == 1


@pytest.mark.parametrize(
    ("code", "tests", "status"),
    [
        (SAME, "import nowhere\nassert f(1) == 1", Grade.PROBLEM_ERROR),
        ("def f(x): import nowhere", "assert f(1) == 1", Grade.RUNTIME_ERROR),
    ],
)
def test_a_missing_module_counts_against_whoever_imports_it(box, tmp_path, code, tests, status):
    assert line_of(box, tmp_path, code, tests)["status"] == status


def test_the_two_ends_talk_without_the_supervisor_and_other_pairs_are_recorded(box):
    tests = stockade.Request(bridged._TESTS_END, files={"tests.py": "assert f(1) == 1"})
    solution = {"code": bridged._SOLUTION_END, "files": {"solution.py": SAME}, "partner": tests}
    piped, relayed = box.map([solution, solution | {"code": bridged._SOLUTION_END + "\n"}])
    assert (piped.stdout, piped.partner.stdout, "returned" in relayed.stdout) == ("", "", True)
    assert piped.partner.stderr == relayed.partner.stderr and '"passed"' in piped.partner.stderr


@pytest.mark.parametrize("code", ["import os; os.close(3); os._exit(0)", "raise ValueError", "import os; os.abort()"])
def test_tests_that_catch_everything_still_see_that_the_solution_has_gone(box, code):
    assert box.reward(code, {"test_list": ["try: f('x' * 10**6)\nexcept BaseException: pass"]}) == 0
