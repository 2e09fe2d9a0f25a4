import contextlib
import re
import signal
import socket

import httpx
import psutil
import pytest

from tests import footprint
from tests.apart import sleeping
from tests.deployment import Deployment, bearer, job, metric, program, submit
from tests.serving import is_listening
from tests.waiting import wait_until

CONFIG = "workers = 2\nslots = 5\n[tenants]\nrated = {runs_per_minute = 0.1, burst = 3}"
PATIENT = {"wall_time_ms": 120_000}
KEPT = httpx.Limits(keepalive_expiry=None)


def processes(server):
    return sorted(psutil.Process(server.process.pid).children(), key=lambda child: (child.create_time(), child.pid))


def own_url(server, number):
    links = processes(server)[number].net_connections("tcp")
    (port,) = {link.laddr.port for link in links if link.status == psutil.CONN_LISTEN} - {httpx.URL(server.url).port}
    return f"http://127.0.0.1:{port}"


def callers_of(process):
    return {link.raddr.port for link in process.net_connections("tcp") if link.raddr}


def holds_connection(process, http):
    port = http.get("/healthz").extensions["network_stream"].get_extra_info("client_addr")[1]
    return port in callers_of(process)


@contextlib.contextmanager
def pinned(server):
    """The server once for each process, over a connection that the kernel gave to that one."""
    with contextlib.ExitStack() as stack:
        views = []
        for process in processes(server):
            for _ in range(100):  # each try has an even chance
                http = stack.enter_context(
                    httpx.Client(base_url=server.url, timeout=120, trust_env=False, verify=False, limits=KEPT)
                )
                if holds_connection(process, http):
                    views.append(server._replace(http=http))
                    break
        assert len(views) == 2
        yield views


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("several"), CONFIG).serve() as server, pinned(server) as views:
        yield views


def test_metrics_add_up_and_slots_do_not(both):
    before = metric(both[0], "stockade_runs_total")
    for view in (*both, both[1]):
        view.execute("pass")
    for view in both:
        assert metric(view, "stockade_runs_total") == metric(view, "stockade_run_wall_seconds_count") == before + 3
        assert metric(view, "stockade_slots ") == 5


def test_no_process_can_take_all_of_a_pool_of_connections(both):
    first, second = processes(both[0])
    address = ("127.0.0.1", httpx.URL(both[0].url).port)
    with contextlib.ExitStack() as stack:
        second.suspend()
        try:
            wait_until(lambda: second.status() == psutil.STATUS_STOPPED)
            ports = {stack.enter_context(socket.create_connection(address)).getsockname()[1] for _ in range(64)}
            wait_until(lambda: ports & callers_of(first))
        finally:
            second.resume()
        wait_until(lambda: ports <= callers_of(first) | callers_of(second))
        assert ports & callers_of(second)


def test_another_server_cannot_share_the_port(both, tmp_path):
    port = str(httpx.URL(both[0].url).port)
    assert "already in use" in Deployment(tmp_path, CONFIG).command("serve", "--port", port, exit_code=125)


def test_a_quota_is_not_multiplied(both):
    answers = [view.http.post("/api/v1/execute", json=program(tenant_id="rated")) for view in both * 3]
    assert [answer.status_code for answer in answers] == [200] * 3 + [429] * 3


def test_each_shows_the_other_s_jobs_and_latest_rows(both):
    for one, other in (both, both[::-1]):
        assert other.http.get(f"/api/v1/audit/{one.execute('pass')['id']}").status_code == 200
        assert job(other, submit(one, program()), wait=60)["result"]["stdout"] == "45\n"


def test_a_request_that_is_passed_on_does_not_become_a_direct_one(both):
    for headers in ({"X-Forwarded-For": "192.0.2.1"}, {"Host": "stockade.example"}):
        assert both[1].http.get("/api/v1/sessions", headers=headers).status_code == 403


