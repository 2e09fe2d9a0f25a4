"""The supervisor's ends of a program's standard streams."""

import asyncio
import os
from collections import deque

from stockade.backends.protocol import OutputHandler

_CHUNK = 65_536


class InputPipe:
    def __init__(self, loop: asyncio.AbstractEventLoop, fd: int) -> None:
        os.set_blocking(fd, False)
        self._loop = loop
        self._fd = fd
        self._pending: deque[memoryview] = deque()
        self._closing = False
        self._drained: asyncio.Future[None] | None = None

    def write(self, data: bytes) -> None:
        if data and self._fd >= 0:
            self._pending.append(memoryview(data))
            self._flush()

    async def drain(self) -> None:
        if self._drained:
            await asyncio.shield(self._drained)

    def close(self) -> None:
        self._closing = True
        self._flush()

    def lend(self) -> int:
        """For another process to write to from now on. The input ends once both have closed it."""
        os.set_blocking(self._fd, True)
        return self._fd

    def abort(self) -> None:
        self._pending.clear()
        self.close()

    def _flush(self) -> None:
        try:
            while self._pending:
                written = os.write(self._fd, self._pending[0])
                self._pending[0] = self._pending[0][written:]
                if not self._pending[0]:
                    self._pending.popleft()
        except BlockingIOError:
            if not self._drained:
                self._drained = self._loop.create_future()
                self._loop.add_writer(self._fd, self._flush)
            return
        except BrokenPipeError:
            self._pending.clear()
        if self._drained:
            self._loop.remove_writer(self._fd)
            self._drained.set_result(None)
            self._drained = None
        if self._closing and self._fd >= 0:
            os.close(self._fd)
            self._fd = -1


class OutputPipe:
    def __init__(self, loop: asyncio.AbstractEventLoop, fd: int, stream: int, on_output: OutputHandler) -> None:
        os.set_blocking(fd, False)
        self._loop = loop
        self._fd = fd
        self._stream = stream
        self._on_output = on_output
        loop.add_reader(fd, self._read)

    def drain(self) -> None:
        """Hand over what is left, once nothing can write any more."""
        while self._fd >= 0 and self._read():
            pass

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = -1

    def _read(self) -> bool:
        """Whether there may be more."""
        try:
            data = os.read(self._fd, _CHUNK)
        except BlockingIOError:
            return False
        if not data:
            self.close()
            return False
        self._on_output(self._stream, data)
        return len(data) == _CHUNK
