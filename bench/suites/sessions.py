"""A session's call against a local Jupyter kernel's, a stream's first byte, and the memory of idle sessions."""

import contextlib
import http.client
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

from websockets.sync.client import connect

import stockade
from bench.table import Table
from bench.timing import interleave, summarize
from tests.footprint import family, pss_bytes, supervisor_of
from tests.serving import running_server

_CALLS = {"python": "print(x + 1)", "javascript": "console.log(x + 1)", "bash": "echo $((x + 1))"}
_OUTPUT = "45\n"
# It waits for input that never comes, so its output can only have been streamed.
_WAITS = "print(45); input()"
_COLUMNS = ("", "p50, ms", "p99, ms")


def run(quick: bool) -> Iterator[Table]:
    rounds = 3 if quick else 300
    with stockade.Sandbox() as box, running_server() as server:
        yield _calls(box, server.url, rounds)
        firsts = {
            "library": partial(_first_byte, box),
            "WebSocket, once connected": partial(_first_message, server.url),
        }
        rows = [(name, *summarize([first() for _ in range(3 + rounds)][3:])) for name, first in firsts.items()]
        yield Table("A stream's first byte, from Python", _COLUMNS, rows)
    yield _idle(5 if quick else 200)


def _calls(box: stockade.Sandbox, url: str, rounds: int) -> Table:
    with contextlib.ExitStack() as stack:
        rivals = {"Jupyter kernel, no sandbox": partial(stack.enter_context(_jupyter()), _CALLS["python"])}
        for language, code in _CALLS.items():
            session = stack.enter_context(box.session(language))
            session.execute("x=44")
            rivals[f"Stockade library, {language}"] = partial(_stdout, session, code)
        remote = stack.enter_context(stack.enter_context(stockade.Client(url)).session())
        remote.execute("x=44")
        connection = stack.enter_context(contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))))
        rivals["Stockade over HTTP, python"] = partial(_over_http, connection, remote.id)
        found = interleave(rivals, _OUTPUT, rounds)
    return Table("A call in a session", _COLUMNS, [(name, *latency) for name, latency in found.items()])


def _stdout(session: stockade.Session, code: str) -> str:
    return session.execute(code).stdout


def _over_http(connection: http.client.HTTPConnection, session_id: str) -> str:
    connection.request(
        "POST", f"/api/v1/sessions/{session_id}/execute", json.dumps({"code": _CALLS["python"]}).encode()
    )
    return json.load(connection.getresponse())["stdout"]


@contextlib.contextmanager
def _jupyter() -> Iterator[Callable[[str], str]]:
    """Over Unix sockets and with no history, which is its quickest."""
    from jupyter_client.manager import KernelManager

    def execute(code: str) -> str:
        messages: list[dict] = []
        client.execute_interactive(
            code, store_history=False, allow_stdin=False, output_hook=messages.append, timeout=60
        )
        return "".join(message["content"]["text"] for message in messages if message["msg_type"] == "stream")

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        manager = KernelManager(transport="ipc", ip=f"{folder}/kernel", connection_file=f"{folder}/kernel.json")
        manager.start_kernel(extra_arguments=[f"--ipython-dir={folder}"])
        stack.callback(manager.shutdown_kernel, now=True)
        client = manager.client()
        client.start_channels()
        stack.callback(client.stop_channels)
        client.wait_for_ready(60)
        execute("x=44")
        yield execute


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
