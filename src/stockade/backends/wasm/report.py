"""What the driver around a WebAssembly program says as it ends. The program cannot reach that descriptor."""

import os

import msgspec
from msgspec import Struct

_MOST_BYTES = 4096


class Report(Struct, frozen=True):
    fuel_used: int | None = None
    out_of_fuel: bool = False
    trap: str | None = None
    failure: str | None = None  # what went wrong on our side


NO_REPORT = Report()


def read_report(channel: int) -> Report:
    """A driver that was killed has said nothing."""
    os.set_blocking(channel, False)
    try:
        return msgspec.json.decode(os.read(channel, _MOST_BYTES), type=Report)
    except (OSError, msgspec.DecodeError):
        return NO_REPORT
