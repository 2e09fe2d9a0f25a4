"""HTTP clients that are light enough not to be what is measured."""

import http.client
import json
import os
import subprocess
from pathlib import Path

from bench.programs import Program


def body_of(program: Program) -> str:
    return json.dumps({"language": program.language, "code": program.code})


def execute(connection: http.client.HTTPConnection, program: Program) -> str:
    connection.request("POST", "/api/v1/execute", body_of(program).encode(), {"Content-Type": "application/json"})
    return json.load(connection.getresponse())["stdout"]


def sustain(url: str, program: Program, connections: int, seconds: int) -> tuple[float, int]:
    """Runs with the status SUCCESS in each second, and the number of other answers."""
    script = Path(__file__).with_name("count_successes.lua")
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", "-s", script]
    report = subprocess.check_output([*command, f"{url}/api/v1/execute"], env=os.environ | {"BODY": body_of(program)})
    successes, answers, microseconds = map(int, report.split()[-3:])
    return successes / microseconds * 1e6, answers - successes
