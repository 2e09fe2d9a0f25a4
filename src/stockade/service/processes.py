"""The parent of a server that has several processes. It serves nothing, and keeps no thread, so that it can fork."""

import contextlib
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable

from stockade.model.errors import StockadeError, Unavailable
from stockade.service.logs import json_logs

_log = logging.getLogger(__name__)

_FORK = multiprocessing.get_context("fork")
_STOPS = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = _STOPS | {signal.SIGCHLD}
_LOOK_S = 0.05
# A process that cannot start is not tried more often than this.
_LEAST_LIFE_S = 1

# It is given the process's number, and what to call once it serves.
Work = Callable[[int, Callable[[], None]], None]


def keep_running(count: int, work: Work, on_ready: Callable[[], None], on_closing: Callable[[], None]) -> None:
    """Until SIGTERM or SIGINT, which each process is then given time to obey."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    lifeline, children = os.pipe(), list[_Child]()
    try:
        children.extend(_Child(number, work, lifeline) for number in range(count))
        while not all(child.is_ready() for child in children):
            if _told_to_stop(_LOOK_S):
                return
        with json_logs():
            on_ready()
        while not _told_to_stop(_LEAST_LIFE_S):
            for number, child in enumerate(children):
                if not child.process.is_alive() and time.monotonic() - child.began > _LEAST_LIFE_S:
                    with json_logs():
                        _log.error("process %d is being replaced, because %s", number, child.cause_of_end())
                    children[number] = _Child(number, work, lifeline)
    finally:
        on_closing()
        for child in children:
            child.process.terminate()
        for child in children:
            child.process.join()
        while _told_to_stop(0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _told_to_stop(patience_s: float) -> bool:
    caught = signal.sigtimedwait(_SIGNALS, patience_s)
    return caught is not None and caught.si_signo in _STOPS


class _Child:
    """Its news is None when it is ready, and a message if it fails."""

    def __init__(self, number: int, work: Work, lifeline: tuple[int, int]) -> None:
        self.began = time.monotonic()
        self._ready = False
        self._news, self._tell = _FORK.Pipe(duplex=False)
        self.process = _FORK.Process(target=self._live, args=(number, work, lifeline))
        with self._tell:
            self.process.start()

    def is_ready(self) -> bool:
        """One that fails at the first start would fail again, so that is the server's error."""
        if not self._ready and self._news.poll():
            try:
                failure = self._news.recv()
            except EOFError:
                raise Unavailable(f"a process of the server did not start: {self.cause_of_end()}") from None
            if failure:
                raise StockadeError(failure)
            self._ready = True
        return self._ready

    def cause_of_end(self) -> str:
        self.process.join()
        with contextlib.suppress(EOFError):
            while self._news.poll():
                if failure := self._news.recv():
                    return str(failure)
        return f"it ended with code {self.process.exitcode}"

    def _live(self, number: int, work: Work, lifeline: tuple[int, int]) -> None:
        os.close(lifeline[1])
        threading.Thread(target=_die_with_parent, args=(lifeline[0],), daemon=True).start()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        try:
            work(number, lambda: self._tell.send(None))
        except StockadeError as error:
            self._tell.send(str(error))


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)
