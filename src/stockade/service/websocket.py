"""A WebSocket's connection, below the messages."""

import asyncio

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

# While a program takes no input we read nothing, neither a pong nor a close. Only a write then finds the caller gone.
PING_EVERY_S = 1


class WebSocketConnection(WebSocketsSansIOProtocol):
    """Gives the scope's state the event `lost`, which does not wait behind unread messages as a disconnect does."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.app_state = self.app_state | {"lost": asyncio.Event()}
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.app_state["lost"].set()
        super().connection_lost(exc)

    def handle_ping(self) -> None:
        """Pongs for a caller that does not read would pile up in our memory."""
        if self.writable.is_set():
            super().handle_ping()
        else:
            self.conn.data_to_send()
