"""Forks one program, carries its streams and files, measures it, and reports how it ended.

The program has the same UID. What keeps it from the agent is that the agent is PID 1, is not dumpable, and is named in
the program's own seccomp filter.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import errno
import marshal
import os
import select
import time

from stockade.backends.docker.inside import files, frames, program
from stockade.backends.docker.inside.meters import CgroupMeter, GvisorMeter, Meter
from stockade.backends.docker.inside.plan import Plan
from stockade.backends.native.inside import linux, lockdown, messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_MEASURING_SHARE = 0.1  # of the time, at most
_FROZEN_INTERVAL_S = 0.25
_PIECES_IN_A_PIPE = 16  # at most, under gVisor


def main() -> NoReturn:
    linux.prctl(linux.PR_SET_DUMPABLE, 0)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    os.umask(0o022)
    plan = _read_plan()
    try:
        _require_confinement(plan)
        meter = GvisorMeter(plan) if plan.gvisor else CgroupMeter(plan)
    except (OSError, ValueError) as error:
        _write(1, frames.pack(frames.NO_TOKEN, frames.UNFIT, str(error).encode()))
        os._exit(1)
    pairs = [os.pipe()[::-1], os.pipe(), os.pipe(), *([_socket_pair(_socket.SOCK_STREAM)] if plan.channel else [])]
    control, far_control = _socket_pair(_socket.SOCK_SEQPACKET)
    if not (pid := os.fork()):
        program.become_program(plan, [far for _, far in pairs], far_control)
    for _, far in (*pairs, (control, far_control)):
        os.close(far)
    Agent(pid, [near for near, _ in pairs], control, meter).serve()


def _read_plan() -> Plan:
    reader = frames.Frames()
    while select.select([0], [], [], frames.LEASE_S)[0] and (data := os.read(0, frames.PIECE_BYTES)):
        for _, body in reader.feed(data):
            return Plan(**marshal.loads(body))
    os._exit(1)


def _require_confinement(plan: Plan) -> None:
    if (os.getpid(), os.getuid()) != (1, 65534):
        raise ValueError("the agent is not PID 1 with UID 65534")
    if ctypes.CDLL(None, use_errno=True).inotify_init1(0) >= 0 or ctypes.get_errno() != errno.ENOSYS:
        raise ValueError("the seccomp profile is not in force")
    # Docker accepts a profile that only complains, and a runtime with a kernel of its own ignores any.
    if plan.apparmor_profile and not lockdown.is_confined_by(plan.apparmor_profile):
        raise ValueError(f"{lockdown.NO_PROFILE}: {plan.apparmor_profile} (setting: apparmor_profile)")


def _socket_pair(kind: int) -> tuple[int, int]:
    near, far = _socket.socketpair(_socket.AF_UNIX, kind)
    return near.detach(), far.detach()


def _write(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


class Agent:
    def __init__(self, pid: int, streams: list[int], control: int, meter: Meter) -> None:
        self._pid, self._control, self._meter = pid, control, meter
        self._token = frames.NO_TOKEN
        self._frames = frames.Frames()
        self._sources = {fd: stream for stream, fd in enumerate(streams) if stream != frames.STDIN}
        self._sinks = {stream: fd for stream, fd in enumerate(streams) if stream in (frames.STDIN, frames.CHANNEL)}
        self._unwritten: dict[int, list[bytes]] = {frames.STDIN: [], frames.CHANNEL: []}
        self._channel_room = frames.WINDOW_BYTES
        self._file: tuple[int, bytes] | None = None
        self._status: int | None = None
        self._refused: OSError | None = None
        self._started = self._ended = self._frozen = self._violated = False
        self._heard = self._next_reading = time.monotonic()
        self._bell, ringer = os.pipe()
        for fd in (0, *streams, self._bell, ringer):
            os.set_blocking(fd, False)
        _signal.signal(_signal.SIGCHLD, lambda number, frame: None)
        _signal.set_wakeup_fd(ringer, warn_on_full_buffer=False)
        # gVisor does not shield PID 1 from signals.
        _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals() - {_signal.SIGCHLD})

    def serve(self) -> NoReturn:
        if (answer := os.read(self._control, 448)) != messages.READY:
            self._send(frames.FAILED, answer or b"the runtime died as it started")
            os._exit(1)
        os.set_blocking(self._control, False)
        self._send(frames.READY)
        while time.monotonic() - self._heard < frames.LEASE_S:
            self._turn()
        os._exit(1)

    def _turn(self) -> None:
        running = self._started and not self._ended
        sources = [fd for fd, stream in self._sources.items() if stream != frames.CHANNEL or self._channel_room > 0]
        sinks = [fd for stream, fd in self._sinks.items() if self._unwritten[stream]]
        wait_s = max(0, self._next_reading - time.monotonic()) if running else frames.LEASE_S
        readable, writable, _ = select.select([0, self._bell, *(sources if running else ())], sinks, [], wait_s)
        for stream in [stream for stream, fd in self._sinks.items() if fd in writable]:
            self._pour(stream)
        for fd in readable:
            if fd in self._sources:
                self._relay(fd)
        if 0 in readable:
            self._listen()
        if self._bell in readable:
            _take(self._bell)
        if self._bell in readable or not readable:
            self._reap(os.WNOHANG)
        if self._status is not None and not self._ended:
            self._end()
        elif running and (now := time.monotonic()) >= self._next_reading:
            before = time.process_time()
            self._send(frames.USAGE, self._meter.usage())
            if self._frozen:  # a timer of the program's may have sent SIGCONT
                _signal_all(_signal.SIGSTOP)
            interval_s = _FROZEN_INTERVAL_S if self._frozen else self._meter.interval_s
            self._next_reading = now + max(interval_s, (time.process_time() - before) / _MEASURING_SHARE)

    def _listen(self) -> None:
        try:
            if not (data := os.read(0, frames.WINDOW_BYTES)):
                os._exit(0)  # the supervisor is gone, and with PID 1 goes every process
            self._heard = time.monotonic()
            for kind, body in self._frames.feed(data):
                self._obey(kind, body)
        except BlockingIOError:
            return
        except frames.Garbled:
            _write(1, frames.pack(frames.NO_TOKEN, frames.DONE))  # which the supervisor takes for tampering
            os._exit(1)

    def _obey(self, kind: int, body: bytes) -> None:
        if kind in self._unwritten:
            self._unwritten[kind].append(body)
            self._pour(kind)
        elif kind == frames.TOKEN and not self._started:
            self._token = body
        elif kind == frames.TAKEN:
            self._channel_room += frames.TAKEN_BODY.unpack(body)[1]
        elif kind in (frames.FILE, frames.PROGRAM_FILE, frames.FILE_DATA):
            self._store(kind, body)
        elif kind == frames.START and not (self._refused or self._started):
            self._start(body)
        elif kind == frames.KILL:
            _signal_all(_signal.SIGKILL)
        elif kind == frames.SIGNAL and self._status is None:
            _signal_all(body[0], group=self._pid)
        elif kind == frames.FREEZE:
            self._frozen = bool(body)
            self._next_reading = time.monotonic() + self._meter.interval_s
            _signal_all(_signal.SIGSTOP if body else _signal.SIGCONT)
        elif kind == frames.SETTLE:
            self._settle()
        elif kind == frames.RENAME:
            self._rename(*body.split(b"\0"))
        elif kind == frames.LIST:
            self._list(int(body))
        elif kind == frames.READ:
            self._read(*body.split(b" ", 1))

    def _start(self, message: bytes) -> None:
        self._meter.start_counting()
        self._started = True
        self._next_reading = time.monotonic() + self._meter.interval_s
        self._send(frames.STARTED)
        os.write(self._control, message)

    def _settle(self) -> None:
        for fd in [fd for fd, stream in self._sources.items() if stream != frames.CHANNEL]:
            for _ in range(_PIECES_IN_A_PIPE):
                if not self._relay(fd):
                    break
        self._send(frames.USAGE, self._meter.usage())
        self._send(frames.DONE, b"%d" % self._meter.held_bytes())

    def _pour(self, stream: int) -> None:
        """What the program will not read is dropped."""
        waiting, taken = self._unwritten[stream], 0
        while waiting:
            try:
                count = os.write(self._sinks[stream], waiting[0]) if waiting[0] else self._shut(stream)
            except BlockingIOError:
                break
            except (ConnectionError, KeyError):
                count = len(waiting[0])
            taken += count
            waiting[:1] = filter(None, [waiting[0][count:]])
        if taken:
            self._send(frames.TAKEN, frames.TAKEN_BODY.pack(stream, taken))

    def _shut(self, stream: int) -> int:
        fd = self._sinks.pop(stream)
        if stream == frames.CHANNEL:
            channel = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, fd)
            channel.shutdown(_socket.SHUT_WR)
            channel.detach()
        else:
            os.close(fd)
        return 0

    def _relay(self, fd: int) -> bool:
        """Whether there may be more."""
        try:
            data = os.read(fd, frames.PIECE_BYTES)
        except BlockingIOError:
            return False
        except ConnectionResetError:
            data = b""
        stream = self._sources[fd] if data else self._sources.pop(fd)
        if stream == frames.CHANNEL:
            self._channel_room -= len(data)
        if data or stream == frames.CHANNEL:
            self._send(stream, data)
        return bool(data)

    def _store(self, kind: int, body: bytes) -> None:
        """A file is its path, then its data, then an empty piece."""
        path = body if kind != frames.FILE_DATA else self._file[1] if self._file else b""
        try:
            if kind != frames.FILE_DATA:
                self._file = files.create(path, 0o755 if kind == frames.PROGRAM_FILE else 0o644), path
            elif self._file and body:
                _write(self._file[0], body)
            else:
                self._close_file()
        except OSError as error:
            self._close_file()
            self._refused = error
            if not self._started:
                self._send(frames.REFUSED, b"%d %s" % (error.errno == errno.ENOSPC, path))

    def _rename(self, draft: bytes, name: bytes) -> None:
        """Ends an upload. The answer is empty, or says why the draft could not be written or renamed."""
        refused, self._refused = self._refused, None
        try:
            if refused:
                raise refused
            files.rename(draft, name)
        except OSError as error:
            self._send(frames.DONE, f"{error.errno} {error.strerror}".encode())
            try:
                files.rename(draft, None)
            except OSError:  # it was never made
                return
        else:
            self._send(frames.DONE)

    def _close_file(self) -> None:
        if self._file:
            os.close(self._file[0])
            self._file = None

    def _list(self, longest_path: int) -> None:
        batch = bytearray()
        for path, size in files.regular_files(longest_path):
            batch += b"%d %s\0" % (size, path)
            if len(batch) > frames.PIECE_BYTES:
                self._send(frames.LISTED, bytes(batch))
                batch.clear()
        self._send(frames.LISTED, bytes(batch))
        self._send(frames.DONE)

    def _read(self, size: bytes, path: bytes) -> None:
        try:
            for piece in files.pieces(path, int(size), frames.PIECE_BYTES):
                self._send(frames.FILE_DATA, piece)
        except OSError:
            self._send(frames.DONE, b"unreadable")
        else:
            self._send(frames.DONE)

    def _reap(self, flags: int) -> None:
        try:
            while (gone := os.waitpid(-1, flags))[0]:
                code = os.waitstatus_to_exitcode(gone[1])
                self._violated |= code == -_signal.SIGSYS
                if gone[0] == self._pid and self._status is None:
                    self._status = code
                if self._violated or not flags:
                    _signal_all(_signal.SIGKILL)
        except ChildProcessError:
            return

    def _end(self) -> None:
        self._ended = True
        if not self._started:
            os._exit(1)
        _signal_all(_signal.SIGKILL)
        self._reap(0)
        for fd in list(self._sources):
            while self._relay(fd):
                pass
        self._send(frames.USAGE, self._meter.usage())
        self._send(frames.ENDED, frames.ENDED_BODY.pack(self._status, self._violated) + self._set_up_failure())

    def _set_up_failure(self) -> bytes:
        """Only our own code ever holds the other end: it is closed before the program's first instruction."""
        return _take(self._control) if self._status == program.SET_UP_FAILED else b""

    def _send(self, kind: int, body: bytes = b"") -> None:
        _write(1, frames.pack(self._token, kind, body))


def _take(fd: int) -> bytes:
    try:
        return os.read(fd, 4096)
    except OSError:
        return b""


def _signal_all(number: int, group: int = 1) -> None:
    """By default, every process but this one."""
    try:
        os.kill(-group, number)
    except ProcessLookupError:
        return
