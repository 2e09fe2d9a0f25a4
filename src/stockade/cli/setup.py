"""Settings for our own commands, which may do one thing that the library may not: move to another cgroup."""

import sys
from typing import Any

from msgspec.structs import replace

from stockade.host import cgroups
from stockade.settings import Settings, load_settings


def command_settings(**flags: Any) -> Settings:
    settings = load_settings(**flags)
    if sys.platform != "linux" or settings.cgroup:
        return settings
    return replace(settings, cgroup=cgroups.step_aside())
