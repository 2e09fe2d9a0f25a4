import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from stockade.jobs.webhooks import Webhooks
from stockade.model.errors import InvalidRequest
from stockade.settings import Settings
from tests.apart import Sleeper
from tests.deployment import Deployment, bearer, job, program, sleeper, submit
from tests.waiting import wait_until

JOBS = "/api/v1/jobs"


def test_a_job_keeps_every_byte_of_its_result_and_is_audited(tmp_path, database_env):
    site = Deployment(tmp_path, **database_env)
    with site.serve() as server:
        code = r"import os, sys; os.write(1, b'\xff' + sys.stdin.buffer.read())"
        job_id = submit(server, program(code, stdin="\0", output_encoding="base64"))
        done = job(server, job_id, wait=60)
        assert (done["id"], done["state"], done["result"]["stdout"]) == (job_id, "done", "/wA=")
        assert job(server, job_id) == done == server.http.delete(f"{JOBS}/{job_id}").json()
        assert server.http.get(f"{JOBS}/a%00b").status_code == 404
    assert [row["id"] for row in site.audit()] == [done["result"]["id"]]


def test_a_wrong_request_is_refused_at_once(server):
    for body in (program(language="cobol"), program(limits={"pids": 10**6}), program(webhook_url="ftp://x")):
        assert server.http.post(JOBS, json=body).status_code == 422


@pytest.mark.parametrize("url", ["http://[", "http://a b/", "http:///hook"])
def test_a_webhook_needs_a_host(url):
    with pytest.raises(InvalidRequest, match="https://HOST/PATH"):
        Webhooks(Settings(), None).check(url)


@pytest.mark.parametrize(
    ("path", "cause"), [("jobs/x?wait=-1", "wait: Expected `float` >= 0"), ("audit?limit=1001", "limit: Expected")]
)
def test_a_wrong_parameter_is_named(server, path, cause):
    answer = server.http.get(f"/api/v1/{path}")
    assert answer.status_code == 400 and cause in answer.json()["detail"]


def test_a_job_that_cannot_run_fails_with_the_cause(server):
    failed = job(server, submit(server, program(limits={"cpu_cores": 4000})), wait=60)
    assert (failed["state"], failed["result"]) == ("failed", None) and "cpu_cores" in failed["error"]


def test_an_idempotency_key_gives_one_job_across_servers(tmp_path, database_env):
    site, key = Deployment(tmp_path, **database_env), {"Idempotency-Key": "once"}
    with site.serve() as one, site.serve() as two, ThreadPoolExecutor(8) as threads:
        (job_id,) = set(threads.map(lambda server: submit(server, program(), headers=key), [one, two] * 8))
        assert job(one, job_id, wait=60) == job(two, job_id, wait=60)
        assert one.http.post(JOBS, json=program("pass"), headers=key).status_code == 422
        assert submit(one, program(tenant_id="other"), headers=key) != job_id
    assert len(site.audit("--tenant", "default")) == 1


def test_cancelling_stops_a_running_job_and_a_queued_one_from_any_server(tmp_path, database_env):
    site = Deployment(tmp_path, "slots = 1", **database_env)
    with site.serve() as owner, site.serve() as other:
        running, queued, last = (submit(owner, body) for body in (sleeper(150), sleeper(150), program()))
        wait_until(lambda: job(other, running)["state"] == "running")
        assert job(owner, queued, wait=0.05)["state"] == "queued"
        assert owner.http.delete(f"{JOBS}/{queued}").json()["state"] == "cancelled"
        assert other.http.delete(f"{JOBS}/{running}").json()["state"] == "cancelled"
        assert job(other, last, wait=60)["state"] == "done"
    assert [row["status"] for row in site.audit()] == ["CANCELLED", "SUCCESS"]


def test_accepted_jobs_survive_a_kill(tmp_path):
    site = Deployment(tmp_path, "slots = 1")
    with site.serve() as server:
        ids = [submit(server, body) for body in (sleeper(1), program("print(1)"), program("print(2)"))]
        server.process.kill()
    with site.serve() as server:
        assert [job(server, job_id, wait=60)["result"]["stdout"] for job_id in ids] == ["", "1\n", "2\n"]


def test_a_server_that_was_taken_for_dead_does_not_run_its_old_jobs_again(tmp_path):
    site = Deployment(tmp_path, "slots = 2")
    with site.serve() as stalled, site.serve(STOCKADE_RUNTIME_DIR=str(tmp_path / "apart"), STOCKADE_SLOTS="4") as other:
        holders = [submit(stalled, sleeper(150)) for _ in range(2)]
        ids = [submit(stalled, program(task_id="queued")) for _ in range(20)]
        stalled.process.send_signal(signal.SIGSTOP)
        try:
            results = [job(other, job_id, wait=60)["result"]["id"] for job_id in ids]
        finally:
            stalled.process.send_signal(signal.SIGCONT)
        time.sleep(1)  # so that its next report is due before its slots come free
        for job_id in holders:
            stalled.http.delete(f"{JOBS}/{job_id}")
        assert job(stalled, submit(stalled, program()), wait=60)["state"] == "done"
    assert sorted(row["id"] for row in site.audit() if row["task_id"]) == sorted(results)


