"""Notices that a caller has gone."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from litestar import Request
from litestar.exceptions import HTTPException
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

T = TypeVar("T")


class _Presence:
    gone = False
    waiter: "asyncio.Task[Any] | None" = None  # a connection's requests are served one at a time


class HttpConnection(HttpToolsProtocol):
    """Tells `while_connected` of its end, so that no request needs a task or a timer to watch for that."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._presence = _Presence()
        self.app_state = self.app_state | {"presence": self._presence}
        super().connection_made(transport)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if not self.pipeline:  # the last piece of a large body pauses the reading, and a hang-up would go unseen
            self.flow.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._presence.gone = True
        if self._presence.waiter:
            self._presence.waiter.cancel()


def caller_has_gone() -> HTTPException:
    return HTTPException(status_code=499, detail="the caller has gone")


async def while_connected(request: Request[Any, Any, Any], work: Awaitable[T]) -> T:
    """Await the work, and cancel it if the caller hangs up."""
    presence: _Presence = request.scope["state"]["presence"]
    task = presence.waiter = asyncio.current_task()
    assert task
    if presence.gone:
        task.cancel()
    try:
        return await work
    except asyncio.CancelledError:
        if presence.gone and not task.uncancel():
            raise caller_has_gone() from None
        raise
    finally:
        presence.waiter = None
