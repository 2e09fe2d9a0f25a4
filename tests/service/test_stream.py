import base64
import contextlib
import json
import threading
from socket import SHUT_RDWR

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect

from tests.deployment import Deployment, bearer, program
from tests.waiting import wait_until

PATIENT = {"wall_time_ms": 120_000}


def dial(server, **options):
    return connect(server.url.replace("http", "ws") + "/api/v1/stream", proxy=None, max_size=None, **options)


def say(socket, kind, **fields):
    socket.send(json.dumps({"type": kind, **fields}))


def hear(socket):
    return json.loads(socket.recv(60))


def last_word(socket):
    while (message := hear(socket))["type"] not in ("result", "error"):
        pass
    return message


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    site = Deployment(tmp_path_factory.mktemp("keyed"), "[tenants.bob]\nconcurrent_runs = 1")
    keys = {tenant: site.key(tenant) for tenant in ("ann", "bob")}
    with site.serve() as server:
        yield server, keys, site


def test_a_conversation(server):
    with dial(server) as socket:
        say(socket, "start", request=program("echo 'name?'; cat >&2", language="bash", limits=PATIENT))
        assert hear(socket) == {"type": "started", "compile": None}
        assert hear(socket) == {"type": "output", "stream": "stdout", "data": "name?\n"}
        say(socket, "stdin", data="Zoë")
        assert hear(socket) == {"type": "output", "stream": "stderr", "data": "Zoë"}
        say(socket, "stdin_end")
        result = hear(socket)["result"]
        assert (result["status"], result["stdout"], result["stderr"]) == ("SUCCESS", "name?\n", "Zoë")
        assert list(socket) == []
        assert socket.close_code == 1000


def test_bytes_travel_as_base64_and_a_signal_stops_the_run(server):
    data = base64.b64encode(bytes(range(256))).decode()
    with dial(server) as socket:
        say(socket, "start", request=program("cat", language="bash", output_encoding="base64", limits=PATIENT))
        say(socket, "stdin", data={"base64": data})
        assert [hear(socket), hear(socket)][1]["data"] == data
        say(socket, "signal", signal="SIGKILL")
        assert hear(socket)["result"]["signal"] == "SIGKILL"


@pytest.mark.parametrize(
    ("messages", "status_code", "cause"),
    [
        (["{"], 400, "not JSON"),
        ([{"type": "stdin_end"}], 422, "first message"),
        ([{"type": "start", "request": program(language="cobol")}], 422, "cobol"),
        ([{"type": "start", "request": program(limits={"pids": 10**6})}], 422, "ceiling"),
        ([{"type": "start", "request": program("input()")}, {"type": "signal", "signal": "X"}], 422, "signal"),
        ([{"type": "start", "request": program("input()")}] * 2, 422, "one run"),
    ],
)
def test_a_bad_message_is_named(server, messages, status_code, cause):
    with dial(server) as socket:
        for message in messages:
            socket.send(message if isinstance(message, str) else json.dumps(message))
        error = last_word(socket)
    assert error["status_code"] == status_code and cause in error["detail"]


def test_another_site_cannot_connect(server):
    with pytest.raises(InvalidStatus, match="403"), dial(server, origin="https://other.example"):
        pass


def test_the_key_comes_in_a_header_or_the_first_message(keyed):
    server, keys, _ = keyed

    def ending(headers=None, **fields):
        with dial(server, additional_headers=headers) as socket:
            say(socket, "start", request=program(), **fields)
            return last_word(socket)

    assert ending()["status_code"] == ending(key="wrong")["status_code"] == 401
    assert ending(key=keys["ann"])["result"]["tenant_id"] == ending(bearer(keys["ann"]))["result"]["tenant_id"] == "ann"
    assert keys["ann"] not in server.log.read_text()


def test_a_stream_counts_against_the_quota_until_its_caller_leaves(keyed):
    server, keys, site = keyed
    with dial(server) as first, dial(server) as second:
        say(first, "start", key=keys["bob"], request=program("input()", limits=PATIENT, task_id="left"))
        assert hear(first)["type"] == "started"
        say(second, "start", key=keys["bob"], request=program())
        assert hear(second)["status_code"] == 429
    rows = wait_until(lambda: [row for row in site.audit() if row["task_id"] == "left"])
    assert [row["status"] for row in rows] == ["CANCELLED"]


@pytest.mark.parametrize("megabytes", [2, 30])
def test_a_caller_who_leaves_behind_unread_input_ends_the_run(keyed, megabytes):
    server, keys, site = keyed
    task_id = f"unread input {megabytes}"
    request = program("import time; time.sleep(110)", limits=PATIENT, task_id=task_id)
    with dial(server, close_timeout=0.1) as socket:
        say(socket, "start", key=keys["ann"], request=request)
        assert hear(socket)["type"] == "started"
        leaving = threading.Timer(1, socket.socket.shutdown, [SHUT_RDWR])
        leaving.start()
        with contextlib.suppress(ConnectionClosed):
            for _ in range(megabytes):
                say(socket, "stdin", data="x" * 1_000_000)
        leaving.join()
    rows = wait_until(lambda: [row for row in site.audit() if row["task_id"] == task_id])
    assert [row["status"] for row in rows] == ["CANCELLED"]


def test_pongs_do_not_pile_up_for_a_caller_that_reads_nothing(server):
    pings = 200_000
    with dial(server, max_queue=1, ping_interval=None, close_timeout=0.1) as socket:
        say(socket, "start", request=program("print(1); input()", limits=PATIENT))
        wait_until(lambda: socket.recv_messages.paused)
        pongs, handle = [], socket.process_event
        socket.process_event = lambda frame: pongs.append(None) if frame.opcode is Opcode.PONG else handle(frame)
        with socket.protocol_mutex:
            socket.socket.sendall(Frame(Opcode.PING, bytes(125)).serialize(mask=True) * pings)
        say(socket, "stdin_end")
        assert last_word(socket)["type"] == "result"
    assert 0 < len(pongs) < pings * 0.8


def test_a_verdict_is_recorded_while_its_caller_reads_nothing(keyed):
    server, keys, site = keyed
    code = "print('x' * 30_000_000); import socket; socket.socket()"
    limits = PATIENT | {"output_bytes": 40_000_000, "memory_bytes": 2**28}
    with dial(server, max_queue=1, close_timeout=0.1) as socket:
        say(socket, "start", key=keys["ann"], request=program(code, limits=limits, task_id="unread"))
        rows = wait_until(lambda: [row for row in site.audit() if row["task_id"] == "unread"])
    assert [row["status"] for row in rows] == ["SECURITY_VIOLATION"]
