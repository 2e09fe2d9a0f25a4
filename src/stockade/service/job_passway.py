"""Takes jobs through the gate: the rate is charged when one is accepted, and the rest when it runs."""

from collections.abc import Callable

from msgspec.structs import replace

from stockade.model.request import Request
from stockade.model.result import Result
from stockade.service.gate import Executor, Gate
from stockade.store.keyring import Caller


class JobPassway:
    def __init__(self, gate: Gate, executor: Executor, room: Callable[[str], int]) -> None:
        self.room = room
        self._gate = gate
        self._executor = executor

    def vet(self, caller: Caller, request: Request) -> tuple[Request, str, int | None]:
        quotas, request = self._gate.quotas, replace(request, tenant_id=caller.tenant or request.tenant)
        language = quotas.forecast.of(quotas.constrain(request)).language
        return request, language, quotas.of(request.tenant).queued_jobs

    async def charge(self, tenant: str) -> None:
        self._gate.store.spool.check()
        if release := await self._gate.quotas.take(tenant, wait=False, slot=False):
            release(0)

    async def run(self, caller: Caller, request: Request, started: Callable[[], None]) -> Result:
        async with self._gate.passage(caller, request, wait=True, rate=False) as passage:
            started()
            return passage.record(await self._executor.run(passage.request, stopwatch=passage.stopwatch))
