"""The supervisor as a thread of its caller, for macOS and Windows, which cannot pass it sockets as Linux does.

It only talks to Docker there, and so needs no process of its own. Containers end when their connections do.
"""

import os
import socket
import threading
import weakref
from collections.abc import Callable

from stockade.model.errors import StockadeError
from stockade.settings import Settings

_Door = Callable[[socket.socket | None], object]  # takes a new connection, or None to stop


class SupervisorThread:
    """Has the interface of `SupervisorProcess`."""

    pid = None
    _door: _Door

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._closed = False
        self._owner = 0  # the process that has the thread, which a fork does not inherit
        self._stop: weakref.finalize[..., SupervisorThread] | None = None

    def fork(self) -> None:
        """A thread has its process's imports anyway."""

    def connect(self) -> socket.socket:
        with self._lock:
            if self._closed:
                raise StockadeError("this sandbox is closed")
            if self._owner != os.getpid():
                self._start()
            ours, theirs = socket.socketpair()
            ours.settimeout(None)
            self._door(theirs)
            return ours

    def explain_loss(self) -> None:
        """A thread has no launcher that could have failed."""

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._stop:
                self._stop()

    def _start(self) -> None:
        import asyncio
        from concurrent.futures import Future

        from stockade.supervisor.switchboard import Switchboard

        opened: Future[_Door] = Future()
        switchboard = Switchboard(self._settings)

        async def serve() -> None:
            links: asyncio.Queue[socket.socket | None] = asyncio.Queue()
            loop = asyncio.get_running_loop()
            opened.set_result(lambda link: loop.call_soon_threadsafe(links.put_nowait, link))
            while link := await links.get():
                await switchboard.accept(link)
            await switchboard.close()

        thread = threading.Thread(target=asyncio.run, args=[serve()], name="stockade-supervisor", daemon=True)
        thread.start()
        self._door, self._owner = opened.result(), os.getpid()
        self._stop = weakref.finalize(self, _stop, self._door, thread, self._owner)


def _stop(door: _Door, thread: threading.Thread, owner: int) -> None:
    if owner == os.getpid():
        door(None)
        if thread is not threading.current_thread():
            thread.join()
