"""The supervisor as a fork of one of our own commands, which saves an interpreter's start and most of its imports."""

import contextlib
import gc
import os
import select
import signal
import subprocess
import sys
from typing import NoReturn


class Fork:
    """Has the part of `Popen` that a supervisor's handle uses. The process must have one thread."""

    args = ("fork",)

    def __init__(self, control_fd: int) -> None:
        self.returncode: int | None = None
        self._exited, alive_fd = os.pipe()  # not a pidfd, which conda's Python cannot open
        self.pid = os.fork() or _supervise(control_fd, alive_fd)
        os.close(alive_fd)

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            if not select.select([self._exited], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout or 0)
            with contextlib.suppress(ChildProcessError):  # if SIGCHLD is ignored, the kernel reaps it
                os.waitpid(self.pid, 0)
            self.returncode = 0
        return self.returncode

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)


def _supervise(control_fd: int, alive_fd: int) -> NoReturn:
    """First leave behind what a new process would not have got."""
    try:
        os.setsid()
        os.chdir("/")
        nowhere = os.open(os.devnull, os.O_RDWR)
        for fd in (0, 1):
            os.dup2(nowhere, fd)
        for fd in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, control_fd, alive_fd}:
            with contextlib.suppress(OSError):  # one was the listing's own
                os.close(fd)
        if not sys.flags.safe_path:
            del sys.path[0]  # the caller's folder, whose files could shadow the standard library
        gc.disable()

        from stockade.supervisor.main import main

        main(control_fd)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)
