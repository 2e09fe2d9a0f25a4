"""A program that has been compiled once, to be run on many inputs."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from stockade.model.request import Content, Request
from stockade.model.result import Result
from stockade.model.runner import AsyncRunner, Runner

R = TypeVar("R")


class _Compiled(Generic[R]):
    """It holds only its source: the binary is in the compile cache, and is built again if it has dropped out."""

    def __init__(self, runner: R, request: Request, result: Result) -> None:
        self._runner = runner
        self._request = request
        self.result = result

    @property
    def ok(self) -> bool:
        """Whether it compiled. If not, `result` says why."""
        return self.result.ok

    def request(self, stdin: Content | None = None, **options: Any) -> Request:
        """The request for one run. The options are its fields, and any `files` are added to the program's own."""
        files = (self._request.files or {}) | (options.get("files") or {})
        return replace(self._request, **options | {"stdin": stdin, "files": files})


class Program(_Compiled[Runner]):
    def run(self, stdin: Content | None = None, **options: Any) -> Result:
        return self._runner.run(self.request(stdin, **options))

    def map(self, stdins: Iterable[Content], **options: Any) -> list[Result]:
        return self._runner.map(self.request(stdin, **options) for stdin in stdins)


class AsyncProgram(_Compiled[AsyncRunner]):
    async def run(self, stdin: Content | None = None, **options: Any) -> Result:
        return await self._runner.run(self.request(stdin, **options))

    async def map(self, stdins: Iterable[Content], **options: Any) -> list[Result]:
        return await self._runner.map(self.request(stdin, **options) for stdin in stdins)
