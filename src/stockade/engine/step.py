"""Runs one command in one fresh jail, and reports the facts."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence

from msgspec import Struct

from stockade.backends.protocol import STDERR, STDOUT, Backend, Ending, Input, JailSpec
from stockade.engine.admission import Slot
from stockade.engine.output import Capture
from stockade.engine.watchdog import Stop, Watchdog
from stockade.model.limits import AppliedLimits


class Step(Struct, frozen=True, kw_only=True):
    spec: JailSpec
    limits: AppliedLimits
    argv: Sequence[str]
    env: Mapping[str, str]
    files: Mapping[str, bytes] = {}
    stdin: bytes | AsyncIterator[bytes] = b""


class Facts(Struct, frozen=True, kw_only=True):
    ending: Ending
    stop: Stop | None
    flooded: bool
    wall_s: float
    stdout: bytes
    stderr: bytes
    stdout_truncated: bool
    stderr_truncated: bool


async def run_step(backend: Backend, step: Step, slot: Slot) -> Facts:
    jail = await backend.jail(step.spec)
    feeding = None
    try:
        jail.put(step.files)
        if isinstance(step.stdin, bytes):
            jail.stdin.write(step.stdin)
            jail.stdin.close()
        else:
            feeding = asyncio.create_task(_feed(jail.stdin, step.stdin))
        watchdog = Watchdog(jail, step.limits, slot)
        capture = Capture(step.limits.output_bytes, on_flood=lambda: watchdog.halt(Stop.OUTPUT))
        with watchdog:
            jail.start(step.argv, step.env, capture.add)
            ending = await jail.ended
    finally:
        if feeding:
            feeding.cancel()
        jail.close()
    return Facts(
        ending=ending,
        stop=watchdog.stop,
        flooded=capture.flooded,
        wall_s=watchdog.wall_s,
        stdout=capture.take(STDOUT),
        stderr=capture.take(STDERR),
        stdout_truncated=capture.truncated(STDOUT),
        stderr_truncated=capture.truncated(STDERR),
    )


async def _feed(stdin: Input, pieces: AsyncIterator[bytes]) -> None:
    async for piece in pieces:
        stdin.write(piece)
        await stdin.drain()
    stdin.close()
