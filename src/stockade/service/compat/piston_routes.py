"""Piston's API v2, under its own prefix and under that of its public host."""

from typing import Any

import msgspec
from litestar import Request, Response, Router, get, post, route
from litestar.exceptions import HTTPException

from stockade.model.errors import InvalidRequest, StockadeError
from stockade.service.access import Connection
from stockade.service.bodies import read_json
from stockade.service.callers import while_connected
from stockade.service.compat import piston
from stockade.service.compat.keys import enter_with
from stockade.service.errors import refusal
from stockade.service.gate import Gate
from stockade.store.keyring import Caller

_BODY = msgspec.json.Decoder(dict[str, Any])


async def enter_piston(connection: Connection) -> tuple[Gate, Caller]:
    """Piston's clients send a bare key, with no scheme before it."""
    sent = connection.headers.get("authorization", "").strip()
    return await enter_with(connection, None if " " in sent else sent)


@get("/runtimes")
async def runtimes(request: Request[Any, Any, Any]) -> list[dict[str, Any]]:
    gate, _ = await enter_piston(request)
    return [
        {"language": each.language, "version": each.version, "aliases": each.aliases}
        | ({"runtime": each.runtime} if each.runtime else {})
        for each in await piston.runtimes(gate)
    ]


@post("/execute", status_code=200)
async def execute(request: Request[Any, Any, Any]) -> dict[str, Any]:
    gate, caller = await enter_piston(request)
    runtime, ours = await piston.translate(gate, caller, await read_json(request, _BODY))
    return piston.reply(runtime, await while_connected(request, gate.run(caller, ours, wait=True)))


@route("/packages", http_method=["GET", "POST", "DELETE"], status_code=200)
async def packages(request: Request[Any, Any, Any]) -> list[dict[str, Any]]:
    gate, _ = await enter_piston(request)
    if request.method != "GET":
        raise HTTPException(status_code=403, detail="languages are installed on the host; see `stockade languages`")
    installed = {each.runtime or each.language: each.version for each in await piston.runtimes(gate)}
    return [{"language": name, "language_version": version, "installed": True} for name, version in installed.items()]


def _refused(request: Request[Any, Any, Any], error: StockadeError) -> Response[dict[str, str]]:
    status_code, headers = (400, {}) if isinstance(error, InvalidRequest) else refusal(error)
    return Response({"message": str(error)}, status_code=status_code, headers=headers)


def _unreadable(request: Request[Any, Any, Any], error: HTTPException) -> Response[dict[str, str]]:
    stack = {"stack": error.detail} if error.status_code == 400 else {}
    return Response({"message": error.detail, **stack}, status_code=error.status_code)


ROUTES = [
    Router(
        prefix,
        route_handlers=[runtimes, execute, packages],
        exception_handlers={StockadeError: _refused, HTTPException: _unreadable},
        include_in_schema=False,
    )
    for prefix in ("/api/v2", "/api/v2/piston")
]
