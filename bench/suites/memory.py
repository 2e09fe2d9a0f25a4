"""The idle service's memory, with its templates and waiting jails."""

import time
from collections.abc import Iterator

import psutil

from bench.http_load import sustain
from bench.programs import PROGRAMS
from bench.table import Table
from tests.footprint import family, pss_bytes
from tests.serving import running_server

_SETTLE_S = 16  # long enough for the pool to shrink after a burst


def run(quick: bool) -> Iterator[Table]:
    with running_server() as server:

        def row(when: str, after_s: float) -> tuple[str, int, float]:
            time.sleep(after_s)
            processes = family(psutil.Process(server.process.pid))
            return when, len(processes), pss_bytes(processes) / 1e6

        rows = [row("just started", 1)]
        for program in PROGRAMS[:1] if quick else PROGRAMS:
            sustain(server.url, program, connections=16, seconds=1)
        rows += [row("a second after a burst", 1), *([] if quick else [row("idle again", _SETTLE_S)])]
    yield Table("Memory of the service", ("", "processes", "PSS, MB"), rows)
