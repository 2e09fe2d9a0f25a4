import asyncio
import io
import threading

import psutil
import pytest

import stockade
from stockade import InvalidRequest, Limits, Status
from stockade.model.events import Backlog, Output, Started
from tests.waiting import wait_until

PATIENT = Limits(wall_time_ms=120_000)


@pytest.fixture(scope="module")
def client(server):
    with stockade.Client(server.url) as connected:
        yield connected


ECHOES = {
    "python": "print('name?')\nimport sys\nprint('hello', sys.stdin.readline(), end='')",
    "javascript": "console.log('name?'); process.stdin.on('data', (name) => process.stdout.write('hello ' + name))",
    "bash": "echo 'name?'; read name; echo hello $name",
}


def read_until(stream, end):
    text = ""
    for output in stream:
        if (text := text + output.text).endswith(end):
            break
    return text


@pytest.mark.parametrize("language", ECHOES)
@pytest.mark.parametrize("kind", ["box", "cold_box", "client"])
def test_a_program_is_heard_before_it_is_answered(request, kind, language):
    with request.getfixturevalue(kind).stream(ECHOES[language], language, limits=PATIENT) as stream:
        assert read_until(stream, "\n") == "name?\n"
        stream.write("Zoë\n")
        stream.close_stdin()
        assert read_until(stream, "\n") == "hello Zoë\n"
        assert (stream.result().status, stream.result().stdout) == (Status.SUCCESS, "name?\nhello Zoë\n")


@pytest.mark.parametrize("stdin", ["all", ""])
@pytest.mark.parametrize("kind", ["box", "client"])
def test_a_given_stdin_is_the_whole_input(request, kind, stdin):
    with request.getfixturevalue(kind).stream("cat", "bash", stdin=stdin) as stream:
        stream.write(bytes(2_000_000))
        assert (stream.result().status, stream.result().stdout) == (Status.SUCCESS, stdin)


def test_a_character_split_between_writes_stays_whole(box):
    with box.stream(r"printf '\xc3'; read; printf '\xa9'", "bash", limits=PATIENT) as stream:
        assert next(iter(stream)) == Output("stdout", b"\xc3", "")
        stream.write("\n")
        assert list(stream) == [Output("stdout", b"\xa9", "é")]


def test_the_stream_stops_at_the_output_limit(box):
    with box.stream("yes", "bash", limits=Limits(output_bytes=1000)) as stream:
        assert b"".join(output.data for output in stream) == b"y\n" * 500
        assert stream.result().status is Status.OUTPUT_LIMIT_EXCEEDED


def test_a_reader_that_falls_behind_loses_nothing_and_holds_up_nothing(box):
    data = bytes(range(256)) * 20_000
    with box.stream("cat", "bash", limits=Limits(output_bytes=len(data), wall_time_ms=60_000)) as stream:
        stream.write(data)
        stream.close_stdin()
        assert b"".join(output.data for output in stream) == data


def test_a_backlog_of_tiny_pieces_stays_small():
    backlog = Backlog()
    for _ in range(50_000):
        backlog.add(Output("stdout", b"o"))
        backlog.add(Output("stderr", b"e"))
    pieces = list(iter(lambda: backlog.take() if backlog else None, None))
    assert len(pieces) <= 1024
    assert b"".join(piece.data for piece in pieces if piece.stream == "stderr") == b"e" * 50_000


def test_a_signal_reaches_the_program(box):
    with box.stream("echo up; sleep 100", "bash", limits=PATIENT) as stream:
        assert next(stream.events()) == Started()
        read_until(stream, "up\n")
        with pytest.raises(InvalidRequest, match="'TERM' is not the name of a signal"):
            stream.signal("TERM")
        stream.signal("SIGTERM")
        assert (stream.result().status, stream.result().signal) == (Status.RUNTIME_ERROR, "SIGTERM")


@pytest.mark.parametrize("unread_bytes", [0, 5_000_000])
def test_closing_ends_the_run(box, unread_bytes):
    def sleepers():
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "117.25"]]

    with box.stream("sleep 117.25", "bash", limits=PATIENT) as stream:
        writer = threading.Thread(target=stream.write, args=[bytes(unread_bytes)])
        writer.start()
        wait_until(sleepers)
    writer.join()
    wait_until(lambda: not sleepers())
    with pytest.raises(InvalidRequest, match="closed"):
        stream.result()


def test_a_client_closes_without_waiting_for_its_input_to_be_read(server, client):
    def cancelled():
        runs = server.http.get("/api/v1/audit").json()["runs"]
        return [run["status"] for run in runs if run["task_id"] == "choked"] == ["CANCELLED"] * 2

    async def choke():
        async with stockade.AsyncClient(server.url) as twin, twin.stream("sleep 110", "bash", **options) as stream:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(stream.write(flood), 1)

    options, flood = {"limits": PATIENT, "task_id": "choked"}, bytes(50_000_000)
    with client.stream("sleep 110", "bash", **options) as stream:
        writer = threading.Thread(target=stream.write, args=[flood])
        writer.start()
        asyncio.run(choke())
    writer.join()
    wait_until(cancelled)


def test_a_bad_request_is_raised(box):
    with pytest.raises(InvalidRequest, match="cobol"), box.stream("", "cobol", stdin=io.BytesIO(b"x")) as stream:
        stream.result()


@pytest.mark.parametrize("remote", [False, True])
def test_the_async_twins(server, remote):
    async def talk():
        box = stockade.AsyncClient(server.url) if remote else stockade.AsyncSandbox()
        async with box, box.stream(ECHOES["bash"], "bash", limits=PATIENT) as stream:
            heard = []
            async for output in stream:
                heard.append(output.text)
                await stream.write("Ann\n")
            return heard, (await stream.result()).status

    assert asyncio.run(talk()) == (["name?\n", "hello Ann\n"], Status.SUCCESS)


@pytest.mark.parametrize("stall", ["while True: pass", "import time; time.sleep(100)"])
@pytest.mark.parametrize("kind", ["box", "cold_box"])
def test_unflushed_output_survives_a_timeout(request, kind, stall):
    result = request.getfixturevalue(kind).run(f"print('so far', end='')\n{stall}", limits=Limits(wall_time_ms=500))
    assert (result.status, result.stdout, result.stderr, result.signal) == (Status.TIMEOUT, "so far", "", "SIGKILL")


@pytest.mark.parametrize("handler", ["lambda *_: os._exit(0)", "signal.SIG_IGN"])
def test_the_chance_to_flush_cannot_change_the_verdict(box, handler):
    code = f"import os, signal, time\nsignal.signal(signal.SIGRTMAX, {handler})\ntime.sleep(100)"
    result = box.run(code, limits=Limits(wall_time_ms=200))
    assert (result.status, result.exit_code, result.signal) == (Status.TIMEOUT, None, "SIGKILL")
