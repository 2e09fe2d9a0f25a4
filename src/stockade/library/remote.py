"""What the two clients share: how a call is put to the service, how its answer is read, and when it is tried again."""

import email.utils
import os
import random
import time
from collections.abc import Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from stockade.model import errors
from stockade.model.documents import (
    BatchLine,
    JobDocument,
    JobRequestDocument,
    Problem,
    RequestDocument,
    ResultDocument,
)
from stockade.model.language import LanguageInfo
from stockade.model.request import Content, Request
from stockade.model.result import Result, new_id
from stockade.model.runner import RequestLike, numbered, to_request

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8080"
_BATCH_REQUESTS = 500
_BATCH_BYTES = 4 << 20
_LONGEST_POLL_S = 30
_ERRORS: dict[int, type[errors.StockadeError]] = {
    400: errors.InvalidRequest,
    401: errors.Unauthorized,
    403: errors.Unauthorized,
    404: errors.NotFound,
    413: errors.InvalidRequest,
    422: errors.InvalidRequest,
    501: errors.Unsupported,
    502: errors.Unavailable,
    503: errors.Busy,
    504: errors.Unavailable,
}


class Call(NamedTuple, Generic[T]):
    method: str
    path: str
    answer: type[T]
    body: bytes | None = None
    repeatable: bool = True  # even if the server may have acted on it

    def read(self, data: bytes | bytearray) -> T:
        try:
            return msgspec.json.decode(data, type=self.answer)
        except ValueError as error:
            raise errors.StockadeError(f"the answer to {self.path} is not Stockade's: {error}") from None


LANGUAGES = Call("GET", "/api/v1/languages", list[LanguageInfo])


def http_options(url: str | None, key: str | None) -> dict[str, Any]:
    url = (url or os.environ.get("STOCKADE_URL") or DEFAULT_URL).strip()
    key = (key or os.environ.get("STOCKADE_KEY", "")).strip()
    try:
        base = httpx.URL(url if "://" in url else f"http://{url}")
    except httpx.InvalidURL as error:
        raise errors.InvalidSettings(f"the server's URL is wrong: {error}") from None
    if base.scheme not in ("http", "https") or not base.host:
        raise errors.InvalidSettings("the server's URL must be of the form https://HOST or http://HOST:PORT")
    key = key or base.password or base.username
    if not (key.isascii() and key.isprintable()):
        raise errors.InvalidSettings("the key has characters that no key has")
    return {
        "base_url": base.copy_with(userinfo=b""),
        "headers": {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {}),
        "timeout": httpx.Timeout(None, connect=10),  # the server bounds each run
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=64),
        "trust_env": base.host not in ("127.0.0.1", "localhost", "::1"),  # a proxy has another loopback
        "verify": httpx.create_ssl_context(),  # which reads SSL_CERT_FILE on loopback too
    }


def execute(code: Content | Request, language: str | None, options: dict[str, Any]) -> Call[ResultDocument]:
    if hasattr(options.get("stdin"), "read"):  # a terminal would be waited on before the program starts
        stdin = options["stdin"]
        options = options | {"stdin": None if stdin.isatty() else stdin.read()}
    body = encode(RequestDocument.of(to_request(code, language, **options)))
    return Call("POST", "/api/v1/execute", ResultDocument, body, repeatable=False)


def submit(request: Request, webhook_url: str | None, idempotency_key: str | None) -> Call[JobDocument]:
    """It always has an idempotency key, so that trying again cannot queue it twice."""
    document = JobRequestDocument.of(request, webhook_url=webhook_url, idempotency_key=idempotency_key or new_id())
    return Call("POST", "/api/v1/jobs", JobDocument, encode(document))


def polls(job_id: str, wait_s: float | None) -> Iterator[Call[JobDocument]]:
    deadline = time.monotonic() + (float("inf") if wait_s is None else wait_s)
    while True:
        poll_s = max(0, min(deadline - time.monotonic(), _LONGEST_POLL_S))
        yield Call("GET", f"{_job_path(job_id)}?wait={poll_s:.3f}", JobDocument)
        if time.monotonic() >= deadline:
            return


def cancel(job_id: str) -> Call[JobDocument]:
    return Call("DELETE", _job_path(job_id), JobDocument)


