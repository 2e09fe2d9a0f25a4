"""The compiler is jailed too, and its work is done once."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import stockade
from stockade.model.limits import MIB


def fresh_c(body='puts("hello");'):
    return f"#include <stdio.h>\n#include <string.h>\n// {uuid.uuid4()}\nint main(void) {{ {body} }}"


@pytest.fixture(scope="module")
def tight_box():
    with stockade.Sandbox(limits={"compile": {"cpu_time_ms": 1500, "memory_bytes": 256 * MIB}}) as sandbox:
        yield sandbox


@pytest.mark.parametrize("language", ["c", "cpp", "java", "go", "rust"])
def test_a_compile_error_comes_with_the_compilers_words(box, language):
    result = box.run("this is ñot a program {", language)
    assert (result.status, result.exit_code, result.compile.status) == ("COMPILE_ERROR", None, "COMPILE_ERROR")
    assert "main." in result.compile.stderr.lower()


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ('#include "/dev/zero"', "The compiler needed more"),
        ("#include __FILE__\n#include __FILE__", "The compiler"),
        (
            "template<int A, int B> struct T { enum { v = T<A - 1, 2 * B>::v + T<A - 1, 2 * B + 1>::v }; };"
            "template<int B> struct T<0, B> { enum { v = 1 }; }; int main() { return T<26, 0>::v; }",
            "The compiler",
        ),
        ("char huge[70 << 20] = {1}; int main(int n, char **) { return huge[n]; }", "larger than"),
    ],
    ids=["endless file", "endless includes", "template bomb", "huge binary"],
)
def test_a_source_that_attacks_the_compiler_is_a_compile_error(tight_box, code, reason):
    result = tight_box.run(code, "cpp")
    assert (result.status, reason in result.reason) == ("COMPILE_ERROR", True), result.reason


def test_the_compiler_cannot_read_the_hosts_files(box, tmp_path):
    (tmp_path / "secret.h").write_text("swordfish")
    result = box.run(f'#include "{tmp_path}/secret.h"', "c")
    assert ("No such file" in result.compile.stderr, "swordfish" in result.compile.stderr) == (True, False)


def test_compiling_is_not_held_to_the_runs_limits(box):
    result = box.run(fresh_c(), "c", limits={"memory_bytes": 4 * MIB, "pids": 1, "disk_bytes": 8192})
    assert (result.stdout, result.compile.peak_memory_bytes > 4 * MIB) == ("hello\n", True)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("c", "int main(void) {}"),
        ("cpp", "int main() {}"),
        ("rust", "fn main() {}"),
        ("go", "package main\nfunc main() {}"),
    ],
)
def test_programs_are_linked_statically(box, language, code):
    [binary] = box.run(code, language, collect=[".build/main"]).files
    assert binary.content.startswith(b"\x7fELF")
    assert b"/ld-linux" not in binary.content[:4096]


def test_an_overflow_on_the_stack_is_caught(box):
    result = box.run(
        fresh_c("char small[4], line[99]; fgets(line, 99, stdin); puts(strcpy(small, line));"), "c", stdin="x" * 50
    )
    assert (result.signal, "buffer overflow detected" in result.stderr) == ("SIGABRT", True)


def test_a_program_is_compiled_once_but_run_every_time(box):
    program = box.compile(fresh_c('printf("%c %p", getchar(), (void *)&(int){0});'), "c")
    assert (program.ok, program.result.compile.cached, program.result.exit_code) == (True, False, None)
    results = [*program.map("abc"), program.run("d", files={"data.txt": "not the compiler's business"})]
    assert [(result.stdout[0], result.compile.cached) for result in results] == [(letter, True) for letter in "abcd"]


def test_simultaneous_requests_compile_once_even_from_two_sandboxes(box, cold_box):
    code = fresh_c()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda sandbox: sandbox.run(code, "c"), [box, cold_box] * 4))
    assert [result.stdout for result in results] == ["hello\n"] * 8
    assert sorted(result.compile.cached for result in results) == [False] + [True] * 7


@pytest.mark.parametrize("change", [{"tenant_id": "other"}, {"policy": "strict"}, {"files": {"a.h": ""}}])
def test_the_cache_keeps_tenants_policies_and_sources_apart(box, change):
    code = fresh_c()
    assert [box.run(code, "c", **options).compile.cached for options in ({}, change, change)] == [False, False, True]


@pytest.mark.parametrize("damage", [lambda data: data[:1000], lambda data: data[:9000] + bytes(4096) + data[13096:]])
def test_the_cache_outlives_a_sandbox_and_a_damaged_entry_is_a_miss(tmp_path, damage):
    def cached():
        with stockade.Sandbox(data_dir=tmp_path) as sandbox:
            result = sandbox.run(code, "c")
        assert result.stdout == "hello\n"
        return result.compile.cached

    code = fresh_c()
    assert [cached(), cached()] == [False, True]
    [entry] = (tmp_path / "cache/compiled").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [cached(), cached()] == [False, True]


def test_the_cache_stays_within_its_size(tmp_path):
    with stockade.Sandbox(data_dir=tmp_path, compile_cache_bytes=3 * MIB) as sandbox:
        assert all(result.ok for result in sandbox.map([fresh_c() for _ in range(8)], language="c"))
    assert 0 < sum(entry.stat().st_size for entry in (tmp_path / "cache/compiled").iterdir()) <= 3 * MIB


def test_the_precompiled_header_is_used_and_cannot_be_changed(box):
    code = """#include <bits/stdc++.h>
