"""How an error becomes a response."""

from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException
from litestar.openapi import ResponseSpec
from msgspec import Struct

from stockade.model.errors import Busy, InvalidRequest, StockadeError


class Problem(Struct):
    """Why a request got no result."""

    status_code: int
    detail: str


def problem(status_code: int, detail: str, headers: dict[str, str] | None = None) -> Response[Problem]:
    return Response(
        Problem(status_code, detail), status_code=status_code, headers=headers, media_type="application/json"
    )


def documented(meanings: dict[int, str]) -> dict[int, ResponseSpec]:
    return {code: ResponseSpec(Problem, generate_examples=False, description=text) for code, text in meanings.items()}


def _ours(request: Request[Any, Any, Any], error: StockadeError) -> Response[Problem]:
    if isinstance(error, InvalidRequest):
        return problem(422, str(error))
    return problem(503, str(error), {"Retry-After": "1" if isinstance(error, Busy) else "10"})


def _framework(request: Request[Any, Any, Any], error: HTTPException) -> Response[Problem]:
    return problem(error.status_code, error.detail, error.headers)


HANDLERS: dict[Any, Any] = {StockadeError: _ours, HTTPException: _framework}
