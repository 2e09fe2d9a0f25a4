"""Time from request to result, with requests 10 ms apart."""

import contextlib
import http.client
import os
from collections.abc import Iterator
from functools import partial

import stockade
from bench.http_load import execute
from bench.peers import open_peers, output_of, sandlock_fork
from bench.programs import OUTPUT, PROGRAMS, Program
from bench.table import Table
from bench.timing import interleave
from tests.serving import STOCKADE, running_server

_PLAIN = "plain, no sandbox"
_COLUMNS = ("", "p50, ms", "p99, ms", "times sooner than plain (p50)")


def run(quick: bool) -> Iterator[Table]:
    with (
        open_peers() as peers,
        sandlock_fork() as sandlock,
        stockade.Sandbox() as box,
        stockade.Sandbox(warm=False) as cold_box,
        running_server() as server,
    ):
        for program in PROGRAMS:
            with contextlib.closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
                rivals = {
                    _PLAIN: partial(output_of, peers.plain(program)),
                    "bubblewrap": partial(output_of, peers.bubblewrap(program)),
                    "Stockade library": partial(_stdout, box, program),
                    "Stockade over HTTP": partial(execute, connection, program),
                }
                if program.language != "bash":
                    rivals["Stockade library, cold"] = partial(_stdout, cold_box, program)
                if program.language == "python":
                    rivals["sandlock, fork mode"] = partial(sandlock, program.code)
                found = interleave(rivals, OUTPUT, 3 if quick else 300)
            # Apart from the rest, because it starts and ends a whole supervisor.
            command = partial(output_of, [*STOCKADE, "run", str(peers.folder / program.file)], dict(os.environ))
            found |= interleave({"`stockade run`": command}, OUTPUT, 1 if quick else 30)
            rows = [(name, *latency, found[_PLAIN].p50_ms / latency.p50_ms) for name, latency in found.items()]
            yield Table(f"Latency: {program.title}", _COLUMNS, rows)


def _stdout(box: stockade.Sandbox, program: Program) -> str:
    return box.run(program.code, program.language).stdout
