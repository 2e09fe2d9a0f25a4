"""The server's other doors: jobs, its own client, and the APIs that it stands in for."""

from functools import partial
from typing import Any

import stockade
from bench.http_load import message
from bench.ways.rig import Rig, fields_of, output_of_document
from bench.work import Way, Work

_JUDGE0_PYTHON = 71


def job(rig: Rig) -> Way:
    def awaited(work: Work, queued: dict[str, Any]) -> str:
        done = rig.caller.ask(message(f"/api/v1/jobs/{queued['id']}?wait=60", key=rig.key))
        return output_of_document(work, done["result"])

    return rig.posting("/api/v1/jobs", fields_of, awaited)


def client(rig: Rig) -> Way:
    def run(work: Work) -> str:
        return remote.run(**fields_of(work)).stdout

    remote = rig.enter_context(stockade.Client(rig.server.url))
    return rig.by_server(lambda work: partial(run, work))


def drop_ins(rig: Rig) -> dict[str, Way]:
    """For Python."""
    return {
        "Judge0": rig.posting(
            "/submissions?wait=true",
            lambda work: {"language_id": _JUDGE0_PYTHON, "source_code": work.code, "stdin": work.stdin},
            lambda work, answer: answer["stdout"],
        ),
        "Piston": rig.posting(
            "/api/v2/execute",
            lambda work: {"language": "python", "version": "3", "files": [{"content": work.code}], "stdin": work.stdin},
            lambda work, answer: answer["run"]["stdout"],
        ),
        "SandboxFusion": rig.posting(
            "/run_code",
            lambda work: {"language": "python", "code": work.code, "stdin": work.stdin},
            lambda work, answer: answer["run_result"]["stdout"],
        ),
    }
