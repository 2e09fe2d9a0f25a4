"""Piston's WebSocket, as a translation of a streamed run."""

import asyncio
import contextlib
import signal
from typing import Any

import msgspec
from litestar import websocket
from litestar.exceptions import WebSocketDisconnect
from msgspec.structs import replace

from stockade.library.async_stream import AsyncStream
from stockade.model.errors import InvalidRequest, StockadeError
from stockade.model.events import Event, Started
from stockade.model.result import Compilation
from stockade.service.compat import piston
from stockade.service.compat.endings import failed_to_compile
from stockade.service.compat.piston_routes import enter_piston
from stockade.service.streams import Socket, hang_up, receive, send, stream_run

_DONE, _SECOND_INIT, _LATE_INIT, _ERROR, _BEFORE_INIT, _NOT_STDIN, _BAD_SIGNAL = 4999, *range(4000, 4006)
# Piston waits for 1 s, which a busy server could itself use up.
_INIT_WITHIN_S = 3


class _Close(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


@websocket(["/api/v2/connect", "/api/v2/piston/connect"])
async def connect(socket: Socket) -> None:
    await socket.accept()
    try:
        with contextlib.suppress(WebSocketDisconnect):
            await _run(socket, await _init(socket))
            await hang_up(socket, _DONE)
    except _Close as close:
        await hang_up(socket, close.code)
    except StockadeError as error:
        await hang_up(socket, _ERROR, {"type": "error", "message": str(error)})


async def _init(socket: Socket) -> dict[str, Any]:
    try:
        async with asyncio.timeout(_INIT_WITHIN_S):
            message = await _next(socket)
    except TimeoutError:
        raise _Close(_LATE_INIT) from None
    if message["type"] != "init":
        raise _Close(_BEFORE_INIT)
    return message


async def _run(socket: Socket, init: dict[str, Any]) -> None:
    gate, caller = await enter_piston(socket)
    runtime, request = await piston.translate(gate, caller, init)
    await send(socket, {"type": "runtime", "language": runtime.language, "version": runtime.version})
    stage = "compile" if runtime.has_compile_stage else "run"
    await send(socket, {"type": "stage", "stage": stage})

    async def listen(run: AsyncStream) -> None:
        while True:
            await _pass_on(await _next(socket), run)

    async def tell(event: Event) -> None:
        nonlocal stage
        if not isinstance(event, Started):
            await _data(socket, event.stream, event.text)
        elif stage == "compile":
            await _compiler_output(socket, event.compile)
            await send(socket, {"type": "exit", "stage": stage, "code": 0, "signal": None})
            await send(socket, {"type": "stage", "stage": (stage := "run")})

    result = await stream_run(socket, gate, caller, replace(request, stdin=None), listen, tell)
    if failed_to_compile(result):
        await _compiler_output(socket, result.compile)
    last = piston.reply(runtime, result)["run"]
    await send(socket, {"type": "exit", "stage": stage, "code": last.code, "signal": last.signal})


async def _pass_on(message: dict[str, Any], run: AsyncStream) -> None:
    if message["type"] == "init":
        raise _Close(_SECOND_INIT)
    if message["type"] == "signal":
        if str(message.get("signal")) not in signal.Signals.__members__:
            raise _Close(_BAD_SIGNAL)
        return await run.signal(message["signal"])
    if message.get("stream") != "stdin":
        raise _Close(_NOT_STDIN)
    if not isinstance(message.get("data"), str):
        raise InvalidRequest("data is required as a string")
    return await run.write(message["data"])


async def _compiler_output(socket: Socket, report: Compilation | None) -> None:
    if report:
        await _data(socket, "stdout", report.stdout)
        await _data(socket, "stderr", report.stderr)


async def _data(socket: Socket, stream: str, text: str) -> None:
    if text:
        await send(socket, {"type": "data", "stream": stream, "data": text})


async def _next(socket: Socket) -> dict[str, Any]:
    """As in Piston, a message of an unknown type is passed over."""
    while True:
        try:
            message = msgspec.json.decode(await receive(socket), type=dict[str, Any])
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(f"the message is not a JSON object: {error}") from None
        if message.get("type") in ("init", "data", "signal"):
            return message
