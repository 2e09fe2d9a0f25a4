"""The blocking interface."""

import contextlib
import os
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar, cast

import msgspec
from msgspec.structs import replace

from stockade.grading.graders import Grader
from stockade.library.batch import Batch
from stockade.library.line import Line, NeverHeard
from stockade.library.session_line import SessionLine
from stockade.library.stream import LocalStream
from stockade.model.errors import SupervisorLost
from stockade.model.language import LanguageInfo
from stockade.model.program import Program
from stockade.model.request import Content, Request
from stockade.model.result import Result, internal_error
from stockade.model.runner import RequestLike, Runner, to_request
from stockade.model.session import Session, session_request
from stockade.model.stream import Stream, take_file
from stockade.settings import Settings, load_settings
from stockade.supervisor import wire
from stockade.supervisor.handle import new_supervisors, next_in_line, window_for

T = TypeVar("T")


class Sandbox(Grader):
    """Runs programs in jails. Share one between threads, and use it in forked workers as it is.

    Keywords are settings, and win over the environment and `stockade.toml`.
    """

    def __init__(self, settings: Settings | None = None, /, **overrides: Any) -> None:
        self.settings = settings or load_settings(**overrides)
        self._supervisors = new_supervisors(self.settings)
        self._supervisor = self._supervisors[0]  # it has the streams and the sessions
        self._lines_to: list[weakref.WeakSet[Line]] = [weakref.WeakSet() for _ in self._supervisors]
        self._idle: list[Line] = []
        weakref.finalize(self, _close_all, self._idle)

    def __reduce__(self) -> tuple[Any, ...]:
        """So that `pool.map(box.run, codes)` works. Each worker gets one sandbox with these settings."""
        return _shared_with, (self.settings,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def run(self, code: Content | Request, language: str | None = None, **options: Any) -> Result:
        """Run one program, when its turn comes. The options are the fields of `Request`.

        `stdin` may also be an open binary file, which is then passed on as it is read.
        """
        if hasattr(options.get("stdin"), "read"):
            with self.stream(code, language, unbuffered=False, **options) as stream:
                return stream.result()
        request = to_request(code, language, **options)
        try:
            return self._call(wire.Run(request), wire.RESULT)
        except SupervisorLost as error:
            return internal_error(request, str(error))

    def stream(
        self, code: Content | Request, language: str | None = None, *, unbuffered: bool = True, **options: Any
    ) -> Stream:
        """Start one program, to read its output as it is written. Without `stdin`, its input stays open for `write`."""
        file = take_file(options)
        return LocalStream(self._supervisor, to_request(code, language, **options), unbuffered).feed_from(file)

    def session(self, language: str = "python", **options: Any) -> Session:
        """Open a jail that keeps its variables and files between calls. The options are those of `session_request`."""
        return SessionLine(self._supervisor, session_request(language, **options)).session()

    def map(self, requests: Iterable[RequestLike], **options: Any) -> list[Result]:
        """Run many programs at once. Each is a `Request`, a dict of its fields, or source code."""
        return list(self.imap(requests, **options))

    def imap(self, requests: Iterable[RequestLike], **options: Any) -> Iterator[Result]:
        """Like `map`, but takes the requests and gives the results one by one, in order, in constant memory."""
        return iter(Batch(self._supervisors, window_for(self.settings), requests, options))

    def compile(self, code: Content | Request, language: str | None = None, **options: Any) -> Program:
        """Compile now, to run later on many inputs."""
        request = to_request(code, language, **options)
        return Program(self, request, self.run(replace(request, compile_only=True)))

    def languages(self) -> list[LanguageInfo]:
        return self._call(wire.ListLanguages(), wire.LANGUAGES)

    def close(self) -> None:
        """Stop what still runs, and return when every jail is gone."""
        for key in [key for key, shared in list(_shared.items()) if shared is self]:
            _shared.pop(key, None)
        _close_all(self._idle)
        for supervisor in self._supervisors:
            supervisor.close()

    def _call(self, call: wire.Call, decoder: "msgspec.msgpack.Decoder[T]") -> T:
        with contextlib.suppress(IndexError, NeverHeard):  # none is idle, or its supervisor is dead or our parent's
            return wire.unpack_reply(self._exchange(self._idle.pop(), call), decoder)
        number = next_in_line([*map(len, self._lines_to)])  # a line carries one call at a time
        self._lines_to[number].add(line := Line(self._supervisors[number].connect()))
        try:
            return wire.unpack_reply(self._exchange(line, call), decoder)
        except SupervisorLost:
            self._supervisors[number].explain_loss()
            raise

    def _exchange(self, line: Line, call: wire.Call) -> bytearray:
        try:
            payload = line.call(call)
        except BaseException:
            line.close()
            raise
        self._idle.append(line)
        return payload


_shared: dict[object, Runner] = {}


def _close_all(lines: list[Line]) -> None:
    with contextlib.suppress(IndexError):  # not a test for emptiness, which another thread could outrun
        while True:
            lines.pop().close()


def _shared_with(settings: Settings) -> Runner:
    return _shared.setdefault(msgspec.msgpack.encode(settings), Sandbox(settings))


def run(code: Content | Request, language: str | None = None, **options: Any) -> Result:
    """`Sandbox.run` on a sandbox that the whole process shares, or on the server that STOCKADE_URL names."""
    return _process_runner().run(code, language, **options)


def reward(completions: Any, problems: Any, **limits: float) -> Any:
    """`Sandbox.reward`, wherever `run` makes its runs."""
    return cast(Grader, _process_runner()).reward(completions, problems, **limits)


def _process_runner() -> Runner:
    url = os.environ.get("STOCKADE_URL")
    name = url and (url, os.environ.get("STOCKADE_KEY"), os.getpid())  # a fork must not share its parent's connections
    # Neither starts anything until it is used, so the one that loses a race here costs nothing.
    return _shared.get(name) or _shared.setdefault(name, _client(url) if url else Sandbox())


def _client(url: str) -> Runner:
    from stockade.library.client import Client

    return Client(url)
