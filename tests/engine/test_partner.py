"""Two programs, each in its own jail, with stdin and stdout crossed."""

import contextlib
import time

import pytest

from stockade import Client, InvalidRequest, Limits, Request, Status
from stockade.grading.grades import cpu_time_ms
from tests.deployment import Deployment, job, program, submit
from tests.grading.data_sets import HUMANEVAL, RIGHT, WRONG

ASKER = "import sys\nprint(20, flush=True)\nprint(input(), file=sys.stderr)"
BUSY = "import time\nwhile time.process_time() < 0.4: pass\nprint('done')"
DOUBLER = "print(int(input()) * 2, flush=True)\nassert not open(0).read()"


@pytest.mark.parametrize("sandbox", ["box", "cold_box"])
def test_each_reads_what_the_other_prints(request, sandbox):
    result = request.getfixturevalue(sandbox).run(ASKER, partner=Request(DOUBLER))
    assert (result.status, result.stdout, result.stderr, result.ended_first) == (Status.SUCCESS, "20\n", "40\n", True)
    assert (result.partner.status, result.partner.stdout, result.partner.ended_first) == (Status.SUCCESS, "40\n", False)


def test_their_files_are_their_own(box):
    look = "import os, sys; print(sorted(os.listdir()), file=sys.stderr)"
    result = box.run(look, partner=Request(look, files={"secret": "x"}))
    assert (result.stderr, result.partner.stderr) == ("['main.py']\n", "['main.py', 'secret']\n")


def test_two_that_wait_for_each_other_time_out(box):
    result = box.run("input()", limits=Limits(wall_time_ms=200), partner=Request("input()"))
    assert (result.status, result.partner.status) == (Status.TIMEOUT, Status.RUNTIME_ERROR)


def test_more_than_the_output_limit_crosses_while_it_is_read(box):
    writer = "for _ in range(40): print('x' * 49_999, flush=True); input()"
    reader = "import sys\nn = 0\nfor line in sys.stdin: n += len(line); print(flush=True)\nprint(n, file=sys.stderr)"
    result = box.run(writer, partner=Request(reader))
    assert (result.stdout_truncated, result.partner.stderr) == (True, "2000000\n")


def test_neither_runs_unless_both_compile(box):
    result = box.run("print(1)", partner=Request("int main( {", "c"))
    assert (result.status, result.stdout, result.partner.status) == (Status.COMPILE_ERROR, "", Status.COMPILE_ERROR)


def test_stdin_is_refused(box):
    with pytest.raises(InvalidRequest, match="neither can have stdin"):
        box.run("", stdin="x", partner=Request(""))


def test_it_works_over_http_under_the_first_program_s_tenant(server):
    partner = {"language": "python", "code": DOUBLER, "tenant_id": "another"}
    answer = server.execute(ASKER, tenant_id="pair", partner=partner)
    assert (answer["stderr"], answer["partner"]["stdout"], answer["partner"]["tenant_id"]) == ("40\n", "40\n", "pair")


def test_a_tenant_s_ceiling_policy_and_audit_trail_cover_the_partner(tmp_path):
    deployment = Deployment(tmp_path, '[tenants.held]\npolicy = "strict"\nceiling = {memory_bytes = 67108864}')
    with deployment.serve() as server:
        greedy = program(limits={"memory_bytes": 128 << 20})
        assert server.http.post("/api/v1/execute", json=program(tenant_id="held", partner=greedy)).status_code == 422
        answer = server.execute("pass", tenant_id="held", partner=program("import os", tenant_id="free"))
    assert (answer["status"], answer["partner"]["limits"]["memory_bytes"]) == ("SECURITY_VIOLATION", 64 << 20)
    rows = {(row["id"], row["tenant_id"]) for row in deployment.audit()}
    assert rows == {(answer["id"], "held"), (answer["partner"]["id"], "held")}


def test_one_that_waits_is_not_charged_for_the_other_s_work(box):
    waiting = Request("input()", limits=Limits(cpu_time_ms=250, wall_time_ms=60_000))
    result = box.run(BUSY, limits=Limits(wall_time_ms=60_000), partner=waiting)
    assert (result.status, result.partner.status) == (Status.SUCCESS, Status.SUCCESS)
    assert cpu_time_ms(result.partner) < 250 < cpu_time_ms(result)


@pytest.mark.parametrize("through_redis", [False, True])
def test_the_partner_s_cpu_counts_towards_the_quota_wherever_it_runs(request, tmp_path, through_redis):
    env = {"REDIS_URL": request.getfixturevalue("redis").url} if through_redis else {}
    deployment = Deployment(tmp_path, "tenants.pair.cpu_seconds_per_day = 0.3", **env)
    with contextlib.ExitStack() as stack:
        if through_redis:
            stack.enter_context(deployment.worker())
        server = stack.enter_context(deployment.serve(*["--no-local-runs"] * through_redis))
        limits = {"wall_time_ms": 60_000}
        pair = program("print(input())", tenant_id="pair", limits=limits, partner=program(BUSY, limits=limits))
        result = job(server, submit(server, pair), wait=60)["result"]
        assert (result["stdout"], result["partner"]["status"]) == ("done\n", "SUCCESS")
        with Client(server.url) as client:
            assert client.reward([RIGHT, WRONG], HUMANEVAL) == [1, 0]
        tries = (server.http.post("/api/v1/execute", json=program(tenant_id="pair")) for _ in range(10))  # 50 ms in all
        assert any("cpu_seconds_per_day" in answer.text or time.sleep(0.5) for answer in tries)
