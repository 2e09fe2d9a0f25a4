"""What keys, quotas, metrics and audit cost; how fast jobs go through Redis; the audit trail at a million rows."""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

from bench import inputs
from bench.contest import QUICK, Effort, contest
from bench.deployments import Deployed
from bench.programs import SMALL
from bench.table import Table
from bench.ways.apis import job
from bench.ways.rig import Rig
from stockade.settings import Settings
from stockade.store.store import Store
from tests import databases
from tests.records import record
from tests.serving import running_command

_EFFORT = Effort(rounds=200, latency_s=3, bursts=3, burst_s=1, callers=16)


def run(quick: bool) -> Iterator[Table]:
    with (
        Rig() as ungated,
        Deployed() as sqlite,
        Deployed(on_postgres=True) as shared,
        Deployed(on_postgres=True, local_runs=False) as front,
    ):
        with mock.patch("tests.serving.STOCKADE", [sys.executable, "-m", "bench.ungated"]):
            ungated.http().owners()
        front.enter_context(running_command(["worker"], "is taking jobs", front.env | {"STOCKADE_LOCAL_RUNS": ""}))
        ways = {
            "`/execute` with no key, quotas, audit or metrics": ungated.http(),
            "with them, on SQLite": sqlite.http(),
            "with them, on PostgreSQL and Redis": shared.http(),
            "through a worker": front.http(),
            "a job on SQLite": job(sqlite),
            "a job on PostgreSQL, through a worker": job(front),
        }
        table = contest("The service", ways, inputs.fixed(SMALL), QUICK if quick else _EFFORT)
    # The memory would leave out the worker and the databases.
    yield table._replace(columns=table.columns[:-1], rows=[row[:-1] for row in table.rows])
    with databases.running(databases.Postgres) as postgres:
        yield _audit(quick, postgres)


def _audit(quick: bool, postgres: databases.Postgres) -> Table:
    rows = []
    for name, url in (("SQLite", None), ("PostgreSQL", postgres.new_database())):
        with tempfile.TemporaryDirectory() as folder, Store(Settings(data_dir=folder, postgres_url=url)) as store:
            trail, filled = store.tables().audit, 0
            for size in (1000, 5000 if quick else 1_000_000):
                while filled < size:
                    trail.add([record(tenant_id=f"tenant {n % 5}") for n in range(1000)])
                    filled += 1000
                listing = _median_ms([partial(trail.page, "tenant 1", 100, size * n // 40) for n in range(20, 40)])
                writing = _median_ms([partial(trail.add, [record() for _ in range(100)]) for _ in range(10)])
                rows.append((name, size, listing, writing))
    return Table("The audit trail", ("", "rows", "list 100, ms", "write 100, ms"), rows)


def _median_ms(calls: list[Callable[[], object]]) -> float:
    samples = []
    for call in calls:
        started = time.perf_counter()
        call()
        samples.append((time.perf_counter() - started) * 1000)
    return statistics.median(samples)
