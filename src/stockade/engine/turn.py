"""A request's place in line."""

import time

from stockade.backends.protocol import Backend
from stockade.engine.admission import Admission
from stockade.engine.ledger import Load
from stockade.engine.step import Facts, Step, run_step


class Turn:
    """Runs the steps of one request. Only the first may be turned away as busy: after that, work would be lost."""

    def __init__(self, admission: Admission, backend: Backend, tenant: str, wait_s: float | None) -> None:
        self._admission = admission
        self._backend = backend
        self._tenant = tenant
        self._wait_s = wait_s
        self._since = time.monotonic()

    async def run(self, step: Step) -> Facts:
        load = Load(1, round(step.limits.cpu_cores * 1000), step.limits.memory_bytes)
        wait_s = None if self._wait_s is None else max(0, round(self._wait_s - (time.monotonic() - self._since), 2))
        with await self._admission.admit(self._tenant, load, wait_s) as slot:
            self._wait_s = None
            return await run_step(self._backend, step, slot)
