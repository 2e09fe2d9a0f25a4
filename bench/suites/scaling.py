"""Ten times the input, output, files or cases, against the time and the memory that they take."""

import contextlib
import os
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from bench import inputs
from bench.table import Table
from bench.ways import grading
from bench.ways.rig import Rig
from bench.work import Way, Work
from stockade.model.limits import KIB
from tests.footprint import family

_COLUMNS = (
    "",
    "ms",
    "ten times as much, ms",
    "times",
    "memory gained, MB",
    "ten times as much, MB",
    "times, of all memory",
)


def _input(size: int) -> Work:
    return Work("bash", "wc -c", f"{size * KIB}\n", inputs.text(size * KIB), preset="benchmark")


def _output(size: int) -> Work:
    line = inputs.text(KIB)[1:]
    return Work("bash", f"yes {line} | head -n {size}", f"{line}\n" * size, preset="benchmark")


# What grows, its smaller size, and the work of a given size.
_KINDS: list[tuple[str, int, Callable[[int], Work]]] = [
    ("KiB of input", 6 * KIB, _input),
    ("KiB of output", KIB, _output),
    ("KiB of one file, in and out", 2 * KIB, lambda size: inputs.copying(1, size * KIB)()),
    ("files, in and out", 99, lambda count: inputs.copying(count, KIB)()),
    ("cases", 50, lambda count: inputs.judging("c", count)()),
]


def run(quick: bool) -> Iterator[Table]:
    for what, size, work_of in _KINDS:
        size = size // 20 if quick else size
        works, rows, raw = (work_of(size), work_of(10 * size)), [], {}
        with Rig() as rig:
            for name, way in (grading.judges(rig) if works[0].cases else rig.ways()).items():
                way.time_ms(work_of(1))
                # Memory comes first, while no heap has been left large.
                (small_before, small_peak), (large_before, large_peak) = (_memory_bytes(way, work) for work in works)
                raw[name] = times = [[way.time_ms(work) for work in works] for _ in range(1 if quick else 3)]
                small_ms, large_ms = map(statistics.median, zip(*times, strict=True))
                gained = (small_peak - small_before) / 1e6, (large_peak - large_before) / 1e6
                rows.append((name, small_ms, large_ms, large_ms / small_ms, *gained, large_peak / small_peak))
        yield Table(f"From {size:,} to {10 * size:,} {what}", _COLUMNS, rows, raw=raw)


def _memory_bytes(way: Way, work: Work) -> tuple[int, int]:
    """What the way's processes outside the jails hold before a call, and their peaks in it. The caller is left out."""
    way.prepare(work)
    own = psutil.Process()
    unrelated = set(family(own)) - {process for owner in way.owners() for process in family(owner)}

    def peaks() -> dict[int, int]:
        found = {}
        for process in set(family(own)) - unrelated:
            with contextlib.suppress(OSError, IndexError):  # it has gone
                if os.readlink(f"/proc/{process.pid}/ns/pid") == os.readlink("/proc/self/ns/pid"):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    found[process.pid] = int(status.partition("VmHWM:")[2].split()[0]) * KIB
        return found

    for pid in peaks():
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # sets the peak back to what it holds now
    before, highest = sum(peaks().values()), {}
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(way.time_ms, work)
        while wait([call], 0.005).not_done:
            highest |= peaks()
        call.result()
    return before, sum((highest | peaks()).values())
