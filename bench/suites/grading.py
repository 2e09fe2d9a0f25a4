"""Evaluating HumanEval against a plain process for each sample, the memory of a long evaluation, and judging C++."""

import gzip
import json
import os
import subprocess
import tempfile
import time
import venv
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import stockade
from bench.table import Table
from tests.needs import SHARED
from tests.serving import STOCKADE

_HUMANEVAL = SHARED / "humaneval" / "HumanEval.jsonl.gz"
_FLAT_MIB = 16  # at 100,000 samples, 170 bytes for each
_SUM = '// {}\n#include <cstdio>\nint main() {{ long a, b; scanf("%ld %ld", &a, &b); printf("%ld\\n", a + b); }}'


def run(quick: bool) -> Iterator[Table]:
    yield _judging(10 if quick else 100)
    with tempfile.TemporaryDirectory() as folder:
        if _HUMANEVAL.exists():
            yield _against_plain(Path(folder), 1 if quick else 10)
        yield _memory(Path(folder), (20, 200) if quick else (2_000, 100_000))


def _judging(count: int) -> Table:
    cases, rows = [(f"{n} 1\n", f"{n + 1}\n") for n in range(count)], []
    with stockade.Sandbox() as box:
        box.judge(_SUM.format("warm-up"), cases, "cpp")
        for attempt in range(3):
            started = time.perf_counter()
            judgement = box.judge(_SUM.format(attempt), cases, "cpp")
            total_ms = (time.perf_counter() - started) * 1000
            started = time.perf_counter()
            box.judge(_SUM.format(attempt), cases, "cpp")
            rows.append((judgement.passed, total_ms, (time.perf_counter() - started) * 1000 / count))
    failures = [f"judge passed {row[0]} of {count} cases" for row in rows if row[0] != count]
    columns = ("cases passed", "a new solution, ms", "once compiled, ms a case")
    return Table(f"Judging C++ on {count} cases", columns, rows, failures)


def _against_plain(folder: Path, copies: int) -> Table:
    problems = [json.loads(line) for line in gzip.decompress(_HUMANEVAL.read_bytes()).splitlines()] * copies
    samples = ({"task_id": each["task_id"], "completion": each["canonical_solution"]} for each in problems)
    seconds, passed, _ = _evaluate(_write(folder / "samples", samples), _HUMANEVAL)
    venv.create(folder / "bare", symlinks=True)  # installed packages would slow each start
    python = folder / "bare/bin/python"

    def plain(each: dict[str, str]) -> bool:
        program = f"{each['prompt']}{each['canonical_solution']}\n{each['test']}\ncheck({each['entry_point']})"
        return subprocess.run([python, "-c", program], capture_output=True).returncode == 0

    started = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        plain_passed = sum(pool.map(plain, problems))
    plain_s = time.perf_counter() - started
    rows = [("plain, no sandbox", plain_passed, plain_s, 1.0), ("`stockade eval`", passed, seconds, plain_s / seconds)]
    failures = [f"eval passed {passed} of {len(problems)} reference solutions"] if passed != len(problems) else []
    return Table(f"{len(problems):,} HumanEval samples", ("", "passed", "seconds", "times sooner"), rows, failures)


def _memory(folder: Path, counts: tuple[int, ...]) -> Table:
    """The cheapest samples that still take the usual way, through two jails. The first count fills every queue."""
    problems, rows = _write(folder / "problems", iter([{"task_id": 1, "test_list": ["assert f(1) == 2"]}])), []
    for count in counts:
        samples = ({"task_id": 1, "completion": f"def f(x): return x + 1  # {n}"} for n in range(count))
        seconds, passed, peak_bytes = _evaluate(_write(folder / "samples", samples), problems)
        rows.append((count, passed, seconds, peak_bytes / 2**20))
    failures = [f"eval passed {row[1]} of {row[0]} samples" for row in rows if row[0] != row[1]]
    if (growth := rows[-1][3] - rows[0][3]) > _FLAT_MIB:
        failures.append(f"eval took {growth:.0f} MiB more for {counts[-1]:,} samples than for {counts[0]:,}")
    columns = ("samples", "passed", "seconds", "peak of the command and its supervisor, MiB")
    return Table("Memory of `stockade eval`", columns, rows, failures)


def _write(path: Path, records: Iterator[dict[str, object]]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def _evaluate(samples: Path, problems: Path) -> tuple[float, int, int]:
    """Seconds, samples passed, and peak resident bytes."""
    out, peak_bytes, started = samples.with_name("results"), 0, time.perf_counter()
    command = [*STOCKADE, "eval", str(samples), "--problems", str(problems), "--out", str(out), "--restart"]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while True:
            try:
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in (process, *process.children())))
                process.wait(0.25)
                break
            except (psutil.TimeoutExpired, psutil.NoSuchProcess):
                if process.poll() is not None:
                    break
    seconds = time.perf_counter() - started
    with out.open() as lines:
        return seconds, sum(json.loads(line)["passed"] for line in lines), peak_bytes
