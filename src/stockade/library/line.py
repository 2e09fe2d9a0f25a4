"""One blocking connection to a supervisor, used by one thread at a time."""

import contextlib
import errno
import os
import socket
import threading
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

from stockade.model.errors import InvalidRequest, SupervisorLost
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
        self._stdin_error: Exception | None = None

    def call(self, call: wire.Call, stdin: BinaryIO | None) -> bytearray:
        self._calls += 1
        self.send(call, self._calls)
        if stdin:
            self._feed_in_background(self._calls, stdin)
        try:
            return self.receive()[1]
        except SupervisorLost:
            if self._stdin_error:
                raise InvalidRequest(f"cannot read stdin: {self._stdin_error!r}") from self._stdin_error
            raise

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
            try:
                for piece in _pieces(file):
                    self.send(wire.Feed(piece), number)
                self.send(wire.Feed(b""), number)
            except SupervisorLost:
                pass
            except Exception as error:  # the program must not be judged on half of its input
                self._stdin_error = error
                self._hang_up()

        threading.Thread(target=feed, daemon=True).start()

    def close(self) -> None:
        """Stops the runs that are still under way."""
        self._hang_up()
        self._link.close()

    def _hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    # A pipe is read unbuffered: a thread that waits with a buffer's lock breaks the interpreter's exit.
    read = (file.raw if hasattr(file, "raw") and not file.seekable() else file).read
    try:
        while piece := read(_CHUNK):
            yield os.fsencode(piece)
    except OSError as error:
        if error.errno != errno.EBADF:  # which is how nohup says that there is no input
            raise
