"""The blocking interface."""

import contextlib
import os
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, Self, TypeVar

import msgspec
from msgspec.structs import replace

from stockade.library.batch import Batch
from stockade.library.line import Line, NeverHeard
from stockade.model.errors import SupervisorLost
from stockade.model.language import LanguageInfo
from stockade.model.program import Program
from stockade.model.request import Content, Request
from stockade.model.result import Result, internal_error
from stockade.model.runner import RequestLike, Runner, to_request
from stockade.settings import Settings, load_settings
from stockade.supervisor import wire
from stockade.supervisor.process import SupervisorProcess

T = TypeVar("T")


class Sandbox:
    """Runs programs in jails. Share one between threads, and use it in forked workers as it is.

    Keywords are settings, and win over the environment and `stockade.toml`.
    """

    def __init__(self, settings: Settings | None = None, /, **overrides: Any) -> None:
        self.settings = settings or load_settings(**overrides)
        self._supervisor = SupervisorProcess(self.settings)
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
        live_stdin = options.pop("stdin") if hasattr(options.get("stdin"), "read") else None
        request = to_request(code, language, **options)
        try:
            return self._call(wire.Run(request, live_stdin=live_stdin is not None), wire.RESULT, live_stdin)
        except SupervisorLost as error:
            return internal_error(request, str(error))

    def map(self, requests: Iterable[RequestLike], **options: Any) -> list[Result]:
        """Run many programs at once. Each is a `Request`, a dict of its fields, or source code."""
        return list(self.imap(requests, **options))

    def imap(self, requests: Iterable[RequestLike], **options: Any) -> Iterator[Result]:
        """Like `map`, but takes the requests and gives the results one by one, in order, in constant memory."""
        return iter(Batch(self._supervisor, requests, options))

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
        self._supervisor.close()

    def _call(self, call: wire.Call, decoder: "msgspec.msgpack.Decoder[T]", stdin: BinaryIO | None = None) -> T:
        with contextlib.suppress(IndexError, NeverHeard):  # none is idle, or its supervisor is dead or our parent's
            if not stdin:
                return wire.unpack_reply(self._exchange(self._idle.pop(), call), decoder)
        try:
            return wire.unpack_reply(self._exchange(Line(self._supervisor.connect()), call, stdin), decoder)
        except SupervisorLost:
            self._supervisor.explain_loss()
            raise

    def _exchange(self, line: Line, call: wire.Call, stdin: BinaryIO | None = None) -> bytearray:
        try:
            payload = line.call(call, stdin)
        except BaseException:
            line.close()
            raise
        if stdin:
            line.close()
        else:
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
    url = os.environ.get("STOCKADE_URL")
    name = url and (url, os.environ.get("STOCKADE_KEY"), os.getpid())  # a fork must not share its parent's connections
    # Neither starts anything until it is used, so the one that loses a race here costs nothing.
    runner = _shared.get(name) or _shared.setdefault(name, _client(url) if url else Sandbox())
    return runner.run(code, language, **options)


def _client(url: str) -> Runner:
    from stockade.library.client import Client

    return Client(url)
