"""The supervisor's handle on one container, from its creation to its removal."""

import asyncio
import contextlib
import marshal
import os
from collections.abc import Mapping, Sequence
from typing import Any

from aiodocker.containers import DockerContainer
from aiodocker.stream import Stream
from msgspec.structs import replace

from stockade.backends.docker import workspace
from stockade.backends.docker.daemon import FAULTS
from stockade.backends.docker.gauge import Gauge
from stockade.backends.docker.inside import frames
from stockade.backends.docker.pulse import Pulse
from stockade.backends.docker.questions import Answer, Questions
from stockade.backends.docker.streams import Channel, RemoteInput
from stockade.backends.globs import Globs
from stockade.backends.native.inside.messages import pack_start
from stockade.backends.protocol import SIGKILL, STDERR, STDOUT, Collected, Ending, JailFailed, OutputHandler, Usage
from stockade.model.errors import HostError, InvalidRequest
from stockade.model.result import SecurityEvent
from stockade.model.session import Listing

UNNAMED = SecurityEvent("syscall", "unknown", "one that the container's seccomp profile kills without naming it")

_FORGERY = SecurityEvent("syscall", "agent", "a read or write of the agent's own streams")
_EXPECTED = (JailFailed, HostError, *FAULTS)
_KILL_PATIENCE_S = 5
_OOM_NOTICE_S = 2  # the daemon may hear of an OOM kill after it has heard of the exit
_MARSHAL_VERSION = 4
_MOST_FROZEN_CPU_NS = 500_000_000  # freezing is SIGSTOP, which a timer that sends SIGCONT can undo


class DockerJail:
    """`gone` is done when it has been closed and its container removed."""

    def __init__(self, container: DockerContainer, plan: dict[str, Any], cpu_cores: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._container = container
        self._plan = plan
        self._frames = frames.Frames()
        self._outbox: asyncio.Queue[tuple[int, bytes | memoryview]] = asyncio.Queue()
        self._questions = Questions(self._send)
        self._on_output: OutputHandler = lambda stream, data: None
        self._gauge = Gauge(cpu_cores if plan["gvisor"] else None)
        self._said = b""
        self._held_bytes = 0
        self._frozen_at_ns: int | None = None
        self._started = self._killed = self._lost = False
        self._closing = asyncio.Event()
        self._audit: asyncio.Task[None] | None = None
        self._pulse = Pulse(container, self._give_up)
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
            workspace.put(self._questions, path, content, executable)

    def start(self, argv: Sequence[str], env: Mapping[str, str], on_output: OutputHandler) -> None:
        self._on_output = on_output
        self._send(frames.START, pack_start(list(argv), dict(env)))

    async def collect(self, globs: Sequence[str], most_files: int, most_bytes: int) -> Collected:
        return await self._questions.ask(workspace.collect, Globs.of(globs), most_files, most_bytes)

    async def listing(self, most_files: int) -> Listing:
        return await self._questions.ask(workspace.listing, most_files)

    async def upload(self, path: str, content: bytes) -> None:
        await self._questions.ask(workspace.upload, path, content)

    async def settle(self) -> None:
        if answer := await self._questions.ask(_settled):
            self._held_bytes = int(answer[1])
            self._gauge.start()
            self._frozen_at_ns = self._gauge.cpu_ns

    def memory_bytes(self) -> int:
        return self._held_bytes

    def take_refusals(self) -> list[SecurityEvent]:
        """The profile refuses them without a word."""
        return []

    def usage(self) -> Usage:
        return self._gauge.usage

    def runnable_threads(self, enough: int) -> int:
        """While its files are on their way or the daemon stalls, it counts as waiting for the host, which is free."""
        waits = self._pulse.is_stalled() or not self._started
        return enough if waits else min(enough, self._gauge.runnable_threads)

    def freeze(self, frozen: bool) -> None:
        self._send(frames.FREEZE, b"1" if frozen else b"")
        self._frozen_at_ns = None
        self._count(not frozen)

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
        if self._questions.is_open:  # which no watchdog times
            self._pulse.is_stalled()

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

    def _give_up(self) -> None:
        self._end(signal=SIGKILL, failure="the Docker daemon has stopped answering")
        self._questions.close()
        self._closing.set()

    def _send(self, kind: int, body: bytes | memoryview = b"") -> None:
        if not self._lost:
            self._outbox.put_nowait((kind, body))

    def _count(self, running: bool) -> None:
        """What gVisor itself uses while the program is frozen is not the program's."""
        if self._audit:
            self._audit.cancel()
        if running and not self._lost:
            self._gauge.start()
            self._audit = self._loop.create_task(self._gauge.audit(self._container)) if self._plan["gvisor"] else None

    async def _live(self) -> None:
        link = self._container.attach(stdin=True, stdout=True, stderr=True)
        talking = self._loop.create_task(self._talk(link))
        talking.add_done_callback(lambda _: self._closing.set())
        try:
            await self._closing.wait()
        finally:
            self._lost = True
            self._pulse.close()
            tasks = [task for task in (talking, self._audit) if task]
            for task in tasks:
                task.cancel()
            outcome, *_ = await asyncio.gather(*tasks, return_exceptions=True)
            with contextlib.suppress(*FAULTS, AssertionError):  # aiodocker asserts that the link is still up
                await link.close()
            with contextlib.suppress(*FAULTS):  # it is swept later
                await self._container.delete(force=True, v=True)
            self._questions.close()
            self._answer_the_waiting(outcome)

    def _answer_the_waiting(self, outcome: BaseException | None) -> None:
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
            self._pulse.beat()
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
            if self._frozen_at_ns is not None and self._gauge.cpu_ns > self._frozen_at_ns + _MOST_FROZEN_CPU_NS:
                self._end(signal=SIGKILL)
                self._closing.set()
        elif kind == frames.TAKEN:
            stream, count = frames.TAKEN_BODY.unpack(body)
            (self._channel.input if self._channel and stream == frames.CHANNEL else self.stdin).make_room(count)
        elif kind == frames.CHANNEL and self._channel:
            self._channel.receive(body)
        elif kind in (frames.LISTED, frames.FILE_DATA, frames.DONE):
            self._questions.hear(kind, body)
        elif kind == frames.READY and not self.ready.done():
            self._frames.token = os.urandom(len(frames.NO_TOKEN))
            self._send(frames.TOKEN, self._frames.token)
            self.ready.set_result(None)
        elif kind == frames.STARTED:
            self._started = True
            self._count(True)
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


async def _settled(questions: Questions) -> Answer:
    questions.send(frames.SETTLE, b"")
    return await questions.answer()


def _refusal(is_full: str, path: str) -> InvalidRequest:
    if int(is_full):
        return InvalidRequest(f"the code and files do not fit in disk_bytes: no room for {path!r}")
    return InvalidRequest(f"{path!r} clashes with another of the files")
