"""The supervisor's handle on one template process and its keeper."""

import asyncio
import contextlib
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Callable

from stockade.backends.native.inside import messages
from stockade.backends.native.inside.plans import JailPlan, TemplatePlan
from stockade.backends.protocol import JailFailed, Unsuitable
from stockade.host import apparmor, remedies
from stockade.model.errors import HostError

# Forks share their template's address layout and hash seed, so what a program learns of them must go stale.
_MOST_JAILS = 10_000
_LONGEST_LIFE_S = 600

# How long a template or a jail may take to get ready before it is given up as stuck.
PATIENCE_S = 60

_BOOT = "import sys; sys.path.append(sys.argv[1]); import inside.launcher; inside.launcher.main({}, {})"


async def readable(fd: int) -> None:
    loop = asyncio.get_running_loop()
    event = asyncio.Event()
    loop.add_reader(fd, event.set)
    try:
        await event.wait()
    finally:
        loop.remove_reader(fd)


def is_readable(fd: int) -> bool:
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    return bool(poller.poll(0))


class Template:
    """It lives until it has been retired and the last of its seats is given back."""

    def __init__(self, plan: TemplatePlan, on_death: Callable[["Template"], None]) -> None:
        self.inherited_bytes = 0
        self.retired = False
        self._loop = asyncio.get_running_loop()
        self._on_death = on_death
        self._born = time.monotonic()
        self._jails_made = 0
        self._seats = 0
        self._free_seats: list[int] = []
        self._unanswered: set[socket.socket] = set()
        self._pidfd = -1
        self._idle = asyncio.Event()
        self._link, far_link = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lifeline, far_lifeline = socket.socketpair()
        with far_link, far_lifeline:
            self._launcher = _launch(far_link.fileno(), far_lifeline.fileno())
        self._link.send(plan.pack())
        self.started = self._loop.create_task(self._start())
        self.gone = self._loop.create_task(self._end())

    @property
    def worn(self) -> bool:
        return self._jails_made >= _MOST_JAILS or time.monotonic() - self._born > _LONGEST_LIFE_S

    @property
    def keeper_died(self) -> bool:
        return is_readable(self._lifeline.fileno())

    def take_seat(self) -> int:
        if not self._free_seats:
            self._free_seats.append(self._seats)
            self._seats += 1
        return self._free_seats.pop()

    def give_back(self, seat: int) -> None:
        self._free_seats.append(seat)
        self._end_if_idle()

    async def fork(self, plan: JailPlan, control: socket.socket, fds: list[int]) -> None:
        """Ask for a jail, and wait until it says something on its control socket. Closes the descriptors."""
        self._jails_made += 1
        self._unanswered.add(control)
        try:
            try:
                messages.send(self._link, plan.pack(), fds)
            except OSError as error:
                raise JailFailed(f"the template does not answer ({error.strerror})") from None
            finally:
                for fd in fds:
                    os.close(fd)
            await readable(control.fileno())
        finally:
            self._unanswered.discard(control)

    def retire(self) -> None:
        self.retired = True
        self._end_if_idle()

    def _end_if_idle(self) -> None:
        if self.retired and len(self._free_seats) == self._seats:
            self._idle.set()

    async def _start(self) -> None:
        answer, fds = await self._receive()
        if fds:
            self._pidfd = fds[0]
            self._loop.add_reader(self._pidfd, self._died)
            answer, _ = await self._receive()
        if not answer.isdigit():
            self.retire()
            raise self._why_it_failed(answer)
        self.inherited_bytes = int(answer)

    async def _receive(self) -> tuple[bytes, list[int]]:
        try:
            async with asyncio.timeout(PATIENCE_S):
                await readable(self._link.fileno())
            return messages.receive(self._link)
        except (ConnectionResetError, TimeoutError):
            return b"", []

    def _why_it_failed(self, answer: bytes) -> Exception:
        assert self._launcher.stderr
        os.set_blocking(self._launcher.stderr.fileno(), False)
        last_words = (answer or self._launcher.stderr.read() or b"").decode(errors="replace").strip()
        if answer.startswith(messages.UNSUITABLE):
            return Unsuitable(last_words)
        if not last_words:
            return JailFailed("the template was killed or stuck as it started")
        cause = last_words.splitlines()[-1]
        return HostError(
            f"cannot build a jail: {cause}." + (f" {remedies.for_namespaces()}" if "[Errno " in cause else "")
        )

    def _died(self) -> None:
        self._loop.remove_reader(self._pidfd)
        # Inits share the template's descriptors, so its death closes none of them.
        for control in (self._link, *self._unanswered):
            control.shutdown(socket.SHUT_RD)
        self.retire()
        if self._jails_made:
            self._on_death(self)

    async def _end(self) -> None:
        await self._idle.wait()
        self.started.cancel()
        await asyncio.gather(self.started, return_exceptions=True)
        if self._pidfd >= 0:
            self._loop.remove_reader(self._pidfd)
            os.close(self._pidfd)
        self._link.close()
        self._lifeline.close()
        # Its process group is the launcher, the keeper, the template and any jail that failed before it reported.
        with self._launcher, contextlib.suppress(ChildProcessError):
            while True:
                if not os.waitid(os.P_PGID, self._launcher.pid, os.WEXITED | os.WNOHANG):
                    await asyncio.sleep(0.001)


def _launch(link_fd: int, lifeline_fd: int) -> "subprocess.Popen[bytes]":
    """A clean exec with no environment. Its streams are pipes, like a jail's, so that Python buffers them alike."""
    command = [sys.executable, "-I", "-S", "-c", _BOOT.format(link_fd, lifeline_fd), os.path.dirname(__file__)]
    return subprocess.Popen(
        [*apparmor.command_prefix(), *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=(link_fd, lifeline_fd),
        cwd="/",
        env={},
        process_group=0,
    )
