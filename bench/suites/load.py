"""The tail of the latency at 70% of capacity, and what is served and refused at ten times capacity."""

import asyncio
import contextlib
import resource
import time
from collections import Counter
from collections.abc import Iterator

import msgspec

import stockade
from bench import inputs
from bench.burst import CORES, burst
from bench.http_load import AsyncCaller, message
from bench.open_loop import Reply, offer
from bench.programs import IMPORTS, OUTPUT, SMALL, Program
from bench.table import Table
from bench.timing import summarize
from bench.ways import HTTP, LIBRARY
from bench.ways.rig import Rig, fields_of
from bench.work import Way, Work

_BUSY = Program("Python, a loop of a million", "python", "busy.py", "for _ in range(10**6): pass\nprint(45)")
_SERVED, _REFUSED = "served", "503"
_SETTLE_S = 0.5


def run(quick: bool) -> Iterator[Table]:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with Rig() as rig:
        yield _tails(rig, quick)
    yield _overload(quick)


def _capacity(way: Way, program: Program, quick: bool) -> float:
    works = inputs.fixed(program)
    way.time_ms(works())
    burst(way, works, 0.1 if quick else _SETTLE_S, 4 * CORES)
    return burst(way, works, 0.2 if quick else 2, 4 * CORES).rate


def _tails(rig: Rig, quick: bool) -> Table:
    rows, raw, failures, seconds = [], {}, [], 0.5 if quick else 5
    for program in (SMALL,) if quick else (SMALL, IMPORTS):
        for name, way, send in ((LIBRARY, rig.library(by_map=True), _to_library), (HTTP, rig.http(), _to_server)):
            title, capacity = f"{program.title}, {name}", _capacity(way, program, quick)
            raw[title] = replies = asyncio.run(send(rig, inputs.fixed(program)(), 0.7 * capacity, seconds))
            p50_ms, p99_ms = summarize([reply.ms for reply in replies])
            rows.append((title, capacity, len(replies), p50_ms, p99_ms, p99_ms / p50_ms))
            failures += _faults(title, replies, {_SERVED})
    columns = ("", "capacity, runs/s", "requests", "p50, ms", "p99, ms", "p99 / p50")
    return Table("At 70% of capacity, with arrivals at random", columns, rows, failures, raw)


def _overload(quick: bool) -> Table:
    """The steady state begins after two waits for a slot, when the line that built up before the first 503 has gone."""
    rows, raw, failures = [], {}, []
    seconds = 0.3 if quick else 10
    for program in (_BUSY, SMALL):
        with Rig() as rig:
            steady_s = 0 if quick else 2 * rig.box.settings.slot_wait_ms / 1000
            peak, cpu_before_s = _capacity(rig.http(), program, quick), time.process_time()
            raw[program.title] = replies = asyncio.run(_to_server(rig, inputs.fixed(program)(), 10 * peak, seconds))
            sender_share = (time.process_time() - cpu_before_s) / seconds / CORES
        served_at = [each.due_s + each.ms / 1000 for each in replies if each.outcome == _SERVED]
        shares = [
            100 * sum(start <= at < seconds for at in served_at) / (seconds - start) / peak for start in (0, steady_s)
        ]
        waits = [each.ms for each in replies if each.outcome == _REFUSED and each.due_s >= steady_s]
        refusals = summarize(waits) if waits else (None, None)
        rows.append((program.title, peak, len(replies), *shares, *refusals, 100 * sender_share))
        failures += _faults(program.title, replies, {_SERVED, _REFUSED})
    columns = ("", "peak, runs/s", "requests", "% of peak served", "% once steady", "503 p50 then, ms", "503 p99, ms")
    title = f"At ten times capacity over HTTP, for {seconds} s"
    return Table(title, (*columns, "the sender's % of the CPU"), rows, failures, raw)


async def _to_library(rig: Rig, work: Work, rate: float, seconds: float) -> list[Reply]:
    async def ask() -> str:
        result = await box.run(**fields_of(work))
        return _SERVED if result.stdout == OUTPUT else str(result.status)

    async with stockade.AsyncSandbox(rig.box.settings) as box:
        await box.map([fields_of(work)] * 4 * CORES)
        return await offer(ask, rate, seconds)


async def _to_server(rig: Rig, work: Work, rate: float, seconds: float) -> list[Reply]:
    async def ask() -> str:
        status, body = await caller.ask(request)
        if status != 200:
            return str(status)
        result = msgspec.json.decode(body)
        return _SERVED if result["stdout"] == OUTPUT else result["status"]

    request = message("/api/v1/execute", fields_of(work))
    with contextlib.closing(AsyncCaller(rig.server.url)) as caller:
        return await offer(ask, rate, seconds)


def _faults(title: str, replies: list[Reply], allowed: set[str]) -> list[str]:
    others = Counter(reply.outcome for reply in replies if reply.outcome not in allowed)
    return [f"{title}: {count} of {len(replies)} requests got {outcome}" for outcome, count in others.items()]
