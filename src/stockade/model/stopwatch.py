"""For a caller that must know what a run can have cost, should it be cancelled."""

import time


class Stopwatch:
    """The longest that a run can have held a slot. It goes from the start, and is told of the waits."""

    def __init__(self) -> None:
        self.set(0, going=True)

    def read(self) -> float:
        return self._seconds + (time.monotonic() - self._set_at if self._going else 0)

    def set(self, seconds: float, *, going: bool) -> None:
        self._seconds, self._going, self._set_at = max(0, seconds), going, time.monotonic()

    def note_wait(self, waited_s: float | None) -> None:
        """The run has been waiting for this long, and still is. None says that the wait is over."""
        self.set(self.read() - (waited_s or 0), going=waited_s is None)
