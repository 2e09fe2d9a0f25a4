"""What the supervisor and a session's driver say to each other. The driver runs in the jail, so it may say anything.

A call is the line `SERIAL CODE_BYTES MOST_VALUE_BYTES`, then the code. Its answer is the line
`SERIAL EXIT_CODE VALUE_BYTES FIGURES_BYTES`, then the value and the figures' paths, one to a line. `-` stands for no
value. The driver answers call 0 unasked, when it is ready.
"""

import asyncio
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_HEADER = re.compile(rb"(\d{1,18}) (\d{1,3}) (\d{1,10}|-) (\d{1,4})\n")
_LONGEST_HEADER = 40


class Answer(NamedTuple):
    exit_code: int
    value: bytes | None  # a byte over the limit shows that it was cut
    figures: list[str]


class Channel(asyncio.Protocol):
    """`on_news` is called when there is an `answer`, or when the channel is `garbled`, which is for good."""

    _transport: asyncio.Transport

    def __init__(self, most_value_bytes: int, on_news: Callable[[], None]) -> None:
        self.answer: Answer | None = None
        self.garbled = False
        self._most_value_bytes = most_value_bytes + 1
        self._on_news = on_news
        self._serial = 0
        self._buffer = bytearray()

    def ask(self, code: bytes) -> None:
        self._serial += 1
        self.answer = None
        if not self._transport.is_closing():
            self._transport.write(b"%d %d %d\n%b" % (self._serial, len(code), self._most_value_bytes, code))

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        try:
            self.answer = self._parse()
        except ValueError:
            self.garbled = True
            self.close()
        if self.answer or self.garbled:
            self._on_news()

    def _parse(self) -> Answer | None:
        buffer = self._buffer
        if self.answer:
            raise ValueError("nothing was asked")
        if not (header := _HEADER.match(buffer)):
            if len(buffer) >= _LONGEST_HEADER or b"\n" in buffer:
                raise ValueError("not a header")
            return None
        has_value = header[3] != b"-"
        value_bytes, exit_code = int(header[3]) if has_value else 0, int(header[2])
        middle = header.end() + value_bytes
        end = middle + int(header[4])
        if int(header[1]) != self._serial or exit_code > 255 or value_bytes > self._most_value_bytes:
            raise ValueError("a number is out of range")
        if len(buffer) < end:
            return None
        if len(buffer) > end or self._transport.get_write_buffer_size():
            raise ValueError("more than an answer, or an answer to a call that was not read")
        self._buffer = bytearray()
        value = bytes(buffer[header.end() : middle]) if has_value else None
        return Answer(exit_code, value, buffer[middle:].decode().splitlines())
