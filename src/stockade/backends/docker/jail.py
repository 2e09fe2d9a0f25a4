"""The supervisor's handle on one container, from its creation to its removal."""

import asyncio
import contextlib
import marshal
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from aiodocker.containers import DockerContainer
from aiodocker.stream import Stream
from msgspec.structs import replace

from stockade.backends.docker.daemon import FAULTS
from stockade.backends.docker.gauge import Gauge
from stockade.backends.docker.inside import frames
from stockade.backends.docker.streams import Channel, RemoteInput, pieces
from stockade.backends.globs import Globs
from stockade.backends.names import Names
from stockade.backends.native.inside.messages import pack_start
from stockade.backends.protocol import SIGKILL, STDERR, STDOUT, Collected, Ending, JailFailed, OutputHandler, Usage
from stockade.model.errors import HostError, InvalidRequest
from stockade.model.request import MAX_PATH_BYTES
from stockade.model.result import SecurityEvent

UNNAMED = SecurityEvent("syscall", "unknown", "one that the container's seccomp profile kills without naming it")

_FORGERY = SecurityEvent("syscall", "agent", "a read or write of the agent's own streams")
_EXPECTED = (JailFailed, HostError, *FAULTS)
_KILL_PATIENCE_S = 5
_OOM_NOTICE_S = 2  # the daemon may hear of an OOM kill after it has heard of the exit
_MARSHAL_VERSION = 4
_SIZE = re.compile(rb"\d{1,19}")


