"""The caller's handle on its supervisor process."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import weakref
from typing import Any

import msgspec

from stockade.host import remedies
from stockade.model.errors import HostError, StockadeError
from stockade.settings import Settings
from stockade.supervisor.delegation import scope_command
from stockade.supervisor.fork import Fork

_BOOT = (
    "import gc, sys; gc.disable(); sys.path += sys.argv[1:]; "
    "import stockade.supervisor.main as supervisor; supervisor.main({})"
)
_LONGEST_EXIT_S = 10

_everyone: "weakref.WeakSet[SupervisorProcess]" = weakref.WeakSet()


class SupervisorProcess:
    """Starts the supervisor when it is first needed, and again if it has died. Safe to share between threads.

    A forked child drops its copies of the sockets, so that it neither speaks in its parent's calls nor keeps its
    parent's jails alive, and starts a supervisor of its own.
    """

    _control: socket.socket | None
    _process: "subprocess.Popen[bytes] | Fork | None"
    _stop: "weakref.finalize[Any, SupervisorProcess]"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._closed = False
        self._forget()
        _everyone.add(self)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def fork(self) -> None:
        """Start it now. Only for our own commands, while they have one thread and little in memory."""
        self._start(may_fork=True)

    def connect(self) -> socket.socket:
        with self._lock:
            if self._closed:
                raise StockadeError("this sandbox is closed")
            ours, theirs = socket.socketpair()
            self._sockets.add(ours)
            ours.settimeout(None)  # whatever default the application has set
            with theirs:
                try:
                    socket.send_fds(self._control or self._start(), [b"\0"], [theirs.fileno()], socket.MSG_NOSIGNAL)
                except ConnectionError:
                    self._stop()
                    socket.send_fds(self._start(), [b"\0"], [theirs.fileno()], socket.MSG_NOSIGNAL)
            return ours

    def explain_loss(self) -> None:
        """Raises HostError if the supervisor is gone because systemd would not start it."""
        process = self._process
        if process and process.args[0] == "systemd-run":  # type: ignore[index]
            with contextlib.suppress(subprocess.TimeoutExpired):
                if process.wait(1) > 0:
                    raise HostError(f"systemd-run could not make a delegated scope. {remedies.for_systemd()}")

    def close(self) -> None:
        """Returns when every jail is gone."""
        with self._lock:
            self._closed = True
            self._stop()

    def _start(self, may_fork: bool = False) -> socket.socket:
        # With Docker, the daemon makes the cgroups.
        prefix, env = ([], {}) if self._settings.backend == "docker" else scope_command(self._settings.cgroup)
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.settimeout(None)
        self._sockets.add(self._control)
        with theirs:
            self._control.send(msgspec.msgpack.encode(self._settings))
            self._process = Fork(theirs.fileno()) if may_fork and not prefix else _spawn(theirs.fileno(), prefix, env)
        self._stop = weakref.finalize(self, _stop, self._control, self._process)
        return self._control

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._control = None
        self._process = None
        self._stop = weakref.finalize(self, os.getpid)  # there is nothing to stop yet

    def _leave_to_parent(self) -> None:
        self._stop.detach()
        for link in self._sockets:
            with contextlib.suppress(OSError):
                os.close(link.detach())
        if self._process:
            self._process.returncode = 0  # it is not our child
        self._forget()


def _spawn(control_fd: int, prefix: list[str], env: dict[str, str]) -> "subprocess.Popen[bytes]":
    # The standard library comes first, so that nothing beside the caller's script can shadow it.
    packages = [os.path.dirname(os.path.dirname(each.__file__ or "")) for each in (sys.modules["stockade"], msgspec)]
    path = dict.fromkeys([*packages, *filter(os.path.isabs, sys.path[1:])])
    return subprocess.Popen(
        [*prefix, sys.executable, "-I", "-S", "-c", _BOOT.format(control_fd), *path],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        pass_fds=[control_fd],
        cwd="/",
        env=os.environ | env,
        start_new_session=True,  # Ctrl-C and Ctrl-Z are for the caller
    )


def _stop(control: socket.socket, process: "subprocess.Popen[bytes] | Fork") -> None:
    with control:
        control.shutdown(socket.SHUT_RDWR)  # a copy that some fork still holds must not keep it alive
    try:
        process.wait(_LONGEST_EXIT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _after_fork() -> None:
    for supervisor in _everyone:
        supervisor._leave_to_parent()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
