"""A real `stockade serve` on a free loopback port."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.waiting import wait_until

STOCKADE = [sys.executable, "-m", "stockade"]


class Server(NamedTuple):
    url: str
    http: httpx.Client
    process: subprocess.Popen
    log: Path

    def execute(self, code, language="python", **fields):
        response = self.http.post("/api/v1/execute", json={"language": language, "code": code, **fields})
        assert response.status_code == 200, response.text
        return response.json()


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", httpx.URL(server.url).port)) == 0


@contextlib.contextmanager
def running_command(words, ready, env):
    """The process and its log, once the log holds the text `ready`."""
    with tempfile.NamedTemporaryFile("w") as log_file:
        log = Path(log_file.name)
        process = subprocess.Popen([*STOCKADE, *words], env=os.environ | env, stdin=subprocess.DEVNULL, stderr=log_file)
        try:
            wait_until(lambda: ready in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process, log
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


@contextlib.contextmanager
def running_server(*flags, **env):
    with running_command(["serve", "--port", "0", *flags], "listening on", env) as (process, log):
        url = "http://127.0.0.1:" + re.search(r"listening on http://\S+:(\d+)", log.read_text())[1]
        with httpx.Client(base_url=url, timeout=120, trust_env=False, limits=httpx.Limits()) as http:
            yield Server(url, http, process, log)
