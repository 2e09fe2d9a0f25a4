"""Judge0's submissions."""

import asyncio
from collections.abc import Mapping
from typing import Any

import msgspec
from litestar import Request, Response, Router, delete, get, post
from litestar.exceptions import HTTPException

from stockade.jobs.jobs import Jobs
from stockade.model.errors import InvalidRequest, NotFound, StockadeError
from stockade.service.bodies import read_json
from stockade.service.callers import while_connected
from stockade.service.compat.allowance import Allowance
from stockade.service.compat.judge0 import information
from stockade.service.compat.judge0.door import HANDLERS, enter_judge0, fault_of
from stockade.service.compat.judge0.information import MOST_IN_A_BATCH
from stockade.service.compat.judge0.languages import installed
from stockade.service.compat.judge0.replies import callback, chosen_fields, shown
from stockade.service.compat.judge0.submission import FORM, Invalid, Reader
from stockade.service.gate import Gate
from stockade.service.job_routes import jobs_of
from stockade.store.job_records import StoredJob
from stockade.store.keyring import Caller

_BODY = msgspec.json.Decoder(dict[str, Any])
_LONGEST_WAIT_S = 3600
_NOT_TEXT = "some attributes for {} cannot be converted to UTF-8, use base64_encoded=true query parameter"


@post("/submissions")
async def submit(request: Request[Any, Any, Any]) -> dict[str, Any]:
    gate, caller = await enter_judge0(request)
    wait = _is_on(request, "wait")
    fields = chosen_fields(request.query_params.get("fields") if wait else None)
    job = await _submit(request, caller, await _reader(request, gate, caller), await _body(request))
    if not wait:
        return {"token": job.id}
    job = await while_connected(request, jobs_of(request).get(caller, job.id, _LONGEST_WAIT_S))
    try:
        return shown(job, fields, _is_on(request, "base64_encoded"))
    except UnicodeDecodeError:
        return {"token": job.id, "error": _NOT_TEXT.format("this submission")}


@post("/submissions/batch")
async def submit_batch(request: Request[Any, Any, Any]) -> Response[list[dict[str, Any]]]:
    gate, caller = await enter_judge0(request)
    batch, reader = _checked_batch((await _body(request)).get("submissions")), await _reader(request, gate, caller)

    async def attempt(given: Any) -> StoredJob | Invalid | StockadeError:
        try:
            return await _submit(request, caller, reader, given if isinstance(given, dict) else {})
        except (Invalid, StockadeError) as error:
            return error

    outcomes = await asyncio.gather(*map(attempt, batch))
    accepted = any(isinstance(outcome, StoredJob) for outcome in outcomes)
    for outcome in outcomes:
        if not accepted and not isinstance(outcome, StoredJob | Invalid | InvalidRequest):
            raise outcome
    items = [{"token": outcome.id} if isinstance(outcome, StoredJob) else fault_of(outcome) for outcome in outcomes]
    return Response(items, status_code=201 if accepted else 422)


@get("/submissions/batch")
async def show_batch(request: Request[Any, Any, Any]) -> dict[str, Any]:
    _, caller = await enter_judge0(request)
    listed = request.headers.get("tokens") or request.query_params.get("tokens") or ""
    tokens = _checked_batch([token.strip() for token in listed.split(",") if token.strip()])
    found = await asyncio.gather(*(_find(request, caller, token) for token in tokens))
    return {"submissions": _show(request, found, "one or more submissions")}


@get("/submissions/{token:str}")
async def show(request: Request[Any, Any, Any], token: str) -> dict[str, Any] | None:
    _, caller = await enter_judge0(request)
    if not (job := await _find(request, caller, token)):
        raise NotFound("Not Found")
    return _show(request, [job], "this submission")[0]


async def _for_administrators(request: Request[Any, Any, Any]) -> Response[bytes]:
    """As a Judge0 answers when it has no administrator's token."""
    await enter_judge0(request)
    return Response(b"", status_code=403)


def _is_on(request: Request[Any, Any, Any], name: str) -> bool:
    return request.query_params.get(name) == "true"


async def _body(request: Request[Any, Any, Any]) -> Mapping[str, Any]:
    if request.content_type[0] in ("application/x-www-form-urlencoded", "multipart/form-data"):
        return dict(await request.form())
    try:
        return await read_json(request, _BODY)
    except InvalidRequest as error:
        raise HTTPException(status_code=400, detail=str(error)) from None


async def _reader(request: Request[Any, Any, Any], gate: Gate, caller: Caller) -> Reader:
    encoded = _is_on(request, "base64_encoded")
    return Reader(await installed(gate), Allowance(gate, caller), jobs_of(request).webhooks, encoded)


async def _submit(
    request: Request[Any, Any, Any], caller: Caller, reader: Reader, given: Mapping[str, Any]
) -> StoredJob:
    order = await asyncio.to_thread(reader.order, given) if given.get("additional_files") else reader.order(given)
    return await jobs_of(request).submit(caller, order)


def _checked_batch(items: Any) -> list[Any]:
    if not items or not isinstance(items, list):
        raise HTTPException(status_code=400, detail="there should be at least one submission in a batch")
    if len(items) > MOST_IN_A_BATCH:
        detail = f"number of submissions in a batch should be less than or equal to {MOST_IN_A_BATCH}"
        raise HTTPException(status_code=400, detail=detail)
    return items


async def _find(request: Request[Any, Any, Any], caller: Caller, token: str) -> StoredJob | None:
    try:
        job = await jobs_of(request).get(caller, token)
    except NotFound:
        return None
    return job if job.order.form == FORM else None


def _show(request: Request[Any, Any, Any], found: list[StoredJob | None], what: str) -> list[dict[str, Any] | None]:
    fields = chosen_fields(request.query_params.get("fields"))
    try:
        return [shown(job, fields, _is_on(request, "base64_encoded")) if job else None for job in found]
    except UnicodeDecodeError:
        raise HTTPException(status_code=400, detail=_NOT_TEXT.format(what)) from None


def router(jobs: Jobs) -> Router:
    jobs.webhooks.forms[FORM] = callback
    closed = [get("/submissions"), post("/authorize"), delete("/submissions/{token:str}", status_code=403)]
    handlers = [submit, submit_batch, show_batch, show, *(route(_for_administrators) for route in closed)]
    return Router(
        "/", route_handlers=[*handlers, *information.ROUTES], exception_handlers=HANDLERS, include_in_schema=False
    )
