"""A request's place in line."""

import asyncio
import time
from collections.abc import Sequence

from stockade.backends.protocol import Backend, Forked
from stockade.engine.admission import Admission, Slot
from stockade.engine.ledger import Load
from stockade.engine.pair import sides_of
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
        with await self._admit(step) as slot:
            return await run_step(self._backend, step, slot)

    async def run_pair(self, steps: Sequence[Step]) -> list[Facts | BaseException]:
        """When one side fails, it gives its exception, and the other is cancelled."""
        is_private = steps[0].is_main
        may_pipe = is_private and all(isinstance(step.spec.warm, Forked) for step in steps)
        sides = sides_of(steps[0].limits, steps[1].limits, is_private, may_pipe)

        async def run_side(index: int) -> Facts:
            try:
                return await run_step(self._backend, steps[index], slot, sides[index])
            except Exception:
                tasks[1 - index].cancel()
                raise

        with await self._admit(*steps) as slot:
            tasks = [asyncio.create_task(run_side(index)) for index in (0, 1)]
            return await asyncio.gather(*tasks, return_exceptions=True)

    async def _admit(self, *steps: Step) -> Slot:
        """Partners take turns on the CPU, so they need one share of it."""
        millicores = round(max(step.limits.cpu_cores for step in steps) * 1000)
        load = Load(len(steps), millicores, sum(step.limits.memory_bytes for step in steps))
        wait_s = None if self._wait_s is None else max(0, round(self._wait_s - (time.monotonic() - self._since), 2))
        slot = await self._admission.admit(self._tenant, load, wait_s)
        self._wait_s = None
        return slot
