"""A session's jail, which is frozen except while a call runs in it."""

import asyncio
import glob
import signal
import socket
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from stockade.backends.protocol import Collected, Ending, SessionJail, Usage
from stockade.engine.admission import Slot
from stockade.engine.channel import Channel
from stockade.engine.outcome import outcome_of
from stockade.engine.output import Capture
from stockade.engine.recipe import Recipe
from stockade.engine.step import Step, facts_of
from stockade.engine.watchdog import Grace, Stop, Watchdog
from stockade.model.errors import InvalidRequest, NotFound
from stockade.model.limits import AppliedLimits
from stockade.model.request import MAX_FILES
from stockade.model.result import Status
from stockade.model.session import Listing

_GRACE_S = 1.0
# A signal that arrives before the driver has begun the call is lost.
_INTERRUPT_AGAIN_S = 0.4
_MOST_FIGURES = 32


class SessionState:
    """The jail of a session and the driver in it. Its holder makes one call at a time."""

    def __init__(self, jail: SessionJail, step: Step, recipe: Recipe) -> None:
        self.ended = False
        self._jail = jail
        self._step = step
        self._recipe = recipe
        self._loop = asyncio.get_running_loop()
        self._news = asyncio.Event()
        self._channel = Channel(step.limits.output_bytes, self._hear)
        self._capture = Capture(step.limits.output_bytes, self._stop_flood)
        self._watchdog: Watchdog | None = None
        self._interrupting: asyncio.TimerHandle | None = None
        self._counted = Usage(0, 0, 0, False, False)
        self._uploaded_bytes = 0

    @property
    def memory_bytes(self) -> int:
        """The kernel charges an uploaded file to us, who wrote it."""
        return 0 if self.ended else self._jail.memory_bytes() + min(self._uploaded_bytes, self._step.limits.disk_bytes)

    async def start(self, files: dict[str, bytes], limits: AppliedLimits, slot: Slot) -> dict[str, Any]:
        jail = self._jail
        assert jail.channel is not None
        await self._loop.connect_accepted_socket(lambda: self._channel, socket.socket(fileno=socket.dup(jail.channel)))
        jail.ended.add_done_callback(lambda _: self._news.set())
        jail.put(files)
        self._uploaded_bytes = sum(map(len, files.values()))
        jail.stdin.close()
        jail.start(self._step.argv, self._step.env, lambda stream, data: self._capture.add(stream, data))
        return await self._attend(limits, slot)

    async def call(self, code: bytes, limits: AppliedLimits, slot: Slot, interrupted: bool) -> dict[str, Any]:
        """The fields of its result. Cancelling this interrupts the call, and still returns them."""
        self._channel.ask(code)
        self._jail.freeze(False)
        if interrupted:
            self._loop.call_soon(self.interrupt)
        return await self._attend(limits, slot)

    def interrupt(self) -> bool:
        if not self._watchdog:
            return False
        if self._interrupting:
            self._interrupting.cancel()
        self._interrupting = self._loop.call_later(_INTERRUPT_AGAIN_S, self.interrupt)
        return self._jail.signal(signal.SIGINT)

    async def upload(self, path: str, content: bytes) -> None:
        await self._jail.upload(path, content)
        self._uploaded_bytes += len(content)

    async def download(self, path: str) -> bytes:
        found = await self._collect([path])
        if not found.complete:
            raise InvalidRequest(f"{path!r} is unreadable, or claims to be larger than disk_bytes")
        if path not in found.files:
            raise NotFound(f"the workspace has no regular file {path!r}. Links are not followed")
        return found.files[path]

    async def listing(self) -> Listing:
        return await self._jail.listing(MAX_FILES)

    def kill(self) -> None:
        self._jail.kill()

    def close(self) -> None:
        if not self.ended:
            self.ended = True
            self._channel.close()
            self._jail.close()

    async def _attend(self, limits: AppliedLimits, slot: Slot) -> dict[str, Any]:
        jail, before = self._jail, self._counted
        cpu_before_s = (before.cpu_user_ns + before.cpu_system_ns) / 1e9
        with Watchdog(jail, limits, slot, Grace(self.interrupt, _GRACE_S), cpu_before_s) as watchdog:
            self._watchdog = watchdog
            await self._wait(lambda: bool(self._channel.answer))
        interrupted, self._watchdog = self._interrupting is not None, None
        if self._interrupting:
            self._interrupting.cancel()
            self._interrupting = None
        ending, lives = await self._settle()
        answer = self._channel.answer if lives else None
        capture, self._capture = self._capture, Capture(limits.output_bytes, self._stop_flood)
        self._counted = ending.usage
        ending = replace(
            ending, usage=_since(before, ending.usage), security_events=ending.security_events + jail.take_refusals()
        )
        facts = facts_of(ending, watchdog, capture, await self._collect(answer.figures if answer else []))
        outcome = outcome_of(facts, replace(self._step, limits=limits), self._recipe) | {"limits": limits}
        failed = outcome["status"] is Status.RUNTIME_ERROR
        if not answer:
            self.close()
            garbled = failed and self._channel.garbled
            reason = "The program wrote to the session's own channel." if garbled else outcome["reason"]
            reason = f"{reason or 'The program exited.'} The session has ended, and its state is lost."
            return outcome | {"reason": reason, "session_ended": True}
        if failed:
            outcome["reason"] = "The call was interrupted." if interrupted else "The call ended with an error."
        if answer.value is not None:
            outcome["value"] = answer.value[: limits.output_bytes].decode(errors="replace")
            outcome["value_truncated"] = len(answer.value) > limits.output_bytes
        return outcome | {"exit_code": answer.exit_code, "signal": None}

    async def _wait(self, is_done: Callable[[], bool]) -> None:
        while not (self._jail.ended.done() or is_done()):
            self._news.clear()
            try:
                await self._news.wait()
            except asyncio.CancelledError:
                self.interrupt()

    async def _settle(self) -> tuple[Ending, bool]:
        """Freeze the jail, unless the kernel says that it must go. An answer only says when to look."""
        jail, answer = self._jail, self._channel.answer
        if answer and jail.alive and not jail.ended.done():
            jail.freeze(True)
            settling = asyncio.create_task(jail.settle())
            settling.add_done_callback(lambda _: self._news.set())
            await self._wait(settling.done)
            usage = jail.usage()
            if jail.alive and not (jail.ended.done() or usage.out_of_memory or usage.starved_of_memory):
                return Ending(exit_code=answer.exit_code, usage=usage), True
        jail.kill()
        await self._wait(lambda: False)
        return jail.ended.result(), False

    async def _collect(self, paths: list[str]) -> Collected:
        if not paths:
            return Collected({}, True)
        globs = [glob.escape(path) for path in paths[:_MOST_FIGURES]]
        try:
            files, complete = await self._jail.collect(globs, _MOST_FIGURES, self._step.limits.disk_bytes)
        except OSError:  # freezing takes a moment, in which a process may move them
            return Collected({}, False)
        return Collected({path: files[path] for path in paths if path in files}, complete and len(globs) == len(paths))

    def _hear(self) -> None:
        if self._channel.garbled:
            self._jail.kill()
        self._news.set()

    def _stop_flood(self) -> None:
        if self._watchdog:
            self._watchdog.halt(Stop.OUTPUT)


def _since(before: Usage, now: Usage) -> Usage:
    """The system's share of the total is an estimate, which may fall."""
    total_ns = max(0, now.cpu_user_ns + now.cpu_system_ns - before.cpu_user_ns - before.cpu_system_ns)
    system_ns = min(total_ns, max(0, now.cpu_system_ns - before.cpu_system_ns))
    return replace(now, cpu_user_ns=total_ns - system_ns, cpu_system_ns=system_ns)
