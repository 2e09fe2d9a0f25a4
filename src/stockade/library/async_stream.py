"""The twin of `Stream` for asyncio."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, Self

from stockade.library.async_line import attach
from stockade.model.errors import InvalidRequest, StockadeError, SupervisorLost
from stockade.model.events import Backlog, Decoding, Event, Output
from stockade.model.request import Content
from stockade.model.result import Result, internal_error
from stockade.model.stream import cut
from stockade.supervisor import wire
from stockade.supervisor.handle import Handle


class AsyncStream(asyncio.Protocol):
    """The run starts on entering `async with`, and leaving that ends it. The result does not wait for the reader."""

    _transport: asyncio.Transport

    def __init__(self, supervisor: Handle, run: wire.Run) -> None:
        self._supervisor = supervisor
        self._run = run
        self._frames = wire.Frames()
        self._backlog = Backlog()
        self._decode = Decoding()
        self._outcome: Result | StockadeError | None = None
        self._news, self._over, self._writable = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._writable.set()

    async def __aenter__(self) -> Self:
        frame = wire.pack_call(0, self._run)
        await attach(self._supervisor.connect(), lambda: self)
        self._transport.write(frame)
        return self

    async def __aexit__(self, *error: object) -> None:
        self._end(InvalidRequest("the stream was closed before its run had ended"))

    def __aiter__(self) -> AsyncIterator[Output]:
        return (event async for event in self.events() if isinstance(event, Output))

    async def events(self) -> AsyncIterator[Event]:
        """Like iterating, but it also tells when the program starts."""
        while self._backlog or not self._outcome:
            if self._backlog:
                yield self._decode(self._backlog.take())
            else:
                self._news.clear()
                await self._news.wait()
        await self.result()

    async def result(self) -> Result:
        await self._over.wait()
        if isinstance(self._outcome, StockadeError):
            raise self._outcome
        assert self._outcome
        return self._outcome

    async def write(self, data: Content) -> None:
        for piece in cut(data):
            await self._send(wire.Feed(piece))

    async def close_stdin(self) -> None:
        await self._send(wire.Feed(b""))

    async def signal(self, name: str) -> None:
        await self._send(wire.Signal.named(name))

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def data_received(self, data: bytes) -> None:
        try:
            for frame in self._frames.feed(data):
                event = wire.unpack_streamed(*frame)
                if isinstance(event, Result):
                    self._end(event)
                else:
                    self._backlog.add(event)
                    self._news.set()
        except SupervisorLost as error:
            self._end(internal_error(self._run.request, str(error)))
        except StockadeError as error:
            self._end(error)

    def connection_lost(self, error: Exception | None) -> None:
        self._end(internal_error(self._run.request, "the supervisor died"))

    async def _send(self, call: wire.Call) -> None:
        await self._writable.wait()
        if not self._transport.is_closing():
            self._transport.write(wire.pack_call(0, call))

    def _end(self, outcome: Result | StockadeError) -> None:
        if not self._outcome:
            self._outcome = outcome
            self._transport.abort()
            for event in (self._news, self._over, self._writable):
                event.set()
