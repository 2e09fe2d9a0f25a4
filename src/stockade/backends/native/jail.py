"""The supervisor's handle on one jail, from its preparation to the removal of its cgroup."""

import asyncio
import contextlib
import errno
import os
import select
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from stockade.backends.globs import Globs
from stockade.backends.native import seccomp, workspace
from stockade.backends.native.cgroup import Cgroup
from stockade.backends.native.inside import linux, messages
from stockade.backends.native.inside.plans import JailPlan
from stockade.backends.native.template import Template, is_readable, readable
from stockade.backends.pipes import InputPipe, OutputPipe
from stockade.backends.protocol import STDERR, STDOUT, Collected, Ending, Jail, JailFailed, OutputHandler, Usage
from stockade.host.cgroups import read
from stockade.host.tally import TALLY
from stockade.model.result import SecurityEvent
from stockade.model.session import Listing

T = TypeVar("T")

_SET_UP_FAILED = 127
_MOST_EVENTS = 16
_SMALL_FOLDER = 1024


class NativeJail:
    """`on_gone` is called when it has been closed and nothing is left of it."""

    def __init__(
        self, template: Template, plan: JailPlan, cgroup: Cgroup, on_gone: Callable[["NativeJail"], None]
    ) -> None:
        self.template = template
        self.plan = plan
        self.channel: int | None = None
        self._reader: InputPipe | None = None
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[Ending] = self._loop.create_future()
        self._cgroup = cgroup
        self._on_gone = on_gone
        self._on_output: OutputHandler = lambda stream, data: None
        self._events: list[SecurityEvent] = []
        self._refusals: list[SecurityEvent] = []
        self._exit: os.waitid_result | None = None
        self._init = self._program = self._pid = self._listener = self._workspace = -1
        self._killed = self._frozen = self._closed = False
        self._owned = contextlib.ExitStack()
        self._emptied = asyncio.Event()

    async def prepare(self) -> None:
        """Have the template fork the jail, and wait until it is locked down and ready for its program."""
        try:
            await self.template.fork(self.plan, *self._open_streams())
        except asyncio.CancelledError:
            # From now on the jail cannot report. If it has already, it is ours to kill.
            self._control.shutdown(socket.SHUT_RD)
            with contextlib.suppress(JailFailed):
                self._adopt()
            raise
        self._adopt()
        if self.plan.ahead_argv or self.plan.get_ready:
            await readable(self._control.fileno())
            answer, _ = self._receive()
            if answer != messages.READY:
                raise JailFailed(answer.decode(errors="replace") or "the runtime died as it started")
        self._cgroup.start_counting()

    @property
    def alive(self) -> bool:
        return not self._killed and self._exit is None

    @property
    def _is_over(self) -> bool:
        return self.ended.done() and not self.ended.cancelled()

    def put(self, files: Mapping[str, bytes], executable: bool = False) -> None:
        workspace.put(self._workspace, files, self.plan.host_uid, executable)

    def pipe_to(self, reader: Jail) -> None:
        assert isinstance(reader, NativeJail)
        self._reader = reader.stdin

    def start(self, argv: Sequence[str], env: Mapping[str, str], on_output: OutputHandler) -> None:
        self._on_output = on_output
        try:
            variables = {messages.PIPED: ""} if self._reader else dict(env)
            self._control.send(messages.pack_start(list(argv), variables), socket.MSG_NOSIGNAL)
            if self._reader:
                messages.send(self._control, messages.READY, [self._reader.lend()])
        except OSError:
            raise JailFailed("the jail died before its program started") from None

    async def collect(self, globs: Sequence[str], most_files: int, most_bytes: int) -> Collected:
        if self._killed and not self._emptied.is_set():
            self._cgroup.unthrottle()
            await self._emptied.wait()
        wanted = Globs.of(globs)
        os.fchmod(self._workspace, 0o755)  # the program may have locked out an ordinary user, who owns it too
        # A tmpfs folder's size tells its number of entries. The usual case, nothing to collect, needs no thread.
        if os.fstat(self._workspace).st_size < _SMALL_FOLDER and not any(
            map(wanted.admits, os.listdir(self._workspace))
        ):
            return Collected({}, True)
        return await self._in_thread(lambda folder: workspace.collect(folder, wanted, most_files, most_bytes))

    async def settle(self) -> None:
        """Freezing has done it all."""

    async def upload(self, path: str, content: bytes) -> None:
        workspace.upload(self._workspace, path, content, self.plan.host_uid)

    async def listing(self, most_files: int) -> Listing:
        return await self._in_thread(lambda folder: workspace.listing(folder, most_files))

    def memory_bytes(self) -> int:
        return self._cgroup.memory_bytes()

    def take_refusals(self) -> list[SecurityEvent]:
        refusals, self._refusals = self._refusals, []
        return refusals

    def usage(self) -> Usage:
        return self._cgroup.usage()

    def runnable_threads(self, enough: int) -> int:
        return self._cgroup.runnable_threads(enough)

    def freeze(self, frozen: bool) -> None:
        self._frozen = frozen
        self._cgroup.freeze(frozen)
        if frozen:
            for output in self._outputs:
                output.drain()

    def signal(self, number: int) -> bool:
        if self.alive:
            self._read_notice()
        if not self.alive or self.ended.done() or is_readable(self._program):
            return False
        try:
            os.killpg(self._pid, number)
        except ProcessLookupError:  # it has yet to make its group
            linux.pidfd_send_signal(self._program, number)
        return True

    def kill(self) -> None:
        """Killing the init kills every process of its PID namespace."""
        if self._killed or self._init < 0:
            return
        self._read_notice()
        if not self._killed:
            self._kill_now()
            if not self._is_over:
                self._cgroup.unthrottle()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._on_output = lambda stream, data: None
        if self._workspace >= 0:
            os.close(self._workspace)  # first, so that the dying jail and not this process frees the tmpfs
        if self._init < 0:
            self._release()
        elif self._is_over:
            # Nothing in it can run, so the reply goes first.
            self._loop.call_later(0.001, self.kill)
        else:
            self.kill()

    def _kill_now(self) -> None:
        self._killed, self._killed_at = True, time.monotonic()
        self._loop.remove_reader(self._listener)
        # The program too, which could otherwise run on until the init gets a CPU to die on.
        for pidfd in (self._program, self._init):
            with contextlib.suppress(ProcessLookupError):
                linux.pidfd_send_signal(pidfd, signal.SIGKILL)
        self._loop.add_reader(self._init, self._reap_init)
        if self._frozen:
            self.freeze(False)

    async def _in_thread(self, read_folder: Callable[[int], T]) -> T:
        folder = os.dup(self._workspace)  # the thread's own, as it may outlive the jail
        work = self._loop.run_in_executor(None, read_folder, folder)
        work.add_done_callback(lambda _: os.close(folder))
        return await asyncio.shield(work)

    def _open_streams(self) -> tuple[socket.socket, list[int]]:
        """Our control socket, and the descriptors that go to the jail."""
        with contextlib.ExitStack() as on_failure:

            def far(fd: int) -> int:
                on_failure.callback(os.close, fd)
                return fd

            self._control, far_control = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self._owned.callback(self._control.close)
            fds = [far(far_control.detach())]
            reading, writing = _pipe()
            fds.append(far(reading))
            self.stdin = InputPipe(self._loop, writing)
            self._owned.callback(self.stdin.abort)
            self._outputs = []
            for stream in (STDOUT, STDERR):
                reading, writing = _pipe()
                fds.append(far(writing))
                self._outputs.append(OutputPipe(self._loop, reading, stream, self._hand_over))
                self._owned.callback(self._outputs[-1].close)
            if self.plan.streams > 3:
                self.channel, far_channel = (end.detach() for end in socket.socketpair())
                self._owned.callback(os.close, self.channel)
                fds.append(far(far_channel))
            fds += self._cgroup.open_entrances()
            on_failure.pop_all()
        return self._control, fds

    def _adopt(self) -> None:
        answer, fds = self._receive()
        if not fds:
            # Whatever was forked is still in the template's process group, and goes when the template does.
            self.template.retire()
            raise JailFailed(answer.decode(errors="replace") or "the jail died while it was being built")
        self._init, self._program, self._listener, self._workspace, *mounts = fds
        # Until we reap it, no other process can get its number.
        self._pid = int(read(f"/proc/self/fdinfo/{self._program}").partition("\nPid:")[2].split(None, 1)[0])
        for fd in mounts:
            # Held so that the program's exit does not wait for the unmounting. That can be slow, so a thread does it.
            self._owned.callback(self._loop.run_in_executor, None, os.close, fd)
        self._notices = select.poll()
        self._notices.register(self._listener, select.POLLIN)
        self._loop.add_reader(self._listener, self._read_notice)
        self._loop.add_reader(self._program, self._reap_program)

    def _hand_over(self, stream: int, data: bytes) -> None:
        self._on_output(stream, data)

    def _receive(self) -> tuple[bytes, list[int]]:
        try:
            return messages.receive(self._control, 448)
        except ConnectionResetError:
            return b"", []

    def _read_notice(self) -> None:
        if self.ended.done():
            self._loop.remove_reader(self._listener)
            return
        # Asked first, because receiving from a listener whose processes are all gone blocks on older kernels.
        pending = self._notices.poll(0)
        if not pending or not pending[0][1] & select.POLLIN:
            if pending:
                self._loop.remove_reader(self._listener)
            return
        notice = seccomp.receive(self._listener)
        # A signal or freezing can withdraw a network call. A withdrawn call has not run, whatever it was.
        if self.plan.soft_network and (not notice or notice.event().name == "socket"):
            event = notice.event() if notice else seccomp.VANISHED
            if event not in self._refusals and len(self._refusals) < _MOST_EVENTS:
                self._refusals.append(event)
            if notice:
                seccomp.refuse(self._listener, notice, errno.ENETUNREACH)
        elif notice is None or not notice.is_exit_notice:
            if len(self._events) < _MOST_EVENTS:
                self._events.append(notice.event() if notice else seccomp.VANISHED)
            self.kill()
        elif notice.thread == self._pid and self._exit is None:
            # The program is stopped for good, so it could as well have exited with this code, which ends the rest.
            if self._cgroup.task_count() > 1:
                self._kill_now()
            self._end(notice.exit_code, None)
        else:
            seccomp.refuse(self._listener, notice, errno.ESRCH)

    def _reap_program(self) -> None:
        self._loop.remove_reader(self._program)
        self._exit = os.waitid(linux.P_PIDFD, self._program, os.WEXITED)
        if self._killed:
            return
        if self._cgroup.task_count() == 0:
            self._end_as_it_exited()
        else:
            self.kill()

    def _reap_init(self) -> None:
        """The init is the last of its namespace to go."""
        self._loop.remove_reader(self._init)
        os.waitid(linux.P_PIDFD, self._init, os.WEXITED)
        TALLY.jail_stop.add(time.monotonic() - self._killed_at)
        self._end_as_it_exited()
        self._emptied.set()
        for fd in (self._init, self._program, self._listener):
            os.close(fd)
        self._init = -1
        if self._closed:
            self._release()

    def _end_as_it_exited(self) -> None:
        assert self._exit
        if self._exit.si_code == os.CLD_EXITED:
            self._end(self._exit.si_status, None)
        else:
            self._end(None, self._exit.si_status)

    def _end(self, exit_code: int | None, signal_number: int | None) -> None:
        if self.ended.done():
            return
        for output in self._outputs:
            output.drain()
        failure, usage = None, self._cgroup.usage()
        if exit_code == _SET_UP_FAILED:
            # Only our own code ever holds the other end: it is closed before the program's first instruction.
            self._control.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                failure = self._receive()[0].decode(errors="replace") or None
        elif signal_number == signal.SIGKILL and self.template.keeper_died:
            failure = "the jail's keeper was killed"
        if failure or usage.out_of_memory or usage.starved_of_memory:
            # A kill that is not ours withdraws any notice, and the harmless one of an exit too.
            self._events = [event for event in self._events if event != seccomp.VANISHED]
        self.ended.set_result(
            Ending(
                exit_code=exit_code, signal=signal_number, usage=usage, security_events=self._events, failure=failure
            )
        )

    def _release(self) -> None:
        self._owned.close()
        self._cgroup.remove()
        self._on_gone(self)


def _pipe() -> tuple[int, int]:
    """/dev/stdin and its kin reopen the pipe, under the jail's UID."""
    ends = os.pipe()
    os.fchmod(ends[0], 0o666)
    return ends
