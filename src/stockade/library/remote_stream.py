"""A streamed run on a server, over its WebSocket."""

import asyncio
import base64
import contextlib
import socket
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any, Self

import httpx
import msgspec
from msgspec.structs import replace
from websockets.asyncio import client as async_sockets
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync import client as sockets

from stockade.library import remote
from stockade.model import messages
from stockade.model.documents import Base64, RequestDocument
from stockade.model.errors import Busy, StockadeError, Unavailable
from stockade.model.events import Decoding, Event, Output, Started
from stockade.model.request import Content, Request
from stockade.model.result import Result
from stockade.model.stream import Stream, cut

_decode = msgspec.json.Decoder(messages.ServerMessage).decode


class Dialing:
    """How to start the run. Like any call, it is tried again while the server turns it away for now."""

    def __init__(
        self, http: httpx.Client | httpx.AsyncClient, request: Request, unbuffered: bool, patience_s: float
    ) -> None:
        url = http.base_url.join("api/v1/stream")
        self.url = str(url.copy_with(scheme=url.scheme.replace("http", "ws")))
        self.options: dict[str, Any] = {
            "additional_headers": {name: http.headers[name] for name in ["Authorization"] if name in http.headers},
            "proxy": http.trust_env or None,
            "max_size": None,
            "close_timeout": 1,
            "ping_timeout": None,  # a pong may wait long, behind input or output that is not being read
        }
        document = RequestDocument.of(request)
        if request.stdin is not None and not request.stdin:
            document = replace(document, stdin="")
        self.start = remote.encode(messages.Start(document, unbuffered=unbuffered))
        self._deadline = time.monotonic() + patience_s

    def pause_after(self, error: StockadeError) -> float:
        pause_s = getattr(error, "retry_after_s", 1)
        if not isinstance(error, Busy) or time.monotonic() + pause_s > self._deadline:
            raise error
        return pause_s

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except InvalidStatus as error:
            raise remote.error_for(error.response.status_code, f"{self.url}: {error}", 1) from None
        except (WebSocketException, OSError) as error:
            raise Unavailable(f"no answer from {self.url}: {error}") from None


class RemoteStream(Stream):
    def __init__(self, dialing: Dialing) -> None:
        super().__init__()
        self._dialing = dialing
        self._open = contextlib.ExitStack()
        self._first: Event | Result | None = None
        while not self._first:
            try:
                with dialing.translating():
                    self._socket = self._open.enter_context(sockets.connect(dialing.url, **dialing.options))
                    self._open.callback(self._cut_off)
                    self._socket.send(dialing.start)
                self._first = self._receive()
            except StockadeError as error:
                self.close()
                time.sleep(dialing.pause_after(error))

    def signal(self, name: str) -> None:
        self._send(messages.SendSignal(name))

    def close(self) -> None:
        self._open.close()

    def _cut_off(self) -> None:
        """A polite close would wait behind input that the program is not reading."""
        with contextlib.suppress(OSError):
            self._socket.socket.shutdown(socket.SHUT_RDWR)

    def _feed(self, piece: bytes) -> None:
        self._send(messages.Stdin(Base64(piece)) if piece else messages.StdinEnd())

    def _send(self, message: messages.ClientMessage) -> None:
        with contextlib.suppress(ConnectionClosed):  # the reader is told
            self._socket.send(remote.encode(message))

    def _receive(self) -> Event | Result:
        first, self._first = self._first, None
        with self._dialing.translating():
            return first or _read(self._socket.recv())


class AsyncRemoteStream:
    """The calls of `AsyncStream`."""

    def __init__(self, dialing: Dialing) -> None:
        self._dialing = dialing
        self._open = contextlib.AsyncExitStack()
        self._decode = Decoding()
        self._next: Event | Result | None = None

    async def __aenter__(self) -> Self:
        dialing = self._dialing
        while not self._next:
            try:
                async with contextlib.AsyncExitStack() as attempt:
                    with dialing.translating():
                        connecting = async_sockets.connect(dialing.url, **dialing.options)
                        self._socket = await attempt.enter_async_context(connecting)
                        attempt.callback(self._socket.transport.abort)  # as in `RemoteStream._cut_off`
                        await self._socket.send(dialing.start)
                        self._next = _read(await self._socket.recv())
                    self._open = attempt.pop_all()
            except StockadeError as error:
                await asyncio.sleep(dialing.pause_after(error))
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._open.aclose()

    def __aiter__(self) -> AsyncIterator[Output]:
        return (event async for event in self.events() if isinstance(event, Output))

    async def events(self) -> AsyncIterator[Event]:
        while True:
            with self._dialing.translating():
                event = self._next = self._next or _read(await self._socket.recv())
            if isinstance(event, Result):
                return
            self._next = None
            yield self._decode(event)

    async def result(self) -> Result:
        async for _ in self.events():
            pass
        assert isinstance(self._next, Result)
        return self._next

    async def write(self, data: Content) -> None:
        for piece in cut(data):
            await self._send(messages.Stdin(Base64(piece)))

    async def close_stdin(self) -> None:
        await self._send(messages.StdinEnd())

    async def signal(self, name: str) -> None:
        await self._send(messages.SendSignal(name))

    async def _send(self, message: messages.ClientMessage) -> None:
        with contextlib.suppress(ConnectionClosed):
            await self._socket.send(remote.encode(message))


def _read(data: str | bytes) -> Event | Result:
    try:
        message: messages.ServerMessage = _decode(data)
    except ValueError as error:
        raise StockadeError(f"the stream is not Stockade's: {error}") from None
    if isinstance(message, messages.ErrorMessage):
        raise remote.error_for(message.status_code, message.detail, message.retry_after_s or 1)
    if isinstance(message, messages.OutputMessage):
        return Output(message.stream, base64.b64decode(message.data))
    return message if isinstance(message, Started) else message.result.to_result()
