"""A stream's first byte, and the memory of idle sessions."""

import contextlib
import json
import time
from collections.abc import Iterator
from functools import partial

from websockets.sync.client import connect

import stockade
from bench.table import Table
from bench.timing import summarize
from tests.footprint import family, pss_bytes, supervisor_of
from tests.serving import running_server

# It waits for input that never comes, so its output can only have been streamed.
_WAITS = "print(45); input()"
_COLUMNS = ("", "p50, ms", "p99, ms")


def run(quick: bool) -> Iterator[Table]:
    rounds = 3 if quick else 300
    with stockade.Sandbox() as box, running_server() as server:
        firsts = {
            "library": partial(_first_byte, box),
            "WebSocket, once connected": partial(_first_message, server.url),
        }
        rows = [(name, *summarize([first() for _ in range(3 + rounds)][3:])) for name, first in firsts.items()]
        yield Table("A stream's first byte, from Python", _COLUMNS, rows)
    yield _idle(5 if quick else 200)


def _first_byte(box: stockade.Sandbox) -> float:
    time.sleep(0.01)
    started = time.perf_counter()
    with box.stream(_WAITS) as stream:
        return _ms_since(started, next(iter(stream)).text)


def _first_message(url: str) -> float:
    with connect(url.replace("http", "ws") + "/api/v1/stream", proxy=None) as socket:
        time.sleep(0.01)
        started = time.perf_counter()
        socket.send(json.dumps({"type": "start", "request": {"language": "python", "code": _WAITS}}))
        socket.recv()
        return _ms_since(started, json.loads(socket.recv())["data"])


def _ms_since(started: float, text: str) -> float:
    if not text.startswith("45"):
        raise RuntimeError(f"the stream began with {text!r}")
    return (time.perf_counter() - started) * 1000


def _idle(count: int) -> Table:
    with stockade.Sandbox() as box, contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(box.session()) for _ in range(count)]
        for number, session in enumerate(sessions):
            session.execute(f"x = {number}")
        megabytes = pss_bytes(family(supervisor_of(box))) / 1e6
        forgetful = sum(session.execute("x").value != str(number) for number, session in enumerate(sessions))
    failures = [f"{forgetful} sessions lost their state"] if forgetful else []
    columns = ("sessions", "PSS with the supervisor, MB", "MB each")
    return Table("Idle Python sessions", columns, [(count, megabytes, megabytes / count)], failures)
