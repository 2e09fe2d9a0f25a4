"""Turns a flood away at the door, since each request that waits in vain costs a connection, memory and CPU."""

import contextlib
import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator

from stockade.model.errors import Busy, OverQuota


class _Flow:
    def __init__(self) -> None:
        self.under_way = 0
        self.refused_at = -math.inf
        self.served_at: deque[float] = deque()
        # While the line has stood: how many were served, and when the first of them was.
        self._served = 0
        self._since = 0.0

    def note_served(self, now: float, least_room: int) -> None:
        self.served_at.append(now)
        self._since = self._since if self._served else now
        self._served = self._served + 1 if self.under_way > least_room else 0

    def wait_ahead_s(self, now: float, least_room: int) -> float:
        """At the pace of the standing line, once enough have left it to tell."""
        return self.under_way * (now - self._since) / self._served if self._served >= least_room else 0


class Shedder:
    """It acts only on a tenant that has just been refused, or whose line would take twice the wait.

    So a burst that the host can take is not cut short.
    """

    def __init__(self, wait_s: float) -> None:
        self._wait_s = wait_s
        self._flows: defaultdict[str, _Flow] = defaultdict(_Flow)

    @contextlib.contextmanager
    def admitting(self, tenant: str, least_room: int) -> Iterator[None]:
        """The line is kept to what would be served in half the wait, which is enough to leave no slot idle."""
        flow, now = self._flows[tenant], time.monotonic()
        lately = now - self._wait_s
        while flow.served_at and flow.served_at[0] < lately:
            flow.served_at.popleft()
        is_flooding = flow.refused_at > lately or flow.wait_ahead_s(now, least_room) > 2 * self._wait_s
        if is_flooding and flow.under_way > max(least_room, len(flow.served_at) // 2):
            flow.refused_at = now
            raise Busy(f"no slot would come free within {self._wait_s:g} s: {flow.under_way} runs are ahead")
        flow.under_way += 1
        try:
            yield
            flow.note_served(time.monotonic(), least_room)
        except Busy as refusal:
            if not isinstance(refusal, OverQuota):  # which says nothing of the line
                flow.refused_at = time.monotonic()
            raise
        finally:
            flow.under_way -= 1
            if not flow.under_way:
                del self._flows[tenant]
