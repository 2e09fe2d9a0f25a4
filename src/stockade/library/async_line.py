"""One connection to a supervisor, shared by all the tasks of an event loop."""

import asyncio
import itertools
import os
import socket
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from stockade.library.line import NeverHeard
from stockade.model.errors import SupervisorLost
from stockade.model.stopwatch import Stopwatch
from stockade.supervisor import wire

P = TypeVar("P", bound=asyncio.Protocol)


class AsyncLine(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._pid = os.getpid()
        self._frames = wire.Frames()
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[bytearray]] = {}
        self._stopwatches: dict[int, Stopwatch | None] = {}

    @property
    def usable(self) -> bool:
        return not self._transport.is_closing() and self._pid == os.getpid()

    async def exchange(self, call: wire.Call, stopwatch: Stopwatch | None = None) -> bytearray:
        number = next(self._numbers)
        self._transport.write(wire.pack_call(number, call))
        reply: asyncio.Future[bytearray] = self.loop.create_future()
        self._waiting[number], self._stopwatches[number] = reply, stopwatch
        try:
            return await reply
        except asyncio.CancelledError:
            if self._waiting.pop(number, None) and self.usable:
                self._transport.write(wire.pack(number, wire.Cancel()))
            raise
        finally:
            del self._stopwatches[number]

    def close(self) -> None:
        self._transport.close()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        for number, payload in self._frames.feed(data):
            if number == wire.WAIT:
                call_number, waited_s = msgspec.msgpack.decode(payload)
                if stopwatch := self._stopwatches.get(call_number):
                    stopwatch.note_wait(waited_s)
            elif (reply := self._waiting.pop(number, None)) and not reply.done():
                reply.set_result(payload)

    def connection_lost(self, error: Exception | None) -> None:
        # A reset means that something was left unread. With one call under way, that was it.
        kind = NeverHeard if error and len(self._waiting) == 1 else SupervisorLost
        while self._waiting:
            if not (reply := self._waiting.popitem()[1]).done():
                reply.set_exception(kind("the supervisor died"))


async def attach(link: socket.socket, protocol: Callable[[], P]) -> P:
    """On Windows a socket pair is a TCP connection."""
    loop = asyncio.get_running_loop()
    connect = loop.create_connection if sys.platform == "win32" else loop.create_unix_connection
    return (await connect(protocol, sock=link))[1]
