"""Jobs over two servers and three workers, while a worker and a server are killed and PostgreSQL and Redis restart.

Each process has a data folder of its own, the dead stay dead, and Redis comes back empty.
"""

import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import stockade
from tests import databases
from tests.deployment import Deployment
from tests.waiting import wait_until

_CALLERS = 16
_OUTAGE_S = 1
_HANG_S = 1800


class Outcome(NamedTuple):
    jobs: int
    right_results: int
    changed_results: int
    missing_from_audit: int
    repeated_in_audit: int


def survive(count, folder, code="print({})"):
    with contextlib.ExitStack() as stack:
        postgres, redis = (
            stack.enter_context(databases.running(kind)) for kind in (databases.Postgres, databases.Redis)
        )
        site = Deployment(folder, "waiting_jails = 4", POSTGRES_URL=postgres.new_database(), REDIS_URL=redis.url)
        key, homes = site.key("chaos"), ({"STOCKADE_DATA_DIR": str(folder / str(n))} for n in itertools.count())
        servers = [stack.enter_context(site.serve("--no-local-runs", **next(homes))) for _ in range(2)]
        workers = [stack.enter_context(site.worker("--slots", "4", POSTGRES_URL="", **next(homes))) for _ in range(3)]
        clients = [stack.enter_context(stockade.Client(server.url, key)) for server in servers]
        threads = stack.enter_context(ThreadPoolExecutor(_CALLERS + 1))
        first_seen, deadline = {}, time.monotonic() + _HANG_S

        def on_any_server(number, call):
            while time.monotonic() < deadline:
                if servers[number % 2].process.poll() is None:
                    with contextlib.suppress(stockade.Unavailable):
                        return call(clients[number % 2])
                number += 1
            raise TimeoutError("no server answered")

        def submit(number):
            return on_any_server(number, lambda client: client.submit(code.format(number), idempotency_key=str(number)))

        def result(number, job):
            return on_any_server(number + 1, lambda client: client.job(job.id, wait_s=_HANG_S)).result

        def call(numbers):
            """Each caller keeps a few jobs ahead, so that every mishap finds some queued and some running."""
            jobs = []
            for step in range(len(numbers) + 3):
                jobs += [(number, submit(number)) for number in numbers[step : step + 1]]
                if step >= 3:
                    number, job = jobs[step - 3]
                    first_seen[number] = job, result(number, job)

        def restart(daemon):
            with daemon.stopped():
                time.sleep(_OUTAGE_S)

        callers = [threads.submit(call, range(first, count, _CALLERS)) for first in range(_CALLERS)]
        mishaps = [workers[0].kill, lambda: restart(postgres), servers[0].process.kill, lambda: restart(redis)]
        for number, mishap in enumerate(mishaps, 1):
            due = count * number // 6
            wait_until(lambda due=due: len(first_seen) >= due or all(each.done() for each in callers), _HANG_S)
            mishap()
        for caller in callers:
            caller.result()

        again = dict(zip(first_seen, threads.map(lambda n: result(n, first_seen[n][0]), first_seen), strict=True))
        audited = [row["id"] for row in site.audit()]
        site.command("audit", "verify")
        return Outcome(
            jobs=len({job.id for job, _ in first_seen.values()}),
            right_results=sum(bool(found) and found.stdout == f"{number}\n" for number, found in again.items()),
            changed_results=sum(found != first_seen[number][1] for number, found in again.items()),
            missing_from_audit=len({found.id for found in again.values() if found} - set(audited)),
            repeated_in_audit=len(audited) - len(set(audited)),
        )
