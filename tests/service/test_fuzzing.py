import subprocess
import sys
from pathlib import Path

from tests.deployment import Deployment


def test_schemathesis_finds_no_server_error(tmp_path, database_env):
    """It may queue no job, so that no URL that it makes up is ever called."""
    site = Deployment(tmp_path, "slot_wait_ms = 60_000\nquota.queued_jobs = 0", **database_env)
    key = site.key("ann")
    with site.serve() as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        options = ["--checks=not_a_server_error", "--phases=fuzzing", "--max-examples=25", "--seed=1"]
        options += ["--suppress-health-check=all", "--include-path-regex=^/api/v1/", f"-HAuthorization: Bearer {key}"]
        done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr + server.log.read_text()[-3000:]
