"""One run, from its request to its result."""

import asyncio
import contextlib
import logging
import math
import re
from collections.abc import AsyncIterator, Callable

from stockade.backends.protocol import Backend, JailFailed
from stockade.engine.admission import Admission
from stockade.engine.classify import classify, signal_name
from stockade.engine.ledger import Load
from stockade.engine.planner import Planner
from stockade.engine.step import Facts, Step, run_step
from stockade.host.capacity import Capacity
from stockade.languages.manifest import Manifest
from stockade.model.errors import HostError, InvalidRequest
from stockade.model.language import LanguageInfo
from stockade.model.request import DEFAULT_TENANT, Request
from stockade.model.result import Result, internal_error
from stockade.settings import Settings

_log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self, settings: Settings, open_backend: Callable[[], Backend], capacity: Capacity, runtime_dir: str
    ) -> None:
        self._planner = Planner(settings, capacity.cpu_cores)
        self._backend = open_backend()
        self._admission = Admission(capacity, runtime_dir)
        self._versions: dict[str, str] = {}
        self._warm = False

    async def run(
        self, request: Request, wait_s: float | None = None, live_stdin: AsyncIterator[bytes] | None = None
    ) -> Result:
        """Cancelling this stops the run."""
        manifest, step = self._planner.plan(request, live_stdin)
        try:
            facts = await self._admit_and_run(request.tenant, step, wait_s)
        except (JailFailed, OSError) as error:
            _log.warning("a jail failed: %s", error)
            return internal_error(request, str(error))
        status, reason = classify(facts, step.limits, manifest.heap_exhausted)
        ending = facts.ending
        return Result(
            tenant_id=request.tenant,
            task_id=request.task_id,
            language=manifest.name,
            status=status,
            reason=reason,
            exit_code=ending.exit_code,
            signal=signal_name(ending.signal) if ending.signal else None,
            stdout_bytes=facts.stdout,
            stderr_bytes=facts.stderr,
            stdout_truncated=facts.stdout_truncated,
            stderr_truncated=facts.stderr_truncated,
            wall_time_ms=math.ceil(facts.wall_s * 1000),
            cpu_time_user_ms=round(ending.usage.cpu_user_ns / 1e6),
            cpu_time_system_ms=round(ending.usage.cpu_system_ns / 1e6),
            peak_memory_bytes=ending.usage.peak_memory_bytes,
            security_events=ending.security_events,
            limits=step.limits,
            warm=step.spec.warm is not None,
        )

    async def warm_up(self) -> None:
        """Prove that a jail can be built, and leave some waiting for the languages that are cheap to keep warm."""
        if self._warm:
            return
        for manifest in self._planner.catalog.manifests.values():
            if manifest.warm and manifest.warm.at_start:
                with contextlib.suppress(InvalidRequest):  # not installed
                    await asyncio.gather(*(self.run(Request(manifest.self_test.code, manifest.name)) for _ in range(2)))
        self._warm = True

    async def languages(self) -> list[LanguageInfo]:
        return [await self._describe(manifest) for manifest in self._planner.catalog.manifests.values()]

    async def close(self) -> None:
        await self._backend.close()
        self._admission.close()

    async def _admit_and_run(self, tenant: str, step: Step, wait_s: float | None) -> Facts:
        load = Load(1, round(step.limits.cpu_cores * 1000), step.limits.memory_bytes)
        with await self._admission.admit(tenant, load, wait_s) as slot:
            return await run_step(self._backend, step, slot)

    async def _describe(self, manifest: Manifest) -> LanguageInfo:
        try:
            version, problem = await self._version(manifest.name), None
        except (InvalidRequest, HostError, JailFailed) as error:
            version, problem = None, str(error)
        return LanguageInfo(
            name=manifest.name,
            aliases=manifest.aliases,
            extensions=manifest.extensions,
            available=problem is None,
            version=version,
            problem=problem,
        )

    async def _version(self, language: str) -> str:
        """Asked in a jail, so that it also shows that the tool starts there."""
        if language not in self._versions:
            facts = await self._admit_and_run(DEFAULT_TENANT, self._planner.version_step(language), None)
            text = (facts.stdout + facts.stderr).decode(errors="replace")
            found = re.search(r"\d+(\.\d+)+", text)
            if facts.ending.exit_code != 0 or not found:
                raise JailFailed(f"{language} does not start in a jail: {facts.ending.failure or text.strip()[:200]}")
            self._versions[language] = found[0]
        return self._versions[language]
