"""How a run ended, in the terms of a Unix process."""

import signal

from stockade.model.result import Result, Status


def ending_signal(result: Result) -> int | None:
    """A run that we failed counts as killed even if its first process exited, so that it never looks like a success."""
    if result.status not in (Status.SUCCESS, Status.RUNTIME_ERROR):
        return int(signal.SIGKILL)
    if not result.signal:
        return None
    return int(getattr(signal, result.signal, None) or result.signal.removeprefix("SIG"))


def failed_to_compile(result: Result) -> bool:
    return bool(result.compile and result.compile.status is not Status.SUCCESS) or result.status is Status.COMPILE_ERROR
