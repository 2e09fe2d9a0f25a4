"""Lets a run start only when it will get the CPU and memory that its limits promise."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from msgspec.structs import replace

from stockade.engine.ledger import Ledger, Load
from stockade.engine.sole_ledger import SoleLedger
from stockade.host.capacity import Capacity
from stockade.host.tally import TALLY, Tally
from stockade.model.errors import Busy

_RECHECK_S = 0.1
_WORTH_TELLING_S = 0.05
_STARVED_AFTER_S = 1.0
_NOTHING = Load(0, 0, 0)

# It hears of each long wait of the current task, as `Stopwatch.note_wait` does.
WAIT_LISTENER: ContextVar[Callable[[float | None], None] | None] = ContextVar("wait listener", default=None)


class Slot:
    """The right to run. It is given back on leaving the `with` block."""

    def __init__(self, admission: "Admission", tenant: str, load: Load) -> None:
        self._admission = admission
        self._tenant = tenant
        self._load = load

    def __enter__(self) -> "Slot":
        return self

    def __exit__(self, *error: object) -> None:
        self._change(_NOTHING)

    def use(self, cpu_cores: float) -> None:
        """Say how much CPU the run really wants now. One that sleeps gives its share back."""
        self._change(self._load._replace(millicores=round(cpu_cores * 1000)))

    def _change(self, load: Load) -> None:
        if load != self._load:
            old, self._load = self._load, load
            self._admission.exchange(self._tenant, old, load)


class _Waiter(NamedTuple):
    load: Load
    turn: asyncio.Future[Slot]
    since: float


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

    def __init__(self, capacity: Capacity, runtime_dir: str | None) -> None:
        self._room = Load(capacity.slots, round(capacity.cpu_cores * 1000), capacity.memory_bytes)
        # Supervisors under different outer limits have different room, and do not share.
        name = f"ledger-{self._room.millicores}-{self._room.memory_bytes >> 20}"
        self._ledger = Ledger(f"{runtime_dir}/{name}") if runtime_dir else SoleLedger()
        slots, millicores, memory = self._room
        self._room_with_reserve = Load(slots + max(2, slots // 4), 2 * millicores, memory + memory // 20)
        self.held = _NOTHING
        self._held_by: dict[str, Load] = {}
        self._queues: dict[str, deque[_Waiter]] = {}  # the tenant whose turn it is comes first
        self._waiting_since = 0.0
        self._recheck: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        if self._ledger.doorbell:
            self._loop.add_reader(self._ledger.doorbell.fileno(), self._answer_door)

    async def admit(self, tenant: str, load: Load, wait_s: float | None) -> Slot:
        """Jails that need each other ask with one load. Raises Busy after `wait_s`; None waits for ever."""
        turn: asyncio.Future[Slot] = self._loop.create_future()
        self._queues.setdefault(tenant, deque()).append(_Waiter(load, turn, time.monotonic()))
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

    def exchange(self, tenant: str, old: Load, new: Load) -> None:
        self._count(tenant, old, new)
        self._dispatch()

    def set_aside(self, memory_bytes: int) -> None:
        """Count memory that is in use with no slot. A negative amount gives it back."""
        self.held = _exchanged(self.held, _NOTHING, Load(0, 0, memory_bytes))
        self._dispatch()

    def tally(self) -> Tally:
        waiting = sum(not waiter.turn.done() for queue in self._queues.values() for waiter in queue)
        return replace(TALLY, slots=self._room.slots, slots_in_use=self.held.slots, runs_waiting=waiting)

    def close(self) -> None:
        if self._recheck:
            self._recheck.cancel()
        if self._ledger.doorbell:
            self._loop.remove_reader(self._ledger.doorbell.fileno())
        self._ledger.close()

    def _dispatch(self) -> None:
        with self._ledger:
            others = self._ledger.others()
            while self._queues:
                tenant, queue = next(iter(self._queues.items()))
                load, turn, _ = queue[0]
                if not turn.done():
                    self._waiting_since = self._waiting_since or time.monotonic()
                    if others.waiting_since < self._waiting_since or not self._fits(load, others.load, self._room):
                        break
                    self._waiting_since = 0
                    self._grant(tenant, queue[0])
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

    def _grant(self, tenant: str, waiter: _Waiter) -> None:
        self._count(tenant, _NOTHING, waiter.load)
        waiter.turn.set_result(Slot(self, tenant, waiter.load))

    def _count(self, tenant: str, old: Load, new: Load) -> None:
        self.held = _exchanged(self.held, old, new)
        if (held := _exchanged(self._held_by.pop(tenant, _NOTHING), old, new)).slots:
            self._held_by[tenant] = held

    def _rescue_the_starved(self) -> None:
        """Taking turns is no help behind long runs. So where one tenant floods, another that has no run gets one.

        The reserve overcommits the CPU a little, and the watchdog does not charge a run for that.
        """
        if not any(self._floods(tenant) for tenant in self._held_by):
            return
        others, long_ago = self._ledger.others().load, time.monotonic() - _STARVED_AFTER_S
        for tenant, queue in self._queues.items():
            first = next((waiter for waiter in queue if not waiter.turn.done()), None)
            starved = first and first.since < long_ago and tenant not in self._held_by
            if first and starved and self._fits(first.load, others, self._room_with_reserve):
                self._grant(tenant, first)

    def _floods(self, tenant: str) -> bool:
        held = zip(self._held_by[tenant], self._room, strict=True)
        return tenant in self._queues or any(2 * part > room for part, room in held)

    def _fits(self, load: Load, others: Load, room: Load) -> bool:
        """A run that is larger than the host goes alone."""
        if not self.held.slots and not others.slots:
            return True
        return all(
            ours + theirs + new <= most for ours, theirs, new, most in zip(self.held, others, load, room, strict=True)
        )

    def _answer_door(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while self._ledger.doorbell and self._ledger.doorbell.recv(1):
                pass
        self._dispatch()

    def _look_again(self) -> None:
        """A supervisor that was killed rings nobody."""
        self._recheck = None
        with self._ledger:
            self._ledger.forget_the_dead()
            self._rescue_the_starved()
            self._ledger.publish(self.held, self._waiting_since)
        self._dispatch()


def _exchanged(held: Load, old: Load, new: Load) -> Load:
    return Load(held[0] - old[0] + new[0], held[1] - old[1] + new[1], held[2] - old[2] + new[2])
