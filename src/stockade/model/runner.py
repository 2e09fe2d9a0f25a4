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


def to_request(given: RequestLike, language: str | None = None, **options: Any) -> Request:
    """Make a request of source code or of a dict of fields. The options fill in what it leaves out."""
    if language is not None:
        options["language"] = language
    if isinstance(given, str | bytes):
        return Request(given, **options)
    if isinstance(given, Mapping):
        return Request(**{**options, **given})
    if not isinstance(given, Request):
        raise InvalidRequest(f"code must be str, bytes or a Request, not {type(given).__name__}")
    if options:
        raise InvalidRequest(f"set {', '.join(options)} on the Request itself, not beside it")
    return given
