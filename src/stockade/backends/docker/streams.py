"""The supervisor's ends of the streams that the agent carries. Neither side holds more than a window of the other's."""

import asyncio
import contextlib
import socket
from collections import deque
from collections.abc import Callable

from stockade.backends.docker.inside import frames

Send = Callable[[int, bytes | memoryview], None]


def pieces(data: bytes) -> list[memoryview]:
    whole = memoryview(data)
    return [whole[start : start + frames.PIECE_BYTES] for start in range(0, len(data), frames.PIECE_BYTES)]


class RemoteInput:
    def __init__(self, stream: int, send: Send) -> None:
        self._stream = stream
        self._send = send
        self._pending: deque[bytes | memoryview] = deque()
        self._room = frames.WINDOW_BYTES
        self._closed = False
        self._drained = asyncio.Event()
        self._drained.set()

    def write(self, data: bytes) -> None:
        if not self._closed:
            self._pending.extend(pieces(data))
            self.make_room(0)

    async def drain(self) -> None:
        await self._drained.wait()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._pending.append(b"")
            self.make_room(0)

    def abort(self) -> None:
        self._closed = True
        self._pending.clear()
        self._drained.set()

    def make_room(self, count: int) -> None:
        self._room += count
        while self._pending and self._room > 0:
            self._room -= len(self._pending[0])
            self._send(self._stream, self._pending.popleft())
        self._drained.clear() if self._pending else self._drained.set()


class Channel:
    """A local socket that stands for the program's descriptor 3."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._outer, self._inner = socket.socketpair()
        self._inner.setblocking(False)
        self.fd = self._outer.fileno()
        self.input = RemoteInput(frames.CHANNEL, send)
        self._arrived: asyncio.Queue[bytes] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._tasks = asyncio.gather(self._carry_in(), self._carry_out(), return_exceptions=True)

    def receive(self, data: bytes) -> None:
        """An empty piece is the end."""
        self._arrived.put_nowait(data)

    def close(self) -> None:
        self._outer.close()
        self._tasks.cancel()
        self._tasks.add_done_callback(self._release)

    def _release(self, tasks: asyncio.Future[tuple[BaseException | None, BaseException | None]]) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            tasks.exception()
        self._inner.close()

    async def _carry_in(self) -> None:
        while data := await self._loop.sock_recv(self._inner, frames.PIECE_BYTES):
            self.input.write(data)
            await self.input.drain()
        self.input.close()

    async def _carry_out(self) -> None:
        while data := await self._arrived.get():
            await self._loop.sock_sendall(self._inner, data)
            self._send(frames.TAKEN, frames.TAKEN_BODY.pack(frames.CHANNEL, len(data)))
        self._inner.shutdown(socket.SHUT_WR)
