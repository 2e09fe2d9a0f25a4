"""How soon the command answers, and how soon a new server is ready."""

import time
from collections.abc import Iterator
from functools import partial

from bench import inputs
from bench.http_load import message
from bench.programs import SMALL
from bench.table import Table
from bench.timing import summarize, take_turns, timed_ms
from bench.ways.peers import Peers
from bench.ways.rig import Rig


def run(quick: bool) -> Iterator[Table]:
    work = inputs.fixed(SMALL)()
    with Peers() as peers, Rig() as rig:
        turns = {
            "plain `python3 hello.py`": partial(peers.plain().time_ms, work),
            "`stockade --help`": partial(timed_ms, lambda: rig.command("--help")[:6], "usage:"),
            "`stockade run hello.py`": partial(rig.cli().time_ms, work),
            "`stockade serve`, until `/readyz` answers": _until_ready_ms,
        }
        take_turns(turns, 1)
        samples = take_turns(turns, 1 if quick else 20, each_s=5)
    rows = [(name, summarize(times).p50_ms, max(times), len(times)) for name, times in samples.items()]
    yield Table("Starting", ("", "p50, ms", "slowest, ms", "samples"), rows, raw=samples)


def _until_ready_ms() -> float:
    with Rig() as rig:
        started = time.perf_counter()
        rig.caller.ask(message("/readyz"))
        return (time.perf_counter() - started) * 1000