class DockerJail:
    """`gone` is done when it has been closed and its container removed."""

    def __init__(self, container: DockerContainer, plan: dict[str, Any], cpu_cores: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._container = container
        self._plan = plan
        self._frames = frames.Frames()
        self._outbox: asyncio.Queue[tuple[int, bytes | memoryview]] = asyncio.Queue()
        self._answers: asyncio.Queue[tuple[int, bytes] | None] = asyncio.Queue()
        self._on_output: OutputHandler = lambda stream, data: None
        self._gauge = Gauge(cpu_cores if plan["gvisor"] else None)
        self._said = b""
        self._started = self._killed = self._lost = False
        self._closing = asyncio.Event()
        self._audit: asyncio.Task[None] | None = None
        self._channel = Channel(self._send) if plan["channel"] else None
        self.channel = self._channel.fd if self._channel else None
        self.stdin = RemoteInput(frames.STDIN, self._send)
        self.ready: asyncio.Future[None] = self._loop.create_future()
        self.ended: asyncio.Future[Ending] = self._loop.create_future()
        self._send(frames.PLAN, marshal.dumps(plan, _MARSHAL_VERSION))
        self.gone = self._loop.create_task(self._live())

    @property
    def alive(self) -> bool:
        return not (self._lost or self._killed)

    def put(self, files: Mapping[str, bytes], executable: bool = False) -> None:
        """A file that cannot be written makes `ended` raise InvalidRequest."""
        for path, content in files.items():
            self._send(frames.PROGRAM_FILE if executable else frames.FILE, path.encode())
            for piece in pieces(content):
                self._send(frames.FILE_DATA, piece)
            self._send(frames.FILE_DATA)

    def start(self, argv: Sequence[str], env: Mapping[str, str], on_output: OutputHandler) -> None:
        self._on_output = on_output
        self._send(frames.START, pack_start(list(argv), dict(env)))

    async def collect(self, globs: Sequence[str], most_files: int, most_bytes: int) -> Collected:
        wanted, names, complete = Globs.of(globs), Names(), True
        chosen: dict[str, int] = {}
        self._send(frames.LIST, b"%d" % MAX_PATH_BYTES)
        while (answer := await self._answer()) and answer[0] == frames.LISTED:
            for record in answer[1].split(b"\0")[:-1]:
                size, _, raw = record.partition(b" ")
                if not _is_wanted(wanted, raw.decode(errors="replace")):
                    continue
                fits = len(chosen) < most_files and _SIZE.fullmatch(size) and int(size) <= most_bytes
                if fits and (path := names.claim(raw)):
                    chosen[path] = int(size)
                    most_bytes -= int(size)
                    self._send(frames.READ, record)
                else:
                    complete = False
        files = {}
        for path, size_bytes in chosen.items():
            content = bytearray()
            while (answer := await self._answer()) and answer[0] == frames.FILE_DATA:
                content += answer[1][: size_bytes - len(content)]
            if answer == (frames.DONE, b""):
                files[path] = bytes(content)
        return Collected(files, complete and answer is not None and len(files) == len(chosen))

    def usage(self) -> Usage:
        return self._gauge.usage

    def runnable_threads(self, enough: int) -> int:
        """While its files are on their way, the program is taken to be waiting for the host, and is not charged."""
        return min(enough, self._gauge.runnable_threads) if self._started else enough

    def freeze(self, frozen: bool) -> None:
        self._send(frames.FREEZE, b"1" if frozen else b"")

    def signal(self, number: int) -> bool:
        self._send(frames.SIGNAL, bytes([number]))
        return self.alive and not self.ended.done()

    def kill(self) -> None:
        """The agent is asked first, so that the last of the output and the true figures still come."""
        if not self._killed:
            self._killed = True
            self._send(frames.KILL)
            self._loop.call_later(_KILL_PATIENCE_S, self._remove_unless_ended)

    def renew_lease(self) -> None:
        if self.ready.done():
            self._send(frames.PING)

    def close(self) -> None:
        self._on_output = lambda stream, data: None
        self.ready.cancel()
        if not self.ended.cancel() and not self.ended.cancelled():
            self.ended.exception()  # it need not be logged if nobody has asked
        self._closing.set()
        if self._channel:
            self._channel.close()
            self._channel = None

    def _remove_unless_ended(self) -> None:
        if not self.ended.done():
            self._closing.set()

    def _send(self, kind: int, body: bytes | memoryview = b"") -> None:
        if not self._lost:
            self._outbox.put_nowait((kind, body))

    async def _answer(self) -> tuple[int, bytes] | None:
        """None once the container has gone, and its files with it."""
        return None if self._lost and self._answers.empty() else await self._answers.get()

    async def _live(self) -> None:
        link = self._container.attach(stdin=True, stdout=True, stderr=True)
        talking = self._loop.create_task(self._talk(link))
        talking.add_done_callback(lambda _: self._closing.set())
        try:
            await self._closing.wait()
        finally:
            self._lost = True
            tasks = [task for task in (talking, self._audit) if task]
            for task in tasks:
                task.cancel()
            outcome, *_ = await asyncio.gather(*tasks, return_exceptions=True)
            with contextlib.suppress(*FAULTS, AssertionError):  # aiodocker asserts that the link is still up
                await link.close()
            with contextlib.suppress(*FAULTS):  # it is swept later
                await self._container.delete(force=True, v=True)
            self._answers.put_nowait(None)
            self._settle(outcome)

    def _settle(self, outcome: BaseException | None) -> None:
        """Give an answer to whoever still waits for one."""
        if not self.ready.done():
            self.ready.set_exception(outcome if isinstance(outcome, _EXPECTED) else JailFailed(repr(outcome)))
        elif isinstance(outcome, frames.Garbled):
            self._end(signal=SIGKILL, security_events=[_FORGERY])
        else:
            self._end(signal=SIGKILL, failure=None if self._killed else f"the container was lost: {outcome}")

    async def _talk(self, link: Stream) -> None:
        await link.__aenter__()
        await self._container.start()
        writing = self._loop.create_task(self._write(link))
        try:
            await self._read(link)
        finally:
            writing.cancel()
        code = (await self._container.wait())["StatusCode"]
        if self.ready.done() and not self.ended.done() and await self._was_out_of_memory():
            self._gauge.usage = replace(self.usage(), out_of_memory=True, peak_memory_bytes=self._plan["memory_bytes"])
            self._end(signal=SIGKILL)
        raise JailFailed(f"its agent exited with code {code}. {self._said.decode(errors='replace')}".strip())

    async def _was_out_of_memory(self) -> bool:
        deadline = self._loop.time() + _OOM_NOTICE_S
        while not (killed := (await self._container.show())["State"]["OOMKilled"]) and self._loop.time() < deadline:
            await asyncio.sleep(0.05)
        return bool(killed)

    async def _write(self, link: Stream) -> None:
        with contextlib.suppress(*FAULTS, AssertionError):  # the reader finds out why
            while True:
                batch = bytearray(frames.pack(frames.NO_TOKEN, *await self._outbox.get()))
                while len(batch) < frames.PIECE_BYTES and not self._outbox.empty():
                    batch += frames.pack(frames.NO_TOKEN, *self._outbox.get_nowait())
                await link.write_in(bytes(batch))

    async def _read(self, link: Stream) -> None:
        while message := await link.read_out():
            if message.stream == STDERR:
                self._said = (self._said + message.data)[-400:]
            else:
                for kind, body in self._frames.feed(message.data):
                    self._take(kind, body)

    def _take(self, kind: int, body: bytes) -> None:
        if kind in (STDOUT, STDERR):
            self._on_output(kind, body)
        elif kind == frames.USAGE:
            self._gauge.record(body)
        elif kind == frames.TAKEN:
            stream, count = frames.TAKEN_BODY.unpack(body)
            (self._channel.input if self._channel and stream == frames.CHANNEL else self.stdin).make_room(count)
        elif kind == frames.CHANNEL and self._channel:
            self._channel.receive(body)
        elif kind in (frames.LISTED, frames.FILE_DATA, frames.DONE):
            self._answers.put_nowait((kind, body))
        elif kind == frames.READY and not self.ready.done():
            self._frames.token = os.urandom(len(frames.NO_TOKEN))
            self._send(frames.TOKEN, self._frames.token)
            self.ready.set_result(None)
        elif kind == frames.STARTED:
            self._started = True
            self._gauge.start()
            self._audit = self._loop.create_task(self._gauge.audit(self._container)) if self._plan["gvisor"] else None
        elif kind == frames.ENDED:
            code, violated = frames.ENDED_BODY.unpack_from(body)
            self._end(
                exit_code=code if code >= 0 else None,
                signal=-code if code < 0 else None,
                security_events=[UNNAMED] if violated else [],
                failure=body[frames.ENDED_BODY.size :].decode(errors="replace") or None,
            )
        elif kind == frames.REFUSED and not self.ended.done():
            self.ended.set_exception(_refusal(*body.decode().split(" ", 1)))
        elif kind == frames.UNFIT:
            needs_flag = self._plan["gvisor"] and b"seccomp" in body
            remedy = " Give runsc the flag --oci-seccomp in daemon.json." if needs_flag else ""
            raise HostError(f"a container lacks a layer: {body.decode(errors='replace')}.{remedy}")
        elif kind == frames.FAILED:
            raise JailFailed(body.decode(errors="replace"))

    def _end(self, **facts: Any) -> None:
        self.stdin.abort()
        if self._channel:
            self._channel.input.abort()
            self._channel.receive(b"")
        if not self.ended.done():
            self.ended.set_result(Ending(usage=self.usage(), **facts))


def _is_wanted(globs: Globs, path: str) -> bool:
    """A folder's path ends with a slash, and it is wanted if it could hold a match."""
    *folders, name = path.split("/")
    for folder in folders:
        globs = globs.after(folder)
    return globs.after(name).matched if name else globs.goes_on


def _refusal(is_full: str, path: str) -> InvalidRequest:
    if int(is_full):
        return InvalidRequest(f"the code and files do not fit in disk_bytes: no room for {path!r}")
    return InvalidRequest(f"{path!r} clashes with another of the files")
