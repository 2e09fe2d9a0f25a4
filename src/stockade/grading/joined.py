"""Solution and tests as one program, which must print a fresh token once the tests have run to their end.

That stops an early exit and output forged blindly. It does not stop a solution that finds the token in its own program.
A `main` of the solution's, which a model adds as an example, is renamed.
"""

import os
import re
from collections.abc import Callable

from msgspec.structs import replace

from stockade.grading.grades import Grade, Mark, failure_of, mark
from stockade.grading.plans import Plan, run
from stockade.model.errors import InvalidRequest
from stockade.model.request import Content, Request
from stockade.model.result import Status

_Joined = tuple[str, dict[str, Content]]

# HumanEval-X's own harness supplies these.
_CPP_HEADERS = ("stdlib.h", "stdio.h", "math.h", "algorithm", "vector", "string", "climits", "cstring", "iostream")
# Comments, raw strings, strings and characters, where a brace means nothing. A number may have ' between its digits.
_CPP_TEXT = re.compile(
    r"""//[^\n]*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:[^"\\]|\\.)*+"|\b\d[\w']*|'(?:[^'\\]|\\.)*+'""", re.DOTALL
)
_GO_PACKAGES = ("fmt", "math", "math/rand", "regexp", "sort", "strconv", "strings", "time", "crypto/md5", "unicode")
_GO_CHECKS = """
type stockadeChecks struct{}
var assert stockadeChecks
func (checks stockadeChecks) New(*testing.T) stockadeChecks { return checks }
func (checks stockadeChecks) Equal(a, b interface{}, _ ...interface{}) { checks.True(reflect.DeepEqual(a, b)) }
func (checks stockadeChecks) NotEqual(a, b interface{}, _ ...interface{}) { checks.False(reflect.DeepEqual(a, b)) }
func (checks stockadeChecks) False(ok bool, _ ...interface{}) { checks.True(!ok) }
func (stockadeChecks) True(ok bool, _ ...interface{}) { if !ok { panic("assertion failed") } }
"""


def run_tests(language: str, tests: str, code: str, base: Request) -> Plan[Mark]:
    token = os.urandom(16).hex()
    program, files = _JOINERS[language](code, tests, token)
    result = yield from run(replace(base, code=program.encode(errors="replace"), files=files))
    if result.status is Status.COMPILE_ERROR and result.compile:
        said = result.compile.stderr + result.compile.stdout
        first = next((line for line in said.splitlines() if "error" in line.lower()), said.strip())
        return mark(result, Grade.COMPILE_ERROR, f"{result.reason} {first[:300]}".strip())
    if result.status is Status.RUNTIME_ERROR:
        lines = result.stderr_bytes[-65_536:].decode(errors="replace").splitlines()
        if failed := [line.strip() for line in lines if re.search(r"AssertionError|[Aa]ssertion .*failed", line)]:
            return mark(result, Grade.WRONG_ANSWER, failed[-1][:300])
    if not result.ok:
        return failure_of(result)
    if result.stdout_truncated:
        return mark(result, Grade.OUTPUT_LIMIT_EXCEEDED, "The program printed more than its limit of output.")
    if token.encode() not in result.stdout_bytes:
        return mark(result, Grade.RUNTIME_ERROR, "The program ended before its tests did.")
    return mark(result, Grade.ACCEPTED)


def check_tests(language: str, tests: str) -> None:
    _JOINERS[language]("", tests, "")


def _python(code: str, tests: str, token: str) -> _Joined:
    ours = "def __solution__(name): return globals()[name]\ndef __share__(**classes): pass"
    return f"{code}\n{ours}\n{tests}\nprint('{token}')\n", {}


def _cpp(code: str, tests: str, token: str) -> _Joined:
    """The body of `main` becomes a lambda. A destructor would be no proof, since `pthread_exit` runs those too."""
    start, end = _body_of_main(tests)
    body = f"int stockade_status = [&]() -> int {{ {tests[start:end]} return 0; }}();"
    tests = f'{tests[:start]} {body} __builtin_puts("{token}"); return stockade_status; {tests[end:]}'
    headers = "".join(f"#include <{header}>\n" for header in _CPP_HEADERS)
    # No macro of the solution's may change what a word of the tests means.
    macros = set(re.findall(r"#\s*define\s+(\w+)", code)) & set(re.findall(r"\w+", tests))
    undone = "".join(f"#undef {name}\n" for name in sorted(macros | {"NDEBUG", "main"}))
    return f"{headers}#define main stockade_example\n{code}\n\n{undone}#include <assert.h>\n{tests}", {}


