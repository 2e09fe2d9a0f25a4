"""The idle service's memory, with its templates and waiting jails."""

import time
from collections.abc import Iterator

from bench import inputs
from bench.burst import burst
from bench.programs import PROGRAMS
from bench.table import Table
from bench.ways.rig import Rig
from tests.footprint import family, pss_bytes

_SETTLE_S = 16  # long enough for the pool to shrink after a burst


def run(quick: bool) -> Iterator[Table]:
    with Rig() as rig:
        way = rig.http()
        [server] = way.owners()

        def row(when: str, after_s: float) -> tuple[str, int, float]:
            time.sleep(after_s)
            processes = family(server)
            return when, len(processes), pss_bytes(processes) / 1e6

        rows = [row("just started", 1)]
        for program in PROGRAMS[:1] if quick else PROGRAMS:
            burst(way, inputs.fixed(program), seconds=1, callers=16)
        rows += [row("a second after a burst", 1), *([] if quick else [row("idle again", _SETTLE_S)])]
    yield Table("Memory of the service", ("", "processes", "PSS, MB"), rows)
