"""SandboxFusion's /run_code. A trainer scores any refusal as a wrong answer, so this route waits, and tries again."""

import base64
import glob
import posixpath
import re
from typing import Annotated, Any, Literal

import msgspec
from litestar import Request as HttpRequest
from litestar import Response, Router, get, post
from litestar.exceptions import HTTPException
from msgspec import Meta, Struct

from stockade.languages.catalog import Catalog
from stockade.model.errors import InvalidRequest, StockadeError
from stockade.model.limits import MIB, Limits
from stockade.model.request import MAX_GLOBS, Content, Request
from stockade.model.result import Result, Status
from stockade.service.bodies import read_json
from stockade.service.callers import while_connected
from stockade.service.compat.allowance import Allowance
from stockade.service.compat.endings import ending_signal, failed_to_compile
from stockade.service.compat.keys import enter_with
from stockade.service.errors import refusal

_TRIES = 3
_NO_PYTEST = "Stockade has no pytest; add it with `stockade packages add python pytest`"
_PYTEST_FILE = "test_main.py"
_PYTEST_DRIVER = f"""\
import importlib.util, sys
if not importlib.util.find_spec("pytest"):
    sys.exit({_NO_PYTEST!r})
import pytest
sys.exit(pytest.main([{_PYTEST_FILE!r}]))
"""
# Tests in Java are assertions, which are off unless the launcher is told. It then says that it was told.
_JAVA_ENV = {"JDK_JAVA_OPTIONS": "-ea"}
_JAVA_NOTE = "NOTE: Picked up JDK_JAVA_OPTIONS: -ea\n"


class RunCode(Struct):
    code: str
    language: Literal["python", "pytest", "nodejs", "bash", "R", "cpp", "java", "go", "rust"]
    stdin: str | None = None
    compile_timeout: float = 10
    run_timeout: Annotated[float, Meta(gt=0)] = 10
    memory_limit_MB: int | None = -1
    files: dict[str, str | None] | None = None
    fetch_files: list[str] | None = None


_BODY = msgspec.json.Decoder(RunCode, strict=False)


@get("/v1/ping")
async def ping() -> Response[bytes]:
    return Response(b'"pong"', media_type="application/json")


@post("/run_code", status_code=200)
async def run_code(request: HttpRequest[Any, Any, Any]) -> dict[str, Any]:
    gate, caller = await enter_with(request)
    asked = await read_json(request, _BODY)
    ours = _request(asked, _limits(asked, Allowance(gate, caller)), gate.quotas.forecast.catalog)
    for _ in range(_TRIES):
        result = await while_connected(request, gate.run(caller, ours, wait=True))
        if result.status is not Status.INTERNAL_ERROR:
            break
    return _reply(asked, result)


def _limits(asked: RunCode, allowance: Allowance) -> Limits:
    wall_time_ms, memory_bytes = asked.run_timeout * 1000, max(asked.memory_limit_MB or 0, 0) * MIB
    if not wall_time_ms <= (most := max(allowance.most("wall_time_ms"), 10_000)):
        raise InvalidRequest(f"the ceiling here is {most / 1000:g} seconds - at `run_timeout`")
    if memory_bytes > (most := allowance.most("memory_bytes")):
        raise InvalidRequest(f"the ceiling here is {most // MIB} MB - at `memory_limit_MB`")
    return allowance.capped(
        wall_time_ms=wall_time_ms,
        cpu_time_ms=wall_time_ms,
        memory_bytes=memory_bytes or allowance.unlimited_memory_bytes,
        output_bytes=MIB,
    )


def _request(asked: RunCode, limits: Limits, catalog: Catalog) -> Request:
    try:
        given = (asked.files or {}).items()
        files: dict[str, Content] = {posixpath.normpath(p): base64.b64decode(t) for p, t in given if t is not None}
    except ValueError:
        raise InvalidRequest("each file must be in base64 - at `files`") from None
    code, language = asked.code, str(asked.language)
    if language == "pytest":
        files[_PYTEST_FILE], code, language = code, _PYTEST_DRIVER, "python"
    wanted = [glob.escape(posixpath.normpath(path)) for path in asked.fetch_files or ()]
    # SandboxFusion saves the code under a random name, so a file may have the one that we would use.
    entry = catalog.find(language).source
    return Request(
        code,
        language,
        asked.stdin,
        files,
        entry=f"stockade_{entry}" if entry in files else None,
        collect=wanted if len(wanted) <= MAX_GLOBS else ["**"],
        env=_JAVA_ENV if language == "java" else None,
        preset="benchmark",
        limits=limits,
    )


def _reply(asked: RunCode, result: Result) -> dict[str, Any]:
    compiled = run = None
    if report := result.compile:
        code = report.exit_code or (-9 if failed_to_compile(result) else 0)
        compiled = _stage(report.status, report.wall_time_ms, code, report.stdout, report.stderr)
    if not failed_to_compile(result):
        code = -number if (number := ending_signal(result)) else result.exit_code or 0
        run = _stage(result.status, result.wall_time_ms, code, result.stdout, result.stderr.removeprefix(_JAVA_NOTE))
    status = {Status.SUCCESS: "Success", Status.INTERNAL_ERROR: "SandboxError"}.get(result.status, "Failed")
    stages_explain = result.status in (Status.RUNTIME_ERROR, Status.COMPILE_ERROR, Status.TIMEOUT)
    message = "" if stages_explain else result.reason or ""
    if asked.language == "pytest" and result.stderr.startswith(_NO_PYTEST):
        status, message = "SandboxError", _NO_PYTEST
    left = {file.path: file.content for file in result.files}
    return {
        "status": status,
        "message": message,
        "compile_result": compiled,
        "run_result": run,
        "executor_pod_name": None,
        "files": {path: left[name] for path in asked.fetch_files or () if (name := posixpath.normpath(path)) in left},
    }


def _stage(status: Status, wall_time_ms: int, return_code: int, stdout: str, stderr: str) -> dict[str, Any]:
    word = {Status.TIMEOUT: "TimeLimitExceeded", Status.INTERNAL_ERROR: "Error"}.get(status, "Finished")
    return {
        "status": word,
        "execution_time": wall_time_ms / 1000,
        "return_code": return_code if word == "Finished" else None,
        "stdout": stdout,
        "stderr": stderr,
    }


def _invalid(message: str, kind: str) -> Response[Any]:
    field = re.findall(r"(?:at|field) `(\w+)", message)[-1:]
    return Response({"detail": [{"loc": ["body", *field], "msg": message, "type": kind}]}, status_code=422)


def _refused(request: HttpRequest[Any, Any, Any], error: StockadeError) -> Response[Any]:
    if isinstance(error, InvalidRequest):
        return _invalid(str(error), "missing" if "missing required" in str(error) else "value_error")
    status_code, headers = refusal(error)
    # 504 is the one status after which verl tries again.
    return Response({"detail": str(error)}, status_code=504 if status_code == 503 else status_code, headers=headers)


def _unreadable(request: HttpRequest[Any, Any, Any], error: HTTPException) -> Response[Any]:
    if error.status_code == 400:
        return _invalid(error.detail, "json_invalid")
    return Response({"detail": error.detail}, status_code=error.status_code)


ROUTES = [
    Router(
        "/",
        route_handlers=[ping, run_code],
        exception_handlers={StockadeError: _refused, HTTPException: _unreadable},
        include_in_schema=False,
    )
]
