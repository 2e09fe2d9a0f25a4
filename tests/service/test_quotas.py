import contextlib
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import databases
from tests.apart import Sleeper
from tests.deployment import Deployment, job, metric, program, sleeper, submit
from tests.waiting import wait_until

CONFIG = """
[tenants]
rated = {runs_per_minute = 0.1, burst = 3}
paced = {runs_per_minute = 600, burst = 1}
single = {concurrent_runs = 1}
serial = {concurrent_runs = 1}
hungry = {cpu_seconds_per_day = 0.1}
evasive = {cpu_seconds_per_day = 0.1}
watched = {policy = "strict"}
shallow = {queued_jobs = 2}
capped = {ceiling = {memory_bytes = 67108864, wall_time_ms = 10000}}
"""


def execute(server, tenant, code="pass", **fields):
    return server.http.post("/api/v1/execute", json=program(code, tenant_id=tenant, **fields))


@pytest.fixture(scope="module", params=["one folder", "one redis"])
def pair(request, tmp_path_factory, postgres):
    """Two servers that share their counts."""
    folder = tmp_path_factory.mktemp("quotas")
    with databases.running(databases.Redis) as redis:
        apart = request.param == "one redis"
        site = Deployment(
            folder, CONFIG, **{"REDIS_URL": redis.url, "POSTGRES_URL": postgres.new_database()} if apart else {}
        )
        with site.serve() as one, site.serve(**{"STOCKADE_DATA_DIR": str(folder / "two")} if apart else {}) as two:
            yield one, two


def test_the_rate_is_shared_and_spares_other_tenants(pair):
    answers = [execute(server, "rated") for server in pair * 3]
    assert [answer.status_code for answer in answers] == [200] * 3 + [429] * 3
    assert 400 < int(answers[-1].headers["Retry-After"]) <= 600 and "runs_per_minute" in answers[-1].text
    assert pair[0].http.post("/api/v1/jobs", json=program(tenant_id="rated")).status_code == 429
    assert execute(pair[0], "anyone").status_code == 200


def test_concurrent_runs_are_shared_and_given_back(pair):
    one, two = pair
    holder = submit(one, sleeper(150, tenant_id="single"))
    wait_until(lambda: job(one, holder)["state"] == "running")
    assert "concurrent_runs" in execute(two, "single").text
    waiting = submit(two, program(tenant_id="single"))
    assert job(two, waiting, wait=0.2)["state"] == "queued"
    one.http.delete(f"/api/v1/jobs/{holder}")
    assert job(two, waiting, wait=60)["state"] == "done"


def test_runs_one_after_another_are_never_taken_for_concurrent(pair):
    assert {execute(pair[0], "serial").status_code for _ in range(30)} == {200}


@pytest.mark.parametrize("tenant", ["paced", "serial"])
def test_a_batch_waits_for_its_quota(pair, tenant):
    code = "import time; print(time.time()); time.sleep(0.05); print(time.time())"
    answer = pair[0].http.post("/api/v1/batch", json={"requests": [program(code, tenant_id=tenant)] * 6})
    spans = [json.loads(line)["result"]["stdout"].split() for line in answer.iter_lines()]
    moments = [float(moment) for span in sorted(spans) for moment in span]
    assert len(spans) == 6
    assert moments == sorted(moments) if tenant == "serial" else answer.elapsed.total_seconds() >= 0.5


def test_the_day_s_cpu_is_shared(pair):
    assert execute(pair[0], "hungry", "import time\nwhile time.process_time() < 0.2: pass").status_code == 200
    refused = wait_until(lambda: (answer := execute(pair[1], "hungry")).status_code == 429 and answer)
    assert "cpu_seconds_per_day" in refused.text and 0 < int(refused.headers["Retry-After"]) <= 86_400


def test_hanging_up_does_not_make_cpu_free(pair):
    sleeping = Sleeper()
    with contextlib.closing(http.client.HTTPConnection(pair[0].url.removeprefix("http://"))) as caller:
        body = program(sleeping.code, tenant_id="evasive", limits={"wall_time_ms": 120_000})
        caller.request("POST", "/api/v1/execute", json.dumps(body))
        sleeping.wait_for_start()
        time.sleep(0.5)
    wait_until(lambda: pair[0].http.get("/api/v1/audit?tenant_id=evasive").json()["runs"])
    assert execute(pair[0], "evasive").status_code == 429


@pytest.mark.parametrize("through_redis", [False, True])
def test_a_run_that_is_cancelled_while_it_waits_is_not_charged_for_that(tmp_path, redis, through_redis):
    config = "slots = 2\ntenants.patient.cpu_seconds_per_day = 2.5"
    with Deployment(tmp_path, config, **{"REDIS_URL": redis.url} if through_redis else {}).serve() as server:
        # The jails that ask each language for its version hold slots too, so they must be over first.
        assert server.http.get("/api/v1/languages").is_success
        assert job(server, submit(server, program()), wait=60)["state"] == "done"
        # Two tenants, because behind a single one's flood the waiter would get a slot from the reserve.
        holders = [submit(server, sleeper(150, tenant_id=tenant)) for tenant in ("one", "other")]
        wait_until(lambda: metric(server, "stockade_slots_in_use") == 2)
        waiter = submit(server, program(tenant_id="patient", limits={"cpu_cores": 1}))
        time.sleep(3)
        for job_id in (waiter, *holders):
            assert server.http.delete(f"/api/v1/jobs/{job_id}").json()["state"] == "cancelled"
        assert job(server, submit(server, program(tenant_id="patient")), wait=20)["state"] == "done"


def test_the_depth_of_the_queue_is_shared(pair):
    with ThreadPoolExecutor(8) as threads:
        body = sleeper(150, tenant_id="shallow")
        answers = list(threads.map(lambda server: server.http.post("/api/v1/jobs", json=body), pair * 4))
    assert sorted(answer.status_code for answer in answers) == [202] * 2 + [429] * 6
    for answer in answers:
        if answer.is_success:
            pair[0].http.delete(answer.headers["Location"])
    submit(pair[1], program(tenant_id="shallow"))


def test_a_ceiling_refuses_what_is_asked_and_caps_what_is_derived(pair):
    assert execute(pair[0], "capped", limits={"wall_time_ms": 10_001}).status_code == 422
    for preset, wall_time_ms in (("default", 5000), ("benchmark", 10_000)):
        limits = execute(pair[0], "capped", preset=preset).json()["limits"]
        assert (limits["memory_bytes"], limits["wall_time_ms"]) == (64 << 20, wall_time_ms)


def test_a_forced_policy_holds_for_runs_and_jobs(pair):
    body = program("import ctypes, os; os.system('true')", tenant_id="watched", policy="default")
    assert execute(pair[0], "anyone", body["code"]).json()["status"] == "SUCCESS"
    assert pair[0].http.post("/api/v1/execute", json=body).json()["status"] == "SECURITY_VIOLATION"
    assert job(pair[0], submit(pair[0], body), wait=60)["result"]["status"] == "SECURITY_VIOLATION"


def test_quotas_hold_while_redis_is_away(tmp_path, redis):
    with Deployment(tmp_path, CONFIG, REDIS_URL=redis.url).serve() as server, redis.stopped():
        assert [execute(server, "rated").status_code for _ in range(4)] == [200, 200, 200, 429]
