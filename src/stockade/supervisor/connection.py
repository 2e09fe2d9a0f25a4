"""The supervisor's side of one connection. Closing it stops every run that it asked for."""

import asyncio
import logging
import select
from collections.abc import Callable
from typing import Any

import msgspec

from stockade.engine.admission import WAIT_LISTENER
from stockade.engine.engine import Engine
from stockade.engine.live import Live
from stockade.engine.sessions import OpenSession
from stockade.host.tally import TALLY, Tally
from stockade.model.errors import HostError, StockadeError
from stockade.model.events import Backlog, Event
from stockade.model.session import Operation
from stockade.supervisor import wire

_log = logging.getLogger(__name__)
_decode_call = msgspec.msgpack.Decoder(wire.Call).decode
_HANG_UP_CHECK_S = 0.05


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, engine: Callable[[], Engine], tasks: set[asyncio.Task[None]]) -> None:
        self._engine = engine
        self._all_tasks = tasks
        self._frames = wire.Frames()
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._live: Live | None = None
        self._session: OpenSession | None = None
        self._backlog = Backlog()
        self._congested = False
        self._deaf: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        if self._session:
            self._session.close()
        for task in self._calls.values():
            task.cancel()

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._send_events()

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
            if self._live:
                self._live.feed(call.data)
                if self._live.overfed and not self._deaf:
                    self._transport.pause_reading()
                    self._check_for_hang_up()
        elif isinstance(call, wire.Signal):
            if self._live:
                self._live.signal(call.number)
        else:
            if isinstance(call, wire.Run) and call.live:
                self._live = Live(call.unbuffered, self._tell, self._listen_again)
                if call.request.stdin is not None:
                    self._live.feed(b"")
            task = self._calls[number] = self._loop.create_task(self._answer(number, call))
            self._all_tasks.add(task)
            task.add_done_callback(lambda _: self._forget(number))

    async def _answer(self, number: int, call: wire.Call) -> None:
        try:
            if isinstance(call, wire.Run):
                if call.tell_waits:
                    WAIT_LISTENER.set(lambda waited_s: self._send(wire.WAIT, (number, waited_s)))
                self._reply(number, await self._engine().run(call.request, call.wait_s, self._live))
            elif isinstance(call, wire.ReadTally):
                self._reply(number, self._tally())
            elif self._session and isinstance(call, Operation):
                self._reply(number, await self._session.perform(call))
            elif isinstance(call, wire.OpenSession):
                self._session = await self._engine().sessions.open(call.request, call.wait_s)
                self._reply(number, self._session.info)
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

    def _tally(self) -> Tally:
        try:
            return self._engine().tally()
        except HostError:  # a failed pull leaves no engine, and must be seen all the same
            return TALLY

    def _tell(self, event: Event) -> None:
        self._backlog.add(event)
        self._send_events()

    def _send_events(self, everything: bool = False) -> None:
        while self._backlog and (everything or not self._congested) and not self._transport.is_closing():
            self._transport.write(wire.pack(wire.EVENT, self._backlog.take()))

    def _check_for_hang_up(self) -> None:
        """A transport that is not reading does not see the end of its connection."""
        if self._transport.is_closing():
            return
        poller = select.poll()
        poller.register(self._transport.get_extra_info("socket").fileno(), select.POLLHUP)
        if poller.poll(0):
            self._transport.abort()
        else:
            self._deaf = self._loop.call_later(_HANG_UP_CHECK_S, self._check_for_hang_up)

    def _listen_again(self) -> None:
        if self._deaf and not (self._live and self._live.overfed) and not self._transport.is_closing():
            self._deaf.cancel()
            self._deaf = None
            self._transport.resume_reading()

    def _reply(self, number: int, value: Any, error: str | None = None) -> None:
        self._send_events(everything=True)
        self._send(number, (value, error))

    def _send(self, number: int, message: Any) -> None:
        if not self._transport.is_closing():
            self._transport.write(wire.pack(number, message))

    def _forget(self, number: int) -> None:
        self._all_tasks.discard(self._calls.pop(number))
        self._live = None
        self._listen_again()
