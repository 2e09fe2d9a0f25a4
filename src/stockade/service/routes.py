"""Running code, and asking how the server is."""

from typing import Any

import msgspec
from litestar import Request, get, post

from stockade.library.async_sandbox import AsyncSandbox
from stockade.model.documents import RequestDocument, ResultDocument
from stockade.model.language import LanguageInfo
from stockade.service.bodies import read_json, takes
from stockade.service.callers import while_connected
from stockade.service.errors import documented

_REQUEST = msgspec.json.Decoder(RequestDocument)


def _box(request: Request[Any, Any, Any]) -> AsyncSandbox:
    return request.app.state["box"]  # type: ignore[no-any-return]


@post(
    "/api/v1/execute",
    status_code=200,
    summary="Run a program",
    response_description="The result, whatever the program did",
    operation_class=takes(RequestDocument),
    responses=documented(
        {
            400: "The body is not JSON",
            413: "The body is too large",
            422: "A value is wrong, unsupported or above a ceiling",
            503: "No slot came free in time; see Retry-After",
        }
    ),
)
async def execute(request: Request[Any, Any, Any]) -> ResultDocument:
    box, document = _box(request), await read_json(request, _REQUEST)
    result = await while_connected(request, box.run(document.to_request(), wait_s=box.settings.slot_wait_ms / 1000))
    return ResultDocument.of(result, document.output_encoding)


@get("/api/v1/languages", summary="List the languages, and say which can run here")
async def languages(request: Request[Any, Any, Any]) -> list[LanguageInfo]:
    return await _box(request).languages()


@get("/healthz", summary="The server is alive")
async def healthz() -> dict[str, str]:
    return {"status": "ok"}


@get("/readyz", summary="The server can run code", responses=documented({503: "It cannot, and this is why"}))
async def readyz(request: Request[Any, Any, Any]) -> dict[str, str]:
    await _box(request).warm_up()
    return {"status": "ready"}


ROUTES = [execute, languages, healthz, readyz]
