"""What a streamed run reports before its result."""

import codecs
from collections import deque
from itertools import islice
from typing import Literal

from msgspec import Struct

from stockade.model.result import Compilation

StreamName = Literal["stdout", "stderr"]

PIECE_BYTES = 65_536
_MOST_ORDERED_PIECES = 1024


class Started(Struct, frozen=True, tag="started"):
    """The program has had its turn, has been compiled, and runs."""

    compile: Compilation | None = None


class Output(Struct, frozen=True, tag="output"):
    """A piece of output. A character that is split between pieces is in the `text` of the one that completes it."""

    stream: StreamName
    data: bytes
    text: str = ""


Event = Started | Output


class Decoding:
    """Gives pieces of output their text."""

    def __init__(self) -> None:
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in ("stdout", "stderr")}

    def __call__(self, event: Event) -> Event:
        if isinstance(event, Started):
            return event
        return Output(event.stream, event.data, self._decoders[event.stream].decode(event.data))


class Backlog:
    """The events that a reader has yet to take. It needs no more room than their bytes, however small the pieces.

    The price is that a reader who falls far behind loses the order between the two streams.
    """

    def __init__(self) -> None:
        self._started: Started | None = None
        self._pieces: deque[tuple[StreamName, bytearray]] = deque()

    def __bool__(self) -> bool:
        return bool(self._started or self._pieces)

    def add(self, event: Event) -> None:
        if isinstance(event, Started):
            self._started = event
            return
        for stream, data in islice(reversed(self._pieces), 1 if len(self._pieces) < _MOST_ORDERED_PIECES else 2):
            if stream == event.stream:
                data += event.data
                return
        self._pieces.append((event.stream, bytearray(event.data)))

    def take(self) -> Event:
        if started := self._started:
            self._started = None
            return started
        stream, data = self._pieces[0]
        piece = bytes(data[:PIECE_BYTES])
        del data[:PIECE_BYTES]
        if not data:
            self._pieces.popleft()
        return Output(stream, piece)
