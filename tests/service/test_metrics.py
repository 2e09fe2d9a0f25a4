import json
import re
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.deployment import Deployment, metric, sleeper, submit
from tests.needs import need
from tests.waiting import wait_until

CHECKOUT = Path(__file__).parents[2]
MONITORING = CHECKOUT / "deploy/monitoring"


@pytest.fixture(scope="module")
def promtool():
    def run(*words, text=None):
        return subprocess.run([CHECKOUT / "scripts/promtool", *words], input=text, capture_output=True, text=True)

    need(run("--version").returncode == 0, "promtool")
    return run


def test_runs_slots_and_the_queue_are_counted(tmp_path):
    with Deployment(tmp_path, "slots = 1").serve() as server:
        for code in ("pass", "pass", "exit(1)"):
            server.execute(code, "py")
        for _ in range(3):
            server.execute("int main() {}", "c")
        assert metric(server, 'stockade_runs_total{language="python",status="SUCCESS"}') == 2
        assert metric(server, 'stockade_runs_total{language="python",status="RUNTIME_ERROR"}') == 1
        assert metric(server, 'stockade_run_memory_bytes_count{language="python"}') == 3
        assert [metric(server, f"stockade_compile_cache_{kind}_total") for kind in ("hits", "misses")] == [2, 1]
        assert metric(server, "stockade_jail_start_seconds_count") >= 6
        wait_until(lambda: metric(server, "stockade_jail_stop_seconds_count") >= 6)
        ids = [submit(server, sleeper(150)) for _ in range(3)]
        wait_until(lambda: metric(server, "stockade_slots_in_use") == 1)
        assert metric(server, 'stockade_queue_depth{state="queued"}') == 2
        for job_id in ids:
            server.http.delete(f"/api/v1/jobs/{job_id}")


def test_the_alerts_fire_past_their_thresholds_and_not_before(promtool):
    done = promtool("test", "rules", MONITORING / "alerts_test.yml")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_alerts_and_the_dashboard_ask_only_for_what_is_served(promtool, tmp_path, redis):
    with Deployment(tmp_path, REDIS_URL=redis.url).serve() as server:
        server.execute("pass")
        served = server.http.get("/metrics").text
    assert promtool("check", "metrics", text=served).returncode == 0
    dashboard = (MONITORING / "dashboard.json").read_text()
    asked = set(re.findall(r"stockade_\w+", dashboard + (MONITORING / "alerts.yml").read_text()))
    assert asked and asked <= set(re.findall(r"^stockade_\w+", served, re.MULTILINE))
    queries = [target["expr"] for panel in json.loads(dashboard)["panels"] for target in panel["targets"]]
    rules = [{"record": f"q{n}", "expr": query.replace("$__rate_interval", "5m")} for n, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert promtool("check", "rules", tmp_path / "rules.yml").returncode == 0


def test_a_worker_serves_its_own_slots(tmp_path, redis):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Deployment(tmp_path, REDIS_URL=redis.url).worker("--slots", "3", "--metrics-port", str(port)):
        assert "stockade_slots 3.0" in httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
