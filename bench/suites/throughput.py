"""Sustained runs per second, with all set-up and teardown counted. Only runs that succeed count."""

import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import stockade
from bench.http_load import sustain
from bench.peers import open_peers, output_of, sandlock_fork
from bench.programs import OUTPUT, PROGRAMS, Program
from bench.table import Table
from tests.serving import running_server

_CALLERS = 2 * len(os.sched_getaffinity(0))
_PLAIN = "plain, no sandbox"
_COLUMNS = ("", "runs/s (median round)", "times plain", "runs that did not succeed")


def run(quick: bool) -> Iterator[Table]:
    seconds, rounds = (1, 1) if quick else (3, 3)
    with open_peers() as peers, stockade.Sandbox() as box, running_server() as server:
        for program in PROGRAMS[:1] if quick else PROGRAMS:
            rivals = {
                _PLAIN: partial(_spawning, peers.plain(program)),
                "bubblewrap": partial(_spawning, peers.bubblewrap(program)),
                "Stockade `map`": partial(_mapping, box, program),
                "Stockade over HTTP": partial(sustain, server.url, program, 2 * _CALLERS),
            }
            if program.language == "python":
                rivals["sandlock, fork mode"] = partial(_forking, program)
            box.run(program.code, program.language)
            found = [{name: measure(seconds) for name, measure in rivals.items()} for _ in range(rounds)]
            rates = {name: statistics.median(each[name][0] for each in found) for name in rivals}
            rows = [(name, rate, rate / rates[_PLAIN], sum(f[name][1] for f in found)) for name, rate in rates.items()]
            yield Table(f"Throughput: {program.title}", _COLUMNS, rows)


def _mapping(box: stockade.Sandbox, program: Program, seconds: int) -> tuple[float, int]:
    started = time.monotonic()
    codes = itertools.takewhile(lambda _: time.monotonic() < started + seconds, itertools.repeat(program.code))
    right = [result.ok and result.stdout == OUTPUT for result in box.imap(codes, language=program.language)]
    return sum(right) / (time.monotonic() - started), right.count(False)


def _spawning(argv: list[str], seconds: int) -> tuple[float, int]:
    return _in_parallel(lambda: _repeat(partial(output_of, argv), seconds))


def _forking(program: Program, seconds: int) -> tuple[float, int]:
    def caller() -> tuple[float, int]:
        with sandlock_fork() as sandlock:
            sandlock(program.code)
            return _repeat(partial(sandlock, program.code), seconds)

    return _in_parallel(caller)


def _in_parallel(caller: Callable[[], tuple[float, int]]) -> tuple[float, int]:
    with ThreadPoolExecutor(_CALLERS) as threads:
        rates, failures = zip(*threads.map(lambda _: caller(), range(_CALLERS)), strict=True)
    return sum(rates), sum(failures)


def _repeat(call: Callable[[], str], seconds: int) -> tuple[float, int]:
    started, right = time.monotonic(), []
    while time.monotonic() < started + seconds:
        right.append(call() == OUTPUT)
    return sum(right) / (time.monotonic() - started), right.count(False)
