"""20,000 mixed runs, a tenth of which hit a limit: are the verdicts right, is memory flat, is anything left?"""

import time
from collections import Counter
from collections.abc import Iterator

import stockade
from bench.table import Table
from tests import footprint
from tests.mixed_runs import mixed_runs

ON_REQUEST = True

_STAGES = 10
_MOST_GROWTH_BYTES = 8_000_000
_COLUMNS = ("runs", "runs/s", "processes", "cgroups", "supervisor's descriptors", "supervisor's MB", "PSS of all, MB")


def run(quick: bool) -> Iterator[Table]:
    per_stage = (200 if quick else 20_000) // _STAGES
    verdicts: Counter[tuple[str, str]] = Counter()
    rows, sizes, failures, mounts = [], [], [], footprint.mounts()
    with stockade.Sandbox() as box:
        for stage in range(_STAGES):
            cases, started = mixed_runs(per_stage, seed=stage), time.monotonic()
            for case, result in zip(cases, box.imap(case.request for case in cases), strict=True):
                verdicts[case.status, result.status] += 1
                if not case.is_met_by(result):
                    failures.append(f"{case.request.code!r} got {result.status}: {result.reason} {result.stdout!r:.80}")
            rate = per_stage / (time.monotonic() - started)
            time.sleep(0.1 if quick else 1)
            supervisor = footprint.supervisor_of(box)
            processes = footprint.family(supervisor)
            sizes.append(supervisor.memory_info().rss)
            counts = len(processes), len(footprint.cgroups_of(supervisor.pid)), supervisor.num_fds()
            rows.append((verdicts.total(), rate, *counts, sizes[-1] / 1e6, footprint.pss_bytes(processes) / 1e6))
    yield Table("Soak: verdicts", ("expected", "got", "runs"), [(*k, n) for k, n in sorted(verdicts.items())], failures)

    growth = sizes[-1] - sizes[_STAGES // 2 - 1]
    grew = [f"the supervisor grew by {growth} bytes in the second half"] if growth > _MOST_GROWTH_BYTES else []
    yield Table("Soak: after each stage", _COLUMNS, rows, grew)

    left = {
        "processes": footprint.living(processes),
        "cgroups": footprint.cgroups_of(supervisor.pid),
        "mounts": footprint.mounts() - mounts,
    }
    leaks = [f"{kind} were left: {things}" for kind, things in left.items() if things]
    yield Table("Soak: left after closing", list(left), [list(map(len, left.values()))], leaks)
