"""A streamed run in this host's jails. It has a connection to itself, so its unread input holds up no other run."""

import contextlib

from stockade.library.line import Line
from stockade.model.errors import InvalidRequest, SupervisorLost
from stockade.model.events import Event
from stockade.model.request import Request
from stockade.model.result import Result, internal_error
from stockade.model.stream import Stream
from stockade.supervisor import wire
from stockade.supervisor.handle import Handle


class LocalStream(Stream):
    def __init__(self, supervisor: Handle, request: Request, unbuffered: bool) -> None:
        super().__init__()
        self._supervisor = supervisor
        self._request = request
        self._closed = False
        self._line = Line(supervisor.connect())
        try:
            self._send(wire.Run(request, live=True, unbuffered=unbuffered))
        except InvalidRequest:
            self.close()
            raise

    def signal(self, name: str) -> None:
        self._send(wire.Signal.named(name))

    def close(self) -> None:
        self._closed = True
        self._line.close()

    def _feed(self, piece: bytes) -> None:
        self._send(wire.Feed(piece))

    def _send(self, call: wire.Call) -> None:
        with contextlib.suppress(SupervisorLost):  # the reader is told
            self._line.send(call, 0)

    def _receive(self) -> Event | Result:
        try:
            return wire.unpack_streamed(*self._line.receive())
        except (SupervisorLost, OSError) as error:
            if self._closed:
                raise InvalidRequest("the stream was closed before its run had ended") from None
            self._supervisor.explain_loss()
            return internal_error(self._request, str(error))
