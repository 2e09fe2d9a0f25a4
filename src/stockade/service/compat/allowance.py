"""Fits another API's limits under this server's ceilings."""

import math

from stockade.model.limits import MIB, Limits
from stockade.model.request import DEFAULT_TENANT
from stockade.service.gate import Gate
from stockade.store.keyring import Caller

_LEAST = {"memory_bytes": 4 * MIB}


class Allowance:
    """The most that one caller may have. What it asks for is checked with `most`; a peer's default is just capped."""

    def __init__(self, gate: Gate, caller: Caller) -> None:
        self.unlimited_memory_bytes = gate.settings.unlimited_memory_bytes
        self._ceilings = [gate.settings.limits.ceiling, gate.quotas.of(caller.tenant or DEFAULT_TENANT).ceiling]

    def most(self, name: str) -> int:
        return min(value for ceiling in self._ceilings if (value := getattr(ceiling, name, None)))  # type: ignore[no-any-return]

    def capped(self, **values: float) -> Limits:
        return Limits(
            **{name: math.ceil(min(max(value, _LEAST.get(name, 1)), self.most(name))) for name, value in values.items()}
        )
