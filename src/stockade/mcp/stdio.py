"""Serves one agent over stdin and stdout."""

from typing import TYPE_CHECKING

from stockade.library.session_table import SessionTable
from stockade.mcp.tools import build_server
from stockade.model.request import Request
from stockade.model.session import AsyncSession

if TYPE_CHECKING:
    from stockade.library.async_client import AsyncClient
    from stockade.library.async_sandbox import AsyncSandbox


class _OwnDesk:
    def __init__(self, runner: "AsyncSandbox | AsyncClient", table: SessionTable) -> None:
        self.run = runner.run
        self.languages = runner.languages
        self.find_session = table.find
        self._runner = runner
        self._table = table

    async def open_session(self, request: Request) -> AsyncSession:
        return self._table.keep(await self._runner.open_session(request))


async def serve(runner: "AsyncSandbox | AsyncClient", idle_s: float) -> None:
    table = SessionTable(idle_s)
    desk = _OwnDesk(runner, table)
    async with runner:
        await build_server(lambda _: desk).run_stdio_async()
        for session in table.of(None):  # a server would count them against the tenant until they expired
            await session.close()
