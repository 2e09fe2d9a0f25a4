"""Makes the processes of one server answer as one. Each has a loopback port of its own, where the others reach it."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any

import httpx
from litestar.types import ASGIApp
from prometheus_client.core import Metric

from stockade.model.errors import Unavailable
from stockade.service.errors import problem
from stockade.service.gate import Gate
from stockade.service.guard import indirect
from stockade.service.totals import Family, Slate, added_up

# What these routes keep is in memory, so the first process serves them all.
_STATEFUL = ("/api/v1/sessions/", "/mcp/")
_ONE_HOP = (b"connection", b"keep-alive", b"expect", b"date")
_REPORT, _SHIP = "/sibling/report", "/sibling/ship"
_PATIENCE_S = 2


class Seat:
    """What the parent keeps for one process, and for whichever replaces it."""

    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address: tuple[str, int] = self.listener.getsockname()
        self.slate = Slate()

    def url(self, target: bytes) -> httpx.URL:
        return httpx.URL(scheme="http", host=self.address[0], port=self.address[1], raw_path=target)


class Siblings:
    def __init__(self, gate: Gate, seats: list[Seat], number: int) -> None:
        self._gate = gate
        self._first, self._own = seats[0], seats[number]
        self._others = [seat for seat in seats if seat is not self._own]
        self._inherited = self._own.slate.read(gauges=False)
        self._reporting = asyncio.Lock()
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=16)
        self._http = httpx.AsyncHTTPTransport(verify=False, limits=limits)  # no TLS, so no certificates to load
        self._collect_own, gate.metrics.collect = gate.metrics.collect, self._collect_all
        gate.shippers.append(self._have_others_ship)

    def before(self, app: ASGIApp) -> ASGIApp:
        async def route(scope: Any, receive: Any, send: Any) -> None:
            path = scope["path"] if scope["type"] == "http" else ""
            if path in (_REPORT, _SHIP) and scope["server"] == self._own.address:
                await (self._report() if path == _REPORT else self._ship())
                await send({"type": "http.response.start", "status": 204})
                await send({"type": "http.response.body"})
            elif self._own is not self._first and _tidy(path).startswith(_STATEFUL):
                await self._forward(scope, receive, send)
            else:
                await app(scope, receive, send)

        return route

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _collect_all(self) -> list[Metric]:
        """Of a process that does not answer, the counts that it last reported stand."""
        _, *answered = await asyncio.gather(self._report(), *(self._ask(seat, _REPORT) for seat in self._others))
        theirs = [seat.slate.read(gauges=bool(alive)) for seat, alive in zip(self._others, answered, strict=True)]
        return added_up(family for each in (self._own.slate.read(gauges=True), *theirs) for family in each)

    async def _report(self) -> None:
        async with self._reporting:
            self._own.slate.write(added_up([*self._inherited, *map(Family.of, await self._collect_own())]))

    async def _have_others_ship(self) -> None:
        await asyncio.gather(*(self._ask(seat, _SHIP) for seat in self._others))

    async def _ship(self) -> None:
        with contextlib.suppress(Unavailable):  # whoever asked finds that out for itself
            await asyncio.to_thread(self._gate.store.ship)

    async def _ask(self, seat: Seat, path: str) -> bool:
        with contextlib.suppress(httpx.TransportError, TimeoutError):
            async with asyncio.timeout(_PATIENCE_S):
                answer = await self._http.handle_async_request(httpx.Request("POST", seat.url(path.encode())))
                await answer.aread()
                return answer.is_success
        return False

    async def _forward(self, scope: Any, receive: Any, send: Any) -> None:
        """The first process checks the key. If the caller hangs up, so does this."""

        async def body() -> AsyncIterator[bytes]:
            while (message := await receive()).get("more_body"):
                yield message["body"]
            if message["type"] == "http.disconnect":  # half a body must not pass for a whole one
                raise TimeoutError
            watchers.append(asyncio.create_task(watch()))
            yield message["body"]

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            deadline.reschedule(0)

        watchers: list[asyncio.Task[None]] = []
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None) as deadline:
                    await self._relay(scope, body(), send)
        finally:
            for watcher in watchers:
                watcher.cancel()

    async def _relay(self, scope: Any, body: AsyncIterator[bytes], send: Any) -> None:
        headers = [pair for pair in scope["headers"] if pair[0] not in _ONE_HOP]
        if indirect(scope, dict(scope["headers"])):  # or it would pass for a direct request on loopback
            headers.append((b"via", b"1.1 stockade"))
        target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
        request = httpx.Request(
            scope["method"], self._first.url(b"/"), headers=headers, stream=_Body(body), extensions={"target": target}
        )
        try:
            answer = await self._http.handle_async_request(request)
        except httpx.TransportError as error:
            wrong = isinstance(error, httpx.LocalProtocolError)
            refusal = (
                problem(400, "the request is malformed") if wrong else problem(502, "the session's process has gone")
            )
            await refusal.to_asgi_response(None, None)(scope, None, send)  # type: ignore[arg-type]
            return
        async with contextlib.aclosing(answer):
            kept = [pair for pair in answer.headers.raw if pair[0].lower() not in (*_ONE_HOP, b"transfer-encoding")]
            await send({"type": "http.response.start", "status": answer.status_code, "headers": kept})
            async for piece in answer.aiter_raw():
                await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body"})


class _Body(httpx.AsyncByteStream):
    """Given as a stream, it leaves the caller's headers as they are."""

    def __init__(self, pieces: AsyncIterator[bytes]) -> None:
        self._pieces = pieces

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._pieces


def _tidy(path: str) -> str:
    """As the router sees it, with a slash at the end."""
    return "".join(f"/{part}" for part in path.strip().split("/") if part) + "/"
