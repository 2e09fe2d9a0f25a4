import contextlib
import http.client
import json
import resource
import signal
import socket
import subprocess

import psutil
import pytest

from stockade import Sandbox
from tests import footprint
from tests.apart import Sleeper, own_server, sleeping
from tests.serving import STOCKADE, is_listening
from tests.waiting import wait_until

PATIENT = {"wall_time_ms": 120_000}


def _supervisor(server):
    return next(child for child in psutil.Process(server.process.pid).children() if footprint.templates(child))


@pytest.mark.parametrize("stdin_bytes", [0, 1_000_000])
def test_a_run_is_stopped_when_its_caller_has_gone(stdin_bytes):
    with own_server(STOCKADE_SLOTS="1") as server:
        sleeper, caller = Sleeper(), http.client.HTTPConnection(server.url.removeprefix("http://"))
        body = {"language": "py", "code": sleeper.code, "stdin": "x" * stdin_bytes, "limits": PATIENT}
        caller.request("POST", "/api/v1/execute", json.dumps(body))
        sleeper.wait_for_start()
        caller.close()
        sleeper.wait_for_end()
        assert server.execute("print(1)")["stdout"] == "1\n"
        assert "Traceback" not in server.log.read_text()


def test_half_a_body_runs_nothing_and_is_no_fault_of_ours():
    with own_server() as server:
        with contextlib.closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as caller:
            body = json.dumps({"language": "py", "code": ""})
            caller.request("POST", "/api/v1/execute", body, {"Content-Length": len(body) + 1})
        server.execute("", task_id="whole")
        server.process.terminate()
        server.process.wait(60)
        lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert [line["task_id"] for line in lines if "run_id" in line] == ["whole"]
    assert [line for line in lines if line["level"] == "error"] == []


def test_the_server_may_hold_as_many_callers_as_the_hard_limit_allows():
    usual = _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, usual)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1000, most))
        server = stack.enter_context(own_server())
        assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (most, most)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_the_runs_and_leaves_nothing(number):
    with own_server() as server, sleeping(lambda code: server.execute(code, limits=PATIENT)) as (sleeper, run):
        supervisor = _supervisor(server)
        processes = footprint.family(supervisor)
        server.process.send_signal(number)
        wait_until(lambda: not is_listening(server))
        sleeper.wake()
        assert (run.result()["stdout"], server.process.wait(60)) == ("woken\n", 0)
        assert (footprint.living(processes), footprint.cgroups_of(supervisor.pid)) == ([], [])


@pytest.mark.parametrize("with_its_supervisor", [False, True])
def test_nothing_is_left_after_kill_9(with_its_supervisor):
    mounts = footprint.mounts()
    with own_server() as server, sleeping(lambda code: server.execute(code, limits=PATIENT)):
        supervisor = _supervisor(server)
        processes = footprint.family(supervisor)
        assert footprint.cgroups_of(supervisor.pid)
        if with_its_supervisor:
            supervisor.kill()
        server.process.kill()
        wait_until(lambda: not footprint.living(processes))
    if with_its_supervisor:
        with Sandbox() as next_start:
            next_start.run("")
    assert (footprint.cgroups_of(supervisor.pid), footprint.mounts() - mounts) == ([], set())


def test_the_server_outlives_its_supervisor():
    with own_server() as server, sleeping(lambda code: server.execute(code, limits=PATIENT)) as (_, run):
        _supervisor(server).kill()
        assert run.result()["status"] == "INTERNAL_ERROR"
        assert server.execute("print(1)")["stdout"] == "1\n"
        assert server.http.get("/readyz").status_code == 200


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run([*STOCKADE, "serve", "--port", port], capture_output=True, text=True, timeout=120)
    assert done.returncode == 125
    assert f"cannot listen on 127.0.0.1:{port}" in done.stderr
