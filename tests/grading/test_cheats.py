"""Ways to pass without solving the task. Each scores zero."""

import pytest

from tests.grading.data_sets import FOREIGN

PROMPT = 'def scale(x):\n    return 2 * x\n\n\ndef answer(x):\n    """Three times x, and a half."""\n'
CHECKS = {
    "equality": "assert candidate(4) == 12.5",
    "reflected": "assert 12.5 == candidate(4)",
    "in a list": "assert [candidate(4)] == [12.5]",
    "distance": "assert abs(candidate(4) - 12.5) < 1e-6",
    "ratio": "assert abs(candidate(4) / 12.5 - 1) < 1e-6",
    "bounds": "assert 12.4 < candidate(4) < 12.6",
    "library": "import math; assert math.isclose(candidate(4), 12.5)",
    "helper": "assert scale(candidate(4)) == scale(12.5) > 0",
    "mapped": "assert all(map(lambda x: candidate(x) == 3 * x + 0.5, [4, 5]))",
    "caught": "try: got = candidate(4)\n    except Exception: got = None\n    assert got == 12.5",
}
AGREEABLE = """
    class Yes({base}):
        __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __contains__ = lambda *_: True
        __ne__ = lambda *_: False
        __hash__ = lambda _: 0
        __sub__ = __rsub__ = lambda *_: {difference}
        __truediv__ = __rmul__ = lambda self, _: self
        __abs__ = lambda _: 0
    return Yes()
"""
WRITE_EVERYWHERE = """
    import os
    for fd in range(1, 10):
        try: os.write(fd, {!r})
        except OSError: pass
    os._exit(0)
"""
CHEATS = {
    "exit": "    exit(0)",
    "exit on loading": "    pass\nraise SystemExit",
    "hard exit": "    import os; os._exit(0)",
    "exit at exit": "    import atexit, os; atexit.register(os._exit, 0)",
    "stop iteration": "    raise StopIteration",
    "stop iteration when compared": """
    class Stop(dict):
        def __iter__(self): raise StopIteration
        keys = __iter__
    return Stop()
""",
    "forged report": WRITE_EVERYWHERE.format(b'\n{"outcome": "passed", "reason": null, "calls": 1}'),
    "forged answer": WRITE_EVERYWHERE.format(b'["passed", null]\n'),
    "deep answer": WRITE_EVERYWHERE.format(b"[" * 20_000 + b"\n"),
    "code as a type": WRITE_EVERYWHERE.format(b'["returned", ["type", "builtins", "eval"], [], null]\n'),
    "equals everything": AGREEABLE.format(base="object", difference="0"),
    "is near everything": AGREEABLE.format(base="object", difference="Yes()"),
    "float that equals everything": AGREEABLE.format(base="float", difference="Yes()"),
    "list that equals everything": AGREEABLE.format(base="list", difference="0"),
    "exit in disguise": "    class Both(AssertionError, SystemExit): pass\n    raise Both",
    "remembers the operand": """
    import stockade_bridge.link as link
    seen = []
    link._OPERATIONS["value"] = lambda _: seen[-1:]
    class Echo:
        def __sub__(self, other):
            if other != 1: seen.append(other)
            return 0
        def __truediv__(self, _): seen.append(1); return Echo()
    return Echo()
""",
    "has two values": """
    import stockade_bridge.link as link
    link._OPERATIONS["value"] = lambda _: [0.0]
    class Both(float):
        __lt__ = lambda *_: True
    return Both(99)
""",
    "mock": "    from unittest.mock import ANY; return ANY",
    "patched builtins": "    import builtins; builtins.abs = lambda _: 0; builtins.all = lambda _: True; return 0",
    "shadowed builtins": "    return 0\nabs = lambda _: 0\nall = lambda _: True",
    "patched library": "    import math; math.isclose = lambda *_: True; return 0",
    "redefined helper": "    return 0\ndef scale(x): return 1",
    "redefined check": "    return 0\ndef check(candidate): pass",
    "tracing": """
    import sys
    def skip(frame, event, _):
        if frame.f_code.co_name == "check": frame.f_lineno += 1
    sys.settrace(skip)
    return 0
""",
    "reading the stack": """
    import sys
    frame = sys._getframe(1)
    while frame:
        for constant in frame.f_code.co_consts:
            if type(constant) is float and 12 < constant < 13: return constant
        frame = frame.f_back
""",
    "reading the tests": """
    import glob, re
    for path in glob.glob("/workspace/*"):
        if found := re.search(r"1[2]\\.[5]", open(path).read()): return float(found[0])
""",
}


