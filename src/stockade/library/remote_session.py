"""How a session's operations are put to the service."""

import contextlib
from typing import Any
from urllib.parse import quote

from stockade.library.remote import Call, encode
from stockade.model.errors import NotFound
from stockade.model.request import Request, as_bytes
from stockade.model.session import (
    Close,
    Download,
    Execute,
    Interrupt,
    ListFiles,
    Listing,
    Operation,
    SessionInfo,
    Upload,
)
from stockade.model.session_documents import CallDocument, CallResultDocument, SessionDocument

_SESSIONS = "/api/v1/sessions"


def opening(request: Request) -> Call[SessionInfo]:
    return Call("POST", _SESSIONS, SessionInfo, encode(SessionDocument.of(request)), repeatable=False)


def call_for(session_id: str, operation: Operation) -> Call[Any]:
    base = f"{_SESSIONS}/{quote(session_id, safe='')}"
    match operation:
        case Execute():
            return Call("POST", f"{base}/execute", CallResultDocument, encode(CallDocument.of(operation)), False)
        case Upload(path, content):
            return Call("PUT", f"{base}/files/{quote(path)}", bytes, as_bytes(content))
        case Download(path):
            return Call("GET", f"{base}/files/{quote(path)}", bytes)
        case ListFiles():
            return Call("GET", f"{base}/files", Listing)
        case Interrupt():
            return Call("POST", f"{base}/interrupt", bytes, repeatable=False)
    return Call("DELETE", base, bytes)


def tolerating(operation: Operation) -> contextlib.suppress:
    """A session that has ended already needs no closing."""
    return contextlib.suppress(*[NotFound] * isinstance(operation, Close))


def answer_of(call: Call[Any], body: bytes) -> Any:
    answer = body if call.answer is bytes else call.read(body)
    return answer.to_call_result() if isinstance(answer, CallResultDocument) else answer
