"""The line of one server's jobs. Each tenant and language keeps only a few under way, so that none starves another."""

import asyncio
from collections import deque
from collections.abc import Callable

from stockade.store.job_records import StoredJob

LaneName = tuple[str, str]  # a tenant and a language


class Held:
    """A job of this server's."""

    __slots__ = ("cancelled", "ended", "id", "interrupt", "job", "size_bytes", "taken")

    def __init__(self, job_id: str) -> None:
        self.id = job_id
        self.job: StoredJob | None = None
        self.size_bytes = 0
        self.taken = self.cancelled = False
        self.interrupt: Callable[[], object] | None = None
        self.ended: asyncio.Future[StoredJob | None] = asyncio.get_running_loop().create_future()


class _Lane:
    def __init__(self) -> None:
        self.waiting: deque[Held] = deque()
        self.under_way = 0


class Lanes:
    """`room` says how many a lane of that language may have under way. Each job that is started must `leave`."""

    def __init__(self, room: Callable[[str], int], start: Callable[[Held, LaneName], None]) -> None:
        self._room = room
        self._start = start
        self._lanes: dict[LaneName, _Lane] = {}

    @property
    def unfinished(self) -> int:
        return sum(len(lane.waiting) + lane.under_way for lane in self._lanes.values())

    def join(self, held: Held, name: LaneName) -> None:
        self._lanes.setdefault(name, _Lane()).waiting.append(held)
        self._advance(name)

    def leave(self, name: LaneName) -> None:
        self._lanes[name].under_way -= 1
        self._advance(name)

    def advance_all(self) -> None:
        for name in list(self._lanes):
            self._advance(name)

    def _advance(self, name: LaneName) -> None:
        lane, room = self._lanes[name], self._room(name[1])
        while lane.waiting and (lane.under_way < room or lane.waiting[0].taken):
            if not (held := lane.waiting.popleft()).taken:
                held.taken = True
                lane.under_way += 1
                self._start(held, name)
        if not lane.waiting and not lane.under_way:
            del self._lanes[name]
