"""One blocking connection to a supervisor, read by one thread at a time."""

import contextlib
import socket
import threading
from collections import deque
from collections.abc import Iterator

from stockade.model.errors import SupervisorLost
from stockade.supervisor import wire

_CHUNK = 65_536
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class NeverHeard(SupervisorLost):
    """The supervisor died without having read the call, so nothing ran."""


class Line:
    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._frames = wire.Frames()
        self._replies: deque[tuple[int, bytearray]] = deque()
        self._calls = 0
        self._sending = threading.Lock()

    def call(self, call: wire.Call) -> bytearray:
        self._calls += 1
        self.send(call, self._calls)
        return self.receive()[1]

    def send(self, call: wire.Call, number: int) -> None:
        try:
            with self._sending:
                self._link.sendall(wire.pack_call(number, call), _NO_SIGPIPE)
        except OSError:
            raise NeverHeard("the supervisor died") from None

    def receive(self) -> tuple[int, bytearray]:
        while not self._replies:
            self._replies.extend(self.read())
        return self._replies.popleft()

    def read(self) -> Iterator[tuple[int, bytearray]]:
        """Wait for some bytes, and give the replies that they complete."""
        try:
            data = self._link.recv(_CHUNK)
        except ConnectionResetError:
            raise NeverHeard("the supervisor died") from None
        if not data:
            raise SupervisorLost("the supervisor died")
        return self._frames.feed(data)

    def fileno(self) -> int:
        return self._link.fileno()

    def close(self) -> None:
        """Stops the runs that are still under way."""
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)
        self._link.close()
