"""The supervisor's life: it takes connections until its owner closes the control socket or dies."""

import asyncio
import contextlib
import gc
import os
import resource
import signal
import socket

import msgspec
import uvloop

from stockade.backends.protocol import Backend
from stockade.engine.engine import Engine
from stockade.host import capacity, leaf
from stockade.host.runtime_dir import open_runtime_dir
from stockade.settings import Settings
from stockade.supervisor.connection import Connection


def main(control_fd: int) -> None:
    # A service manager signals the whole cgroup, and the owner may still have runs to drain.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.umask(0o022)
    control = socket.socket(fileno=control_fd)
    control.set_inheritable(False)
    if packed := control.recv(1 << 17):
        uvloop.run(Supervisor(msgspec.msgpack.decode(packed, type=Settings)).serve(control))
    os._exit(0)


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        cgroup = settings.cgroup or leaf.step_aside() or leaf.vacated()
        self._settings = msgspec.structs.replace(settings, cgroup=cgroup)
        self._engine: Engine | None = None
        self._calls: set[asyncio.Task[None]] = set()

    async def serve(self, control: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        knocked = asyncio.Event()
        control.setblocking(False)
        loop.add_reader(control.fileno(), knocked.set)
        while await knocked.wait():
            knocked.clear()
            with contextlib.suppress(BlockingIOError):
                _, fds, _, _ = socket.recv_fds(control, 1, 1)
                if not fds:
                    break
                os.set_inheritable(fds[0], False)
                link = socket.socket(fileno=fds[0])
                await loop.connect_accepted_socket(lambda: Connection(self._open_engine, self._calls), link)
        loop.remove_reader(control.fileno())
        if self._engine:
            self._engine.sessions.close()  # or their calls would only be interrupted
        while self._calls:
            for call in self._calls:
                call.cancel()
            await asyncio.wait(self._calls)
        if self._engine:
            await self._engine.close()

    def _open_engine(self) -> Engine:
        """Tried on each call until it works, so that each caller is told what the host lacks."""
        if not self._engine:
            settings = self._settings
            runtime_dir = open_runtime_dir(settings.runtime_dir)
            room = capacity.measure(settings.cgroup, settings.slots)
            self._engine = Engine(settings, lambda: _open_backend(settings, runtime_dir), room, runtime_dir)
            gc.freeze()
        return self._engine


def _open_backend(settings: Settings, runtime_dir: str) -> Backend:
    if settings.backend == "wasm":
        from stockade.backends.wasm.backend import WasmBackend

        return WasmBackend(settings, runtime_dir)
    from stockade.backends.native.backend import NativeBackend

    return NativeBackend(settings, runtime_dir)
