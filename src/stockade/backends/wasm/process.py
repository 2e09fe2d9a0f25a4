"""A plain process that stands in for a jail. It has no cgroup, so its memory and CPU time are read from /proc."""

import asyncio
import contextlib
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence

from stockade.backends.globs import Globs
from stockade.backends.native import workspace
from stockade.backends.native.inside import linux
from stockade.backends.native.template import PATIENCE_S, readable
from stockade.backends.pipes import InputPipe, OutputPipe
from stockade.backends.protocol import (
    STDERR,
    STDOUT,
    Collected,
    Ending,
    Forked,
    JailFailed,
    JailSpec,
    OutputHandler,
    Usage,
)
from stockade.model.errors import InvalidRequest
from stockade.model.limits import GIB

OURS = "/.stockade"

_BOOT = os.path.join(os.path.dirname(__file__), "boot.py")
_MEMORY_KEYS = ("VmHWM:", "RssFile:")
_LOOK_EVERY_S = 0.005
# The kernel refuses memory this far past the limit, should our looks come late.
_SLACK_BYTES = 1 * GIB


class Process:
    """`root` holds what a jail would find in /.stockade. `gone` is done when nothing is left of the process."""

    def __init__(self, spec: JailSpec, root: str, parent: str) -> None:
        self._spec, self._root = spec, root
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[Ending] = self._loop.create_future()
        self.gone: asyncio.Future[object] = self._loop.create_future()
        self._early_output = b""
        self._on_output: OutputHandler = self._keep_early_output
        self._usage = Usage(0, 0, 0, False, False)
        self._cpu_at_start_ns = 0
        self._mapped_kb = 0  # of libraries, which a jail is not charged for either
        self._room_bytes = spec.disk_bytes
        self._closed = False
        with contextlib.ExitStack() as owned:
            folder = tempfile.mkdtemp(dir=parent)
            owned.callback(shutil.rmtree, folder, ignore_errors=True)
            owned.callback(os.close, workspace_fd := os.open(folder, os.O_RDONLY))
            self._workspace = workspace_fd
            self._child = self._spawn(folder, owned)
            owned.callback(os.close, pidfd := linux.pidfd_open(self._child.pid))
            self._loop.add_reader(pidfd, self._reap, pidfd)
            self._owned = owned.pop_all()

    async def prepare(self) -> None:
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(PATIENCE_S):
                await readable(self._control.fileno())
            if self._control.recv(16):
                self._cpu_at_start_ns = self.usage().cpu_user_ns
                return
        raise JailFailed(f"the process did not get ready: {self._early_output.decode(errors='replace')[-200:]}")

    @property
    def alive(self) -> bool:
        return self._child.returncode is None

    def put(self, files: Mapping[str, bytes], executable: bool = False) -> None:
        self._room_bytes -= sum(map(len, files.values()))
        if self._room_bytes < 0:
            raise InvalidRequest("the code and files do not fit in disk_bytes")
        workspace.put(self._workspace, files, None, False)

    def start(self, argv: Sequence[str], env: Mapping[str, str], on_output: OutputHandler) -> None:
        self._on_output = on_output
        # Only the interpreter and its script are ours. What follows may be the request's.
        ours = 1 if self._spec.warm else 2
        command = [*map(self._on_host, argv[:ours]), *argv[ours:]]
        try:
            self._control.sendall(json.dumps([command, self._environment(env)]).encode(), socket.MSG_NOSIGNAL)
            self._control.shutdown(socket.SHUT_WR)
        except OSError:
            raise JailFailed("the process died before its program started") from None
        self._look()

    async def collect(self, globs: Sequence[str], most_files: int, most_bytes: int) -> Collected:
        return workspace.collect(self._workspace, Globs.of(globs), most_files, most_bytes)

    def usage(self) -> Usage:
        if self.alive:
            with contextlib.suppress(OSError, IndexError):  # it has just ended
                status = self._proc("status")
                resident_kb, self._mapped_kb = (int(status.partition(key)[2].split()[0]) for key in _MEMORY_KEYS)
                # The process's CPU clock, by the kernel's numbering. /proc counts only in hundredths of a second.
                self._record(time.clock_gettime_ns(~self._child.pid << 3 | 2), 0, resident_kb)
        return self._usage

    def runnable_threads(self, enough: int) -> int:
        return int(self.alive and self._proc("stat").rpartition(")")[2].split()[0] == "R")

    def freeze(self, frozen: bool) -> None:
        self._signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def signal(self, number: int) -> bool:
        """A guest has no handlers, so the process around it takes the signal in its place."""
        self._signal(number)
        return self.alive

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._on_output = lambda stream, data: None
            self.kill() if self.alive else self._release()

    def _spawn(self, folder: str, owned: contextlib.ExitStack) -> "subprocess.Popen[bytes]":
        spec, warm = self._spec, self._spec.warm if isinstance(self._spec.warm, Forked) else None
        with contextlib.ExitStack() as theirs:
            self._control, far_control = socket.socketpair()
            channel, far_channel = socket.socketpair()
            for ours, far in ((self._control, far_control), (channel, far_channel)):
                owned.enter_context(ours)
                theirs.enter_context(far)
            self.channel: int | None = channel.fileno()
            stdin, writing = os.pipe()
            theirs.callback(os.close, stdin)
            self.stdin = InputPipe(self._loop, writing)
            owned.callback(self.stdin.abort)
            self._outputs, outputs = [], []
            for stream in (STDOUT, STDERR):
                reading, writing = os.pipe()
                theirs.callback(os.close, writing)
                outputs.append(writing)
                self._outputs.append(OutputPipe(self._loop, reading, stream, self._hand_over))
                owned.callback(self._outputs[-1].close)
            plan = {
                "control": far_control.fileno(),
                "channel": far_channel.fileno(),
                "warm": bool(warm),
                "preload": warm.preload if warm else [],
                "get_ready": spec.get_ready,
                "rlimits": [
                    (resource.RLIMIT_CORE, 1),  # a piped handler ignores 0
                    (resource.RLIMIT_NOFILE, spec.open_files),
                    (resource.RLIMIT_FSIZE, spec.disk_bytes),
                    (resource.RLIMIT_STACK, spec.memory_bytes),
                    (resource.RLIMIT_DATA, spec.memory_bytes + _SLACK_BYTES),
                ],
            }
            return subprocess.Popen(
                [self._on_host(warm.python) if warm else sys.executable, "-P", _BOOT, json.dumps(plan)],
                stdin=stdin,
                stdout=outputs[0],
                stderr=outputs[1],
                pass_fds=(far_control.fileno(), far_channel.fileno()),
                cwd=folder,
                env=self._environment(dict(warm.env)) if warm else {},
                start_new_session=True,
            )

    def _on_host(self, text: str) -> str:
        return text.replace(f"{OURS}/", f"{self._root}{OURS}/")

    def _environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """HOME would be the host's /tmp, where any user could leave a site package."""
        return {name: self._on_host(value) for name, value in env.items()} | {
            "HOME": self._root,
            "STOCKADE_UNJAILED": "1",
        }

    def _proc(self, name: str) -> str:
        with open(f"/proc/{self._child.pid}/{name}") as file:
            return file.read()

    def _signal(self, number: int) -> None:
        if self.alive:  # until we reap it, its number cannot pass to another
            os.killpg(self._child.pid, number)

    def _look(self) -> None:
        if self.usage().out_of_memory:
            self.kill()
        elif self.alive:
            self._loop.call_later(_LOOK_EVERY_S, self._look)

    def _record(self, cpu_ns: int, system_ns: int, resident_kb: int) -> None:
        cpu_ns = max(0, cpu_ns - self._cpu_at_start_ns)
        system_ns = min(system_ns, cpu_ns)
        peak = max(self._usage.peak_memory_bytes, (resident_kb - self._mapped_kb) * 1024)
        self._usage = Usage(cpu_ns - system_ns, system_ns, peak, peak > self._spec.memory_bytes, False)

    def _keep_early_output(self, stream: int, data: bytes) -> None:
        self._early_output += data

    def _hand_over(self, stream: int, data: bytes) -> None:
        self._on_output(stream, data)

    def _reap(self, pidfd: int) -> None:
        self._loop.remove_reader(pidfd)
        self.kill()
        _, status, used = os.wait4(self._child.pid, 0)
        self._child.returncode = code = os.waitstatus_to_exitcode(status)
        # The kernel's peak includes the image from before the exec, which was the supervisor's.
        own_peak_kb = used.ru_maxrss if used.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss else 0
        self._record(int((used.ru_utime + used.ru_stime) * 1e9), int(used.ru_stime * 1e9), own_peak_kb)
        for output in self._outputs:
            output.drain()
        if not self.ended.done():
            exit_code, killed_by = (code, None) if code >= 0 else (None, -code)
            self.ended.set_result(Ending(exit_code=exit_code, signal=killed_by, usage=self._usage))
        if self._closed:
            self._release()

    def _release(self) -> None:
        self._owned.close()
        self.gone.set_result(None)
