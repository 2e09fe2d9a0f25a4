"""Two jails that talk: what one writes to stdout, the other reads from stdin."""

import asyncio
from typing import cast

from stockade.backends.protocol import STDOUT, Input, Jail, OutputHandler, PipingJail
from stockade.engine.watchdog import Demand, demand_of
from stockade.model.limits import MIB, AppliedLimits

_CHECK_EVERY_BYTES = 65_536
_MOST_UNREAD_BYTES = 64 * MIB  # or the writer's output limit, if that is more


class Side:
    """One jail's part in a pair. The bytes pass through us, unless the two may be piped and can be.

    What a private pair says is not its output, whichever way it goes, unless nobody is left to read it.
    """

    other: "Side"

    def __init__(self, limits: AppliedLimits, is_private: bool, may_pipe: bool) -> None:
        self.ended_first = False
        self._limits = limits
        self._is_private, self._may_pipe = is_private, may_pipe
        self._jail: Jail | None = None
        self._ready = asyncio.Event()
        self._left = False
        self._cpu_s = 0.0
        self._unread_bytes = 0
        self._draining: asyncio.Task[None] | None = None

    async def meet(self, jail: Jail) -> None:
        """Neither starts, and so neither's clock runs, until both can."""
        self._jail = jail
        self._ready.set()
        theirs = self.other._jail
        if self._may_pipe and theirs and issubclass(type(jail), PipingJail):  # cached, as `isinstance` is not
            cast(PipingJail, jail).pipe_to(theirs)
            cast(PipingJail, theirs).pipe_to(jail)
        await self.other._ready.wait()

    def tap(self, keep: OutputHandler) -> OutputHandler:
        def on_output(stream: int, data: bytes) -> None:
            is_passed_on = stream == STDOUT and self.other._receive(data)
            if not (is_passed_on and self._is_private):
                keep(stream, data)

        return on_output

    def demand(self) -> Demand:
        if not self._jail or self._jail.ended.done():
            return Demand(self._cpu_s, 0)
        demand = demand_of(self._jail, self._jail.usage(), self._limits)
        self._cpu_s = demand.cpu_s
        return demand

    def leave(self) -> None:
        """Only now does the other see the end of its input, so an ending that follows from this one comes second."""
        self._jail, self._left, self.ended_first = None, True, not self.other._left
        if self._draining:
            self._draining.cancel()
        if self.other._jail:
            self.other._jail.stdin.close()

    def _receive(self, data: bytes) -> bool:
        if not self._jail:
            return False
        stdin = self._jail.stdin
        # A writer that is this far ahead has had its output cut, or has sent what is no message.
        if self._unread_bytes > max(_MOST_UNREAD_BYTES, self.other._limits.output_bytes) + _CHECK_EVERY_BYTES:
            if self._draining:
                self._draining.cancel()
            stdin.close()
            return False
        stdin.write(data)
        self._unread_bytes += len(data)
        if self._unread_bytes > _CHECK_EVERY_BYTES and not self._draining:
            self._draining = asyncio.create_task(self._drain(stdin))
        return True

    async def _drain(self, stdin: Input) -> None:
        await stdin.drain()
        self._unread_bytes, self._draining = 0, None


def sides_of(first: AppliedLimits, second: AppliedLimits, is_private: bool, may_pipe: bool) -> tuple[Side, Side]:
    one, two = Side(first, is_private, may_pipe), Side(second, is_private, may_pipe)
    one.other, two.other = two, one
    return one, two
