"""The CPU that each serial process spends on a run, and the rate at which that would fill its one core."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import psutil

from bench import inputs
from bench.burst import CORES, burst
from bench.deployments import Deployed
from bench.programs import SMALL
from bench.table import Table, surviving
from bench.ways.rig import Rig
from bench.work import Way
from tests import footprint

_COLUMNS = ("", "copies", "CPU a run, ms", "the busiest copy's share, %", "ceiling, runs/s")
_THREADS = "server: its audit writer and other threads"

# A part's name and which copy of it, then a process and whether its main thread (True), its others or all (None) count.
_Part = tuple[str, int, psutil.Process, bool | None]


def run(quick: bool) -> Iterator[Table]:
    with Rig() as rig:
        yield _measure("the library's `map`", rig.library(by_map=True), {}, quick)
    for title, settings in (
        ("`serve`, on SQLite", {}),
        ("`serve --workers 2`, on SQLite", {"workers": 2}),
        ("`serve --workers 2`, on PostgreSQL and Redis", {"workers": 2, "on_postgres": True}),
    ):
        yield from surviving(title, _serving(title, settings, quick))


def _serving(title: str, settings: dict[str, int], quick: bool) -> Iterator[Table]:
    with Deployed(**settings) as rig:
        daemons = {name: psutil.Process(daemon.process.pid) for name, daemon in rig.daemons.items()}
        yield _measure(title, rig.http(), daemons, quick)


def _measure(title: str, way: Way, daemons: dict[str, psutil.Process], quick: bool) -> Table:
    def look() -> None:
        """Templates are replaced as it goes, so the last reading of each thread is kept."""
        for name, copy, process, main in parts:
            for each in footprint.templates(process) if name == "template" else [process]:
                for thread, cpu_ns in _cpu_ns(each).items():
                    if main is None or main == (thread == each.pid):
                        spent_ns[name][copy][thread] = cpu_ns

    def totals() -> dict[str, list[int]]:
        look()
        spent_ns["caller"][0][0] = time.process_time_ns() - time.thread_time_ns()  # this thread only watches
        return {name: [sum(each.values()) for each in copies.values()] for name, copies in spent_ns.items()}

    works, callers = inputs.fixed(SMALL), 8 * CORES
    way.time_ms(works())
    burst(way, works, 0.5 if quick else 1, callers)
    parts, spent_ns = list(_parts(way, daemons)), defaultdict(lambda: defaultdict(dict))
    before, done = totals(), burst(way, works, 0.5 if quick else 4, callers, look, look_s=0.25)
    rows = []
    for name, after in totals().items():
        each_ms = [(new - old) / 1e6 / done.runs for old, new in zip(before[name], after, strict=True)]
        serial = name != _THREADS  # they share the server's interpreter lock, and are counted in it
        rows.append(
            (
                name,
                len(each_ms),
                sum(each_ms),
                100 * max(each_ms) / sum(each_ms),
                1000 / max(each_ms) if serial else None,
            )
        )
    rows.append(("the whole machine", None, done.cpu_s * 1000 / done.runs, None, None))
    return Table(f"Serial parts of {title}, at {done.rate:,.0f} runs/s", _COLUMNS, rows)


def _parts(way: Way, daemons: dict[str, psutil.Process]) -> Iterator[_Part]:
    """A database's processes are counted as one, which understates its ceiling."""
    [top] = way.owners()
    supervisors = [each for each in footprint.family(top) if footprint.cgroups_of(each.pid)]
    for copy, supervisor in enumerate(supervisors):
        if supervisor != top:
            yield "server", copy, supervisor.parent(), None
            yield _THREADS, copy, supervisor.parent(), False
        yield "supervisor", copy, supervisor, None
        yield "template", copy, supervisor, None
    for name, daemon in daemons.items():
        yield from ((name, 0, process, None) for process in footprint.family(daemon))


def _cpu_ns(process: psutil.Process) -> dict[int, int]:
    found = {}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in Path(f"/proc/{process.pid}/task").iterdir():
            found[int(thread.name)] = int((thread / "schedstat").read_text().split()[0])
    return found