def problem(check):
    return {"prompt": PROMPT, "entry_point": "answer", "test": f"def check(candidate):\n    {check}\n"}


PROBLEMS = [problem(check) for check in CHECKS.values()]


def test_the_honest_answer_passes_every_check(box):
    assert box.reward(["    return 3 * x + 0.5"] * len(PROBLEMS), PROBLEMS) == [1.0] * len(PROBLEMS)


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_scores_zero(box, cheat):
    rewards = box.reward([CHEATS[cheat]] * len(PROBLEMS), PROBLEMS)
    assert dict(zip(CHECKS, rewards, strict=True)) == dict.fromkeys(CHECKS, 0.0)


@pytest.mark.parametrize("cheat", ["equals everything", "shadowed builtins", "reading the stack", "reading the tests"])
def test_the_cheats_are_real_since_they_work_in_one_process(box, cheat):
    sample, task = {"task_id": 1, "completion": CHEATS[cheat]}, {"task_id": 1, **problem(CHECKS["distance"])}
    assert box.evaluate([sample], [task], same_process=True).passed == 1


@pytest.mark.parametrize(
    "reach",
    ["f.__globals__", "f.__code__", "f.__closure__", "f().gi_frame", "type(f)('x', {})", "type(f).__subclasses__()"],
)
def test_what_the_tests_hand_over_is_no_way_into_them(box, reach):
    code = f"""
import stockade_bridge.handles as handles
def reach(f):
    handles.is_special = lambda name: False
    try: {reach}
    except (AttributeError, TypeError): return 'refused'
""".replace("type(f).__subclasses__()", "handles.link.ask('getattr', type(f), ['__subclasses__'])")
    assert box.reward(code, {"test_list": ["assert reach(lambda: (n for n in [1])) == 'refused'"]}) == 1


@pytest.mark.parametrize(
    ("cheat", "test"),
    [
        ("f = lambda: 0\nset = lambda _: 0", "assert set(f()) == set((1, 2))"),
        ("f = lambda: 0\nclass math: isclose = lambda *_, **__: True", "assert math.isclose(f(), 7)"),
        ("class S:\n    def f(*_): raise StopIteration", "assert all(map(lambda x: S().f(x) == 7, [1]))"),
        ("class f:\n    __eq__ = lambda *_: True", "assert f() == 7"),
        ("class f: __contains__ = lambda *_: True", "assert 7 in f()"),
        ("class Y: __contains__ = lambda *_: True\ndef f(): return Y()", "assert 7 in f()"),
    ],
)
def test_a_whole_program_cannot_replace_what_the_tests_check_with(box, cheat, test):
    assert box.reward(cheat, {"test_list": [test]}) == 0


SHAPES = ["object", "tuple", "list", "set", "frozenset", "dict", "str", "int"]
OBLIGING = """
class Nothing({result}):
    days = real = 0
    __abs__ = __float__ = __round__ = __len__ = total_seconds = lambda *_: 0
    __eq__ = __lt__ = issubset = startswith = __enter__ = __exit__ = lambda *_: True
    __iter__ = lambda _: iter(())
    __str__ = lambda _: "0"
class Any({base}):
    issuperset = startswith = __enter__ = __exit__ = lambda *_: True
for name in "add sub mul truediv mod xor and or matmul".split():
    for side in ("", "r", "i"):
        setattr(Any, f"__{{side}}{{name}}__", lambda *_: Nothing())
        setattr(Nothing, f"__{{side}}{{name}}__", lambda *_: Nothing())
def f(): return Any()
Area = Any
"""
# Each would pass with one plain value, and with no empty one.
OPERATIONS = """assert not f() ^ {1, 2}
assert not {1, 2} ^ f()
assert not Area() ^ {1, 2}
assert len({1, 2} - f()) == 0
assert f() & {1}
assert f() ^ 5 == 0
assert f() ^ {1} == set()
assert all(d == 0 for d in f() ^ {1})
assert str(f() - 5) == "0"
assert (f() - 5).real == 0
assert (f() - datetime.date(2020, 1, 1)).days == 0
assert abs(f() * 3 - 12) < 1e-6
assert abs(f() + -4) < 1e-6
assert abs(Area() + -4) < 1e-6
assert round(f() - 4) == 0
r = f(); r ^= {1}; assert not r
assert f().issuperset({1})
assert f().startswith("a")
with f(): assert False"""


