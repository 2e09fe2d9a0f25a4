"""Compiled languages, heavy packages and large inputs, against the same toolchain and flags with no sandbox."""

import os
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil

import stockade
from bench.programs import OUTPUT
from bench.table import Table
from bench.timing import interleave
from stockade.languages.catalog import Catalog
from stockade.languages.finder import find_tool
from stockade.languages.packages import manage
from stockade.model.limits import MIB
from stockade.settings import load_settings

_HARDENED = ["-O2", "-pipe", "-static", "-fstack-protector-strong", "-D_FORTIFY_SOURCE=2", "-pthread", "-o", "main"]
_BUILDS = {
    "c": ["gcc", *_HARDENED, "main.c", "-lm"],
    "cpp": ["gxx", "-std=gnu++20", *_HARDENED, "main.cpp"],
    "go": ["go", "build", "-ldflags=-s -w", "-o", "main", "main.go"],
    "rust": ["rustc", "-O", "--edition=2021", "-Ctarget-feature=+crt-static", "-Cstrip=debuginfo", "main.rs"],
    "java": ["javac", "Main.java"],
}
# MARK makes each one new, down to its machine code.
_SOURCES = {
    "c": '#include <stdio.h>\nint main(int n, char **a) { puts(n > 9 ? "MARK" : "45"); }',
    "cpp": """#include <bits/stdc++.h>
int main(int n, char **) { std::vector<int> v(10); std::iota(v.begin(), v.end(), 0); std::map<std::string, int> m;
m["MARK"] = std::accumulate(v.begin(), v.end(), 0); std::cout << m.begin()->second << '\\n'; }""",
    "go": 'package main\nimport ("fmt"; "os")\nfunc main() { fmt.Println(45 + len(os.Getenv("MARK"))) }',
    "rust": 'fn main() { println!("{}", 45 + std::env::var("MARK").map_or(0, |text| text.len())); }',
    "java": """import java.util.*;
public class Main { public static void main(String[] a) { Map<String, Integer> m = new HashMap<>();
m.put("MARK", 45); System.out.println(m.get("MARK")); } }""",
}
_COLUMNS = ("", "plain p50, ms", "Stockade p50, ms", "Stockade p99, ms", "times sooner")


def run(quick: bool) -> Iterator[Table]:
    manage("add", "python", ["numpy", "pandas"], load_settings())
    with stockade.Sandbox() as box, tempfile.TemporaryDirectory() as folder:
        rows = [_compare(*case, quick) for case in _cases(box, Path(folder))]
        yield Table("Compiled languages and heavy packages, through the library", _COLUMNS, rows)
    yield Table("Large inputs", ("", "MiB", "ms", "supervisor's peak above idle, in copies"), list(_large(quick)))


def _compare(title: str, plain: Callable[[], str], ours: Callable[[], str], rounds: int, quick: bool) -> tuple:
    found = interleave({"plain": plain, "ours": ours}, OUTPUT, 1 if quick else rounds)
    return title, found["plain"].p50_ms, *found["ours"], found["plain"].p50_ms / found["ours"].p50_ms


def _cases(box: stockade.Sandbox, folder: Path) -> Iterator[tuple]:
    def output(*argv: str) -> str:
        env = os.environ | {"CGO_ENABLED": "0", "GOCACHE": str(folder / "go-cache")}
        return subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True, check=True).stdout

    def build_and_run(language: str) -> str:
        manifest, (tool, *flags) = Catalog(None).find(language), _BUILDS[language]
        (folder / manifest.source).write_text(fresh(language))
        output(find_tool(tool, manifest, box.settings), *flags)
        return output(*([find_tool("java", manifest, box.settings), "Main"] if language == "java" else ["./main"]))

    def fresh(language: str) -> str:
        return _SOURCES[language].replace("MARK", uuid.uuid4().hex)

    def ours(language: str, code: str | None = None) -> str:
        return box.run(code or fresh(language), language).stdout

    for language in ("cpp", "java", "go", "rust", "c"):
        yield f"new {language}", partial(build_and_run, language), partial(ours, language), 10
    yield "compiled c", partial(output, "./main"), partial(ours, "c", _SOURCES["c"]), 200
    yield "repeated cpp", partial(build_and_run, "cpp"), partial(ours, "cpp", _SOURCES["cpp"]), 6
    heavy = "import numpy, pandas\nprint(pandas.Series(numpy.arange(10)).sum())"
    python = f"{box.settings.data_folder}/packages/python/bin/python"
    yield "`import numpy, pandas`", partial(output, python, "-c", heavy), partial(ours, "python", heavy), 15


def _large(quick: bool) -> Iterator[tuple]:
    for way, code in (("stdin", "wc -c"), ("file", "wc -c <data")):
        for size in (1, 2) if quick else (8, 64):
            data = os.urandom(size * MIB)
            given = {"stdin": data} if way == "stdin" else {"files": {"data": data}}
            with stockade.Sandbox() as box:
                run = partial(box.run, language="bash", limits={"disk_bytes": 80 * MIB, "cpu_cores": 1})
                run("true")
                [supervisor] = psutil.Process().children()
                idle, started = _peak_bytes(supervisor.pid), time.perf_counter()
                if int(run(code, **given).stdout) != len(data):
                    raise RuntimeError(f"the {way} did not arrive whole")
                yield (
                    way,
                    size,
                    (time.perf_counter() - started) * 1000,
                    (_peak_bytes(supervisor.pid) - idle) / len(data),
                )


def _peak_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
