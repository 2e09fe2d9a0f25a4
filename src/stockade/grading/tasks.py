"""The problems of a data set, in the forms of HumanEval, HumanEval-X, MBPP and APPS."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from stockade.grading import python_source
from stockade.grading.problem import Allowance, Case, Problem
from stockade.model.errors import InvalidRequest

# HumanEval-X names its language only in the task's id.
_PREFIXES = {"python", "cpp", "java", "javascript", "js", "go", "rust"}
_ALIASES = {"py": "python", "python3": "python", "c++": "cpp", "js": "javascript", "golang": "go", "rs": "rust"}
_ID_KEYS = ("task_id", "problem_id", "id")
# The solutions of APPS's function problems were written for a site that imports these.
_APPS_PRELUDE = "from typing import *; import bisect, collections, functools, heapq, itertools, math, re, string\n"
_APPS_TESTS = """import json, re
def given(value):
    has_numbers = type(value) is dict and all(re.fullmatch("0|-?[1-9][0-9]{{0,17}}", key) for key in value)
    return {{int(key): value[key] for key in value}} if has_numbers else value
def plain(value):
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if isinstance(value, dict):
        return {{key if isinstance(key, str) else json.dumps(plain(key)): plain(value[key]) for key in value}}
    return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value
def near(got, expected):
    if type(got) is list and type(expected) is list:
        return len(got) == len(expected) and all(near(*pair) for pair in zip(got, expected))
    if type(got) is dict and type(expected) is dict:
        return got.keys() == expected.keys() and all(near(got[key], expected[key]) for key in got)
    if type(got) is float and type(expected) is float and abs(expected) != float("inf"):
        return abs(got - expected) <= 1e-6 * max(1, abs(expected))
    return got == expected
def function():
    try:
        return Solution().{name}
    except (NameError, AttributeError):
        return __solution__({name!r})
for number, (arguments, expected) in enumerate(json.loads({cases!r}), 1):
    got = plain(function()(*map(given, arguments)))
    same = near(got, expected) or near([got], expected)
    assert same, f"case {{number}}: expected {{expected!r:.80}}, got {{got!r:.80}}"
