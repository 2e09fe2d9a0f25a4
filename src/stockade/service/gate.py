"""The one way to a run, for every route: the caller's tenant, its ceilings and quotas, the run, audit and metrics."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable
from types import TracebackType
from typing import Any, Protocol

from msgspec.structs import replace

from stockade.library.fan_out import in_order
from stockade.model.errors import StockadeError
from stockade.model.language import LanguageInfo
from stockade.model.request import Content, Request, as_bytes
from stockade.model.result import Compilation, Result, internal_error, new_id
from stockade.model.runner import RequestLike, to_request
from stockade.model.stopwatch import Stopwatch
from stockade.service import logs
from stockade.service.doorman import Doorman
from stockade.service.metrics import Metrics
from stockade.service.quotas import Quotas
from stockade.service.shedding import Shedder
from stockade.store.chores import Chore
from stockade.store.keyring import Caller
from stockade.store.meter import Release
from stockade.store.record import CANCELLED, LOSS_LISTENER, Record
from stockade.store.store import Store

_TELL_AFTER_S = 0.05
_SHIP_EVERY_S = 0.4
_LAST_SHIPMENT_S = 10
_LEAST_LINE = 2  # in windows


class Executor(Protocol):
    """What makes the runs: this host's jails, or the workers."""

    @property
    def window(self) -> int:
        """How many runs under way keep it busy."""

    async def run(
        self, code: Request, /, *, wait_s: float | None = None, stopwatch: Stopwatch | None = None
    ) -> Result: ...

    async def languages(self) -> list[LanguageInfo]: ...

    async def warm_up(self) -> None: ...


class Gate:
    """Refusals are `StockadeError`s, which `errors.refusal` turns into a status for a route with its own error form."""

    def __init__(self, store: Store, executor: Executor) -> None:
        self.settings = store.settings
        self.store = store
        self.executor = executor
        self.quotas = Quotas(self.settings)
        self.doorman = Doorman(store)
        self._shedder = Shedder(self.settings.slot_wait_ms / 1000)
        self.metrics = Metrics(store.spool, catch_up=self._tell)
        self._untold: list[tuple[Record, Compilation | None, str | None]] = []
        # Each moves some of this server's latest records into the database.
        self.shippers: list[Callable[[], Awaitable[None]]] = [lambda: asyncio.to_thread(store.ship)]
        self._shipper = Chore("write the audit trail", _SHIP_EVERY_S, lambda: store.ship(orphans=True))

    async def run(self, caller: Caller, request: Request, *, wait: bool = False) -> Result:
        """With `wait` the run waits its turn. Otherwise it is refused when a quota, or every slot, is taken."""
        if wait:
            return await self._run(caller, request, wait)
        with self._shedder.admitting(caller.tenant or request.tenant, _LEAST_LINE * self.executor.window):
            return await self._run(caller, request, wait)

    async def _run(self, caller: Caller, request: Request, wait: bool) -> Result:
        async with self.passage(caller, request, wait=wait) as passage:
            wait_s = None if wait else self.settings.slot_wait_ms / 1000
            return passage.record(await self.executor.run(passage.request, wait_s=wait_s, stopwatch=passage.stopwatch))

    def runner(self, caller: Caller) -> "GatedRunner":
        return GatedRunner(self, caller)

    def passage(self, caller: Caller, request: Request, *, wait: bool = False, rate: bool = True) -> "Passage":
        """For a run that is made some other way, such as a stream or a call in a session:

        async with gate.passage(caller, request) as passage:
            return passage.record(await session.call(passage.request))
        """
        return Passage(self, caller, self.constrain(caller, request), wait, rate)

    def constrain(self, caller: Caller, request: Request) -> Request:
        """The request as it will run: under the key's tenant, and that tenant's ceilings and policy."""
        if caller.tenant and caller.tenant != request.tenant_id:
            request = replace(request, tenant_id=caller.tenant)
        if request.partner:
            partner = self.constrain(caller, replace(request.partner, tenant_id=request.tenant_id))
            request = replace(request, partner=partner)
        return self.quotas.constrain(request)

    def tell_later(self, record: Record, result: Result) -> None:
        """Count and log a run. Several at once cost much less than each alone, whose code the CPU has to fetch anew."""
        if not self._untold:
            asyncio.get_running_loop().call_later(_TELL_AFTER_S, self._tell)
        self._untold.append((record, result.compile, result.reason))

    async def aclose(self) -> None:
        self._tell()
        await self.quotas.close()
        await asyncio.to_thread(self.doorman.close)
        await asyncio.to_thread(self._shipper.stop, _LAST_SHIPMENT_S)

    def _tell(self) -> None:
        untold, self._untold = self._untold, []
        for record, compilation, reason in untold:
            self.metrics.count(record, compilation)
            if self.settings.log_runs:
                logs.run_ended(record, reason)


