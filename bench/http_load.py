"""HTTP clients for a loopback server, light enough not to be what is measured."""

import asyncio
import contextlib
import socket
from typing import Any

import httptools
import httpx
import msgspec

from bench.lending import Lender

_PATIENCE_S = 120
_PIECE_BYTES = 65_536


def message(path: str, body: object = None, key: str | None = None) -> bytes:
    """A POST if it has a body."""
    content = b"" if body is None else msgspec.json.encode(body)
    lines = [f"{'POST' if content else 'GET'} {path} HTTP/1.1", "Host: 127.0.0.1", "Content-Type: application/json"]
    lines += [f"Content-Length: {len(content)}", *([f"Authorization: Bearer {key}"] if key else [])]
    return "\r\n".join([*lines, "", ""]).encode() + content


class _Answer:
    def __init__(self) -> None:
        self.body = bytearray()
        self.on_body = self.body.extend
        self.status = 0  # until it is whole
        self._parser = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        if not data:
            raise ConnectionError("the server hung up")
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        self.status = self._parser.get_status_code()
        del self._parser  # which refers to this, and would keep a large body alive


class Caller:
    """Blocks, and may be shared between threads."""

    def __init__(self, url: str, stack: contextlib.ExitStack) -> None:
        self._lines = Lender(lambda: stack.enter_context(socket.create_connection(_address(url), _PATIENCE_S)))

    def ask(self, request: bytes) -> Any:
        answer = self._lines.use(_exchange, request)
        if answer.status >= 300:
            raise RuntimeError(f"the server answered {answer.status}: {answer.body[:300].decode(errors='replace')}")
        return msgspec.json.decode(answer.body)


class AsyncCaller:
    """Opens a connection whenever all of its others are waiting."""

    def __init__(self, url: str) -> None:
        self._address = _address(url)
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def ask(self, request: bytes) -> tuple[int, bytearray]:
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection(*self._address)
        writer.write(request)
        answer = _Answer()
        while not answer.status:
            answer.feed(await reader.read(_PIECE_BYTES))
        self._idle.append((reader, writer))
        return answer.status, answer.body

    def close(self) -> None:
        for _, writer in self._idle:
            writer.close()


def _exchange(line: socket.socket, request: bytes) -> _Answer:
    line.sendall(request)
    answer = _Answer()
    while not answer.status:
        answer.feed(line.recv(_PIECE_BYTES))
    return answer


def _address(url: str) -> tuple[str, int]:
    return "127.0.0.1", httpx.URL(url).port
