"""The routes by which Judge0 describes itself."""

import platform
from typing import Any

from litestar import Request, Response, get, post

import stockade
from stockade.jobs.webhooks import TIMEOUT_S, TRIES
from stockade.model.errors import NotFound
from stockade.model.request import DEFAULT_TENANT
from stockade.service.compat.allowance import Allowance
from stockade.service.compat.judge0.archive import MOST_EXTRACTED_KB
from stockade.service.compat.judge0.door import enter_judge0
from stockade.service.compat.judge0.languages import TAKE_COMPILER_OPTIONS, installed
from stockade.service.compat.judge0.submission import SWITCHES, bounds_under
from stockade.service.compat.judge0.verdict import STATUSES
from stockade.service.job_routes import jobs_of

# Clients choose their table of language ids by this, and raise on one that they do not know.
_VERSION = "1.13.1"
MOST_IN_A_BATCH = 20

_US = f"Stockade {stockade.__version__}"
_FIXED: dict[str, Any] = {
    "/about": {"version": _VERSION, "homepage": "/", "source_code": "", "maintainer": _US},
    "/statuses": [{"id": number, "description": text} for number, text in STATUSES.items()],
    "/system_info": {"Architecture": platform.machine()},
    "/version": _VERSION,
    "/license": f"{_US} is under the Apache License 2.0.",
    "/isolate": f"{_US}, which makes its own jails and does not use isolate",
}
_ON = ["wait_result", "compiler_options", "command_line_arguments", "callbacks", "additional_files"]
_OFF = ["maintenance_mode", "enable_submission_delete", "use_docs_as_homepage"]


@get(list(_FIXED))
async def fixed(request: Request[Any, Any, Any]) -> Response[Any]:
    await enter_judge0(request)
    answer = _FIXED[request.scope["path_template"]]
    return Response(answer, media_type="text/plain" if isinstance(answer, str) else "application/json")


@get(["/languages", "/languages/all"])
async def languages(request: Request[Any, Any, Any]) -> list[dict[str, Any]]:
    gate, _ = await enter_judge0(request)
    more = {"is_archived": False} if request.scope["path_template"].endswith("all") else {}
    listed = sorted((await installed(gate)).items(), key=lambda item: item[1].name)
    return [{"id": number, "name": language.name, **more} for number, language in listed]


@get("/languages/{number:int}")
async def language(request: Request[Any, Any, Any], number: int) -> dict[str, Any]:
    gate, _ = await enter_judge0(request)
    if not (found := (await installed(gate)).get(number)):
        raise NotFound(f"language with id {number} doesn't exist")
    names = ("name", "source_file", "compile_cmd", "run_cmd")
    return {"id": number, "is_archived": False, **{name: getattr(found, name) for name in names}}


@get("/config_info")
async def config_info(request: Request[Any, Any, Any]) -> dict[str, Any]:
    gate, caller = await enter_judge0(request)
    bounds = bounds_under(Allowance(gate, caller))
    return {
        **{name: each.default for name, each in bounds.items()},
        **{f"max_{name}": each.most for name, each in bounds.items()},
        **dict.fromkeys([*SWITCHES, *_OFF], False),
        **{f"enable_{name}": True for name in [*_ON, "batched_submissions"]},
        **{f"allow_{name}": name != "enable_network" for name in SWITCHES if name.startswith("enable")},
        "allowed_languages_for_compile_options": TAKE_COMPILER_OPTIONS,
        "callbacks_max_tries": TRIES,
        "callbacks_timeout": float(TIMEOUT_S),
        "max_queue_size": gate.quotas.of(caller.tenant or DEFAULT_TENANT).queued_jobs or 0,
        "max_extract_size": MOST_EXTRACTED_KB,
        "max_submission_batch_size": MOST_IN_A_BATCH,
        "submission_cache_duration": 0.0,
    }


@get("/workers")
async def workers(request: Request[Any, Any, Any]) -> list[dict[str, Any]]:
    gate, _ = await enter_judge0(request)
    waiting, working = jobs_of(request).depth
    slots = max(gate.executor.window // 2, working)
    counts = {"size": waiting, "available": slots, "idle": slots - working, "working": working}
    return [{"queue": _VERSION, **counts, "paused": 0, "failed": 0}]


@post("/authenticate", status_code=200)
async def authenticate(request: Request[Any, Any, Any]) -> bytes:
    await enter_judge0(request)
    return b""


ROUTES = [fixed, languages, language, config_info, workers, authenticate]
