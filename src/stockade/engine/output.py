"""Keeps a program's output, up to its limit."""

from collections.abc import Callable

from stockade.backends.protocol import STDERR, STDOUT, OutputHandler

FLOOD_FACTOR = 20
_TAIL_BYTES = 131_072  # holds a runtime's last error with its whole stack trace


class Capture:
    """Past the limit, output is dropped while the program goes on. Past `FLOOD_FACTOR` times that, it is a flood."""

    def __init__(self, limit_bytes: int, on_flood: Callable[[], None], on_kept: OutputHandler | None = None) -> None:
        self.flooded = False
        self.stderr_tail = bytearray()
        self._limit = limit_bytes
        self._on_flood = on_flood
        self._on_kept = on_kept
        self._kept: dict[int, list[bytes]] = {STDOUT: [], STDERR: []}
        self._written = {STDOUT: 0, STDERR: 0}

    def add(self, stream: int, data: bytes) -> None:
        room = self._limit - self._written[stream]
        self._written[stream] += len(data)
        if room > 0:
            self._kept[stream].append(data[:room])
            if self._on_kept:
                self._on_kept(stream, data[:room])
        if stream == STDERR:
            self.stderr_tail += data
            del self.stderr_tail[:-_TAIL_BYTES]
        if self._written[stream] > self._limit * FLOOD_FACTOR:
            self.flooded = True
            self._on_flood()

    def take(self, stream: int) -> bytes:
        return b"".join(self._kept.pop(stream))

    def truncated(self, stream: int) -> bool:
        return self._written[stream] > self._limit
