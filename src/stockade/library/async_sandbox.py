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
from stockade.supervisor.handle import Handle, new_supervisors, next_in_line, window_for

T = TypeVar("T")


class AsyncSandbox(AsyncGrader):
    """The twin of `Sandbox` for asyncio. Cancelling a call stops its run. It may be used from any event loop."""

    def __init__(self, settings: Settings | None = None, /, **overrides: Any) -> None:
        self.settings = settings or load_settings(**overrides)
        self.window = window_for(self.settings)
        self._supervisors = new_supervisors(self.settings)
        self._supervisor = self._supervisors[0]  # it has the streams and the sessions
        self._under_way = [0] * len(self._supervisors)
        self._lines: dict[tuple[asyncio.AbstractEventLoop, Handle], asyncio.Task[AsyncLine]] = {}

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
        run = wire.Run(request, wait_s, tell_waits=bool(stopwatch))
        try:
            return await self._call(run, wire.RESULT, stopwatch, next_in_line(self._under_way))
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
        """The slots of its first supervisor, and the times of that one's jails."""
        return await self._call(wire.ReadTally(), wire.TALLY)

    async def close(self) -> None:
        """Stop what still runs, and return when every jail is gone."""
        for supervisor in self._supervisors:
            if opening := self._lines.pop((asyncio.get_running_loop(), supervisor), None):
                (await opening).close()
            await asyncio.to_thread(supervisor.close)

    async def _call(
        self,
        call: wire.Call,
        decoder: "msgspec.msgpack.Decoder[T]",
        stopwatch: Stopwatch | None = None,
        number: int = 0,
    ) -> T:
        supervisor = self._supervisors[number]
        self._under_way[number] += 1
        try:
            with contextlib.suppress(NeverHeard):
                return wire.unpack_reply(await self._exchange(supervisor, call, stopwatch), decoder)
            return wire.unpack_reply(await self._exchange(supervisor, call, stopwatch), decoder)
        except SupervisorLost:
            supervisor.explain_loss()
            raise
        finally:
            self._under_way[number] -= 1

    async def _exchange(self, supervisor: Handle, call: wire.Call, stopwatch: Stopwatch | None) -> bytearray:
        return await (await self._line(supervisor)).exchange(call, stopwatch)

    async def _line(self, supervisor: Handle) -> AsyncLine:
        loop = asyncio.get_running_loop()
        opening = self._lines.get((loop, supervisor))
        if opening and opening.done() and (line := opening.result()).usable:
            return line
        if not opening or opening.done():
            self._lines = {key: task for key, task in self._lines.items() if not key[0].is_closed()}
            opening = self._lines[loop, supervisor] = loop.create_task(attach(supervisor.connect(), AsyncLine))
        line = await asyncio.shield(opening)
        if not line.usable:
            raise NeverHeard("the supervisor died")
        return line
