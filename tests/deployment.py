"""A data folder and a database, with the servers and commands that share them."""

import contextlib
import json
import os
import subprocess

from tests.serving import STOCKADE, running_command, running_server


class Deployment:
    def __init__(self, folder, config="", **env):
        self.folder = folder
        (folder / "stockade.toml").write_text(config)
        self.env = {
            "STOCKADE_DATA_DIR": str(folder / "data"),
            "STOCKADE_CONFIG": str(folder / "stockade.toml"),
            "STOCKADE_RUNTIME_DIR": str(folder / "run"),  # so that no other run on the host takes its slots
            **env,
        }

    def serve(self, *flags, **env):
        return running_server(*flags, **self.env | env)

    @contextlib.contextmanager
    def worker(self, *flags, **env):
        with running_command(["worker", *flags], "is taking jobs", self.env | env) as (process, _):
            yield process

    def command(self, *words, exit_code=0):
        done = subprocess.run([*STOCKADE, *words], env=os.environ | self.env, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout if exit_code != 125 else done.stderr

    def key(self, tenant):
        return self.command("keys", "create", tenant).removesuffix("\n")

    def audit(self, *flags):
        return [json.loads(line) for line in self.command("audit", "export", *flags).split("\n")[:-1]]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def program(code="print(45)", **fields):
    return {"language": "python", "code": code, **fields}


def sleeper(seconds, **fields):
    return program(f"import time; time.sleep({seconds})", limits={"wall_time_ms": 200_000}, **fields)


def submit(server, body, **options):
    answer = server.http.post("/api/v1/jobs", json=body, **options)
    assert answer.status_code == 202, answer.text
    return answer.json()["id"]


def job(server, job_id, wait=0):
    answer = server.http.get(f"/api/v1/jobs/{job_id}", params={"wait": wait})
    assert answer.status_code == 200, answer.text
    return answer.json()


def metric(server, name):
    """Of the series whose name and labels start like this, the sum."""
    lines = server.http.get("/metrics").text.splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))
