"""Database work that repeats, kept off the serving loop."""

import logging
import threading
from collections.abc import Callable

from stockade.model.errors import StockadeError

_log = logging.getLogger(__name__)


class Outage:
    """Logs a failure when it begins and when it ends, not at each attempt."""

    def __init__(self, what: str) -> None:
        self._what = what
        self.error: Exception | None = None

    def failed(self, error: Exception) -> None:
        if not self.error:
            foreseen = isinstance(error, StockadeError | OSError)
            _log.warning("cannot %s, and will keep trying: %s", self._what, error, exc_info=None if foreseen else error)
        self.error = error

    def over(self) -> None:
        if self.error:
            _log.info("can %s again", self._what)
        self.error = None


class Chore:
    """Calls a function in a thread of its own: at intervals, and whenever it is woken."""

    def __init__(self, what: str, interval_s: float, work: Callable[[], None]) -> None:
        self._outage = Outage(what)
        self._interval_s = interval_s
        self._work = work
        self._woken = threading.Event()
        self._stopping = self._once_more = False
        self._thread = threading.Thread(target=self._repeat, name=what, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self, patience_s: float, *, once_more: bool = True) -> None:
        self._once_more, self._stopping = once_more, True
        self.wake()
        self._thread.join(patience_s)

    def _repeat(self) -> None:
        while True:
            self._woken.wait(self._interval_s)
            self._woken.clear()
            last_time = self._stopping
            if last_time and not self._once_more:
                return
            try:
                self._work()
                self._outage.over()
            except Exception as error:
                self._outage.failed(error)
            if last_time:
                return
