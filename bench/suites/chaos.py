"""10,000 jobs, with a worker and a server killed and PostgreSQL and Redis restarted on the way."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.table import Table
from tests.chaos import Outcome, survive


def run(quick: bool) -> Iterator[Table]:
    count, started = 200 if quick else 10_000, time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        outcome = survive(count, Path(folder))
    columns = [*(name.replace("_", " ") for name in Outcome._fields), "seconds"]
    failures = [] if outcome == Outcome(count, count, 0, 0, 0) else [f"of {count} jobs: {outcome}"]
    yield Table(
        "Two servers and three workers, with mishaps", columns, [[*outcome, time.monotonic() - started]], failures
    )
