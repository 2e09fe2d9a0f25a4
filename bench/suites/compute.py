"""A program that only computes, with a whole core, against its time with no sandbox."""

from collections.abc import Iterator
from functools import partial

from bench.table import Table
from bench.timing import summarize, take_turns
from bench.ways import LIBRARY, PLAIN
from bench.ways.peers import Peers
from bench.ways.rig import Rig
from bench.work import Work

# Each with the number of steps that takes about a third of a second.
_LOOPS = {
    "python": ("def main():\n    x = 0\n    for n in range(STEPS): x = (x + n) % 7\nmain()\nprint(45)", 8 * 10**6),
    "c": (
        "#include <stdio.h>\nint main() { unsigned long x = 1;"
        ' for (long n = 0; n < STEPS; n++) x = x * x % 1000003 + n; puts(x ? "45" : ""); }',
        10**8,
    ),
}
_COLUMNS = ("", "plain p50, ms", "Stockade p50, ms", "% slower (p50)", "% slower (fastest of each)")


def run(quick: bool) -> Iterator[Table]:
    rows, raw = [], {}
    with Peers() as peers, Rig() as rig:
        ways = {PLAIN: peers.plain(), LIBRARY: rig.library()}
        for language, (code, steps) in _LOOPS.items():
            work = Work(language, code.replace("STEPS", str(steps // 10 if quick else steps)), preset="benchmark")
            turns = {name: partial(way.time_ms, work) for name, way in ways.items()}
            take_turns(turns, 1)
            raw[language] = times = take_turns(turns, 1 if quick else 15)
            plain, ours = (summarize(times[name]).p50_ms for name in ways)
            rows.append(
                (language, plain, ours, 100 * (ours / plain - 1), 100 * (min(times[LIBRARY]) / min(times[PLAIN]) - 1))
            )
    yield Table("A CPU-bound program with a whole core, from request to result", _COLUMNS, rows, raw=raw)