def test_stopping_ends_long_polls_and_leaves_queued_jobs_to_the_next_server(tmp_path):
    site = Deployment(tmp_path, "slots = 1")
    with site.serve() as server, ThreadPoolExecutor() as threads:
        slow = Sleeper()
        submit(server, program(slow.code, limits={"wall_time_ms": 120_000}))
        slow.wait_for_start()
        queued = submit(server, program())
        poll = threads.submit(job, server, queued, 60)
        job(server, queued, wait=0.5)
        server.process.terminate()
        assert poll.result()["state"] == "queued"
        slow.wake()
        assert server.process.wait(60) == 0
    with site.serve() as server:
        assert job(server, queued, wait=60)["state"] == "done"
    assert [row["status"] for row in site.audit()] == ["SUCCESS", "SUCCESS"]


def test_old_results_expire_and_free_their_idempotency_key(tmp_path):
    with Deployment(tmp_path, "job_expiry_s = 1").serve() as server:
        first = submit(server, program(idempotency_key="k"))
        wait_until(lambda: server.http.get(f"{JOBS}/{first}").status_code == 404)
        wait_until(lambda: submit(server, program(idempotency_key="k")) != first)


def test_another_tenant_s_job_is_not_found(tmp_path):
    site = Deployment(tmp_path)
    ann, bob = bearer(site.key("ann")), bearer(site.key("bob"))
    with site.serve() as server:
        path = f"{JOBS}/{submit(server, sleeper(150, tenant_id='bob'), headers=ann)}"
        for method, query in (("GET", ""), ("GET", "?wait=5"), ("DELETE", "")):
            assert server.http.request(method, path + query, headers=bob).status_code == 404
        assert server.http.delete(path, headers=ann).json()["state"] == "cancelled"


@pytest.mark.parametrize("bound", ["slots = 1", "quota.concurrent_runs = 1"])
def test_revoking_a_key_fails_its_queued_jobs_and_no_others(tmp_path, bound):
    site, slow = Deployment(tmp_path, bound), Sleeper()
    leaked, kept = site.key("ann"), bearer(site.key("ann"))
    with site.serve() as server:
        submit(server, program(slow.code, limits={"wall_time_ms": 120_000}), headers=kept)
        slow.wait_for_start()
        ids = [submit(server, program(), headers=headers) for headers in (bearer(leaked), kept)]
        site.command("keys", "revoke", leaked)
        wait_until(lambda: server.http.get(f"{JOBS}/{ids[0]}", headers=bearer(leaked)).status_code == 401)
        slow.wake()
        ended = [server.http.get(f"{JOBS}/{job_id}?wait=60", headers=kept).json() for job_id in ids]
    assert [(each["state"], each["error"]) for each in ended] == [
        ("failed", "the key has been revoked"),
        ("done", None),
    ]


def test_a_flood_of_jobs_does_not_hold_up_another_tenant(tmp_path):
    with Deployment(tmp_path, "slots = 2").serve() as server:
        flood = [submit(server, sleeper(seconds, tenant_id="flood")) for seconds in [0.5] * 20 + [150] * 40]
        assert job(server, submit(server, program(tenant_id="meek")), wait=60)["state"] == "done"
        assert job(server, flood[-1])["state"] == "queued"
        for job_id in reversed(flood):  # or the server would wait for them as it stops
            server.http.delete(f"{JOBS}/{job_id}")


def test_a_batch_streams_each_result_as_it_comes(server):
    requests = [sleeper(150, tenant_id="batch"), program("print(1)"), program(language="cobol")]
    with server.http.stream("POST", "/api/v1/batch", json={"requests": requests}) as answer:
        lines = answer.iter_lines()
        early = {line["index"]: line for line in (json.loads(next(lines)), json.loads(next(lines)))}
    assert (early[1]["result"]["stdout"], early[2]["error"]["status_code"]) == ("1\n", 422)
    (row,) = wait_until(lambda: server.http.get("/api/v1/audit?tenant_id=batch").json()["runs"])
    assert row["status"] == "CANCELLED"


@pytest.mark.parametrize(("count", "status"), [(0, httpx.codes.OK), (10_001, httpx.codes.UNPROCESSABLE_ENTITY)])
def test_the_size_of_a_batch_is_bounded(server, count, status):
    assert server.http.post("/api/v1/batch", json={"requests": [program()] * count}).status_code == status


def test_too_many_values_are_refused_and_commas_in_text_are_not_values(server):
    answer = server.http.post("/api/v1/batch", json={"requests": [program("\\")] * 500_001})
    assert (answer.status_code, "JSON values" in answer.text) == (413, True)
    table = '",\\,' * 600_000
    assert server.execute("print(len(input()))", stdin=table)["stdout"] == f"{len(table)}\n"
