"""The asyncio interface."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any, Self, TypeVar

import msgspec
from msgspec.structs import replace

from stockade.grading.graders import AsyncGrader
from stockade.host.tally import Tally
from stockade.library.async_line import AsyncLine, attach
from stockade.library.async_session_line import open_session
from stockade.library.async_stream import AsyncStream
from stockade.library.fan_out import in_order
from stockade.library.line import NeverHeard
from stockade.model.errors import SupervisorLost
from stockade.model.language import LanguageInfo
from stockade.model.program import AsyncProgram
from stockade.model.request import Content, Request
from stockade.model.result import Result, internal_error
from stockade.model.runner import RequestLike, to_request
from stockade.model.session import AsyncSession, Opening, session_request
from stockade.model.stopwatch import Stopwatch
from stockade.settings import Settings, load_settings
from stockade.supervisor import wire
from stockade.supervisor.handle import new_supervisor

T = TypeVar("T")


class AsyncSandbox(AsyncGrader):
    """The twin of `Sandbox` for asyncio. Cancelling a call stops its run. It may be used from any event loop."""

    def __init__(self, settings: Settings | None = None, /, **overrides: Any) -> None:
        self.settings = settings or load_settings(**overrides)
        self._supervisor = new_supervisor(self.settings)
        self.window = self._supervisor.window
        self._lines: dict[asyncio.AbstractEventLoop, asyncio.Task[AsyncLine]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def run(
        self,
        code: Content | Request,
        language: str | None = None,
        *,
        wait_s: float | None = None,
        stopwatch: Stopwatch | None = None,
        **options: Any,
    ) -> Result:
        """Run one program. With `wait_s`, raise `Busy` if its turn has not come after that many seconds."""
        request = to_request(code, language, **options)
        try:
            return await self._call(wire.Run(request, wait_s, tell_waits=bool(stopwatch)), wire.RESULT, stopwatch)
        except SupervisorLost as error:
            return internal_error(request, str(error))

    def stream(
        self,
        code: Content | Request,
        language: str | None = None,
        *,
        unbuffered: bool = True,
        wait_s: float | None = None,
        **options: Any,
    ) -> AsyncStream:
        """Use it in `async with`. Without `stdin`, the program's input stays open for `write`."""
        run = wire.Run(to_request(code, language, **options), wait_s, live=True, unbuffered=unbuffered)
        return AsyncStream(self._supervisor, run)

    def session(self, language: str = "python", **options: Any) -> Opening:
        """Await it, or use it in `async with`."""
        return Opening(self.open_session(session_request(language, **options)))

    async def open_session(self, request: Request, wait_s: float | None = None) -> AsyncSession:
        return await open_session(self._supervisor, request, wait_s)

    async def map(self, requests: Iterable[RequestLike], **options: Any) -> list[Result]:
        """Run many programs at once. Each is a `Request`, a dict of its fields, or source code."""
        return await in_order(self.run, requests, options, self.window)

    async def compile(self, code: Content | Request, language: str | None = None, **options: Any) -> AsyncProgram:
        """Compile now, to run later on many inputs."""
        request = to_request(code, language, **options)
        return AsyncProgram(self, request, await self.run(replace(request, compile_only=True)))

    async def languages(self) -> list[LanguageInfo]:
        return await self._call(wire.ListLanguages(), wire.LANGUAGES)

    async def warm_up(self) -> None:
        """Have jails waiting for the first run. Raises `HostError` if this host cannot build one."""
        await self._call(wire.WarmUp(), wire.NOTHING)

    async def tally(self) -> Tally:
        """Its slots, and the times of its jails."""
        return await self._call(wire.ReadTally(), wire.TALLY)

    async def close(self) -> None:
        """Stop what still runs, and return when every jail is gone."""
        if opening := self._lines.pop(asyncio.get_running_loop(), None):
            (await opening).close()
        await asyncio.to_thread(self._supervisor.close)

    async def _call(
        self, call: wire.Call, decoder: "msgspec.msgpack.Decoder[T]", stopwatch: Stopwatch | None = None
    ) -> T:
        with contextlib.suppress(NeverHeard):
            return wire.unpack_reply(await self._exchange(call, stopwatch), decoder)
        try:
            return wire.unpack_reply(await self._exchange(call, stopwatch), decoder)
        except SupervisorLost:
            self._supervisor.explain_loss()
            raise

    async def _exchange(self, call: wire.Call, stopwatch: Stopwatch | None) -> bytearray:
        return await (await self._line()).exchange(call, stopwatch)

    async def _line(self) -> AsyncLine:
        loop = asyncio.get_running_loop()
        opening = self._lines.get(loop)
        if opening and opening.done() and (line := opening.result()).usable:
            return line
        if not opening or opening.done():
            self._lines = {other: task for other, task in self._lines.items() if not other.is_closed()}
            opening = self._lines[loop] = loop.create_task(attach(self._supervisor.connect(), AsyncLine))
        line = await asyncio.shield(opening)
        if not line.usable:
            raise NeverHeard("the supervisor died")
        return line
