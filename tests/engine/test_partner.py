"""Two programs, each in its own jail, with stdin and stdout crossed."""

import pytest

from stockade import InvalidRequest, Limits, Request, Status
from tests.deployment import Deployment, program

ASKER = "import sys\nprint(20, flush=True)\nprint(input(), file=sys.stderr)"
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
