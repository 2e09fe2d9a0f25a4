"""Running code, and asking how the server is."""

from typing import Any

import msgspec
from litestar import Request, get, post

from stockade.model.documents import RequestDocument, ResultDocument
from stockade.model.language import LanguageInfo
from stockade.service.access import enter, gate_of
from stockade.service.bodies import read_json, takes
from stockade.service.callers import while_connected
from stockade.service.errors import NEEDS_KEY, RUN_REFUSALS, documented
from stockade.service.guard import indirect

_REQUEST = msgspec.json.Decoder(RequestDocument)


@post(
    "/api/v1/execute",
    status_code=200,
    summary="Run a program",
    response_description="The result, whatever the program did",
    operation_class=takes(RequestDocument),
    responses=documented(RUN_REFUSALS),
)
async def execute(request: Request[Any, Any, Any]) -> ResultDocument:
    gate, caller = await enter(request)
    document = await read_json(request, _REQUEST)
    result = await while_connected(request, gate.run(caller, document.to_request()))
    return ResultDocument.of(result, document.output_encoding)


@get("/api/v1/languages", summary="List the languages, and say which can run here", responses=documented(NEEDS_KEY))
async def languages(request: Request[Any, Any, Any]) -> list[LanguageInfo]:
    gate, _ = await enter(request)
    return await gate.executor.languages()


@get("/healthz", summary="The server is alive")
async def healthz() -> dict[str, str]:
    return {"status": "ok"}


@get("/readyz", summary="The server can run code", responses=documented({503: "It cannot, and this is why"}))
async def readyz(request: Request[Any, Any, Any]) -> dict[str, str]:
    gate = gate_of(request)
    gate.doorman.check()
    gate.store.spool.check()
    await gate.executor.warm_up()
    return {"status": "ready"}


@get(
    "/metrics",
    summary="Metrics for Prometheus. They need a key unless they are asked for directly on loopback",
    media_type="text/plain; version=0.0.4",
    responses=documented(NEEDS_KEY),
)
async def metrics(request: Request[Any, Any, Any]) -> str:
    if indirect(request.scope, dict(request.scope["headers"])):
        await enter(request)
    return await gate_of(request).metrics.exposition()


ROUTES = [execute, languages, healthz, readyz, metrics]
