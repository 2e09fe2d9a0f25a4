"""Lets a run start only when it will get the CPU and memory that its limits promise."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from msgspec.structs import replace

from stockade.engine.ledger import Ledger, Load
from stockade.host.capacity import Capacity
from stockade.host.tally import TALLY, Tally
from stockade.model.errors import Busy

_RECHECK_S = 0.1
_WORTH_TELLING_S = 0.05

# It hears of each long wait of the current task, as `Stopwatch.note_wait` does.
WAIT_LISTENER: ContextVar[Callable[[float | None], None] | None] = ContextVar("wait listener", default=None)


class Slot:
    """The right to run. It is given back on leaving the `with` block."""

    def __init__(self, admission: "Admission", load: Load) -> None:
        self._admission = admission
        self._load = load

    def __enter__(self) -> "Slot":
        return self

    def __exit__(self, *error: object) -> None:
        self._change(Load(0, 0, 0))

    def use(self, cpu_cores: float) -> None:
        """Say how much CPU the run really wants now. One that sleeps gives its share back."""
        self._change(self._load._replace(millicores=round(cpu_cores * 1000)))

    def _change(self, load: Load) -> None:
        if load != self._load:
            old, self._load = self._load, load
            self._admission.exchange(old, load)


@contextlib.contextmanager
def _telling_of_wait() -> Iterator[None]:
    if not (listener := WAIT_LISTENER.get()):
        yield
        return
    since = time.monotonic()
    timer = asyncio.get_running_loop().call_later(_WORTH_TELLING_S, lambda: listener(time.monotonic() - since))
    try:
        yield
    finally:
        timer.cancel()
        if time.monotonic() - since > _WORTH_TELLING_S / 2:  # a timer can be a little early
            listener(None)


class Admission:
    """Tenants take turns, and so do the supervisors that share the ledger. Within a tenant the first comes first."""

    def __init__(self, capacity: Capacity, runtime_dir: str) -> None:
        self._room = Load(capacity.slots, round(capacity.cpu_cores * 1000), capacity.memory_bytes)
        # Supervisors under different outer limits have different room, and do not share.
        self._ledger = Ledger(f"{runtime_dir}/ledger-{self._room.millicores}-{self._room.memory_bytes >> 20}")
        self.held = Load(0, 0, 0)
        self._queues: dict[
            str, deque[tuple[Load, asyncio.Future[Slot]]]
        ] = {}  # the tenant whose turn it is comes first
        self._waiting_since = 0.0
        self._recheck: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._ledger.doorbell.fileno(), self._answer_door)

    async def admit(self, tenant: str, load: Load, wait_s: float | None) -> Slot:
        """Jails that need each other ask with one load. Raises Busy after `wait_s`; None waits for ever."""
        turn: asyncio.Future[Slot] = self._loop.create_future()
        self._queues.setdefault(tenant, deque()).append((load, turn))
        self._dispatch()
        if turn.done():
            return turn.result()
        try:
            async with asyncio.timeout(wait_s):
                with _telling_of_wait():
                    return await turn
        except BaseException as error:
            if turn.cancelled():
                self._dispatch()
            else:
                turn.result().__exit__()
            if isinstance(error, TimeoutError):
                raise Busy(f"no slot came free within {wait_s:g} s") from None
            raise

    def exchange(self, old: Load, new: Load) -> None:
        held = self.held
        self.held = Load(held[0] - old[0] + new[0], held[1] - old[1] + new[1], held[2] - old[2] + new[2])
        self._dispatch()

    def tally(self) -> Tally:
        waiting = sum(not turn.done() for queue in self._queues.values() for _, turn in queue)
        return replace(TALLY, slots=self._room.slots, slots_in_use=self.held.slots, runs_waiting=waiting)

    def close(self) -> None:
        if self._recheck:
            self._recheck.cancel()
        self._loop.remove_reader(self._ledger.doorbell.fileno())
        self._ledger.close()

    def _dispatch(self) -> None:
        with self._ledger:
            others = self._ledger.others()
            while self._queues:
                tenant, queue = next(iter(self._queues.items()))
                load, turn = queue[0]
                if not turn.done():
                    self._waiting_since = self._waiting_since or time.monotonic()
                    if others.waiting_since < self._waiting_since or not self._fits(load, others.load):
                        break
                    self.held = Load(self.held[0] + load[0], self.held[1] + load[1], self.held[2] + load[2])
                    self._waiting_since = 0
                    turn.set_result(Slot(self, load))
                    self._queues[tenant] = self._queues.pop(tenant)
                queue.popleft()
                if not queue:
                    del self._queues[tenant]
            else:
                self._waiting_since = 0
            self._ledger.publish(self.held, self._waiting_since)
        if others.first_waiter is not None and not 0 < self._waiting_since < others.waiting_since:
            self._ledger.ring(others.first_waiter)
        if self._queues and not self._recheck:
            self._recheck = self._loop.call_later(_RECHECK_S, self._look_again)

    def _fits(self, load: Load, others: Load) -> bool:
        """A run that is larger than the host goes alone."""
        if not self.held.slots and not others.slots:
            return True
        return all(
            ours + theirs + new <= room
            for ours, theirs, new, room in zip(self.held, others, load, self._room, strict=True)
        )

    def _answer_door(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while self._ledger.doorbell.recv(1):
                pass
        self._dispatch()

    def _look_again(self) -> None:
        """A supervisor that was killed rings nobody."""
        self._recheck = None
        with self._ledger:
            self._ledger.forget_the_dead()
        self._dispatch()