class Passage:
    """One run's way through the gate. Run `request`, and answer only with what `record` returns."""

    def __init__(self, gate: Gate, caller: Caller, request: Request, wait: bool, rate: bool) -> None:
        self.request = request
        self._gate = gate
        self._caller = caller
        self._wait = wait
        self._rate = rate
        self._release: Release | None = None
        self._cpu_s: float | None = None
        self._notes: list[Record] = []  # what is said of the run, and of its partner, if it is lost
        self._pages: list[int] = []

    async def __aenter__(self) -> "Passage":
        gate = self._gate
        gate.store.spool.check()
        gate.doorman.check_not_revoked(self._caller)
        self._notes = [self._note(each) for each in (self.request, self.request.partner) if each]
        self._release = await gate.quotas.take(self.request.tenant, wait=self._wait, rate=self._rate)
        try:
            gate.doorman.check_not_revoked(self._caller)  # the wait for a quota can be long
        except StockadeError:
            self._give_back()
            raise
        self._pages = [gate.store.under_way.note(note) for note in self._notes]
        LOSS_LISTENER.set(self._record_loss)
        self._began = time.monotonic()
        # Given to the executor, it keeps a wait for a slot off the bill of a run that is cancelled.
        self.stopwatch = Stopwatch() if self._gate.quotas.of(self.request.tenant).cpu_seconds_per_day else None
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            if self._cpu_s is None and not isinstance(error, StockadeError):  # which says that nothing ran
                self._record_unfinished(error)
        finally:
            LOSS_LISTENER.set(None)
            self._strike_out()
            self._give_back()

    def record(self, result: Result, status: str | None = None) -> Result:
        """Raises `Unavailable` if the spool cannot be written: a run that is not on record is not answered."""
        self._append(self._notes[0], self.request, result, status)
        if self.request.partner:
            lost = replace(result, id=new_id(), task_id=self.request.partner.task_id)
            self._append(self._notes[1], self.request.partner, result.partner or lost, status)
        self._strike_out()
        return result

    def _note(self, request: Request) -> Record:
        return Record.of_lost(request, self._gate.quotas.forecast.name_of(request.language), self._caller.key_hash)

    def _give_back(self) -> None:
        if self._release:
            self._release(self._cpu_s or 0)

    def _strike_out(self) -> None:
        while self._pages:
            self._gate.store.under_way.strike_out(self._pages.pop())

    def _record_loss(self) -> None:
        for note in self._notes:
            with contextlib.suppress(StockadeError):  # the record waits in memory
                self._gate.store.spool.append(replace(note, id=new_id()))

    def _append(self, note: Record, request: Request, result: Result, status: str | None) -> None:
        gate, settings = self._gate, self._gate.settings
        compiling_ms = result.compile.cpu_time_ms if result.compile and not result.compile.cached else 0
        self._cpu_s = (self._cpu_s or 0) + (result.cpu_time_user_ms + result.cpu_time_system_ms + compiling_ms) / 1000
        record = Record(
            id=result.id,
            created_at=result.created_at,
            tenant_id=result.tenant_id,
            task_id=result.task_id,
            key_hash=note.key_hash,
            language=result.language if result.limits else note.language,
            backend=result.backend,
            code_sha256=note.code_sha256,
            limits=result.limits,
            status=status or result.status.value,
            exit_code=result.exit_code,
            signal=result.signal,
            wall_time_ms=result.wall_time_ms,
            cpu_time_user_ms=result.cpu_time_user_ms,
            cpu_time_system_ms=result.cpu_time_system_ms,
            peak_memory_bytes=result.peak_memory_bytes,
            stdout_truncated=result.stdout_truncated,
            stderr_truncated=result.stderr_truncated,
            security_events=result.security_events,
            code=as_bytes(request.code) if settings.audit_code else None,
            stdout=result.stdout_bytes if settings.audit_output else None,
            stderr=result.stderr_bytes if settings.audit_output else None,
        )
        # Only the record has to come before the answer.
        gate.tell_later(record, result)
        gate.store.spool.append(record)

    def _record_unfinished(self, error: BaseException | None) -> None:
        """Its use of the CPU is not known, so the quota is charged the most that it could have been."""
        elapsed_s = time.monotonic() - self._began
        with contextlib.suppress(StockadeError):  # a request that could not have run, or a record that has to wait
            jails = [
                self._gate.quotas.forecast.of(each).limits for each in (self.request, self.request.partner) if each
            ]
            ran_s = self.stopwatch.read() if self.stopwatch else elapsed_s
            self._cpu_s = sum(min(ran_s * limits.cpu_cores, limits.cpu_time_ms / 1000) for limits in jails)
            failed = isinstance(error, Exception)
            result = internal_error(self.request, type(error).__name__)
            result = replace(
                result,
                reason=result.reason if failed else None,
                wall_time_ms=round(elapsed_s * 1000),
            )
            self.record(result, None if failed else CANCELLED)


class GatedRunner:
    """The calls of `AsyncSandbox` for one caller, for a request that makes many runs. Each waits its turn."""

    def __init__(self, gate: Gate, caller: Caller) -> None:
        self._gate = gate
        self._caller = caller

    async def run(self, code: Content | Request, language: str | None = None, **options: Any) -> Result:
        return await self._gate.run(self._caller, to_request(code, language, **options), wait=True)

    async def map(self, requests: Iterable[RequestLike], **options: Any) -> list[Result]:
        return await in_order(self.run, requests, options, self._gate.executor.window)

    async def languages(self) -> list[LanguageInfo]:
        return await self._gate.executor.languages()
