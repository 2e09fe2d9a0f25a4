"""What the supervisor and the agent say to each other, over the container's stdin and stdout.

gVisor lets the program open both through /proc/1/fd. So each of the agent's frames carries a token, which it is given
once, after it has forked the program and before that starts.
"""

from __future__ import annotations

import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

NO_TOKEN = bytes(16)
PIECE_BYTES = 65_536
WINDOW_BYTES = 4 * PIECE_BYTES  # of a stream, sent and not yet taken
LEASE_S = 60  # an agent that hears nothing for this long ends its container

STDIN, STDOUT, STDERR, CHANNEL = range(4)  # an empty one is the end of the stream
TAKEN, FILE_DATA = range(4, 6)
PLAN, TOKEN, START, KILL, SIGNAL, FREEZE, SETTLE, PING = range(10, 18)  # to the agent
FILE, PROGRAM_FILE, RENAME, LIST, READ = range(20, 25)  # likewise, about files
READY, UNFIT, FAILED, REFUSED, STARTED, USAGE, ENDED, LISTED, DONE = range(30, 39)  # from the agent

TAKEN_BODY = struct.Struct("!BI")  # the stream, and how many bytes
# User, system and the agent's own CPU ns; peak bytes; out of memory; starved of memory; runnable threads.
USAGE_BODY = struct.Struct("!qqqq??I")
ENDED_BODY = struct.Struct("!i?")  # the exit code or minus the signal; whether a process died of SIGSYS

_HEADER = struct.Struct("!16sBI")
_MOST_BYTES = 1 << 20


def pack(token: bytes, kind: int, body: bytes | memoryview = b"") -> bytes:
    return _HEADER.pack(token, kind, len(body)) + body


class Garbled(Exception):
    """Someone else has written to the stream, or read from it."""


class Frames:
    def __init__(self) -> None:
        self.token = NO_TOKEN
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """The kind and body of each frame that is now whole."""
        self._buffer += data
        while len(self._buffer) >= _HEADER.size:
            token, kind, length = _HEADER.unpack_from(self._buffer)
            if token != self.token or length > _MOST_BYTES:
                raise Garbled
            if len(self._buffer) < (end := _HEADER.size + length):
                return
            body = bytes(self._buffer[_HEADER.size : end])
            del self._buffer[:end]
            yield kind, body
