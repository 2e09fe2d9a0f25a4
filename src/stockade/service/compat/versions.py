"""Which languages can run here, in which versions. Piston and Judge0 name them in every answer."""

import time
import weakref

from stockade.service.gate import Gate

_FRESH_S = 10
_known: weakref.WeakKeyDictionary[Gate, tuple[float, dict[str, str]]] = weakref.WeakKeyDictionary()


async def versions(gate: Gate) -> dict[str, str]:
    asked_at, found = _known.get(gate, (0, {}))
    if not found or time.monotonic() - asked_at > _FRESH_S:
        _known[gate] = time.monotonic(), found  # meanwhile, other callers make do with the last answer
        found = {info.name: info.version or "0" for info in await gate.executor.languages() if info.available}
        _known[gate] = time.monotonic(), found
    return found
