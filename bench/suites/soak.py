"""200,000 mixed runs, a tenth of which hit a limit: are the verdicts right, is memory flat, is anything left?"""

import contextlib
import itertools
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import psutil

import stockade
from bench import inputs
from bench.table import Table
from bench.ways import HTTP, LIBRARY
from bench.ways.rig import Rig
from stockade import Limits, Request
from tests import footprint
from tests.mixed_runs import AT_A_LIMIT, ORDINARY, Case, mixed_runs

_RUNS, _STAGES = 200_000, 20
_PERCENT = {LIBRARY: 80, HTTP: 20}
_MOST_SHOWN = 20
_FORKS = "import os, time\nfor _ in range(8):\n    if not os.fork(): time.sleep(60); os._exit(0)"
_SPINS = '(module (memory (export "memory") 1) (func (export "_start") (loop $again (br $again))))'
# The weights keep it to a quarter of an hour on two cores.
_CHEAP = 120, Case(Request("import sys\nsys.stdout.write(sys.stdin.read())"))
_WEIGHTS = {"c": 25, "cpp": 10, "rust": 10, "go": 3, "java": 0.1, "r": 0.02}
_MORE_AT_A_LIMIT = [
    (5, Case(Request(_FORKS, limits=Limits(pids=4)), "RUNTIME_ERROR", "BlockingIOError")),
    (2, Case(Request(_SPINS, "wasm", limits=Limits(fuel=10_000)), "TIMEOUT", "fuel")),
    (5, Case(Request("import ctypes", policy="strict"), "SECURITY_VIOLATION", "strict policy")),
    (5, Case(Request("int main() { return x; }", "c"), "COMPILE_ERROR", "does not compile")),
    (5, Case(Request("int main() { return *(volatile int *) 0; }", "c"), "RUNTIME_ERROR", "SIGSEGV")),
]


class _Held(NamedTuple):
    """By a sandbox or a server, with the jails that wait in it."""

    processes: int
    cgroups: int
    mounts: int
    descriptors: int
    mb: float  # resident, in its processes outside the jails


# How far the last stages may be above the first half's highest. The set of waiting jails differs from look to look.
_SLACK = _Held(processes=12, cgroups=20, mounts=0, descriptors=60, mb=10)


def run(quick: bool) -> Iterator[Table]:
    stages, size = (4, 100) if quick else (_STAGES, _RUNS // _STAGES)
    compiled = [(weight, Case(Request(inputs.summing(name, 1)().code, name))) for name, weight in _WEIGHTS.items()]
    mix = [*ORDINARY, _CHEAP, *compiled], AT_A_LIMIT + _MORE_AT_A_LIMIT
    verdicts, wrong = Counter[tuple[str, str, str]](), list[str]()
    held: dict[str, list[_Held]] = {name: [] for name in _PERCENT}
    own, mounts, rates, started = psutil.Process(), footprint.mounts(), [], time.monotonic()
    descriptors = own.num_fds()
    with Rig() as rig, stockade.Client(rig.server.url) as client:
        runners = {LIBRARY: rig.box, HTTP: client}
        for _ in range(stages):
            began = time.monotonic()
            for name, runner in runners.items():
                cases = mixed_runs(size * _PERCENT[name] // 100, random.random(), *mix)
                for case, result in zip(cases, runner.imap(case.request for case in cases), strict=True):
                    verdicts[case.status, case.sign, result.status] += 1
                    if not case.is_met_by(result):
                        said = f"{result.reason} {result.stdout!r:.80} {result.stderr[-200:]!r}"
                        wrong.append(f"{name}: {case.request.code!r:.80} got {result.status}: {said}")
            rates.append(size / (time.monotonic() - began))
            time.sleep(1)
            owners = {LIBRARY: rig.library().owners()[0], HTTP: rig.http().owners()[0]}
            for name, owner in owners.items():
                held[name].append(_held_by(owner))
            progress = f"{verdicts.total():,} runs in {time.monotonic() - started:.0f} s, {len(wrong)} wrong"
            print(f"{progress}; {held[LIBRARY][-1]}", *wrong[-1:], file=sys.stderr, flush=True)
        processes = [process for owner in owners.values() for process in footprint.family(owner)]
    internal = sum(count for (*_, got), count in verdicts.items() if got == "INTERNAL_ERROR")
    totals = [(verdicts.total(), len(wrong), internal, time.monotonic() - started)]
    yield Table("Soak", ("runs", "wrong verdicts", "INTERNAL_ERROR", "seconds"), totals, wrong[:_MOST_SHOWN], wrong)
    yield Table("Soak: verdicts", ("expected", "for", "got", "runs"), [(*k, n) for k, n in sorted(verdicts.items())])
    for name, looks in held.items():
        rows = [(size * stage, rate, *look) for stage, (rate, look) in enumerate(zip(rates, looks, strict=True), 1)]
        # Two stages of a hundred runs do not meet every kind of jail.
        grew = [] if quick else _growth(name, looks)
        yield Table(f"Soak: held by the {name} side", ("runs", "runs/s", *_Held._fields[:-1], "MB"), rows, grew)
    left = {
        "processes": len(footprint.living(processes)),
        "cgroups": sum(len(footprint.cgroups_of(process.pid)) for process in processes),
        "mounts": len(footprint.mounts() - mounts),
        "the caller's descriptors": own.num_fds() - descriptors,
    }
    leaks = [f"{count} {kind} were left" for kind, count in left.items() if count]
    yield Table("Soak: left after closing", list(left), [list(left.values())], leaks)


def _held_by(owner: psutil.Process) -> _Held:
    processes = footprint.family(owner)
    supervisors = [process for process in processes if footprint.cgroups_of(process.pid)]
    outside, mounts = {owner, *supervisors}, 0
    for template in itertools.chain.from_iterable(map(footprint.templates, supervisors)):
        with contextlib.suppress(OSError), open(f"/proc/{template.pid}/mountinfo") as lines:
            mounts = max(mounts, len(list(lines)))
    cgroups = sum(len(footprint.cgroups_of(each.pid)) for each in supervisors)
    megabytes = sum(process.memory_info().rss for process in outside) / 1e6
    return _Held(len(processes), cgroups, mounts, sum(process.num_fds() for process in outside), megabytes)


def _growth(name: str, looks: list[_Held]) -> list[str]:
    """A leak lifts even the lowest of the last looks."""
    early = map(max, zip(*looks[: len(looks) // 2], strict=True))
    late = map(min, zip(*looks[-3:], strict=True))
    kinds = zip(_Held._fields, early, late, _SLACK, strict=True)
    return [f"{name}: {kind} grew from {old} to {new}" for kind, old, new, slack in kinds if new > old + slack]
