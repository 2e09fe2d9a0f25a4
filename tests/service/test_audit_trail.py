import contextlib
import hashlib
import json
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.apart import Sleeper
from tests.deployment import Deployment, metric, program
from tests.waiting import wait_until

EXECUTE = "/api/v1/execute"


def test_every_run_becomes_a_row_without_its_code_or_output(tmp_path, database_env):
    site = Deployment(tmp_path, **database_env)
    codes = ["print('private')", "raise SystemExit(3)", "import socket; socket.socket()"]
    with site.serve() as server:
        results = [server.execute(code, tenant_id="ann", task_id="t\u00e9") for code in codes]
        first = server.http.get("/api/v1/audit?limit=2").json()
        second = server.http.get(f"/api/v1/audit?limit=2&cursor={first['next']}").json()
    rows = site.audit()
    assert (first["runs"] + second["runs"], second["next"]) == (rows[::-1], None)
    assert [row["status"] for row in rows] == ["SUCCESS", "RUNTIME_ERROR", "SECURITY_VIOLATION"]
    for row, result, code in zip(rows, results, codes, strict=True):
        shared = row.keys() & result.keys() - {"stdout", "stderr"}
        assert len(shared) >= 16 and {name: row[name] for name in shared} == {name: result[name] for name in shared}
        assert row["code_sha256"] == hashlib.sha256(code.encode()).hexdigest()
    assert "private" not in json.dumps(rows)
    assert "intact. Rows: 3" in site.command("audit", "verify")
    assert rows[0]["id"] in site.command("audit", "list", "--tenant", "ann")


def test_code_and_output_are_stored_byte_for_byte_when_asked(tmp_path, database_env):
    site = Deployment(tmp_path, "audit_code = true\naudit_output = true", **database_env)
    code = r"import os; os.write(1, b'\xff\0'); os.write(2, b'a\0b')"
    with site.serve() as server:
        server.execute(code)
    (row,) = site.audit()
    assert (row["code"], row["stdout"], row["stderr"]) == (code, {"base64": "/wA="}, "a\0b")
    site.command("audit", "verify")


def test_answered_runs_outlive_an_outage_and_a_kill(tmp_path, postgres):
    site = Deployment(tmp_path, POSTGRES_URL=postgres.new_database())
    with site.serve() as server:
        answered = [server.execute("pass")["id"]]
        with postgres.stopped():
            answered += [server.execute("pass")["id"] for _ in range(5)]
            assert "stockade_audit_backlog_records 0.0" not in server.http.get("/metrics").text
            refusal = server.http.get("/api/v1/audit")
            assert (refusal.status_code, "log has the cause" in refusal.text) == (503, True)
            server.process.kill()
            server.process.wait()
            shutil.copytree(tmp_path / "data/spool", tmp_path / "copy")
            with site.serve() as second:
                answered.append(second.execute("pass")["id"])
    with site.serve() as server:
        wait_until(lambda: len(server.http.get("/api/v1/audit").json()["runs"]) == 7)
    shutil.copytree(tmp_path / "copy", tmp_path / "data/spool", dirs_exist_ok=True)
    assert sorted(row["id"] for row in site.audit()) == sorted(answered)
    site.command("audit", "verify")


def test_nothing_runs_while_the_spool_cannot_be_written(tmp_path, postgres):
    site = Deployment(tmp_path, "log_runs = false", POSTGRES_URL=postgres.new_database())
    with site.serve() as server:
        server.execute("pass")
        limit = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100, limit[1]))
        refusals = [server.http.post(EXECUTE, json=program()) for _ in range(3)]
        assert all(answer.status_code == 503 and "audit spool" in answer.text for answer in refusals)
        assert server.http.get("/readyz").status_code == 503
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limit)
        server.execute("pass")
    assert len(site.audit()) == 3  # the first refusal came after its run, and the others before


def test_a_run_whose_caller_left_is_on_record(server):
    with pytest.raises(httpx.TimeoutException):
        server.http.post(EXECUTE, json=program("import time; time.sleep(60)", tenant_id="left"), timeout=1)
    (row,) = wait_until(lambda: server.http.get("/api/v1/audit?tenant_id=left").json()["runs"])
    assert row["status"] == "CANCELLED"
    assert metric(server, 'stockade_runs_total{language="python",status="CANCELLED"}') >= 1


def test_a_run_that_we_lose_is_on_record(tmp_path):
    site = Deployment(tmp_path)
    with site.serve() as server, ThreadPoolExecutor() as threads:
        answer = threads.submit(server.execute, "import time; time.sleep(60)", "PY", limits={"wall_time_ms": 90_000})
        wait_until(lambda: metric(server, "stockade_slots_in_use"))
        (supervisor,) = psutil.Process(server.process.pid).children()
        supervisor.kill()
        lost = answer.result()
        assert metric(server, "stockade_jail_crashes_total") == 1
    assert [(row["id"], row["status"], row["language"]) for row in site.audit()] == [
        (lost["id"], "INTERNAL_ERROR", "python")
    ]


def test_a_run_whose_server_dies_is_on_record(tmp_path):
    site, doomed, label = Deployment(tmp_path), Sleeper(), "\U0001f600" * 256
    with site.serve() as server, ThreadPoolExecutor() as threads:
        threads.submit(server.execute, doomed.code, tenant_id=label, task_id=label, limits={"wall_time_ms": 90_000})
        doomed.wait_for_start()
        answered = server.execute("pass")["id"]
        assert [row["id"] for row in wait_until(site.audit)] == [answered]
        server.process.kill()
    _, lost = site.audit()
    assert (lost["status"], lost["tenant_id"], lost["task_id"]) == ("LOST", label, label)
    assert lost["code_sha256"] == hashlib.sha256(doomed.code.encode()).hexdigest()
    assert "intact. Rows: 2" in site.command("audit", "verify")


def test_the_log_is_json_with_the_run_s_id_and_not_its_code(server):
    run = server.execute("print('private')")["id"]
    wait_until(lambda: run in server.log.read_text())
    lines = []
    for line in server.log.read_text().splitlines():
        with contextlib.suppress(ValueError):
            lines.append(json.loads(line))
    assert [line["status"] for line in lines if line.get("run_id") == run] == ["SUCCESS"]
    assert "listening on" in lines[0]["message"] and "private" not in server.log.read_text()
