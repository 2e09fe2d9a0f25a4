import contextlib
import json
import shutil

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.needs import need


def init(code, language="bash"):
    return {"type": "init", "language": language, "version": "*", "files": [{"content": code}], "run_timeout": 60_000}


def converse(server, *messages):
    heard = []
    with connect(server.url.replace("http", "ws") + "/api/v2/connect", proxy=None) as socket:
        with contextlib.suppress(ConnectionClosed):
            for message in messages:
                socket.send(json.dumps(message))
            while True:
                heard.append(json.loads(socket.recv(120)))
        return heard, socket.close_code


def test_a_run_that_is_fed(server):
    heard, code = converse(server, init("read a; echo $a; exit 3"), {"type": "data", "stream": "stdin", "data": "hi\n"})
    assert (heard[0]["type"], heard[0]["language"], code) == ("runtime", "bash", 4999)
    assert heard[1:] == [
        {"type": "stage", "stage": "run"},
        {"type": "data", "stream": "stdout", "data": "hi\n"},
        {"type": "exit", "stage": "run", "code": 3, "signal": None},
    ]


def test_a_signal(server):
    heard, _ = converse(server, init("read a"), {"type": "signal", "signal": "SIGKILL"})
    assert heard[-1] == {"type": "exit", "stage": "run", "code": None, "signal": "SIGKILL"}


@pytest.mark.parametrize(
    ("source", "steps"),
    [
        ("int main(void) {}", [("stage", "compile"), ("exit", "compile"), ("stage", "run"), ("exit", "run")]),
        ("nonsense", [("stage", "compile"), ("data", None), ("exit", "compile")]),
    ],
)
def test_the_compile_stage(server, source, steps):
    need(shutil.which("gcc"), "gcc")
    heard, _ = converse(server, init(source, "c"))
    assert [(message["type"], message.get("stage")) for message in heard[1:]] == steps
    assert heard[-1]["code"] == (source == "nonsense")


@pytest.mark.parametrize(
    ("messages", "code"),
    [
        ([init("read a")] * 2, 4000),
        ([], 4001),
        ([init("", "cobol")], 4002),
        ([{"type": "data", "stream": "stdin", "data": ""}], 4003),
        ([init("read a"), {"type": "data", "stream": "stdout", "data": ""}], 4004),
        ([init("read a"), {"type": "signal", "signal": "SIGNOPE"}], 4005),
    ],
)
def test_close_codes(server, messages, code):
    assert converse(server, *messages)[1] == code
