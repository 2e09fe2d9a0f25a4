"""Opens sessions, and admits their calls. Between calls a session holds no slot, and only the memory that it uses."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict, replace

from stockade.backends.protocol import Backend, JailFailed, SessionJail
from stockade.engine.admission import Admission, Slot
from stockade.engine.builder import NOTHING_TO_BUILD
from stockade.engine.ledger import Load
from stockade.engine.payload import Payload
from stockade.engine.planner import Planner
from stockade.engine.session_memory import SessionMemory
from stockade.engine.session_state import SessionState
from stockade.languages.manifest import Manifest
from stockade.languages.source import source_text
from stockade.languages.toolchain import OURS
from stockade.model.errors import InvalidRequest, NotFound, Unavailable
from stockade.model.limits import MIB, AppliedLimits, Limits
from stockade.model.request import Request, as_bytes
from stockade.model.result import Status, new_id
from stockade.model.session import (
    CallResult,
    Close,
    Download,
    Execute,
    Interrupt,
    Operation,
    SessionInfo,
    Upload,
)

_START_MS = 30_000


class Sessions:
    def __init__(
        self, planner: Planner, backend: Backend, admission: Admission, memory: SessionMemory, name: str
    ) -> None:
        """`name` is the backend's."""
        self.planner = planner
        self.memory = memory
        self.backend_name = name
        self.all: set[OpenSession] = set()
        self._backend = backend
        self._admission = admission

    async def open(self, request: Request, wait_s: float | None) -> "OpenSession":
        planner, manifest = self.planner, self.planner.catalog.find(request.language)
        if not manifest.session:
            able = ", ".join(name for name, other in planner.catalog.manifests.items() if other.session)
            raise InvalidRequest(
                f"{manifest.name} has no sessions. These languages have: {able or 'none, on this backend'}"
            )
        if planner.is_strict(request):
            raise InvalidRequest("the strict policy allows no sessions, because it checks whole programs")
        recipe = planner.recipe(manifest, request)
        step = next(planner.steps(recipe, request, Payload(f"{OURS}/{manifest.session}", {}), NOTHING_TO_BUILD, None))
        spec = replace(planner.with_data(step.spec), channel=True, freezable=True, soft_network=True)
        files = {path: as_bytes(content) for path, content in (request.files or {}).items()}
        async with self.admit(request.tenant, step.limits, 0, wait_s) as slot:
            try:
                jail = await self._backend.jail(spec)
            except (JailFailed, OSError) as error:
                raise Unavailable(f"the session's jail could not be made: {error}") from None
            if not isinstance(jail, SessionJail):
                jail.close()
                raise InvalidRequest(f"the {self.backend_name} backend has no sessions (setting: backend)")
            state = SessionState(jail, step, recipe)
            try:
                limits = replace(step.limits, wall_time_ms=_START_MS, cpu_time_ms=_START_MS)
                outcome = await state.start(files, limits, slot)
                if (task := asyncio.current_task()) and task.cancelling():  # which the start has only interrupted
                    raise asyncio.CancelledError
                _check_start(outcome)
            except BaseException:
                state.close()
                raise
            return OpenSession(self, state, manifest, replace(request, files=None), step.limits)

    def close(self) -> None:
        for session in list(self.all):
            session.close()

    @contextlib.asynccontextmanager
    async def admit(
        self, tenant: str, limits: AppliedLimits, own_bytes: int, wait_s: float | None
    ) -> AsyncIterator[Slot]:
        async with self.memory.promise(tenant, own_bytes, limits.memory_bytes, wait_s) as more_bytes:
            load = Load(1, round(limits.cpu_cores * 1000), more_bytes)
            with await self._admission.admit(tenant, load, wait_s) as slot:
                yield slot


class OpenSession:
    def __init__(
        self, sessions: Sessions, state: SessionState, manifest: Manifest, request: Request, limits: AppliedLimits
    ) -> None:
        self.info = SessionInfo(
            id=new_id(), tenant_id=request.tenant, language=manifest.name, limits=limits, created_at=datetime.now(UTC)
        )
        self._sessions = sessions
        self._state = state
        self._manifest = manifest
        self._request = request
        self._turn = asyncio.Lock()
        self._closed = self._interrupted = False
        self._resting_bytes = 0
        sessions.all.add(self)
        self._rest()

    async def perform(self, operation: Operation) -> Any:
        if isinstance(operation, Close):
            self.close()
            async with self._turn:
                return None
        if isinstance(operation, Interrupt):
            self._interrupted = True  # in case the call is still waiting for its slot
            self._state.interrupt()
            return None
        async with self._turn:
            try:
                self._check_open()
                if isinstance(operation, Execute):
                    return await self._execute(operation)
                if isinstance(operation, Upload):
                    return await self._upload(operation.path, as_bytes(operation.content))
                if isinstance(operation, Download):
                    return await self._state.download(operation.path)
                return await self._state.listing()
            finally:
                self._rest()

    def close(self) -> None:
        self._closed = True
        if self._turn.locked():
            self._state.kill()
        else:
            self._rest()

    async def _execute(self, call: Execute) -> CallResult:
        sessions, info, limits = self._sessions, self.info, self._limits(call.limits)
        code = source_text(as_bytes(call.code), self._manifest)
        if b"\0" in code:
            raise InvalidRequest("the code has a NUL in it")
        self._interrupted = False
        async with sessions.admit(info.tenant_id, limits, self._resting_bytes, call.wait_s) as slot:
            self._check_open()
            outcome = await self._state.call(code, limits, slot, self._interrupted)
            self._rest()  # before the slot goes, or its memory would be promised to another
        task_id = call.task_id or self._request.task_id
        return CallResult(
            tenant_id=info.tenant_id, task_id=task_id, language=info.language, backend=sessions.backend_name, **outcome
        )

    async def _upload(self, path: str, content: bytes) -> None:
        self._sessions.memory.check_room(self.info.tenant_id, self._resting_bytes, self._resting_bytes + len(content))
        await self._state.upload(path, content)

    def _limits(self, asked: Limits | None) -> AppliedLimits:
        if not asked:
            return self.info.limits
        given = {name: value for name, value in asdict(asked).items() if value is not None}
        if fixed := sorted(given.keys() - {"wall_time_ms", "cpu_time_ms"}):
            raise InvalidRequest(f"{fixed[0]} is set when a session is opened. A call may set only its time limits")
        request = replace(self._request, limits=replace(self._request.limits or Limits(), **given))
        return self._sessions.planner.recipe(self._manifest, request).run.limits

    def _check_open(self) -> None:
        if self._closed or self._state.ended:
            raise NotFound("the session has ended")

    def _rest(self) -> None:
        """Bring the books up to date."""
        if self._closed:
            self._state.close()
        if self._state.ended:
            self._sessions.all.discard(self)
        old, new = self._resting_bytes, -(-self._state.memory_bytes // MIB) * MIB
        if new != old:
            self._resting_bytes = new
            self._sessions.memory.rest(self.info.tenant_id, new - old)


def _check_start(outcome: dict[str, Any]) -> None:
    if outcome["status"] is not Status.SUCCESS or outcome.get("session_ended"):
        kind = Unavailable if outcome["status"] is Status.INTERNAL_ERROR else InvalidRequest
        last_words = outcome["stderr_bytes"][-300:].decode(errors="replace")
        raise kind(f"the session could not start. {outcome['reason']} {last_words}".strip())
