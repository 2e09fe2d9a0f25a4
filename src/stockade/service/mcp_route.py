"""The MCP endpoint. The SDK is large and slow to load, so that waits for the first request."""

import asyncio
import functools
import importlib
from typing import TYPE_CHECKING

from litestar import asgi
from litestar.enums import ScopeType
from litestar.handlers import ASGIRouteHandler
from litestar.types import Receive, Scope, Send

from stockade.service.access import caller_of
from stockade.service.gate import Gate
from stockade.service.sessions import Sessions
from stockade.store.keyring import Caller

if TYPE_CHECKING:
    from stockade.mcp.http import Endpoint


class _GatedDesk:
    def __init__(self, gate: Gate, sessions: Sessions, caller: Caller) -> None:
        self.run = functools.partial(gate.run, caller)
        self.languages = gate.executor.languages
        self.open_session = functools.partial(sessions.open, caller)
        self.find_session = functools.partial(sessions.find, caller)


def mcp_route(gate: Gate, sessions: Sessions) -> ASGIRouteHandler:
    endpoint: Endpoint | None = None

    @asgi("/mcp", copy_scope=True)
    async def mcp(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal endpoint
        if scope["type"] == ScopeType.WEBSOCKET:
            await send({"type": "websocket.close", "code": 1008, "reason": ""})
            return
        caller = await caller_of(gate, scope)
        if not endpoint:
            module = await asyncio.to_thread(importlib.import_module, "stockade.mcp.http")
            endpoint = endpoint or module.Endpoint(gate.settings.max_body_bytes)
        await endpoint.handle(_GatedDesk(gate, sessions, caller), scope, receive, send)

    return mcp
