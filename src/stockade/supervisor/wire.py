"""What a caller and its supervisor say to each other: frames of MessagePack, each under the number of its call."""

import struct
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from stockade.host.tally import Tally
from stockade.model import errors
from stockade.model.language import LanguageInfo
from stockade.model.request import Request
from stockade.model.result import Result

T = TypeVar("T")

_HEADER = struct.Struct("<QQ")
_encoder = msgspec.msgpack.Encoder()


class Run(Struct, tag=True):
    request: Request
    wait_s: float | None = None
    live_stdin: bool = False


class Feed(Struct, tag=True):
    """More stdin for a run. Empty data is the end of it."""

    data: bytes


class Cancel(Struct, tag=True):
    pass


class ListLanguages(Struct, tag=True):
    pass


class ReadTally(Struct, tag=True):
    pass


class WarmUp(Struct, tag=True):
    pass


Call = Run | Feed | Cancel | ListLanguages | WarmUp | ReadTally


class Reply(Struct, array_like=True):
    value: Raw
    error: str | None = None  # the name of a class in `errors`; the value is then its message


def pack(number: int, message: Any) -> bytearray:
    frame = bytearray(_HEADER.size)
    _encoder.encode_into(message, frame, _HEADER.size)
    _HEADER.pack_into(frame, 0, len(frame) - _HEADER.size, number)
    return frame


def pack_call(number: int, call: Call) -> bytearray:
    try:
        return pack(number, call)
    except (TypeError, OverflowError, UnicodeEncodeError) as error:
        raise errors.InvalidRequest(f"the request has a value that cannot be sent: {error}") from None


def unpack_reply(payload: bytearray, decoder: "msgspec.msgpack.Decoder[T]") -> T:
    reply = _reply_decoder.decode(payload)
    if reply.error:
        raise getattr(errors, reply.error)(msgspec.msgpack.decode(reply.value))
    return decoder.decode(reply.value)


_reply_decoder = msgspec.msgpack.Decoder(Reply)
NOTHING = msgspec.msgpack.Decoder(None)
RESULT = msgspec.msgpack.Decoder(Result)
TALLY = msgspec.msgpack.Decoder(Tally)
LANGUAGES = msgspec.msgpack.Decoder(list[LanguageInfo])


class Frames:
    """Cuts a stream into frames. A large one is handed over in the buffer that it was gathered in."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[int, bytearray]]:
        self._buffer += data
        while len(self._buffer) >= _HEADER.size:
            length, number = _HEADER.unpack_from(self._buffer)
            end = _HEADER.size + length
            if len(self._buffer) < end:
                return
            payload, self._buffer = self._buffer, self._buffer[end:]
            del payload[end:], payload[: _HEADER.size]
            yield number, payload
