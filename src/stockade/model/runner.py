"""What every way of running a request has in common, so that callers need not know which one they hold."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from stockade.model.errors import InvalidRequest
from stockade.model.language import LanguageInfo
from stockade.model.request import Content, Request
from stockade.model.result import Result

RequestLike = Request | str | bytes | Mapping[str, Any]


class Runner(Protocol):
    def run(self, code: Content | Request, language: str | None = None, **options: Any) -> Result: ...

    def imap(self, requests: Iterable[RequestLike], **options: Any) -> Iterator[Result]: ...

    def map(self, requests: Iterable[RequestLike], **options: Any) -> list[Result]: ...

    def languages(self) -> list[LanguageInfo]: ...


def numbered(requests: Iterable[RequestLike]) -> Iterator[tuple[int, RequestLike]]:
    """One program in place of many would run as one for each of its letters."""
    if isinstance(requests, str | bytes | Mapping | Request):
        raise InvalidRequest(f"requests must be a list or an iterator, not one {type(requests).__name__}")
    return enumerate(requests)


class AsyncRunner(Protocol):
    async def run(self, code: Content | Request, language: str | None = None, **options: Any) -> Result: ...

    async def map(self, requests: Iterable[RequestLike], **options: Any) -> list[Result]: ...

    async def languages(self) -> list[LanguageInfo]: ...


def to_request(given: RequestLike, language: str | None = None, **options: Any) -> Request:
    """Make a request of source code or of a dict of fields. The options fill in what it leaves out."""
    if language is not None:
        options["language"] = language
    if isinstance(given, str | bytes):
        return Request(given, **options)
    if isinstance(given, Mapping):
        try:
            return Request(**{**options, **given})
        except TypeError as error:
            raise InvalidRequest(f"these are not the fields of a Request: {error}") from None
    if not isinstance(given, Request):
        raise InvalidRequest(f"code must be str, bytes or a Request, not {type(given).__name__}")
    if options:
        raise InvalidRequest(f"set {', '.join(options)} on the Request itself, not beside it")
    return given
