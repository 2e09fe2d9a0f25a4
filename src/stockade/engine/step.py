"""Runs one command in one fresh jail, and reports the facts."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from stockade.backends.protocol import SIGKILL, STDERR, STDOUT, Backend, Collected, Ending, Input, Jail, JailSpec
from stockade.backends.wasm.report import NO_REPORT, Report, read_report
from stockade.engine.admission import Slot
from stockade.engine.live import Live
from stockade.engine.output import Capture
from stockade.engine.pair import Side
from stockade.engine.watchdog import Grace, Stop, Watchdog
from stockade.host.tally import TALLY
from stockade.model.limits import AppliedLimits
from stockade.model.request import MAX_FILES

_NO_FILES = Collected({}, True)
_FLUSH_S = 0.015


class Step(Struct, frozen=True, kw_only=True):
    spec: JailSpec
    limits: AppliedLimits
    argv: Sequence[str]
    env: Mapping[str, str]
    files: Mapping[str, bytes] = {}
    programs: Mapping[str, bytes] = {}  # files that may be executed
    stdin: bytes | AsyncIterator[bytes] = b""
    collect: Sequence[str] = ()
    most_files: int = MAX_FILES
    most_bytes: int | None = None  # of the collected files; by default the size of the disk
    reports: bool = False  # a WebAssembly driver runs the program, and reports on the channel
    live: Live | None = None
    is_main: bool = False  # the program and its partner are each one of their manifest's `mains`
    flush_signal: int | None = None  # makes the runtime write out what it has buffered, and die


class Facts(Struct, frozen=True, kw_only=True):
    ending: Ending
    stop: Stop | None
    flooded: bool
    wall_s: float
    stdout: bytes
    stderr: bytes
    stdout_truncated: bool
    stderr_truncated: bool
    stderr_tail: bytes = b""  # its end, even if that is past the output limit
    collected: Collected = _NO_FILES
    ended_first: bool = False
    report: Report = NO_REPORT

    def complained(self, words: str) -> bool:
        return words.encode() in self.stderr or words.encode() in self.stderr_tail


RunStep = Callable[[Step], Awaitable[Facts]]


async def run_step(backend: Backend, step: Step, slot: Slot, side: Side | None = None) -> Facts:
    asked_at = time.monotonic()
    jail = await backend.jail(step.spec)
    TALLY.jail_start.add(time.monotonic() - asked_at)
    feeding = None
    try:
        jail.put(step.files)
        jail.put(step.programs, executable=True)
        if side:
            await side.meet(jail)
        elif isinstance(step.stdin, bytes):
            jail.stdin.write(step.stdin)
            jail.stdin.close()
        else:
            feeding = asyncio.create_task(_feed(jail.stdin, step.stdin))
        watchdog = Watchdog(
            jail,
            step.limits,
            slot,
            _time_to_flush(jail, step.flush_signal),
            partner=side.other.demand if side else None,
        )
        capture = Capture(
            step.limits.output_bytes, lambda: watchdog.halt(Stop.OUTPUT), step.live.output if step.live else None
        )
        with watchdog:
            jail.start(step.argv, step.env, side.tap(capture.add) if side else capture.add)
            if step.live:
                step.live.started(jail)
            ending = await jail.ended
        report = read_report(jail.channel) if step.reports and jail.channel is not None else NO_REPORT
        most_bytes = step.most_bytes or step.limits.disk_bytes
        collected = await jail.collect(step.collect, step.most_files, most_bytes) if step.collect else _NO_FILES
    finally:
        if feeding:
            feeding.cancel()
        if side:
            side.leave()
        jail.close()
    facts = facts_of(ending, watchdog, capture, collected, report)
    return replace(facts, ended_first=side.ended_first) if side else facts


def facts_of(
    ending: Ending, watchdog: Watchdog, capture: Capture, collected: Collected, report: Report = NO_REPORT
) -> Facts:
    """A program that was warned counts as killed, however it used its grace."""
    return Facts(
        ending=replace(ending, exit_code=None, signal=SIGKILL) if watchdog.warned else ending,
        stop=watchdog.stop,
        flooded=capture.flooded,
        wall_s=watchdog.wall_s,
        stdout=capture.take(STDOUT),
        stderr=capture.take(STDERR),
        stdout_truncated=capture.truncated(STDOUT),
        stderr_truncated=capture.truncated(STDERR),
        stderr_tail=bytes(capture.stderr_tail),
        collected=collected,
        report=report,
    )


def _time_to_flush(jail: Jail, number: int | None) -> Grace | None:
    return Grace(lambda: jail.signal(number), _FLUSH_S) if number else None


async def _feed(stdin: Input, pieces: AsyncIterator[bytes]) -> None:
    async for piece in pieces:
        stdin.write(piece)
        await stdin.drain()
    stdin.close()
