"""Judge0's key header, and its forms of error."""

from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException

from stockade.model.errors import InvalidRequest, OverQuota, StockadeError, Unauthorized
from stockade.service.compat.judge0.submission import Invalid
from stockade.service.compat.keys import enter_with
from stockade.service.errors import refusal
from stockade.service.gate import Gate
from stockade.store.keyring import Caller

_KEY = "X-Auth-Token"


async def enter_judge0(request: Request[Any, Any, Any]) -> tuple[Gate, Caller]:
    return await enter_with(request, request.headers.get(_KEY) or request.query_params.get(_KEY))


def fault_of(error: Invalid | StockadeError) -> dict[str, Any]:
    if isinstance(error, Invalid):
        return error.faults
    if isinstance(error, InvalidRequest):
        return {"base": [str(error)]}  # where Rails puts a fault of no one field
    return {"error": "queue is full" if _queue_is_full(error) else str(error)}


def _queue_is_full(error: StockadeError) -> bool:
    return isinstance(error, OverQuota) and error.quota == "queued_jobs"


def _refused(request: Request[Any, Any, Any], error: Invalid | StockadeError) -> Response[Any]:
    if isinstance(error, Invalid):
        return Response(fault_of(error), status_code=422)
    status_code, headers = refusal(error)
    body = b"" if isinstance(error, Unauthorized) else fault_of(error)
    return Response(body, status_code=503 if _queue_is_full(error) else status_code, headers=headers)


def _unreadable(request: Request[Any, Any, Any], error: HTTPException) -> Response[Any]:
    return Response({"error": error.detail}, status_code=error.status_code)


HANDLERS: dict[Any, Any] = {Invalid: _refused, StockadeError: _refused, HTTPException: _unreadable}
