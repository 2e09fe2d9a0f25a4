"""One run, from its request to its result."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from stockade.backends.protocol import Backend, Image, JailFailed, Unsuitable
from stockade.engine.admission import Admission
from stockade.engine.build_cache import Build, BuildCache
from stockade.engine.builder import NOTHING_TO_BUILD, Builder
from stockade.engine.live import Live
from stockade.engine.outcome import outcome_of
from stockade.engine.payload import Payload, payload_of
from stockade.engine.planner import Planner, main_called
from stockade.engine.recipe import Recipe
from stockade.engine.session_memory import SessionMemory
from stockade.engine.sessions import Sessions
from stockade.engine.step import Facts, Step
from stockade.engine.turn import Turn
from stockade.host.capacity import Capacity
from stockade.languages.manifest import Manifest
from stockade.languages.placeholders import fill_argv
from stockade.model.errors import HostError, InvalidRequest, InvalidSettings
from stockade.model.language import LanguageInfo
from stockade.model.request import DEFAULT_TENANT, Request
from stockade.model.result import Result, Status, internal_error
from stockade.settings import Settings

_log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self,
        settings: Settings,
        open_backend: Callable[[], Backend],
        capacity: Capacity,
        runtime_dir: str | None,
        image: Image | None = None,
    ) -> None:
        self._settings = settings
        self._planner = Planner(settings, capacity.cpu_cores, image)
        self._builder = Builder(BuildCache(f"{settings.data_folder}/cache/compiled", settings.compile_cache_bytes))
        self._backend = open_backend()
        self._admission = Admission(capacity, runtime_dir)
        self.tally = self._admission.tally
        memory = SessionMemory(settings, self._admission, capacity.memory_bytes)
        self.sessions = Sessions(self._planner, self._backend, self._admission, memory, settings.backend)
        self._versions: dict[str, str] = {}
        self._warm = False

    async def run(self, request: Request, wait_s: float | None = None, live: Live | None = None) -> Result:
        """Cancelling this stops the run."""
        manifest = self._planner.catalog.find(request.language)
        turn = Turn(self._admission, self._backend, request.tenant, wait_s)
        try:
            if request.partner:
                if live:
                    raise InvalidRequest("a program with a partner reads from it, and can be neither fed nor streamed")
                return await self._run_pair(request, replace(request.partner, tenant_id=request.tenant_id), turn)
            recipe, payload, build = await self._get_ready(manifest, request, turn)
            if build.status is not Status.SUCCESS or request.compile_only:
                return self._not_run(request, recipe, build)
            if live:
                live.compile = build.report
            step, facts = await self._first_that_works(self._planner.steps(recipe, request, payload, build, live), turn)
            return self._result(request, recipe, build, **outcome_of(facts, step, recipe))
        except (JailFailed, OSError) as error:
            _log.warning("a jail failed: %s", error)
            return internal_error(request, str(error))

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
        return await asyncio.gather(*map(self._describe, self._planner.catalog.manifests.values()))

    async def close(self) -> None:
        self.sessions.close()
        await self._backend.close()
        self._admission.close()

    async def _get_ready(
        self, manifest: Manifest, request: Request, turn: Turn, main: str | None = None
    ) -> tuple[Recipe, Payload, Build]:
        strict = self._planner.is_strict(request)
        version = await self._version(manifest) if strict and manifest.strict.flags_since else ""
        recipe, payload = self._planner.recipe(manifest, request, version), payload_of(request, manifest, main)
        if manifest.compile or (strict and manifest.strict.check):
            return recipe, payload, await self._builder.build(recipe, request.tenant, payload, turn.run)
        return recipe, payload, NOTHING_TO_BUILD

    async def _first_that_works(self, steps: Iterator[Step], turn: Turn) -> tuple[Step, Facts]:
        for step in steps:
            try:
                facts = await turn.run(step)
            except Unsuitable as why:
                _log.info("%s", why)
                self._planner.unsuitable.add(step.spec)
                continue
            if not _deserves_a_plainer_jail(step, facts):
                return step, facts
        raise JailFailed("there is no way to start the program")

    async def _run_pair(self, request: Request, partner: Request, turn: Turn) -> Result:
        """Neither runs unless both have compiled."""
        both = [(self._planner.catalog.find(each.language), each) for each in (request, partner)]
        mains = [main_called(manifest, each) for manifest, each in both]
        parts = [
            (each, *await self._get_ready(manifest, each, turn, main if all(mains) else None))
            for (manifest, each), main in zip(both, mains, strict=True)
        ]
        if request.compile_only or any(build.status is not Status.SUCCESS for *_, build in parts):
            own, other = (self._not_run(each, recipe, build) for each, recipe, _, build in parts)
            if own.ok and not other.ok:
                own = replace(own, status=other.status, reason=f"Its partner could not start. {other.reason}")
            return replace(own, partner=other)
        ways = [self._planner.steps(recipe, each, payload, build, None) for each, recipe, payload, build in parts]
        own, other = (
            self._result(each, recipe, build, **outcome_of(facts, step, recipe))
            for (each, recipe, _, build), (step, facts) in zip(
                parts, await self._pair_that_works(ways, turn), strict=True
            )
        )
        return replace(own, partner=other)

    async def _pair_that_works(self, ways: list[Iterator[Step]], turn: Turn) -> list[tuple[Step, Facts]]:
        steps = [next(way) for way in ways]
        while True:
            done = []
            for index, outcome in enumerate(await turn.run_pair(steps)):
                if isinstance(outcome, Unsuitable) and steps[index].spec.warm:
                    self._planner.unsuitable.add(steps[index].spec)
                    steps[index] = next(ways[index])
                elif isinstance(outcome, Exception):
                    raise outcome
                elif isinstance(outcome, Facts) and _deserves_a_plainer_jail(steps[index], outcome):
                    steps[index] = next(ways[index])
                elif isinstance(outcome, Facts):
                    done.append((steps[index], outcome))
            if len(done) == len(steps):
                return done

    def _not_run(self, request: Request, recipe: Recipe, build: Build) -> Result:
        events = build.security_events
        return self._result(request, recipe, build, status=build.status, reason=build.reason, security_events=events)

    def _result(self, request: Request, recipe: Recipe, build: Build, **outcome: Any) -> Result:
        return Result(
            tenant_id=request.tenant,
            task_id=request.task_id,
            language=recipe.manifest.name,
            compile=build.report,
            limits=recipe.run.limits,
            backend=self._backend.name,
            **outcome,
        )

    async def _describe(self, manifest: Manifest) -> LanguageInfo:
        try:
            version, problem = await self._version(manifest), None
        except (InvalidRequest, InvalidSettings, HostError, JailFailed) as error:
            version, problem = None, str(error)
        return LanguageInfo(
            name=manifest.name,
            aliases=manifest.aliases,
            extensions=manifest.extensions,
            available=problem is None,
            version=version,
            problem=problem,
        )

    async def _version(self, manifest: Manifest) -> str:
        """Asked in a jail, so that it also shows that the tool starts there."""
        recipe = self._planner.recipe(manifest, Request(""))
        stage, identity = recipe.build, recipe.installation.identity
        if identity not in self._versions:
            spec = replace(stage.cold, once=True)
            step = Step(spec=spec, limits=stage.limits, argv=fill_argv(manifest.version, stage.words), env=stage.env)
            facts = await Turn(self._admission, self._backend, DEFAULT_TENANT, None).run(step)
            text = (facts.stdout + facts.stderr).decode(errors="replace")
            found = re.search(r"\d+(\.\d+)+", text) or re.search(r"\d+", text)
            if facts.ending.exit_code != 0 or not found:
                cause = facts.ending.failure or text.strip()[:200]
                raise JailFailed(f"{manifest.name} does not start in a jail: {cause}")
            self._versions[identity] = found[0]
        return self._versions[identity]


def _deserves_a_plainer_jail(step: Step, facts: Facts) -> bool:
    """A page of a preloaded package counts twice once the program has written to it, so such a jail may run out of
    memory where a plainer one would not. A run has no effects, and can be repeated.
    """
    return facts.ending.usage.out_of_memory and bool(getattr(step.spec.warm, "heavy", None))
