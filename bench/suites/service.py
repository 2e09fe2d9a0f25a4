"""What keys, quotas, metrics and audit cost; how fast jobs go through Redis; the audit trail at a million rows."""

import contextlib
import http.client
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from bench.http_load import body_of
from bench.programs import OUTPUT, SMALL
from bench.table import Table
from bench.timing import interleave
from stockade.settings import Settings
from stockade.store.store import Store
from tests import databases
from tests.deployment import Deployment, bearer
from tests.records import record

_CALLERS = 16
_BODY = body_of(SMALL).encode()
_QUOTAS = "quota = {runs_per_minute = 1e9, concurrent_runs = 64, cpu_seconds_per_day = 1e9}"


class _Caller:
    def __init__(self, url: str, key: str | None) -> None:
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"))
        self._headers = bearer(key) if key else {}

    def ask(self, path: str, body: bytes | None = None) -> Any:
        self._connection.request("POST" if body else "GET", f"/api/v1/{path}", body, self._headers)
        response = self._connection.getresponse()
        if response.status >= 300:
            raise RuntimeError(f"{path} answered {response.status}: {response.read().decode()}")
        return json.load(response)

    def execute(self) -> str:
        return self.ask("execute", _BODY)["stdout"]

    def execute_many(self, count: int) -> list[str]:
        return [self.execute() for _ in range(count)]

    def queue_many(self, count: int, body: bytes = _BODY) -> list[str]:
        ids = [self.ask("jobs", body)["id"] for _ in range(count)]
        return [self.ask(f"jobs/{job_id}?wait=60")["result"]["stdout"] for job_id in ids]


def run(quick: bool) -> Iterator[Table]:
    with databases.running(databases.Postgres) as postgres, databases.running(databases.Redis) as redis:
        yield _gate(quick, postgres, redis)
        yield _jobs(quick, postgres, redis)
        yield _audit(quick, postgres)


def _site(stack: contextlib.ExitStack, config: str = "", **env: str) -> Deployment:
    return Deployment(Path(stack.enter_context(tempfile.TemporaryDirectory())), config, **env)


def _rate(connect: Callable[[], _Caller], work: Callable[[_Caller, int], list[str]], each: int) -> float:
    started = time.monotonic()
    with ThreadPoolExecutor(_CALLERS) as threads:
        right = sum(threads.map(lambda _: work(connect(), each).count(OUTPUT), range(_CALLERS)))
    return right / (time.monotonic() - started)


def _median_rates(rivals: dict[str, Callable[[int], float]], quick: bool) -> dict[str, float]:
    rounds = [{name: rate(20 if quick else 100) for name, rate in rivals.items()} for _ in range(1 if quick else 3)]
    return {name: statistics.median(each[name] for each in rounds) for name in rivals}


def _gate(quick: bool, postgres: databases.Postgres, redis: databases.Redis) -> Table:
    with contextlib.ExitStack() as stack:
        with mock.patch("tests.serving.STOCKADE", [sys.executable, "-m", "bench.ungated"]):
            rivals = {"no gate": partial(_Caller, stack.enter_context(_site(stack).serve()).url, None)}
        for name, env in (
            ("key, quotas, audit and metrics, on SQLite", {}),
            ("the same on PostgreSQL and Redis", {"POSTGRES_URL": postgres.new_database(), "REDIS_URL": redis.url}),
        ):
            site = _site(stack, _QUOTAS, **env)
            key = site.key("bench")
            rivals[name] = partial(_Caller, stack.enter_context(site.serve()).url, key)
        calls = {name: connect().execute for name, connect in rivals.items()}
        latencies = interleave(calls, OUTPUT, 40 if quick else 500)
        rates = _median_rates(
            {name: partial(_rate, each, _Caller.execute_many) for name, each in rivals.items()}, quick
        )
    rows = [(name, *latencies[name], rates[name], rates[name] / rates["no gate"]) for name in rivals]
    return Table("The cost of the gate on /execute", ("", "p50 ms", "p99 ms", "runs/s", "times no gate"), rows)


def _jobs(quick: bool, postgres: databases.Postgres, redis: databases.Redis) -> Table:
    with contextlib.ExitStack() as stack:
        local = partial(_Caller, stack.enter_context(_site(stack).serve()).url, None)
        site = _site(stack, POSTGRES_URL=postgres.new_database(), REDIS_URL=redis.url)
        remote = partial(_Caller, stack.enter_context(site.serve("--no-local-runs")).url, None)
        stack.enter_context(site.worker())
        rivals = {
            "/execute": (local, _Caller.execute_many),
            "jobs on SQLite": (local, _Caller.queue_many),
            "/execute through a worker": (remote, _Caller.execute_many),
            "jobs on PostgreSQL, through a worker": (remote, _Caller.queue_many),
        }
        rates = _median_rates({name: partial(_rate, *rival) for name, rival in rivals.items()}, quick)
        pickups = {name: _pickup_ms(connect(), work, 20 if quick else 200) for name, (connect, work) in rivals.items()}
    rows = [(name, pickups[name], rates[name], rates[name] / rates["/execute"]) for name in rivals]
    return Table("Jobs", ("", "from request to the program's start, p50 ms", "runs/s", "times /execute"), rows)


def _pickup_ms(caller: _Caller, work: object, rounds: int) -> float:
    body, samples = json.dumps({"language": "python", "code": "import time; print(time.time())"}).encode(), []
    for _ in range(rounds):
        time.sleep(0.02)
        asked_at = time.time()
        output = caller.queue_many(1, body)[0] if work is _Caller.queue_many else caller.ask("execute", body)["stdout"]
        samples.append((float(output) - asked_at) * 1000)
    return statistics.median(samples)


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
