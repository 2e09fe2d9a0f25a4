"""Sessions that callers know only by their ids, and that end when nobody uses them."""

import asyncio
from typing import Any

from stockade.model.errors import NotFound
from stockade.model.session import AsyncSession, Close, Operation


class SessionTable:
    def __init__(self, idle_s: float) -> None:
        self._idle_s = idle_s
        self._sessions: dict[str, AsyncSession] = {}
        self._expiring: set[asyncio.Task[None]] = set()

    def keep(self, session: AsyncSession) -> AsyncSession:
        """Use only what this returns."""
        loop = asyncio.get_running_loop()
        under_way = 0

        def expire() -> None:
            self._sessions.pop(session.id, None)
            self._expiring.add(task := loop.create_task(session.close()))
            task.add_done_callback(self._expiring.discard)

        timer = loop.call_later(self._idle_s, expire)

        async def perform(operation: Operation) -> Any:
            nonlocal under_way, timer
            timer.cancel()
            under_way += 1
            try:
                if isinstance(operation, Close):
                    self._sessions.pop(session.id, None)
                answer = await session.perform(operation)
                if getattr(answer, "session_ended", False):
                    expire()
                return answer
            finally:
                under_way -= 1
                if not under_way and session.id in self._sessions:
                    timer = loop.call_later(self._idle_s, expire)

        self._sessions[session.id] = AsyncSession(session.info, perform)
        return self._sessions[session.id]

    def find(self, session_id: str, tenant: str | None = None) -> AsyncSession:
        session = self._sessions.get(session_id)
        if not session or tenant not in (None, session.info.tenant_id):
            raise NotFound(
                f"there is no session {session_id[:64]!r}. It may have ended, or been idle for {self._idle_s:g} s"
            )
        return session

    def of(self, tenant: str | None) -> list[AsyncSession]:
        return [session for session in self._sessions.values() if tenant in (None, session.info.tenant_id)]