int main() { const char *path = "/.stockade/prepared/bits/stdc++.h.gch";
std::cout << std::ifstream(path).good() << std::ofstream(path, std::ios::app).good(); }"""
    assert box.run(code, "cpp").stdout == "10"
    # An error names the file that the header was first included from, and the precompiled one was made from all.h.
    clash = "#include <bits/stdc++.h>\nnamespace std { int vector; }"
    used, bypassed = (box.run(start + clash, "cpp").compile.stderr for start in ("", "int first;\n"))
    assert ("from all.h" in used, "from main.cpp" in used) == (True, False), used
    assert ("from all.h" in bypassed, "from main.cpp" in bypassed) == (False, True), bypassed


@pytest.mark.parametrize(
    ("language", "code", "status"),
    [
        ("go", "package solution\nfunc F() {}", "COMPILE_ERROR"),
        ("rust", '#![crate_type = "lib"]\npub fn f() {}', "COMPILE_ERROR"),
        ("c", 'const char loader[] __attribute__((section(".interp"))) = "/none"; int main(void) {}', "RUNTIME_ERROR"),
    ],
)
@pytest.mark.parametrize("policy", ["default", "strict"])
def test_what_compiles_to_no_working_program_is_not_our_fault(box, language, code, status, policy):
    assert box.run(code, language, policy=policy).status == status


def test_an_error_under_a_tight_compile_limit_is_not_kept_once_the_limit_is_raised(box):
    code = fresh_c()
    with stockade.Sandbox(limits={"compile": {"disk_bytes": 100_000}}) as cramped:
        assert cramped.run(code, "c").status == "COMPILE_ERROR"
    assert box.run(code, "c").stdout == "hello\n"


def test_compile_args_reach_the_compilers_that_take_them(box):
    code = fresh_c("return N;")
    assert [box.run(code, "c", compile_args=[f"-DN={n}"]).exit_code for n in (3, 4)] == [3, 4]
    for language, policy in (("python", "default"), ("c", "strict")):
        with pytest.raises(stockade.InvalidRequest, match="no compile_args"):
            box.run(code, language, compile_args=["-DN=3"], policy=policy)


GO_EMBEDS = """package main
import (_ "embed"; "fmt")
//go:embed in/n.txt
var n string
func main() { fmt.Print(n) }"""
C_INCLUDES = '#include <stdio.h>\nint main(void) { printf("%d",\n#include "in/n.txt"\n); }'


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("go", GO_EMBEDS),
        ("rust", 'fn main() { print!("{}", include_str!("in/n.txt")); }'),
        ("c", C_INCLUDES),
        ("cpp", C_INCLUDES),
    ],
    ids=["go", "rust", "c", "cpp"],
)
def test_a_source_can_embed_a_data_file_and_is_built_again_when_that_changes(box, language, code):
    results = box.map([{"code": code, "files": {"in/n.txt": n}} for n in "45"], language=language)
    assert [result.stdout for result in results] == ["4", "5"], results[0].compile


def test_embedding_does_not_let_assembly_past_the_strict_policy(box):
    files = {"in/n.txt": "", "go.mod": "module a\ngo 1.16", "a.s": "\n"}
    assert "no_inline_assembly" in box.run(GO_EMBEDS, "go", files=files, policy="strict").reason


def test_large_sources_are_told_apart_by_their_last_byte(box):
    start = fresh_c("return N;").replace("int main", f"//{'x' * MIB}\nextern int N;\nint main")
    results = [box.run(f"{start} int N = {n};", "c") for n in (3, 4, 4)]
    assert [(result.exit_code, result.compile.cached) for result in results] == [(3, False), (4, False), (4, True)]
