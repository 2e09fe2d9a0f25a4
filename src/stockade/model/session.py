"""A jail that keeps its variables and files between calls, whether here or on a server."""

from collections.abc import Awaitable, Callable, Generator
from datetime import datetime
from typing import Any, Self

from msgspec import Struct

from stockade.model.limits import AppliedLimits, Limits, Preset
from stockade.model.request import Content, Label, Request, check_path
from stockade.model.result import Result


class SessionInfo(Struct, frozen=True, kw_only=True):
    """A session. The time limits hold for each call, and the others for all of it."""

    id: str
    tenant_id: str
    language: str
    limits: AppliedLimits
    created_at: datetime


class CallResult(Result, frozen=True, kw_only=True):
    """The result of one call. `value` is the last expression as the language shows it, and `files` are the figures."""

    value: str | None = None
    value_truncated: bool = False
    session_ended: bool = False


class FileInfo(Struct, frozen=True):
    path: str
    size_bytes: int


class Listing(Struct, frozen=True):
    """The regular files of a session's workspace."""

    files: list[FileInfo]
    truncated: bool


class Execute(Struct, frozen=True, tag=True):
    code: Content
    limits: Limits | None = None
    task_id: Label | None = None
    wait_s: float | None = None

    def __post_init__(self) -> None:
        Request(self.code)


class Upload(Struct, frozen=True, tag=True):
    path: str
    content: Content

    def __post_init__(self) -> None:
        Request("", files={self.path: self.content})


class Download(Struct, frozen=True, tag=True):
    path: str

    def __post_init__(self) -> None:
        check_path(self.path)


class ListFiles(Struct, frozen=True, tag=True):
    pass


class Interrupt(Struct, frozen=True, tag=True):
    pass


class Close(Struct, frozen=True, tag=True):
    pass


Operation = Execute | Upload | Download | ListFiles | Interrupt | Close


class Session:
    """Its calls run one after another. Once it has ended, they raise `NotFound`."""

    def __init__(self, info: SessionInfo, perform: Callable[[Operation], Any]) -> None:
        self.info = info
        self.id = info.id
        self._perform = perform

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def execute(self, code: Content, *, limits: Limits | None = None, task_id: str | None = None) -> CallResult:
        """`limits` may set this call's wall and CPU time."""
        result: CallResult = self._perform(Execute(code, limits, task_id))
        return result

    def interrupt(self) -> None:
        """From another thread, do to the running call what Ctrl-C would."""
        self._perform(Interrupt())

    def upload(self, path: str, content: Content) -> None:
        self._perform(Upload(path, content))

    def download(self, path: str) -> bytes:
        return bytes(self._perform(Download(path)))

    def files(self) -> Listing:
        listing: Listing = self._perform(ListFiles())
        return listing

    def close(self) -> None:
        self._perform(Close())


class AsyncSession:
    """The twin of `Session` for asyncio. Cancelling a call interrupts it."""

    def __init__(self, info: SessionInfo, perform: Callable[[Operation], Awaitable[Any]]) -> None:
        self.info = info
        self.id = info.id
        self.perform = perform

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def execute(self, code: Content, *, limits: Limits | None = None, task_id: str | None = None) -> CallResult:
        result: CallResult = await self.perform(Execute(code, limits, task_id))
        return result

    async def interrupt(self) -> None:
        await self.perform(Interrupt())

    async def upload(self, path: str, content: Content) -> None:
        await self.perform(Upload(path, content))

    async def download(self, path: str) -> bytes:
        return bytes(await self.perform(Download(path)))

    async def files(self) -> Listing:
        listing: Listing = await self.perform(ListFiles())
        return listing

    async def close(self) -> None:
        await self.perform(Close())


class Opening:
    """Await it for the session, or enter it with `async with`."""

    def __init__(self, session: Awaitable[AsyncSession]) -> None:
        self._opening = session

    def __await__(self) -> Generator[Any, None, AsyncSession]:
        return self._opening.__await__()

    async def __aenter__(self) -> AsyncSession:
        self._session = await self._opening
        return self._session

    async def __aexit__(self, *error: object) -> None:
        await self._session.close()


def session_request(
    language: str = "python",
    *,
    limits: Limits | None = None,
    preset: Preset | None = None,
    files: dict[str, Content] | None = None,
    tenant_id: str | None = None,
    task_id: str | None = None,
) -> Request:
    """The fields of a request that a session can have. With `env`, code could run as it starts, outside any call."""
    preset = preset or "interactive"
    return Request("", language, limits=limits, preset=preset, files=files, tenant_id=tenant_id, task_id=task_id)
