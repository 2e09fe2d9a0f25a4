"""The same request gives the same result."""

from stockade.doctor.suite.case import case
from stockade.doctor.suite.differences import READ_ONLY_WORKSPACE, WASI_ONLY
from stockade.doctor.suite.subject import Subject
from stockade.model.result import File

_BOTH = ("python", "c")
_GIVEN = {
    "stdin": "first 3000000000\r\n",
    "args": ["--", "b=é"],
    "env": {"SEED": "1=2"},
    "files": {"in/data.txt": "data"},
}
_HEADERS = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib"))


def _either(s: Subject, python: str, c_main: str) -> str:
    return python if s.language == "python" else f"{_HEADERS}int main(int argc, char **argv) {{ {c_main} }}"


@case(languages=_BOTH)
def stdin_arguments_variables_and_files_go_in(s: Subject) -> None:
    python = """
import os, sys
word, number = input().split()
print(word, int(number) ** 2, *sys.argv[1:], os.environ["SEED"], open("in/data.txt").read())
"""
    c = """char word[9], data[9]; long long n;
scanf("%8s %lld", word, &n); fscanf(fopen("in/data.txt", "r"), "%8s", data);
printf("%s %lld %s %s %s %s", word, n * n, argv[1], argv[2], getenv("SEED"), data);"""
    s.expect(s.output(_either(s, python, c), _GIVEN) == "first 9000000000000000000 -- b=é 1=2 data")


@case(languages=_BOTH, unless=[READ_ONLY_WORKSPACE])
def a_file_comes_out_even_if_it_was_not_closed(s: Subject) -> None:
    code = _either(s, "f = open('out.txt', 'w')\nf.write('kept')", 'fputs("kept", fopen("out.txt", "w"));')
    s.expect(s.run(code, {"collect": ["*.txt"]}).files == [File("out.txt", "text/plain", b"kept")])


@case(languages=_BOTH)
def exit_code_137_is_the_programs_own(s: Subject) -> None:
    result = s.run(_either(s, "print('a', end='')\nexit(137)", 'printf("a"); return 137;'))
    s.expect((result.status, result.exit_code, result.signal, result.stdout) == ("RUNTIME_ERROR", 137, None, "a"))


@case(languages=["c"])
def a_syntax_error_is_a_compile_error(s: Subject) -> None:
    result = s.run("int main( {")
    s.expect(result.status == "COMPILE_ERROR", result.compile and "main.c:1" in result.compile.stderr)


@case()
def every_byte_passes_both_ways(s: Subject) -> None:
    data = bytes(range(256)) * 1000
    result = s.run("import sys\nsys.stdout.buffer.write(sys.stdin.buffer.read())", {"stdin": data})
    s.expect(result.ok, result.stdout_bytes == data)


@case()
def a_script_saved_on_windows_runs_as_main_and_ends_with_its_traceback(s: Subject) -> None:
    code = "\ufeffimport atexit, os\r\natexit.register(print, 'é'.upper())\r\nprint(__name__, os.getcwd())\r\n1 / 0\r\n"
    result = s.run(code)
    s.expect((result.status, result.exit_code, result.stdout) == ("RUNTIME_ERROR", 1, "__main__ /workspace\nÉ\n"))
    s.expect(
        result.stderr.startswith('Traceback (most recent call last):\n  File "/workspace/main.py", line 4'),
        result.stderr.endswith("ZeroDivisionError: division by zero\n"),
    )


@case(unless=[WASI_ONLY])
def abort_works_as_it_does_outside(s: Subject) -> None:
    result = s.run("import os\nos.abort()")
    s.expect((result.status, result.signal, result.exit_code) == ("RUNTIME_ERROR", "SIGABRT", None))
