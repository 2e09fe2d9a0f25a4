"""This server's sessions. Each belongs to a tenant, and each call in one passes the gate."""

import asyncio
import weakref
from collections import Counter
from typing import Any

from msgspec.structs import asdict, replace

from stockade.library.session_table import SessionTable
from stockade.model.limits import Limits
from stockade.model.request import Request
from stockade.model.session import AsyncSession, CallResult, Execute, Operation, SessionInfo
from stockade.service.gate import Gate
from stockade.service.streams import local_box
from stockade.store.keyring import Caller
from stockade.store.meter import over

_TIME_LIMITS = ("wall_time_ms", "cpu_time_ms")


class Sessions:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._wait_s = gate.settings.slot_wait_ms / 1000
        self._table = SessionTable(gate.settings.session_idle_s)
        self._opening: Counter[str] = Counter()
        self._own: weakref.WeakKeyDictionary[AsyncSession, tuple[Request, asyncio.Lock]] = weakref.WeakKeyDictionary()
        self._calls: set[asyncio.Task[Any]] = set()

    async def open(self, caller: Caller, request: Request) -> AsyncSession:
        gate, request = self._gate, self._gate.constrain(caller, request)
        tenant, quota = request.tenant, gate.quotas.of(request.tenant)
        if quota.sessions is not None and len(self._table.of(tenant)) + self._opening[tenant] >= quota.sessions:
            raise over(tenant, quota, "sessions", 10)
        self._opening[tenant] += 1
        release = None
        try:
            release = await gate.quotas.take(tenant, wait=False)
            session = self._table.keep(await local_box(gate).open_session(request, self._wait_s))
        finally:
            self._opening -= Counter([tenant])
            if release:
                release(0)
        self._own[session] = replace(request, files=None), asyncio.Lock()
        return self.find(caller, session.id)

    def find(self, caller: Caller, session_id: str) -> AsyncSession:
        session = self._table.find(session_id, caller.tenant)

        async def perform(operation: Operation) -> Any:
            if isinstance(operation, Execute):
                return await self._execute(caller, session, operation)
            return await session.perform(operation)

        return AsyncSession(session.info, perform)

    def of(self, caller: Caller) -> list[SessionInfo]:
        return [session.info for session in self._table.of(caller.tenant)]

    async def _execute(self, caller: Caller, session: AsyncSession, call: Execute) -> CallResult:
        """A caller who leaves interrupts the call, and it is still recorded as it really ends."""
        opened, turn = self._own[session]
        async with turn:
            self._calls.add(task := asyncio.create_task(self._recorded(caller, session, opened, call)))
            task.add_done_callback(self._forget)
            try:
                return await asyncio.shield(task)
            except asyncio.CancelledError:
                self._calls.add(interrupting := asyncio.create_task(session.interrupt()))
                interrupting.add_done_callback(self._forget)
                raise

    async def _recorded(self, caller: Caller, session: AsyncSession, opened: Request, call: Execute) -> CallResult:
        asked = {name: value for name, value in asdict(call.limits or Limits()).items() if value is not None}
        task_id = call.task_id or opened.task_id or session.id
        request = replace(opened, code=call.code, task_id=task_id, limits=replace(opened.limits or Limits(), **asked))
        async with self._gate.passage(caller, request) as passage:
            # The tenant's ceiling may have capped a time limit that follows from the one asked for.
            times = {name: getattr(passage.request.limits, name) for name in _TIME_LIMITS}
            limits = Limits(**asked | times) if asked else None
            result: CallResult = await session.perform(Execute(call.code, limits, task_id, self._wait_s))
            passage.record(result)
        return result

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._calls.discard(task)
        if not task.cancelled():
            task.exception()  # its caller may have left, and then nobody is to be told
