import pytest

from tests.apart import Sleeper
from tests.deployment import Deployment, job, metric, program, sleeper, submit
from tests.waiting import wait_until


@pytest.fixture
def site(tmp_path, redis):
    return Deployment(tmp_path, REDIS_URL=redis.url)


def taken(redis):
    with redis.client() as client:
        return sum(client.llen(name) for name in client.scan_iter("saq:*:active"))


def test_a_server_with_jails_is_its_own_worker(site):
    with site.serve() as server:
        assert job(server, submit(server, program()), wait=60)["result"]["stdout"] == "45\n"


def test_a_server_without_jails_serves_through_the_workers(site):
    with site.serve("--no-local-runs", STOCKADE_SLOT_WAIT_MS="300", STOCKADE_LIMITS_DEFAULT_PIDS="21") as server:
        assert server.http.get("/readyz").status_code == 503
        assert server.http.post("/api/v1/execute", json=program()).status_code == 503
        waiting = submit(server, program())
        assert job(server, waiting, wait=0.3)["state"] == "queued"
        with site.worker("--slots", "1") as worker:
            assert job(server, waiting, wait=60)["state"] == "done"
            body = program("print(6 * 7)", language="py")
            result = wait_until(
                lambda: (got := server.http.post("/api/v1/execute", json=body)).is_success and got
            ).json()
            assert (result["stdout"], result["language"], result["limits"]["pids"]) == ("42\n", "python", 21)
            assert "python" in [info["name"] for info in server.http.get("/api/v1/languages").json()]
            slow = Sleeper()
            last = submit(server, program(slow.code, tenant_id="slow", limits={"wall_time_ms": 120_000}))
            slow.wait_for_start()
            assert server.http.post("/api/v1/execute", json=program()).status_code == 503
            worker.terminate()
            wait_until(lambda: not metric(server, "stockade_worker_slots"))
            slow.wake()
            worker.wait(60)
        assert (worker.returncode, job(server, last, wait=60)["result"]["status"]) == (0, "SUCCESS")
    assert len(site.audit()) == 3


def test_a_host_that_cannot_make_jails_uses_the_workers(site):
    with site.worker(), site.serve(STOCKADE_CGROUP="/no/such/cgroup") as server:
        assert server.execute("print(45)")["stdout"] == "45\n"
        assert "cannot make jails" in server.log.read_text()


def test_a_dead_worker_s_job_runs_again_and_one_result_stands(site, redis):
    with site.serve("--no-local-runs") as server, site.worker() as doomed:
        slow = Sleeper()
        job_id = submit(server, program(slow.code, limits={"wall_time_ms": 120_000}))
        first = slow.wait_for_start()
        doomed.kill()
        with site.worker():
            wait_until(lambda: set(slow.processes()) - {first})
            slow.wake()
            result = job(server, job_id, wait=60)["result"]
            wait_until(lambda: not taken(redis))
    *lost, made = site.audit()
    assert ({row["status"] for row in lost}, made["status"], made["id"]) == ({"LOST"}, "SUCCESS", result["id"])


def test_jobs_outlive_a_redis_that_forgets_them(site, redis):
    with site.serve("--no-local-runs") as server, site.worker("--slots", "1"):
        ids = [submit(server, sleeper(0.5, tenant_id=tenant)) for tenant in "aab"]
        wait_until(lambda: taken(redis) or job(server, ids[0])["state"] == "done")
        with redis.stopped():
            ids.append(submit(server, program()))
        assert [job(server, job_id, wait=60)["result"]["status"] for job_id in ids] == ["SUCCESS"] * 4


def test_a_job_waits_for_a_worker_with_its_toolchain(site):
    with site.serve("--no-local-runs") as server, site.worker(STOCKADE_TOOLCHAINS_NODE="/nonexistent/node"):
        script = submit(server, program("console.log(1)", language="javascript"))
        assert job(server, submit(server, program()), wait=60)["state"] == "done"
        assert job(server, script)["state"] == "queued"
        with site.worker():
            assert job(server, script, wait=60)["result"]["stdout"] == "1\n"


def test_cancelling_a_job_frees_its_worker(site, redis):
    with site.serve("--no-local-runs") as server, site.worker("--slots", "1"):
        job_id = submit(server, sleeper(150))
        wait_until(lambda: taken(redis))
        assert metric(server, "stockade_worker_slots") == metric(server, 'stockade_queue_depth{state="running"}') == 1
        server.http.delete(f"/api/v1/jobs/{job_id}")
        assert job(server, submit(server, program()), wait=60)["state"] == "done"


def test_a_worker_needs_redis(tmp_path):
    assert "REDIS_URL" in Deployment(tmp_path).command("worker", exit_code=125)


def test_a_server_without_jails_has_no_streams_or_sessions_and_the_command_does_without(site, tmp_path):
    (tmp_path / "a.py").write_text("print(45)")
    with site.serve("--no-local-runs") as server, site.worker():
        assert server.http.post("/api/v1/sessions", json={"language": "python"}).status_code == 501
        assert site.command("run", "-u", "--url", server.url, str(tmp_path / "a.py")) == "45\n"
