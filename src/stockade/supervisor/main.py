"""The supervisor's life: it takes connections until its owner closes the control socket or dies."""

import asyncio
import contextlib
import gc
import os
import signal
import socket

import msgspec
import uvloop

from stockade.host import capacity, leaf
from stockade.settings import Settings
from stockade.supervisor.switchboard import Switchboard


def main(control_fd: int) -> None:
    # A service manager signals the whole cgroup, and the owner may still have runs to drain.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    capacity.allow_most_files()
    os.umask(0o022)
    control = socket.socket(fileno=control_fd)
    control.set_inheritable(False)
    gc.freeze()
    gc.enable()  # it was off for the imports, which make no garbage
    if packed := control.recv(1 << 17):
        uvloop.run(Supervisor(msgspec.msgpack.decode(packed, type=Settings)).serve(control))
    os._exit(0)


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        cgroup = settings.cgroup or leaf.step_aside() or leaf.vacated()
        self._switchboard = Switchboard(msgspec.structs.replace(settings, cgroup=cgroup), on_open=gc.freeze)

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
                await self._switchboard.accept(socket.socket(fileno=fds[0]))
        loop.remove_reader(control.fileno())
        await self._switchboard.close()