def _body_of_main(tests: str) -> tuple[int, int]:
    bare = _CPP_TEXT.sub(lambda text: " " * len(text[0]), tests)
    if main := re.search(r"\bint\s+main\s*\([^)]*\)\s*\{", bare):
        depth = 1
        for brace in re.compile("[{}]").finditer(bare, main.end()):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                return main.end(), brace.start()
    raise InvalidRequest("the tests have no int main(), or it has no end")


def _java(code: str, tests: str, token: str) -> _Joined:
    main = (
        "public static void main(String[] args) throws Throwable "
        f'{{ stockadeTests(args); java.lang.System.out.println("{token}"); }} static void stockadeTests('
    )
    code = re.sub(r"(?m)^(?:public )?class Main\b", "class StockadeExample", code)
    code = re.sub(r"(?m)^public (?=(?:final )?class )", "", code)  # only the file's own class may be public
    return code + "\n" + _replaced(r"public\s+static\s+void\s+main\s*\(", main, tests, "main method"), {}


def _javascript(code: str, tests: str, token: str) -> _Joined:
    """`console.assert` only prints. The tests get one that throws, under a name that the solution cannot know."""
    name = f"console_{os.urandom(8).hex()}"
    strict = "Object.freeze({ ...console, assert(ok) { if (!ok) throw new Error('Assertion ' + 'failed'); } })"
    # A few of HumanEval-X's tasks define their test and forget to call it.
    uncalled = [test for test in re.findall(r"(?m)^const (test\w+) =", tests) if f"{test}(" not in tests]
    proof = "".join(f"{test}(); " for test in uncalled) + f"{name}.log('{token}');"
    return f"const {name} = {strict};\n{code}\n;{{ const console = {name};\n{tests}\n;{proof} }}\n", {}


def _go(code: str, tests: str, token: str) -> _Joined:
    names = re.findall(r"func (Test\w*)\(", _replaced(r"func Test", "func Test", tests, "func Test"))
    calls = "".join(f"{name}(t); " for name in names)
    main = f'func main() {{ t := &testing.T{{}}; {calls}if !t.Failed() {{ fmt.Println("{token}") }} }}\n'
    checks = _go_file(f'import ("reflect"; "testing")\n{tests}\n{_GO_CHECKS}{main}')
    code = re.sub(r"(?m)^package \w+", "", code).replace("\nfunc main()", "\nfunc _()")
    return _go_file(code), {"checks.go": checks}


def _go_file(source: str) -> str:
    bare = re.sub(r'//[^\n]*|"(?:[^"\\\n]|\\.)*+"', "", source)
    used = [name for name in _GO_PACKAGES if re.search(rf"(?<![\w.]){name.rpartition('/')[2]}\.[A-Z]", bare)]
    return "package main\n" + "".join(f'import "{name}"\n' for name in used if f'"{name}"' not in source) + source


def _rust(code: str, tests: str, token: str) -> _Joined:
    module = re.search(r"\bmod\s+(\w+)", tests)
    names = re.findall(r"#\[test\]\s*fn\s+(\w+)", tests)
    tests = _replaced(r"#\[test\]\s*fn", "pub fn", tests, "#[test]").replace("#[cfg(test)]", "")
    tests = re.sub(r"\b(assert|assert_eq|assert_ne)!", r"::std::\g<0>", tests)  # not the solution's own macros
    calls = "".join(f"{module[1]}::{name}(); " if module else f"{name}(); " for name in names)
    # Every prompt of HumanEval-X imports three crates, which few tasks use.
    code = re.sub(r"(?m)^use (rand|regex|md5)\b.*|\bfn main\(\)\s*\{\s*\}", "", code)
    code = re.sub(r"(?m)^fn main\(", "fn stockade_example(", code)
    return f'#![allow(warnings)]\n{code}\n{tests}\nfn main() {{ {calls}::std::println!("{token}"); }}\n', {}


def _replaced(pattern: str, replacement: str, tests: str, what: str) -> str:
    tests, count = re.subn(pattern, replacement, tests)
    if not count:
        raise InvalidRequest(f"the tests have no {what}")
    return tests


_JOINERS: dict[str, Callable[[str, str, str], _Joined]] = {
    "python": _python,
    "cpp": _cpp,
    "java": _java,
    "javascript": _javascript,
    "go": _go,
    "rust": _rust,
}
