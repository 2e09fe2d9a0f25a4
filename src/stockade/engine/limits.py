"""Works out the limits of a run from the request, the preset, the language's floors and the ceilings."""

import math
from typing import Any

from msgspec.structs import asdict, replace

from stockade.languages.manifest import Manifest
from stockade.model.errors import InvalidRequest
from stockade.model.limits import AppliedLimits, Limits, Preset
from stockade.settings import LimitSettings


def of_run(
    manifest: Manifest, preset: Preset, asked: Limits, configured: LimitSettings, host_cores: float
) -> AppliedLimits:
    limits = _resolve(asked, getattr(configured, preset), manifest.floors, configured.ceiling, host_cores)
    if manifest.counts_fuel:
        return limits
    if asked.fuel:  # a limit that was asked for is never quietly dropped
        raise InvalidRequest(f"fuel counts WebAssembly instructions, and {manifest.name} runs natively on this backend")
    return replace(limits, fuel=None)


def of_compiler(configured: LimitSettings, host_cores: float) -> AppliedLimits:
    """They are the operator's own, so the ceilings on requests do not bind them."""
    return _resolve(Limits(), configured.compile, Limits(), configured.compile, host_cores)


def _resolve(asked: Limits, preset: Limits, floors: Limits, ceiling: Limits, host_cores: float) -> AppliedLimits:
    """What the caller asks for is kept or refused. What we fill in is raised to the floor and capped."""
    ceilings = asdict(ceiling) | {"cpu_cores": min(ceiling.cpu_cores or host_cores, host_cores)}
    values: dict[str, Any] = {}
    for name, value in asdict(asked).items():
        if value is None:
            if (default := getattr(preset, name)) is not None:
                values[name] = min(max(default, getattr(floors, name) or 0), ceilings[name] or default)
        elif value <= (ceilings[name] or value):
            values[name] = value
        else:
            raise InvalidRequest(
                f"{name} {value} is above this server's ceiling of {ceilings[name]} (setting: limits.ceiling.{name})"
            )
    derived_cpu_ms = math.ceil(values["wall_time_ms"] * max(1, values["cpu_cores"]))
    values.setdefault("cpu_time_ms", min(derived_cpu_ms, ceilings["cpu_time_ms"]))
    values.setdefault("fuel", ceiling.fuel)
    return AppliedLimits(**values)


def meets(limits: AppliedLimits, needs: Limits) -> bool:
    return all(need is None or getattr(limits, name) >= need for name, need in asdict(needs).items())
