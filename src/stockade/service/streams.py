"""A streamed run through the gate, for a WebSocket of any dialect."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import msgspec
from litestar import WebSocket
from litestar.exceptions import WebSocketDisconnect

from stockade.library.async_sandbox import AsyncSandbox
from stockade.library.async_stream import AsyncStream
from stockade.model.errors import Unsupported
from stockade.model.events import Event
from stockade.model.request import Request
from stockade.model.result import Result
from stockade.service.gate import Gate
from stockade.store.keyring import Caller

Socket = WebSocket[Any, Any, Any]

# A reader that takes nothing for this long is dropped, and its output with it.
_READER_PATIENCE_S = 30


def local_box(gate: Gate) -> AsyncSandbox:
    if not isinstance(gate.executor, AsyncSandbox):
        raise Unsupported("streams and sessions need a server that runs code itself (setting: local_runs)")
    return gate.executor


async def stream_run(
    socket: Socket,
    gate: Gate,
    caller: Caller,
    request: Request,
    listen: Callable[[AsyncStream], Coroutine[Any, Any, None]],
    tell: Callable[[Event], Awaitable[None]],
    unbuffered: bool = True,
) -> Result:
    """`listen` passes the caller's messages to the stream. If it or `tell` raises, the run ends with that error.

    The run is recorded as soon as it is over, so a caller cannot keep its verdict off the record by not reading.
    """

    async def relay(stream: AsyncStream) -> None:
        async for event in stream.events():
            await tell(event)

    async def watch() -> None:
        await socket.scope["state"]["lost"].wait()
        raise WebSocketDisconnect(detail="the caller has gone")

    box = local_box(gate)
    try:
        async with asyncio.TaskGroup() as group:
            async with (
                gate.passage(caller, request) as passage,
                box.stream(passage.request, unbuffered=unbuffered, wait_s=gate.settings.slot_wait_ms / 1000) as stream,
            ):
                listening, watching = group.create_task(listen(stream)), group.create_task(watch())
                group.create_task(relay(stream))
                result = passage.record(await stream.result())
            listening.cancel()
            watching.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return result


async def receive(socket: Socket) -> str | bytes:
    message = await socket.receive()
    if message["type"] != "websocket.receive":
        raise WebSocketDisconnect(detail="the caller has gone")
    return message.get("text") or message.get("bytes") or ""


async def send(socket: Socket, message: object) -> None:
    try:
        async with asyncio.timeout(_READER_PATIENCE_S):
            await socket.send_text(msgspec.json.encode(message).decode())
    except (OSError, RuntimeError):  # it timed out, or the server has closed it already
        raise WebSocketDisconnect(detail="the caller has gone") from None


async def hang_up(socket: Socket, code: int, last_message: object = None) -> None:
    with contextlib.suppress(WebSocketDisconnect, OSError, RuntimeError):
        if last_message:
            await send(socket, last_message)
        async with asyncio.timeout(_READER_PATIENCE_S):
            await socket.close(code)
