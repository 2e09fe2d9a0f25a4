"""What a caller holds of its supervisors."""

import os
import sys
from collections.abc import Sequence

from stockade.host import capacity
from stockade.settings import Settings
from stockade.supervisor.process import SupervisorProcess
from stockade.supervisor.thread import SupervisorThread

Handle = SupervisorProcess | SupervisorThread

_CORES_EACH = 4  # a supervisor spends about a quarter of a short run's CPU time
_ENOUGH_RUNS = 8  # to keep those cores busy


def new_supervisors(settings: Settings) -> list[Handle]:
    """Each starts when it is first used. They admit as one, as any supervisors of one user do."""
    if sys.platform != "linux":
        return [SupervisorThread(settings)]
    return [SupervisorProcess(settings) for _ in range(settings.supervisors or _how_many(settings))]


def next_in_line(under_way: Sequence[int]) -> int:
    """Which supervisor gets a run, from how many each has. One is left unused until those before it have enough."""
    least = max(min(under_way), _ENOUGH_RUNS - 1)
    return next(number for number, runs in enumerate(under_way) if runs <= least)


def window_for(settings: Settings) -> int:
    """How many runs a batch keeps under way: enough to fill every slot, with as many waiting."""
    return 2 * (settings.slots or max(16, 2 * (os.cpu_count() or 1)))


def _how_many(settings: Settings) -> int:
    if settings.backend == "docker" or len(os.sched_getaffinity(0)) < 2 * _CORES_EACH:
        return 1
    return max(1, int(capacity.measure(None, None).cpu_cores) // _CORES_EACH)
