"""What a caller holds of its supervisor."""

import os
import sys

from stockade.settings import Settings
from stockade.supervisor.process import SupervisorProcess
from stockade.supervisor.thread import SupervisorThread

Handle = SupervisorProcess | SupervisorThread


def new_supervisor(settings: Settings) -> Handle:
    # How many runs a batch keeps under way: enough to fill every slot, with as many waiting.
    window = 2 * (settings.slots or max(16, 2 * (os.cpu_count() or 1)))
    return (SupervisorProcess if sys.platform == "linux" else SupervisorThread)(settings, window)
