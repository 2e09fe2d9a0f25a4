"""Calls the busiest routes' handlers directly. The framework's way to a handler and back is a quarter of a request."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from litestar import Litestar, Request
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp

from stockade.service.errors import response_to

_JSON = (b"content-type", b"application/json")
_encode = msgspec.json.Encoder().encode


def with_express_lane(app: Litestar, handlers: Sequence[HTTPRouteHandler]) -> ASGIApp:
    """Each handler takes a POST and returns a struct. A browser's request needs CORS, so it goes the long way."""
    lanes = [(_pattern(path), handler) for handler in handlers for path in handler.paths]

    async def route(scope: Any, receive: Any, send: Any) -> None:
        if scope.get("method") == "POST" and b"origin" not in dict(scope["headers"]):
            for pattern, handler in lanes:
                if found := pattern.fullmatch(scope["path"]):
                    scope["app"] = scope["litestar_app"] = app
                    return await _answer(handler, Request(scope, receive, send), found.groupdict())
        return await app(scope, receive, send)

    return route


def _pattern(path: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\{(\w+):str\}", r"(?P<\1>[\\w-]+)", path))


async def _answer(handler: HTTPRouteHandler, request: Request[Any, Any, Any], parameters: dict[str, str]) -> None:
    status, headers = handler.status_code, [_JSON]
    try:
        body = _encode(await handler.fn(request, **parameters))
    except Exception as error:
        refusal = response_to(request, error)
        status, body = refusal.status_code or 500, _encode(refusal.content)
        headers += [(name.lower().encode(), value.encode()) for name, value in refusal.headers.items()]
    headers.append((b"content-length", b"%d" % len(body)))
    await request.send({"type": "http.response.start", "status": status, "headers": headers})
    await request.send({"type": "http.response.body", "body": body, "more_body": False})
