"""The strict policy names the rule that was broken, and a comment or a string never trips it."""

import pytest

import stockade


def c(body):
    return f"#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{ {body} }}"


def java(body):
    return f"class A {{ public static void main(String[] a) throws Exception {{ {body} }} }}"


def go(imports, body):
    return f"package main\nimport {imports}\nfunc main() {{ {body} }}"


BREACHES = [
    ("python", "import os", "python_modules"),
    ("python", "def f():\n    from subprocess import run as r", "python_modules"),
    ("python", "import os.path as p", "python_modules"),
    ("python", "import sys as s\ns.modules", "python_modules"),
    ("python", "from sys import *", "python_modules"),
    ("python", "eval('1')", "python_builtins"),
    ("python", "reader = open", "python_builtins"),
    ("python", "def f(open): pass\nopen('main.py')", "python_builtins"),
    ("python", "__import__('os')", "python_builtins"),
    ("python", "getattr(object, '__sub' + 'classes__')", "python_builtins"),
    ("python", "object.__subclasses__()", "python_attributes"),
    ("python", "import random\nrandom._os", "python_attributes"),
    ("c", c('__asm__("nop");'), "no_inline_assembly"),
    (
        "c",
        '#define GLUE(a, b) a##b\nint main(void) { GLUE(__as, m__) volatile("" ::: "memory"); }',
        "no_inline_assembly",
    ),
    ("c", "#ifndef __SSP_STRONG__\n#error\n#endif\n" + c('__asm__("nop");'), "no_inline_assembly"),
    ("cpp", 'asm(".globl anything");\nint main() {}', "no_inline_assembly"),
    ("c", c('return system("true");'), "no_exec"),
    ("rust", "fn main() { unsafe {} }", "no_unsafe_code"),
    ("rust", "#![allow(unsafe_code)]\nfn main() { unsafe {} }", "no_unsafe_code"),
    ("rust", 'fn main() { std::process::Command::new("/bin/true").status().unwrap(); }', "no_exec"),
    ("go", go('run "os/exec"', 'run.Command("true")'), "go_packages"),
    ("go", go("_ `unsafe`", ""), "go_packages"),
    ("java", java("System.out.println(new java.sql.Date(0));"), "java_modules"),
    ("java", java('new ProcessBuilder("/bin/true").start().waitFor();'), "no_exec"),
    ("javascript", "eval('1')", "no_code_from_strings"),
    ("javascript", "require('child_process').execSync('true')", "node_permission"),
    ("javascript", "require('fs').readFileSync('/etc/passwd')", "node_permission"),
    ("javascript", "try { eval('1') } catch {}", "no_code_from_strings"),
    ("javascript", "try { new (async () => {}).constructor('1') } catch {}", "no_code_from_strings"),
    ("javascript", "try { require('child_process').execSync('true') } catch {}", "node_permission"),
    ("javascript", "import fs from 'fs/promises'; await fs.readFile('/etc/passwd').catch(() => {})", "node_permission"),
    ("r", 'try(system("true"), silent = TRUE)', "no_exec"),
    ("bash", "/bin/true; echo", "no_exec"),
    ("r", 'system("true")', "no_exec"),
]
INNOCENT = [
    ("python", "# import os\nimport sys, re\nprint(re.compile('eval(1)') and sys.stdin.read(), end='')"),
    ("python", "def compile(vars): return vars\nprint(compile(open(0).read()), end=getattr('', 'text', ''))"),
    ("c", c('/* asm("nop") */ const char *s = "\\n#APP\\n__asm__(1)"; printf("ok%.0s", s + rand() % 2);')),
    ("cpp", '#include <bits/stdc++.h>\nint main() { std::string s = R"(\n__asm__("x"))"; std::cout << "ok"; }'),
    ("rust", '// unsafe {}\nfn main() { let s = r#""code":{"code":"unsafe_code""#; print!("ok"); }'),
    ("go", go('"fmt" // "os/exec"', '_ = "syscall"; fmt.Print("ok")')),
    ("java", java('String s = "import java.sql.*"; System.out.print("ok");')),
    ("javascript", "// eval('1')\nprocess.stdout.write(require('fs').readFileSync('/dev/stdin'))"),
    ("javascript", "const fs = require('fs'); fs.writeFileSync('a', 'ok'); fs.writeSync(1, fs.readFileSync('a'))"),
    ("javascript", "try { require('absent') } catch { process.stdout.write('ok') }"),
    ("javascript", "if ((() => {}).constructor === Function && eval instanceof Function) process.stdout.write('ok')"),
    ("javascript", "const e = new Error(); e.code = 'ok'; process.stdout.write(JSON.parse(JSON.stringify(e)).code)"),
    ("r", 'cores <- parallel::detectCores(); cat("ok")'),
    ("bash", "# /bin/true\nread -r word; printf %s $word"),
    ("r", '# system("true")\ncat(readLines(file("stdin"), warn = FALSE))'),
]


@pytest.mark.parametrize(("language", "code", "rule"), BREACHES)
def test_a_breach_names_its_rule_and_is_fine_by_default(box, language, code, rule):
    result = box.run(code, language, policy="strict")
    assert result.status == "SECURITY_VIOLATION", result
    assert ([(event.kind, event.name) for event in result.security_events], rule in result.reason) == (
        [("policy", rule)],
        True,
    )
    assert box.run(code, language).status == "SUCCESS"


@pytest.mark.parametrize(("language", "code"), INNOCENT)
def test_an_innocent_program_passes(box, language, code):
    result = box.run(code, language, policy="strict", stdin="ok")
    assert (result.status, result.stdout) == ("SUCCESS", "ok"), result


@pytest.mark.parametrize("sandbox", ["box", "cold_box"])
def test_python_that_gets_past_the_parser_still_cannot_exec(request, sandbox):
    code = "import operator, random\noperator.attrgetter('_os')(random).execv('/bin/true', ['true'])"
    assert request.getfixturevalue(sandbox).run(code, policy="strict").security_events[0].name == "no_exec"


def test_a_package_may_probe_for_code_generation(box):
    files = {"node_modules/probe.js": "try { Function('') } catch { console.log('ok') }"}
    assert box.run("require('probe')", "javascript", files=files, policy="strict").stdout == "ok\n"


def test_every_source_file_is_checked(box):
    assert box.run("import other", files={"other.py": "import os"}, policy="strict").status == "SECURITY_VIOLATION"


@pytest.mark.parametrize(
    ("language", "status"),
    [("python", "RUNTIME_ERROR"), *((name, "COMPILE_ERROR") for name in ("c", "java", "go", "rust"))],
)
def test_a_syntax_error_is_no_breach(box, language, status):
    assert box.run("this is not a program {", language, policy="strict").status == status


def test_a_panic_in_rust_aborts(box):
    assert box.run("fn main() { panic!() }", "rust", policy="strict").signal == "SIGABRT"


def test_an_operator_can_force_the_policy():
    with stockade.Sandbox(policy="strict") as forced:
        assert forced.run("import os", policy="default").status == "SECURITY_VIOLATION"


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_headers_in_the_include_folder_are_found_and_checked(box, language):
    code = '#include <a.h>\n#include "lib/b.h"\nint main(void) { A; return B; }'
    options = {"entry": "src/app", "files": {"include/a.h": '#define A __asm__("nop")', "lib/b.h": "#define B 7"}}
    assert box.run(code, language, **options).exit_code == 7
    assert box.run(code, language, policy="strict", **options).status == "SECURITY_VIOLATION"