"""


class Task(Struct, frozen=True, kw_only=True):
    """It has either `tests`, or a `problem` for a program that reads stdin."""

    language: str
    allowance: Allowance
    prompt: str = ""  # a completion goes on from here
    prelude: str = ""  # goes before any solution
    tests: str = ""
    given: str = ""  # Python that the tests trust: the prompt's imports and helpers
    under_test: tuple[str, ...] = ()
    imports: dict[str, str] = {}  # the tests', which the solution would see too in one process
    problem: Problem | None = None


class _Fields(Struct, kw_only=True):
    language: str | None = None
    prompt: str | None = None
    declaration: str | None = None
    test: str | None = None
    entry_point: str | None = None
    test_list: list[str] | None = None
    test_setup_code: str | None = None
    test_imports: list[str] | None = None
    code: str | None = None
    inputs: list[Any] | None = None
    outputs: list[Any] | None = None
    fn_name: str | None = None


def id_of(record: Mapping[str, Any]) -> str | int:
    found = next((record[key] for key in _ID_KEYS if key in record), None)
    if isinstance(found, float) and found.is_integer():
        return int(found)
    if isinstance(found, str) or type(found) is int:
        return found
    raise InvalidRequest(f"task_id must be a string or a whole number. The keys here are {list(record)!r:.200}")


def task_of(record: Mapping[str, Any]) -> Task:
    try:
        nested = record.get("input_output") or {}
        record = {**record, **(json.loads(nested) if isinstance(nested, str) else nested)}
        fields = msgspec.convert(record, _Fields)
        limits = {name: record[name] for name in Allowance.__struct_fields__ if name in record}
        allowance = msgspec.convert(limits, Allowance, strict=False)
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidRequest(str(error).replace("`$.", "`")) from None
    prefix = str(record.get("task_id")).partition("/")[0].lower()
    language = (fields.language or (prefix if prefix in _PREFIXES else "python")).strip().lower()
    task = Task(language=_ALIASES.get(language, language), allowance=allowance)
    if fields.test_list:
        return _mbpp(task, fields)
    if fields.test and fields.test.strip():
        return _humaneval(task, fields)
    if fields.inputs and fields.outputs:
        return _apps(task, fields.inputs, fields.outputs, fields.fn_name)
    raise InvalidRequest("a problem needs tests: `test`, or `test_list`, or `inputs` and `outputs`")


def _humaneval(task: Task, fields: _Fields) -> Task:
    prompt, tests, entry = fields.prompt or "", fields.test or "", (fields.entry_point or "").strip()
    if task.language not in _PREFIXES:
        raise InvalidRequest(f"`test` works for Python, C++, Java, JavaScript, Go and Rust, not {task.language!r:.50}")
    if task.language != "python":
        declaration = fields.declaration if task.language == "rust" else None  # elsewhere the prompt has it
        if declaration and declaration.strip().splitlines()[-1] not in prompt:
            prompt += declaration
        return msgspec.structs.replace(task, prompt=prompt, tests=tests)
    if called := re.search(r"(?m)^check\((\w*)", tests):
        entry = entry or called[1]
    elif re.search(r"(?m)^def check\(", tests) and entry:
        tests += f"\ncheck({entry})\n"
    if not python_source.runs_anything(tests):
        raise InvalidRequest("`test` only defines things, so all would pass. Give `entry_point` and define check()")
    return _python(task, tests, prompt, [entry] if entry.isidentifier() and entry != "Solution" else [], prompt)


def _mbpp(task: Task, fields: _Fields) -> Task:
    setup, checks = "\n".join([*(fields.test_imports or ()), fields.test_setup_code or ""]), fields.test_list or ()
    under_test = python_source.names_under_test("\n".join([setup, *checks]), fields.code)
    if classes := python_source.classes_of(setup):
        setup += f"\n__share__({', '.join(f'{name}={name}' for name in dict.fromkeys(classes))})"
    tests = "\n".join([setup, *checks])
    return _python(task, tests, "", under_test, python_source.imports_of(fields.code or ""))


def _python(task: Task, tests: str, prompt: str, under_test: list[str], trusted: str) -> Task:
    given = python_source.given_to(tests, trusted, under_test)
    task = msgspec.structs.replace(task, prompt=prompt, tests=tests, given=given, under_test=tuple(under_test))
    return msgspec.structs.replace(task, imports=python_source.imports_by_name(tests))


def _apps(task: Task, inputs: list[Any], outputs: list[Any], name: str | None) -> Task:
    if len(inputs) != len(outputs):
        raise InvalidRequest(f"there are {len(inputs)} inputs but {len(outputs)} outputs")
    if not name:
        cases = [Case(_text(given), _text(answer)) for given, answer in zip(inputs, outputs, strict=True)]
        return msgspec.structs.replace(task, problem=Problem(cases=cases))
    if not name.isidentifier() or task.language != "python":
        raise InvalidRequest(f"fn_name must name a function in Python, and {name!r:.50} in {task.language} does not")
    calls = [_call(given, answer) for given, answer in zip(inputs, outputs, strict=True)]
    tests = _APPS_TESTS.format(name=name, cases=json.dumps(calls))
    return msgspec.structs.replace(task, prelude=_APPS_PRELUDE, tests=tests)


def _text(value: Any) -> bytes:
    text = "\n".join(map(str, value)) + "\n" if isinstance(value, list) else str(value)
    return text.encode(errors="replace")


def _call(given: Any, answer: Any) -> tuple[list[Any], Any]:
    """The arguments are a list, or text with one of them in JSON on each line."""
    if isinstance(given, list):
        return given, answer
    try:
        return [json.loads(line) for line in given.strip().split("\n")], json.loads(answer)
    except (ValueError, TypeError, AttributeError):
        raise InvalidRequest(f"with fn_name, each input must be a list of arguments, not {given!r:.50}") from None
