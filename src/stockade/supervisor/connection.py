"""The supervisor's side of one connection. Closing it stops every run that it asked for."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

import msgspec

from stockade.engine.engine import Engine
from stockade.model.errors import StockadeError
from stockade.supervisor import wire

_log = logging.getLogger(__name__)
_decode_call = msgspec.msgpack.Decoder(wire.Call).decode
_MOST_QUEUED_PIECES = 4


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, engine: Callable[[], Engine], tasks: set[asyncio.Task[None]]) -> None:
        self._engine = engine
        self._all_tasks = tasks
        self._frames = wire.Frames()
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._stdins: dict[int, asyncio.Queue[bytes]] = {}
        self._loop = asyncio.get_running_loop()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        for task in self._calls.values():
            task.cancel()

    def data_received(self, data: bytes) -> None:
        for number, payload in self._frames.feed(data):
            try:
                self._dispatch(number, _decode_call(payload))
            except msgspec.ValidationError as error:
                self._reply(
                    number, str(error).replace("$.request.", "").replace(" - at `$.request`", ""), "InvalidRequest"
                )

    def _dispatch(self, number: int, call: wire.Call) -> None:
        if isinstance(call, wire.Cancel):
            if task := self._calls.get(number):
                task.cancel()
        elif isinstance(call, wire.Feed):
            if pieces := self._stdins.get(number):
                pieces.put_nowait(call.data)
                if pieces.qsize() > _MOST_QUEUED_PIECES:
                    self._transport.pause_reading()
        else:
            if isinstance(call, wire.Run) and call.live_stdin:
                self._stdins[number] = asyncio.Queue()
            task = self._calls[number] = self._loop.create_task(self._answer(number, call))
            self._all_tasks.add(task)
            task.add_done_callback(lambda _: self._forget(number))

    async def _answer(self, number: int, call: wire.Run | wire.ListLanguages | wire.WarmUp | wire.ReadTally) -> None:
        try:
            if isinstance(call, wire.Run):
                stdin = self._pieces(self._stdins[number]) if call.live_stdin else None
                self._reply(number, await self._engine().run(call.request, call.wait_s, stdin))
            elif isinstance(call, wire.ReadTally):
                self._reply(number, self._engine().tally())
            elif isinstance(call, wire.WarmUp):
                await self._engine().warm_up()
                self._reply(number, None)
            else:
                self._reply(number, await self._engine().languages())
        except StockadeError as error:
            self._reply(number, str(error), type(error).__name__)
        except Exception as error:
            _log.exception("a call failed")
            self._reply(number, f"the supervisor failed: {error!r}", "SupervisorLost")

    async def _pieces(self, pieces: asyncio.Queue[bytes]) -> AsyncIterator[bytes]:
        while piece := await pieces.get():
            self._transport.resume_reading()
            yield piece

    def _reply(self, number: int, value: Any, error: str | None = None) -> None:
        if not self._transport.is_closing():
            self._transport.write(wire.pack(number, (value, error)))

    def _forget(self, number: int) -> None:
        self._all_tasks.discard(self._calls.pop(number))
        if self._stdins.pop(number, None) and not self._transport.is_closing():
            self._transport.resume_reading()
