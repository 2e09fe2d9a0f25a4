"""What a caller and its supervisor say to each other: frames of MessagePack, each under the number of its call."""

import struct
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from stockade.host.tally import Tally
from stockade.model import errors, session
from stockade.model.events import Event
from stockade.model.language import LanguageInfo
from stockade.model.request import Request
from stockade.model.result import SIGNALS, Result

T = TypeVar("T")

# The number on the events of a live run, of which a connection carries one at most.
EVENT = 2**64 - 1
# The number on news of a run that waits for a slot: the number of its call, and what `Stopwatch.note_wait` takes.
WAIT = EVENT - 1

_HEADER = struct.Struct("<QQ")
_encoder = msgspec.msgpack.Encoder()


class Run(Struct, tag=True):
    request: Request
    wait_s: float | None = None
    live: bool = False  # it sends events, takes signals, and is fed its stdin unless the request has one
    unbuffered: bool = False
    tell_waits: bool = False


class Feed(Struct, tag=True):
    """More stdin for a run. Empty data is the end of it."""

    data: bytes


class Signal(Struct, tag=True):
    number: int

    @classmethod
    def named(cls, name: str) -> "Signal":
        if name[3:] not in SIGNALS or not name.startswith("SIG"):
            raise errors.InvalidRequest(f"{name!r:.100} is not the name of a signal, such as 'SIGINT'")
        return cls(SIGNALS.index(name[3:]) + 1)


class OpenSession(Struct, tag=True):
    """From then on the connection is the session's, and takes its operations."""

    request: Request
    wait_s: float | None = None


class Cancel(Struct, tag=True):
    pass


class ListLanguages(Struct, tag=True):
    pass


class ReadTally(Struct, tag=True):
    pass


class WarmUp(Struct, tag=True):
    pass


Call = OpenSession | session.Operation | Run | Feed | Signal | Cancel | ListLanguages | WarmUp | ReadTally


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


def unpack_streamed(number: int, payload: bytearray) -> Event | Result:
    return _event_decoder.decode(payload) if number == EVENT else unpack_reply(payload, RESULT)


_event_decoder: "msgspec.msgpack.Decoder[Event]" = msgspec.msgpack.Decoder(Event)
_reply_decoder = msgspec.msgpack.Decoder(Reply)
NOTHING = msgspec.msgpack.Decoder(None)
SESSION = msgspec.msgpack.Decoder(session.SessionInfo)
ANSWERS: "dict[type, msgspec.msgpack.Decoder[Any]]" = {
    session.Execute: msgspec.msgpack.Decoder(session.CallResult),
    session.Download: msgspec.msgpack.Decoder(bytes),
    session.ListFiles: msgspec.msgpack.Decoder(session.Listing),
    **dict.fromkeys([session.Upload, session.Interrupt, session.Close], NOTHING),
}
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