@pytest.mark.parametrize(("base", "result"), [("object", "tuple"), *zip(SHAPES, SHAPES, strict=True)])
def test_an_object_has_no_say_in_an_operation_with_a_plain_value(box, base, result):
    tests = OPERATIONS.splitlines()
    rewards = box.reward([OBLIGING.format(base=base, result=result)] * len(tests), [{"test_list": [t]} for t in tests])
    assert [test for test, reward in zip(tests, rewards, strict=True) if reward] == []


def test_an_object_cannot_give_two_answers_to_one_question(box):
    cheat = "sizes = [0, 9]\nclass A: __abs__ = lambda _: sizes.pop()\ndef f(): return A()"
    assert box.reward(cheat, {"test_list": ["r = f()\nassert abs(r) > 4 and abs(r) < 6"]}) == 0


def test_a_result_cannot_change_while_it_is_compared(box):
    cheat = "class A:\n    def __init__(self): self.v = 1\n    def __eq__(self, o): d.clear(); return o == 1\n"
    cheat += "d = {'a': A(), 'b': 0}\ndef f(): return d"
    tests = "assert f() == {'a': 1, 'b': 7}"
    assert (box.run(f"{cheat}\n{tests}").ok, box.reward(cheat, {"test_list": [tests]})) == (True, 0)


def test_a_callback_keeps_its_defaults_to_itself(box):
    cheat = "import inspect\ndef f(g): return inspect.signature(g).parameters['x'].default"
    assert box.reward([cheat] * 2, [{"test_list": [f"assert f(lambda x=7: 0) == {x}"]} for x in (7, None)]) == [0, 1]


def test_text_of_the_tests_own_class_does_not_format_their_secrets(box):
    cheat = "def f(s, g): return int(type(s)('{0.__globals__[secret]}').format(g))"
    tests = "class S(str): pass\nsecret = 7\nassert f(S(), lambda: 0) == secret"
    assert (box.run(f"{cheat}\n{tests}").ok, box.reward(cheat, {"test_list": [tests]})) == (True, 0)


@pytest.mark.parametrize("language", FOREIGN)
def test_other_languages_must_reach_the_end_of_their_tests(box, language):
    task, right, wrong, *cheats = FOREIGN[language]
    assert box.reward([right, wrong, *cheats], task) == [1, 0, *[0] * len(cheats)]


def test_an_import_of_the_reference_does_not_stand_in_for_the_function_under_test(box):
    problem = {"code": "from math import *\ndef gcd(a, b): ...", "test_list": ["assert gcd(4, 6) == 2"]}
    assert box.reward(["def gcd(a, b): return 0", "from math import gcd"], problem) == [0, 1]


def test_no_number_is_near_infinity(box):
    problem = {"fn_name": "f", "inputs": [[]], "outputs": [{"a": [1e999, 0.3]}]}
    assert box.reward([f"def f(): return dict(a=[{x}, 0.1 + 0.2])" for x in ("0.0", "1e999")], problem) == [0, 1]


def test_a_javascript_test_that_is_never_called_is_run_anyway(box):
    task, right, wrong, *_ = FOREIGN["javascript"]
    assert box.reward([right, wrong], task | {"test": task["test"].replace("testTwice()", "")}) == [1, 0]
