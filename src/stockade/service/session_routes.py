"""Sessions: jails that keep their variables and files between calls."""

from typing import Any

import msgspec
from litestar import Request, Response, delete, get, post, put

from stockade.model.session import AsyncSession, Listing, SessionInfo
from stockade.model.session_documents import CallDocument, CallResultDocument, SessionDocument
from stockade.service.access import enter
from stockade.service.bodies import read_body, read_json, takes
from stockade.service.callers import while_connected
from stockade.service.errors import NEEDS_KEY, RUN_REFUSALS, documented
from stockade.service.sessions import Sessions

_SESSIONS = "/api/v1/sessions"
_SESSION = _SESSIONS + "/{session_id:str}"
_FILE = _SESSION + "/files/{path:path}"
_OPENING = msgspec.json.Decoder(SessionDocument)
_CALL = msgspec.json.Decoder(CallDocument)
_MISSING = NEEDS_KEY | {404: "There is no such session or file"}
_FILE_REFUSALS = _MISSING | {413: RUN_REFUSALS[413], 422: "The path is wrong, or the file does not fit"}
# Whatever a program has written, a browser must only save it.
_INERT = {"Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


def _sessions(request: Request[Any, Any, Any]) -> Sessions:
    return request.app.state["sessions"]  # type: ignore[no-any-return]


async def _find(request: Request[Any, Any, Any], session_id: str) -> AsyncSession:
    _, caller = await enter(request)
    return _sessions(request).find(caller, session_id)


@post(_SESSIONS, summary="Open a session", operation_class=takes(SessionDocument), responses=documented(RUN_REFUSALS))
async def open_session(request: Request[Any, Any, Any]) -> SessionInfo:
    _, caller = await enter(request)
    document = await read_json(request, _OPENING)
    return (await _sessions(request).open(caller, document.to_request())).info


@get(_SESSIONS, summary="List the tenant's sessions", responses=documented(NEEDS_KEY))
async def list_sessions(request: Request[Any, Any, Any]) -> list[SessionInfo]:
    _, caller = await enter(request)
    return _sessions(request).of(caller)


@post(
    _SESSION + "/execute",
    status_code=200,
    summary="Run code in a session",
    response_description="The result, whatever the code did",
    operation_class=takes(CallDocument),
    responses=documented(RUN_REFUSALS | _MISSING),
)
async def execute_in_session(request: Request[Any, Any, Any], session_id: str) -> CallResultDocument:
    session = await _find(request, session_id)
    document = await read_json(request, _CALL)
    result = await while_connected(request, session.perform(document.to_call()))
    return CallResultDocument.of(result, document.output_encoding)


@post(_SESSION + "/interrupt", status_code=204, summary="Interrupt the running call", responses=documented(_MISSING))
async def interrupt(request: Request[Any, Any, Any], session_id: str) -> None:
    await (await _find(request, session_id)).interrupt()


@get(_SESSION + "/files", summary="List a session's files", responses=documented(_MISSING))
async def list_files(request: Request[Any, Any, Any], session_id: str) -> Listing:
    return await (await _find(request, session_id)).files()


@put(_FILE, status_code=204, summary="Write the body to a file", responses=documented(_FILE_REFUSALS))
async def upload(request: Request[Any, Any, Any], session_id: str, path: str) -> None:
    session = await _find(request, session_id)
    await session.upload(path.removeprefix("/"), bytes(await read_body(request)))


@get(_FILE, summary="Read a file", media_type="application/octet-stream", responses=documented(_FILE_REFUSALS))
async def download(request: Request[Any, Any, Any], session_id: str, path: str) -> Response[bytes]:
    return Response(await (await _find(request, session_id)).download(path.removeprefix("/")), headers=_INERT)


@delete(_SESSION, summary="End a session", responses=documented(_MISSING))
async def close_session(request: Request[Any, Any, Any], session_id: str) -> None:
    await (await _find(request, session_id)).close()


ROUTES = [open_session, list_sessions, execute_in_session, interrupt, list_files, upload, download, close_session]
