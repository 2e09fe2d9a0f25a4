"""Serves streamable HTTP, as an ASGI application."""

import asyncio
from typing import Any

from mcp.server.mcpserver import Context
from mcp.server.transport_security import TransportSecuritySettings

from stockade.mcp.tools import Desk, build_server


class Endpoint:
    """It keeps nothing between requests, so each one is its own caller's. Check Host and Origin before it."""

    def __init__(self, most_body_bytes: int) -> None:
        server = build_server(_desk_of)
        server.streamable_http_app(
            json_response=True,
            json_cancel_on_disconnect=True,
            stateless_http=True,
            max_request_body_size=most_body_bytes,
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        self._manager = server.session_manager
        self._ready = asyncio.Event()
        self._life = asyncio.create_task(self._live())

    async def handle(self, desk: Desk, scope: Any, receive: Any, send: Any) -> None:
        await self._ready.wait()
        await self._manager.handle_request(scope | {"stockade.desk": desk}, receive, send)

    async def _live(self) -> None:
        """Until the event loop ends."""
        async with self._manager.run():
            self._ready.set()
            await asyncio.Future()


def _desk_of(context: Context[Any, Any]) -> Desk:
    request: Any = context.request_context.request
    return request.scope["stockade.desk"]  # type: ignore[no-any-return]
