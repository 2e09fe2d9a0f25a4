"""The resources that a run may use."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

Preset = Literal["default", "benchmark", "interactive"]


class Limits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Limits for one run. Whatever is left out comes from the preset."""

    wall_time_ms: Annotated[int, Meta(ge=1)] | None = None
    cpu_time_ms: Annotated[int, Meta(ge=1)] | None = None
    memory_bytes: Annotated[int, Meta(ge=4 * MIB)] | None = None
    cpu_cores: Annotated[float, Meta(ge=0.01)] | None = None
    pids: Annotated[int, Meta(ge=1)] | None = None
    open_files: Annotated[int, Meta(ge=8)] | None = None
    disk_bytes: Annotated[int, Meta(ge=4 * KIB)] | None = None
    output_bytes: Annotated[int, Meta(ge=1)] | None = None
    fuel: Annotated[int, Meta(ge=1, le=10**18)] | None = None  # WebAssembly only; about one for each instruction


class AppliedLimits(Struct, frozen=True, kw_only=True, cache_hash=True):
    """The limits that a run was held to, with nothing left out."""

    wall_time_ms: int
    cpu_time_ms: int
    memory_bytes: int
    cpu_cores: float
    pids: int
    open_files: int
    disk_bytes: int
    output_bytes: int
    fuel: int | None = None
