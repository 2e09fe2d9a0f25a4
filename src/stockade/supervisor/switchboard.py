"""Gives every connection the one engine, which is opened by the first call."""

import asyncio
import socket
from collections.abc import Callable

from stockade.engine.engine import Engine
from stockade.settings import Settings
from stockade.supervisor.assembly import open_engine
from stockade.supervisor.connection import Connection


class Switchboard:
    def __init__(self, settings: Settings, on_open: Callable[[], None] = lambda: None) -> None:
        self._settings = settings
        self._on_open = on_open
        self._engine: Engine | None = None
        self._calls: set[asyncio.Task[None]] = set()
        self._links: list[asyncio.Transport] = []

    async def accept(self, link: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_accepted_socket(lambda: Connection(self._open_engine, self._calls), link)
        self._links = [*(other for other in self._links if not other.is_closing()), transport]

    async def close(self) -> None:
        if self._engine:
            self._engine.sessions.close()  # or their calls would only be interrupted
        while self._calls:
            for call in self._calls:
                call.cancel()
            await asyncio.wait(self._calls)
        if self._engine:
            await self._engine.close()
        for transport in self._links:
            transport.abort()

    def _open_engine(self) -> Engine:
        """Tried on each call until it works, so that each caller is told what the host lacks."""
        if not self._engine:
            self._engine = open_engine(self._settings)
            self._on_open()
        return self._engine