class Batch:
    """Part of a stream of requests. Feed it the answer's bytes, and it gives the results in order."""

    def __init__(self, first: int, bodies: list[bytes]) -> None:
        self.call = Call("POST", "/api/v1/batch", BatchLine, b'{"requests":[%b]}' % b",".join(bodies), False)
        self._first, self._count, self._due = first, len(bodies), 0
        self._buffer = bytearray()
        self._lines: dict[int, BatchLine] = {}

    def feed(self, data: bytes) -> Iterator[Result]:
        self._buffer += data
        if b"\n" in data:
            *whole, self._buffer = self._buffer.split(b"\n")
            self._lines |= {line.index: line for line in map(self.call.read, whole)}
        while line := self._lines.pop(self._due, None):
            if line.error:
                raise error_for(line.error.status_code, f"request {self._first + self._due}: {line.error.detail}", 1)
            assert line.result
            self._due += 1
            yield line.result.to_result()

    def check_complete(self) -> None:
        if self._due < self._count:
            raise errors.Unavailable(f"the server's answer ended before request {self._first + self._due}")


def batches(requests: Iterable[RequestLike], options: dict[str, Any]) -> Iterator[Batch]:
    bodies: list[bytes] = []
    first = size_bytes = 0
    for index, given in numbered(requests):
        try:
            body = encode(RequestDocument.of(to_request(given, **options)))
            msgspec.json.decode(body, type=RequestDocument)  # or the server would refuse its neighbours too
        except ValueError as error:
            if bodies:
                yield Batch(first, bodies)
            raise errors.InvalidRequest(f"request {index}: {error}") from None
        if len(bodies) == _BATCH_REQUESTS or (bodies and size_bytes + len(body) > _BATCH_BYTES):
            yield Batch(first, bodies)
            bodies, first, size_bytes = [], index, 0
        bodies.append(body)
        size_bytes += len(body)
    if bodies:
        yield Batch(first, bodies)


class Retries:
    """For one call. Each method gives the seconds to pause before the next attempt, or raises the call's error."""

    def __init__(self, call: Call[Any], patience_s: float) -> None:
        self._call = call
        self._deadline = time.monotonic() + patience_s
        self._failures = 0

    def after_refusal(self, response: httpx.Response) -> float:
        try:
            detail = msgspec.json.decode(response.content, type=Problem).detail
        except ValueError:
            detail = f"{response.url} answered {response.status_code} {response.reason_phrase}"
        status, pause_s = response.status_code, _retry_after_s(response)
        error = error_for(status, detail, pause_s or 1)
        if status in (429, 503) or (status in (502, 504) and self._call.repeatable):
            return self._pause(self._backoff_s() if pause_s is None else pause_s, error)
        raise error

    def after_failure(self, failure: httpx.TransportError) -> float:
        """A server that is away gets a few seconds, enough for a restart."""
        error = unreachable(failure)
        unsent = isinstance(failure, httpx.ConnectError | httpx.ConnectTimeout)
        if self._failures >= 6 or not (unsent or self._call.repeatable):
            raise error
        return self._pause(self._backoff_s(), error)

    def _backoff_s(self) -> float:
        self._failures += 1
        return min(0.05 * 2.0**self._failures, 2) if self._failures < 10 else 2

    def _pause(self, pause_s: float, error: errors.StockadeError) -> float:
        if time.monotonic() + pause_s > self._deadline:
            raise error
        return pause_s * random.uniform(1, 1.2)


def unreachable(failure: httpx.TransportError) -> errors.Unavailable:
    return errors.Unavailable(f"no answer from {failure.request.url}: {str(failure) or type(failure).__name__}")


def _retry_after_s(response: httpx.Response) -> float | None:
    text = response.headers.get("Retry-After", "")
    if text.isdecimal():
        return float(text)
    date = email.utils.parsedate_tz(text)
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else None


def error_for(status: int, detail: str, retry_after_s: float) -> errors.StockadeError:
    return (
        errors.OverQuota(detail, retry_after_s) if status == 429 else _ERRORS.get(status, errors.StockadeError)(detail)
    )


def _job_path(job_id: str) -> str:
    return f"/api/v1/jobs/{quote(job_id, safe='')}"


def encode(document: msgspec.Struct) -> bytes:
    try:
        return msgspec.json.encode(document)
    except (TypeError, UnicodeEncodeError) as error:
        raise errors.InvalidRequest(f"the request has a value that cannot be sent: {error}") from None
