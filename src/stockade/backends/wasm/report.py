"""What the driver around a WebAssembly program says as it ends. The program cannot reach that descriptor."""

import os
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

_MOST_BYTES = 4096


class Report(Struct, frozen=True):
    fuel_used: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    out_of_fuel: bool = False
    trap: str | None = None
    failure: str | None = None  # what went wrong on our side


NO_REPORT = Report()


def read_report(channel: int) -> Report:
    """A driver that was killed has said nothing."""
    os.set_blocking(channel, False)
    try:
        return msgspec.json.decode(os.read(channel, _MOST_BYTES), type=Report)
    except (OSError, msgspec.DecodeError, UnicodeError, RecursionError):
        return NO_REPORT
