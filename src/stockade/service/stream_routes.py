"""Running code over a WebSocket."""

import asyncio
import base64
import contextlib

import msgspec
from litestar import websocket
from litestar.exceptions import WebSocketDisconnect
from msgspec.structs import replace

from stockade.library.async_stream import AsyncStream
from stockade.model import messages
from stockade.model.documents import Base64, ResultDocument
from stockade.model.errors import InvalidRequest, StockadeError
from stockade.model.events import Event, Started
from stockade.service.access import enter
from stockade.service.errors import refusal
from stockade.service.streams import Socket, hang_up, receive, send, stream_run

_START_WITHIN_S = 10
_decode = msgspec.json.Decoder(messages.ClientMessage).decode


class _Malformed(InvalidRequest):
    """As over HTTP, what is not JSON gets 400 and not 422."""


@websocket("/api/v1/stream")
async def stream(socket: Socket) -> None:
    await socket.accept()
    try:
        with contextlib.suppress(WebSocketDisconnect):
            await hang_up(socket, 1000, messages.ResultMessage(await _run(socket, await _start(socket))))
    except StockadeError as error:
        status_code, headers = (400, {}) if isinstance(error, _Malformed) else refusal(error)
        retry_after_s = int(headers["Retry-After"]) if "Retry-After" in headers else None
        await hang_up(socket, 4000 + status_code, messages.ErrorMessage(status_code, str(error), retry_after_s))


async def _start(socket: Socket) -> messages.Start:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_START_WITHIN_S):
            if isinstance(message := await _next(socket), messages.Start):
                return message
    raise InvalidRequest(f"the first message must be of type 'start', and come within {_START_WITHIN_S} s")


async def _run(socket: Socket, start: messages.Start) -> ResultDocument:
    gate, caller = await enter(socket, start.key)
    request, encoding = start.request.to_request(), start.request.output_encoding
    if start.request.stdin is None:
        request = replace(request, stdin=None)

    async def listen(run: AsyncStream) -> None:
        while True:
            match await _next(socket):
                case messages.Stdin(data):
                    await run.write(data.base64 if isinstance(data, Base64) else data)
                case messages.StdinEnd():
                    await run.close_stdin()
                case messages.SendSignal(name):
                    await run.signal(name)
                case _:
                    raise InvalidRequest("a connection carries one run, and this one has had its 'start'")

    async def tell(event: Event) -> None:
        if isinstance(event, Started):
            await send(socket, event)
        elif data := base64.b64encode(event.data).decode() if encoding == "base64" else event.text:
            await send(socket, messages.OutputMessage(event.stream, data))

    return ResultDocument.of(await stream_run(socket, gate, caller, request, listen, tell, start.unbuffered), encoding)


async def _next(socket: Socket) -> messages.ClientMessage:
    try:
        message: messages.ClientMessage = _decode(await receive(socket))
    except msgspec.ValidationError as error:
        raise InvalidRequest(str(error).replace("`$.", "`")[:500]) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _Malformed(f"the message is not JSON in UTF-8: {error}") from None
    return message


ROUTES = [stream]
