"""A run that is under way, whether here or on a server."""

import errno
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, BinaryIO, Self

from stockade.model.errors import InvalidRequest
from stockade.model.events import PIECE_BYTES, Decoding, Event, Output
from stockade.model.request import Content, as_bytes
from stockade.model.result import Result


class Stream(ABC):
    """Iterate over it for the output as it is written. One thread may read while another writes.

    Closing it, or leaving its `with` block, ends the run.
    """

    def __init__(self) -> None:
        self._result: Result | None = None
        self._decode = Decoding()
        self._stdin_error: Exception | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Output]:
        return (event for event in self.events() if isinstance(event, Output))

    def events(self) -> Iterator[Event]:
        """Like iterating, but it also tells when the program starts."""
        while not self._result:
            try:
                event = self._receive()
            finally:
                if self._stdin_error:
                    raise InvalidRequest(f"cannot read stdin: {self._stdin_error!r}") from self._stdin_error
            if isinstance(event, Result):
                self._result = event
                self.close()
            else:
                yield self._decode(event)

    def result(self) -> Result:
        """Wait for the end. The result has all the output, read or not."""
        for _ in self.events():
            pass
        assert self._result
        return self._result

    def write(self, data: Content) -> None:
        """Add to stdin. It waits while the program is far behind, and does nothing once the run is over."""
        for piece in cut(data):
            self._feed(piece)

    def close_stdin(self) -> None:
        self._feed(b"")

    def feed_from(self, file: BinaryIO | None) -> Self:
        """Pass a file on to stdin as it is read, in the background."""

        def feed(file: BinaryIO) -> None:
            try:
                for piece in _pieces(file):
                    if self._result:
                        return
                    self._feed(piece)
                self.close_stdin()
            except Exception as error:  # the program must not be judged on half of its input
                self._stdin_error = error
                self.close()

        if file:
            threading.Thread(target=feed, args=[file], daemon=True).start()
        return self

    @abstractmethod
    def signal(self, name: str) -> None:
        """Send a signal, such as "SIGINT", to the program and its children."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _feed(self, piece: bytes) -> None:
        """An empty piece is the end of the input."""

    @abstractmethod
    def _receive(self) -> Event | Result: ...


def take_file(options: dict[str, Any]) -> BinaryIO | None:
    """Remove `stdin` from a run's options if it is an open file."""
    return options.pop("stdin") if hasattr(options.get("stdin"), "read") else None


def cut(data: Content) -> Iterator[bytes]:
    whole = as_bytes(data)
    return (whole[start : start + PIECE_BYTES] for start in range(0, len(whole), PIECE_BYTES))


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    # A pipe is read unbuffered: a thread that waits with a buffer's lock breaks the interpreter's exit.
    read = (file.raw if hasattr(file, "raw") and not file.seekable() else file).read
    try:
        while piece := read(PIECE_BYTES):
            yield os.fsencode(piece)
    except OSError as error:
        if error.errno != errno.EBADF:  # which is how nohup says that there is no input
            raise
