"""Many runs in one request, with each result sent as it comes."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

import msgspec
from litestar import Request, post
from litestar.response import Stream

from stockade.model.documents import BatchDocument, BatchLine, RequestDocument, ResultDocument
from stockade.service.access import enter
from stockade.service.bodies import read_json, takes
from stockade.service.errors import RUN_REFUSALS, documented, problem_of
from stockade.service.gate import Gate
from stockade.store.keyring import Caller

_BATCH = msgspec.json.Decoder(BatchDocument)
_MEDIA_TYPE = "application/x-ndjson"


@post(
    "/api/v1/batch",
    status_code=200,
    summary="Run many programs",
    media_type=_MEDIA_TYPE,
    response_description="A line of JSON for each run as it ends: {index, result}, or {index, error} if it was refused",
    operation_class=takes(BatchDocument),
    responses=documented(RUN_REFUSALS),
)
async def batch(request: Request[Any, Any, Any]) -> Stream:
    gate, caller = await enter(request)
    documents = (await read_json(request, _BATCH)).requests
    gate.store.spool.check()
    return Stream(_lines(gate, caller, documents), media_type=_MEDIA_TYPE, headers={"X-Accel-Buffering": "no"})


async def _lines(gate: Gate, caller: Caller, documents: list[RequestDocument]) -> AsyncGenerator[bytes, None]:
    """A caller that reads slowly holds up its runs, and one that leaves stops them."""
    source, window = enumerate(documents), min(gate.executor.window, len(documents))
    ready: asyncio.Queue[bytes] = asyncio.Queue(window)

    async def work() -> None:
        for index, document in source:
            await ready.put(msgspec.json.encode(await _line(gate, caller, index, document)) + b"\n")

    workers = [asyncio.create_task(work()) for _ in range(window)]
    try:
        for _ in documents:
            yield await ready.get()
    finally:
        for worker in workers:
            worker.cancel()


async def _line(gate: Gate, caller: Caller, index: int, document: RequestDocument) -> BatchLine:
    try:
        result = await gate.run(caller, document.to_request(), wait=True)
    except Exception as error:
        return BatchLine(index, error=problem_of(error))
    return BatchLine(index, ResultDocument.of(result, document.output_encoding))


ROUTES = [batch]
