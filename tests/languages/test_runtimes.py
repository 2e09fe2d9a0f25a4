"""Runtimes take their size from the run's limits, and ordinary habits of each language work."""

import pytest

from stockade.model.limits import MIB

DEEP = {
    "c": """#include <stdio.h>
int down(int n) { volatile char pad[64]; pad[0] = 1; return n ? down(n - 1) + pad[0] : 0; }
int main(void) { printf("%d\\n", down(300000)); }""",
    "java": """class A { static int down(int n) { return n == 0 ? 0 : down(n - 1) + 1; }
public static void main(String[] a) { System.out.println(down(300000)); } }""",
    "javascript": "const down = n => n ? down(n - 1) + 1 : 0; console.log(down(300000))",
    "python": """import functools, sys
sys.setrecursionlimit(10**6)
@functools.cache
def down(n): return down(n - 1) + 1 if n else 0
print(down(100000) * 3)""",
    "rust": """fn down(n: u32) -> u32 { let pad = std::hint::black_box([1u8; 64]);
if n == 0 { 0 } else { down(n - 1) + std::hint::black_box(&pad)[0] as u32 } }
fn main() { println!("{}", down(300000)); }""",
}
CPUS = {
    "bash": "{ getconf _NPROCESSORS_ONLN; nproc; } | uniq",
    "javascript": "console.log(require('os').availableParallelism())",
    "rust": 'fn main() { println!("{}", std::thread::available_parallelism().unwrap()); }',
    "python": "import os; print(os.cpu_count())",
    "go": 'package main\nimport ("fmt"; "runtime")\nfunc main() { fmt.Println(runtime.GOMAXPROCS(0)) }',
    "java": "class A { public static void main(String[] a) "
    "{ System.out.println(Runtime.getRuntime().availableProcessors()); } }",
}
UTF_8 = {
    "java": """class A { public static void main(String[] a) {
System.out.println(new java.util.Scanner(System.in).nextLine().toUpperCase() + "ü".length() + a[0]); } }""",
    "r": 'cat(toupper(readLines(file("stdin"))), nchar("ü"), commandArgs(TRUE), "\\n", sep = "")',
    "bash": 'read -r word; letter=ü; echo "${word^^}${#letter}$1"',
}


@pytest.mark.parametrize("language", DEEP)
def test_the_stack_goes_as_deep_as_the_memory_allows(box, language):
    assert box.run(DEEP[language], language).stdout == "300000\n"


@pytest.mark.parametrize("cores", [0.5, 1.5])
@pytest.mark.parametrize("language", CPUS)
def test_a_runtime_sees_the_runs_cores(box, language, cores):
    assert box.run(CPUS[language], language, limits={"cpu_cores": cores}).stdout == f"{int(cores + 0.5)}\n"


@pytest.mark.parametrize("language", UTF_8)
def test_text_is_utf_8(box, language):
    assert box.run(UTF_8[language], language, stdin="crème\n", args=["ß"]).stdout == "CRÈME1ß\n"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("java", "class A { public static void main(String[] a) { System.out.println(new int[40_000_000].length); } }"),
        ("javascript", "console.log(Array.from({ length: 40 }, () => new Array(500_000).fill(0.5)).length * 1e6)"),
    ],
)
def test_the_heap_follows_the_memory_limit(box, language, code):
    assert box.run(code, language).status == "MEMORY_LIMIT_EXCEEDED"
    assert box.run(code, language, limits={"memory_bytes": 384 * MIB}).stdout == "40000000\n"


@pytest.mark.parametrize(
    ("language", "code", "error"),
    [
        ("java", "class A { public static void main(String[] a) { main(a); } }", "StackOverflowError"),
        ("javascript", "(function down() { down() })()", "RangeError"),
    ],
)
def test_endless_recursion_is_the_runtimes_own_error(box, language, code, error):
    result = box.run(code, language, preset="benchmark")
    assert (result.status, error in result.stderr) == ("RUNTIME_ERROR", True)


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("public class Outer { static class In { MAIN } }", "Outer$In"),
        ("class First { MAIN } public class Second { MAIN }", "Second"),
        ("class Helper { static void main(int n) {} } class Real { MAIN }", "Real"),
        ("package a.b; interface Größe { MAIN }", "a.b.Größe"),
        ('class Text { String s = "public class Wrong {"; } enum Real { ONE; MAIN }', "Real"),
    ],
)
def test_java_runs_the_class_that_has_main(box, code, name):
    main = """public static void main(String... a) {
        System.out.print(java.lang.invoke.MethodHandles.lookup().lookupClass().getName()); }"""
    assert box.run(code.replace("MAIN", main), "java").stdout == name


def test_java_without_main_is_a_compile_error(box):
    result = box.run("class A {}", "java")
    assert (result.status, "no class has a main method" in result.compile.stderr) == ("COMPILE_ERROR", True)


PROJECTS = {
    "c": (
        '#include <stdio.h>\n#include "lib/n.h"\nint main(void) { printf("%d", n()); }',
        {"lib/n.h": "int n(void);", "-n.c": "int n(void) { return 7; }"},
    ),
    "java": (
        "class A { public static void main(String[] a) { System.out.print(lib.N.VALUE); } }",
        {"lib/N.java": "package lib; public class N { public static int VALUE = 7; }"},
    ),
    "go": (
        'package main\nimport ("fmt"; "demo/lib")\nfunc main() { fmt.Print(lib.N + extra) }',
        {
            "go.mod": "module demo\ngo 1.19",
            "lib/n.go": "package lib\nconst N = 3",
            "x.go": "package main\nvar extra = 4",
        },
    ),
    "rust": ('mod n; fn main() { print!("{}", n::N); }', {"n.rs": "pub const N: u8 = 7;"}),
    "python": ("from lib.n import N; print(N, end='')", {"lib/n.py": "N = 7"}),
    "javascript": ("import n from './lib/n.mjs'; process.stdout.write(n)", {"lib/n.mjs": "export default '7'"}),
}


@pytest.mark.parametrize("language", PROJECTS)
def test_a_program_may_have_several_files(box, language):
    code, files = PROJECTS[language]
    result = box.run(code, language, files=files)
    assert result.stdout == "7", result


def test_garbage_does_not_cost_node_its_memory(box):
    code = """const kept = new Array(60)
for (let i = 0; i < 200; i++) kept[i % 60] = Array.from({ length: 20000 }, (_, j) => ({ j }))"""
    assert box.run(code, "javascript", limits={"wall_time_ms": 30_000}).status == "SUCCESS"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('new Thread(null, grab, "deep", 1 << 26).start();', "MEMORY_LIMIT_EXCEEDED"),
        ("try { grab.run(); } catch (OutOfMemoryError e) { e.printStackTrace(); }", "SUCCESS"),
    ],
)
def test_a_java_thread_that_dies_of_a_full_heap_is_no_success(box, body, status):
    grab = "Runnable grab = () -> System.out.println(new long[100_000_000].length);"
    result = box.run(f"class A {{ public static void main(String[] a) {{ {grab} {body} }} }}", "java")
    assert (result.status, result.exit_code) == (status, 0)


@pytest.mark.parametrize("policy", ["default", "strict"])
def test_a_uuid_from_the_clock_is_no_violation(box, policy):
    assert box.run("import uuid\nprint(uuid.uuid1().version, uuid.getnode() > 0)", policy=policy).stdout == "1 True\n"
