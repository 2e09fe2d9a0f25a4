"""Keeps jails waiting for the specs that were asked for lately."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

from stockade.backends.protocol import JailSpec

_USUAL_DEPTH = 2
_DEEPEST = 6
_CALM_S = 10
_RUSH_S = 0.005  # takers that come this close together leave no idle time to get a jail ready in
_COSTLY_KEPT_S = 120
# Making the next jail competes with the run, so it waits for the run's end, but no longer than this.
_REFILL_DELAY_S = 0.02
_RUSHED_REFILL_DELAY_S = 0.002


class Waiting(Protocol):
    @property
    def alive(self) -> bool: ...

    def close(self) -> None: ...


J = TypeVar("J", bound=Waiting)


class _Shelf(Generic[J]):
    def __init__(self) -> None:
        self.ready: deque[J] = deque()
        self.takers: deque[asyncio.Future[J]] = deque()
        self.making = 0
        self.depth = 0
        self.rushed = False
        self.last_short = self.last_used = 0.0
        self.refill: asyncio.TimerHandle | None = None


class Pool(Generic[J]):
    """A shelf grows by one each time a taker finds it empty, so a spec that is used once wastes one jail at most."""

    def __init__(self, make: Callable[[JailSpec, bool], Awaitable[J]], most_waiting: int) -> None:
        """`make` is also told whether the jail is wanted at once."""
        self._make = make
        self._most_waiting = most_waiting
        self._loop = asyncio.get_running_loop()
        self._shelves: dict[JailSpec, _Shelf[J]] = {}  # the most recently used comes last
        self._tasks: set[asyncio.Task[None]] = set()

    async def take(self, spec: JailSpec) -> J:
        shelf = self._shelves.pop(spec) if spec in self._shelves else _Shelf[J]()
        self._shelves[spec] = shelf
        now = time.monotonic()
        shelf.rushed, shelf.last_used = now - shelf.last_used < _RUSH_S, now
        while shelf.ready:
            jail = shelf.ready.popleft()
            if jail.alive:
                if shelf.refill:
                    self._refill(spec, shelf)
                else:
                    delay_s = _RUSHED_REFILL_DELAY_S if shelf.rushed else _REFILL_DELAY_S
                    shelf.refill = self._loop.call_later(delay_s, self._refill, spec, shelf)
                return jail
            jail.close()
        shelf.depth = min(shelf.depth + 1, _DEEPEST, self._most_waiting)
        shelf.last_short = time.monotonic()
        taker: asyncio.Future[J] = self._loop.create_future()
        shelf.takers.append(taker)
        self._make_room()
        self._fill(spec, shelf)
        try:
            return await taker
        except asyncio.CancelledError:
            if taker.done() and not taker.cancelled() and not taker.exception():
                taker.result().close()
            raise

    def run_ended(self, spec: JailSpec) -> None:
        if (shelf := self._shelves.get(spec)) and shelf.refill:
            self._refill(spec, shelf)

    def tidy(self, is_stale: Callable[[J], bool]) -> None:
        """Replace stale jails, and shrink the shelves that a burst has left deep."""
        self._make_room()  # shelves that had takers may have gone over
        for spec, shelf in self._shelves.items():
            if time.monotonic() - shelf.last_used > _COSTLY_KEPT_S and spec.costly:
                shelf.depth = 0
            elif time.monotonic() - shelf.last_short > _CALM_S:
                shelf.depth = min(shelf.depth, _USUAL_DEPTH)
            kept = [jail for jail in shelf.ready if jail.alive and not is_stale(jail)][: shelf.depth]
            for jail in shelf.ready:
                if jail not in kept:
                    jail.close()
            shelf.ready = deque(kept)
            self._fill(spec, shelf)

    async def close(self) -> None:
        self._most_waiting = 0
        for shelf in self._shelves.values():
            self._empty(shelf)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _make_room(self) -> None:
        """Give up the shelves that have gone unused the longest."""
        for spec, shelf in list(self._shelves.items()):
            if sum(max(1, other.depth) for other in self._shelves.values()) <= self._most_waiting:
                return
            if not shelf.takers:
                self._empty(self._shelves.pop(spec))

    def _empty(self, shelf: _Shelf[J]) -> None:
        shelf.depth = 0
        while shelf.ready:
            shelf.ready.pop().close()

    def _refill(self, spec: JailSpec, shelf: _Shelf[J]) -> None:
        if shelf.refill:
            shelf.refill.cancel()
        shelf.refill = None
        self._fill(spec, shelf)

    def _fill(self, spec: JailSpec, shelf: _Shelf[J]) -> None:
        for _ in range(shelf.depth + len(shelf.takers) - len(shelf.ready) - shelf.making):
            shelf.making += 1
            task = self._loop.create_task(self._make_one(spec, shelf))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _make_one(self, spec: JailSpec, shelf: _Shelf[J]) -> None:
        try:
            jail = await self._make(spec, bool(shelf.takers) or shelf.rushed)
        except Exception as error:
            shelf.depth = 0  # a host that cannot make jails is asked again only by a taker
            if len(shelf.takers) >= shelf.making and (taker := _next_taker(shelf)):
                taker.set_exception(error)
            return
        finally:
            shelf.making -= 1
        if taker := _next_taker(shelf):
            taker.set_result(jail)
        elif len(shelf.ready) < shelf.depth:
            shelf.ready.append(jail)
        else:
            jail.close()


def _next_taker(shelf: _Shelf[J]) -> asyncio.Future[J] | None:
    while shelf.takers:
        if not (taker := shelf.takers.popleft()).done():
            return taker
    return None
