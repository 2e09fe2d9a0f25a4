"""How an error becomes a response."""

import logging
import math
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from litestar.openapi import ResponseSpec

from stockade.model.documents import Problem
from stockade.model.errors import (
    Busy,
    DatabaseFailed,
    InvalidRequest,
    NotFound,
    OverQuota,
    StockadeError,
    Unauthorized,
    Unavailable,
    Unsupported,
)

_log = logging.getLogger(__name__)

NEEDS_KEY = {401: "The key is missing, unknown or revoked"}
NEEDS_DATABASE = NEEDS_KEY | {400: "A parameter is wrong", 503: "The database cannot be reached; see Retry-After"}
RUN_REFUSALS = NEEDS_KEY | {
    400: "The body is not JSON",
    413: "The body is too large",
    422: "A value is wrong, unsupported or above a ceiling",
    429: "The tenant is over a quota; see Retry-After",
    503: "No slot came free in time, or the run could not be recorded; see Retry-After",
}


def problem(status_code: int, detail: str, headers: dict[str, str] | None = None) -> Response[Problem]:
    return Response(
        Problem(status_code, detail), status_code=status_code, headers=headers, media_type="application/json"
    )


def documented(meanings: dict[int, str]) -> dict[int, ResponseSpec]:
    return {code: ResponseSpec(Problem, generate_examples=False, description=text) for code, text in meanings.items()}


def refusal(error: StockadeError) -> tuple[int, dict[str, str]]:
    """The status and headers for an error, whichever form its body takes."""
    match error:
        case Unsupported():
            return 501, {}
        case InvalidRequest():
            return 422, {}
        case Unauthorized():
            return 401, {"WWW-Authenticate": 'Bearer realm="Stockade"'}
        case NotFound():
            return 404, {}
        case OverQuota():
            return 429, {"Retry-After": str(max(1, math.ceil(error.retry_after_s)))}
    return 503, {"Retry-After": "1" if isinstance(error, Busy | Unavailable) else "10"}


def problem_of(error: Exception) -> Problem:
    if isinstance(error, DatabaseFailed):
        _log.warning("a request was refused: %s", error)
        return Problem(503, "the database failed; the server's log has the cause")
    if isinstance(error, StockadeError):
        return Problem(refusal(error)[0], str(error))
    _log.error("a request failed", exc_info=error)
    return Problem(500, "Stockade failed; the server's log has the cause")


def response_to(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    if isinstance(error, HTTPException):
        wrong = error.extra if isinstance(error, ValidationException) and isinstance(error.extra, list) else []
        detail = "; ".join(f"{each.get('key')}: {each.get('message')}" for each in wrong)
        return problem(error.status_code, detail or error.detail, error.headers)
    found = problem_of(error)
    return problem(found.status_code, found.detail, refusal(error)[1] if isinstance(error, StockadeError) else None)


HANDLERS: dict[Any, Any] = {HTTPException: response_to, Exception: response_to}
