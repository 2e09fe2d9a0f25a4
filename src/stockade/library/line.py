"""One blocking connection to a supervisor, used by one thread at a time."""

import contextlib
import os
import socket
import threading
from collections import deque
from typing import BinaryIO

from stockade.model.errors import SupervisorLost
from stockade.supervisor import wire

_CHUNK = 65_536


class NeverHeard(SupervisorLost):
    """The supervisor died without having read the call, so nothing ran."""


class Line:
    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._frames = wire.Frames()
        self._replies: deque[tuple[int, bytearray]] = deque()
        self._calls = 0

    def call(self, call: wire.Call, stdin: BinaryIO | None) -> bytearray:
        self._calls += 1
        self.send(call, self._calls)
        if stdin:
            self._feed_in_background(self._calls, stdin)
        return self.receive()[1]

    def send(self, call: wire.Call, number: int) -> None:
        try:
            self._link.sendall(wire.pack_call(number, call), socket.MSG_NOSIGNAL)
        except OSError:
            raise NeverHeard("the supervisor died") from None

    def receive(self) -> tuple[int, bytearray]:
        while not self._replies:
            try:
                data = self._link.recv(_CHUNK)
            except ConnectionResetError:
                raise NeverHeard("the supervisor died") from None
            if not data:
                raise SupervisorLost("the supervisor died")
            self._replies.extend(self._frames.feed(data))
        return self._replies.popleft()

    def _feed_in_background(self, number: int, file: BinaryIO) -> None:
        """The thread may stay blocked on the file, so the line is not used again."""

        def feed() -> None:
            # Unbuffered where the file allows: a thread that holds a buffer's lock breaks the interpreter's exit.
            read = getattr(file, "raw", file).read
            with contextlib.suppress(SupervisorLost):
                with contextlib.suppress(OSError, ValueError):
                    while piece := read(_CHUNK):
                        self.send(wire.Feed(os.fsencode(piece)), number)
                self.send(wire.Feed(b""), number)

        threading.Thread(target=feed, daemon=True).start()

    def close(self) -> None:
        """Stops the runs that are still under way."""
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)
        self._link.close()
