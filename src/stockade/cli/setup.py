"""Settings for our own commands, which may do one thing that the library may not: move to another cgroup."""

import atexit
import sys
from typing import Any

from stockade.host import leaf
from stockade.settings import Settings, load_settings


def command_settings(**flags: Any) -> Settings:
    settings = load_settings(**flags)
    if sys.platform == "linux" and (vacated := leaf.step_aside(settings.cgroup)):
        atexit.register(leaf.step_back, vacated)
    return settings