def test_a_killed_process_is_replaced_and_its_counts_stand(tmp_path):
    site = Deployment(tmp_path, CONFIG)
    with site.serve() as server:
        with pinned(server) as views:
            answered = [view.execute("pass")["id"] for view in views]
        assert metric(server, "stockade_runs_total") == 2
        for process in (old := processes(server)):
            process.kill()
        wait_until(lambda: len(set(processes(server)) - set(old)) == 2)
        with pinned(server) as views:
            answered += [view.execute("pass")["id"] for view in views]
            wait_until(lambda: metric(views[0], "stockade_runs_total") == 4)
        assert "is being replaced" in server.log.read_text()
    assert sorted(row["id"] for row in site.audit()) == sorted(answered)


def test_one_key_is_made_and_sigterm_drains_every_process(tmp_path, capfd):
    with Deployment(tmp_path).serve("--workers", "2", "--host", "0.0.0.0") as server, pinned(server) as views:
        (key,) = capfd.readouterr().out.split()
        for view in views:
            view.http.headers.update(bearer(key))
            assert view.http.get("/api/v1/sessions", headers={"Host": "stockade.example"}).json() == []
            assert view.http.get("/api/v1/sessions", headers=bearer("wrong")).status_code == 401
        family = footprint.family(psutil.Process(server.process.pid))
        with (
            sleeping(lambda code: views[0].execute(code, limits=PATIENT)) as (_, first),
            sleeping(lambda code: views[1].execute(code, limits=PATIENT)) as (_, second),
        ):
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_listening(server))
        assert (first.result()["stdout"], second.result()["stdout"]) == ("woken\n", "woken\n")
        assert (server.process.wait(60), footprint.living(family)) == (0, [])
        assert len(re.findall("listening on", server.log.read_text())) == 1


def test_none_outlives_the_parent(tmp_path):
    with Deployment(tmp_path, CONFIG).serve() as server:
        family = footprint.family(psutil.Process(server.process.pid))
        assert len(family) > 4
        server.process.kill()
        wait_until(lambda: not footprint.living(family))


def test_a_failure_at_the_start_is_told_once(tmp_path):
    error = Deployment(tmp_path, CONFIG).command("serve", "--port", "0", "--no-local-runs", exit_code=125)
    assert error.count("REDIS_URL") == 1 and "Traceback" not in error


def test_a_session_is_reached_through_any_process(both):
    first, second = (view.http for view in both)
    opened = second.post("/api/v1/sessions", json={"language": "python"})
    assert opened.status_code == 201, opened.text
    path = "/api/v1/sessions/" + opened.json()["id"]
    data = bytes(range(256)) * 4096
    assert second.put(f"{path}/files/a%20b", content=iter([data[:9], data[9:]])).status_code == 204
    assert first.post(f"{path}/execute", json={"code": "size = len(open('a b', 'rb').read())"}).is_success
    assert second.post(f"{path}/execute", json={"code": "print(size)"}).json()["stdout"] == f"{len(data)}\n"
    assert second.get(f"{path}/files/a%20b").content == data
    with pytest.raises(httpx.TimeoutException):
        httpx.post(
            own_url(both[1], 1) + f"{path}/execute", json={"code": "while size: pass"}, timeout=1, trust_env=False
        )
    assert first.post(f"{path}/execute", json={"code": "print(size > 0)"}).json()["stdout"] == "True\n"
    assert (second.delete(path).is_success, first.get(f"{path}/files").status_code) == (True, 404)


def test_mcp_is_reached_through_any_process(both):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    answers = [
        view.http.post("/mcp", json=call, headers={"Accept": "application/json, text/event-stream"}) for view in both
    ]
    assert answers[0].text == answers[1].text and "inputSchema" in answers[1].text


def test_with_redis_the_host_s_slots_are_offered_once(tmp_path, redis):
    with Deployment(tmp_path, CONFIG, REDIS_URL=redis.url).serve() as server, pinned(server) as views:
        assert [job(view, submit(view, program()), wait=60)["state"] for view in views] == ["done"] * 2
        assert wait_until(lambda: metric(server, "stockade_worker_slots")) == 5
