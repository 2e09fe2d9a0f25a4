"""Turns a request into the step that runs it: which jail, which command, warm or cold."""

import functools
import math
import re
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from stockade.backends.protocol import Forked, JailSpec, StartedAhead
from stockade.engine import limits as limit_rules
from stockade.engine.step import Step
from stockade.languages.catalog import Catalog
from stockade.languages.manifest import Manifest
from stockade.languages.source import source_text
from stockade.languages.toolchain import Installation, locate
from stockade.model.errors import InvalidRequest
from stockade.model.limits import MIB, AppliedLimits, Limits, Preset
from stockade.model.request import Request, as_bytes
from stockade.settings import Settings

_NO_LIMITS = Limits()
_BASE_ENV = {"HOME": "/tmp", "LANG": "C.UTF-8", "USER": "nobody"}
# The rest of the memory limit is for the runtime itself: its code, stacks and buffers.
_HEAP_SHARE = 0.75


class Recipe(NamedTuple):
    """All of a step that does not depend on the payload."""

    manifest: Manifest
    limits: AppliedLimits
    cold: JailSpec
    warm: JailSpec | None
    words: dict[str, str]
    argv: list[str]
    env: dict[str, str]


class Planner:
    def __init__(self, settings: Settings, host_cores: float) -> None:
        self.catalog = Catalog(settings.languages_dir)
        self._settings = settings
        self._host_cores = host_cores
        self._installations: dict[str, Installation] = {}
        self.recipe = functools.lru_cache(maxsize=256)(self._recipe)

    def plan(self, request: Request, live_stdin: AsyncIterator[bytes] | None) -> tuple[Manifest, Step]:
        recipe = self.recipe(request.language, request.preset or "default", request.limits or _NO_LIMITS)
        source, given, args = recipe.manifest.source, request.files or {}, request.args or []
        if source in given:
            raise InvalidRequest(f"files may not have {source!r}, because the code is saved under that name")
        files = {path: as_bytes(content) for path, content in given.items()}
        files[source] = source_text(as_bytes(request.code), recipe.manifest)
        stdin = live_stdin or as_bytes(request.stdin or b"")
        if recipe.warm and not _read_at_start(request, recipe.manifest):
            spec, argv, env = recipe.warm, [source, *args], {}
        else:
            spec, argv, env = recipe.cold, [*recipe.argv, *args], recipe.env | (request.env or {})
        return recipe.manifest, Step(spec=spec, limits=recipe.limits, argv=argv, env=env, files=files, stdin=stdin)

    def version_step(self, language: str) -> Step:
        recipe = self.recipe(language, "benchmark", _NO_LIMITS)
        argv = _fill(recipe.manifest.version, recipe.words)
        return Step(spec=recipe.cold, limits=recipe.limits, argv=argv, env=recipe.env)

    def _recipe(self, language: str, preset: Preset, asked: Limits) -> Recipe:
        manifest, configured = self.catalog.find(language), self._settings.limits
        limits = limit_rules.resolve(
            asked, getattr(configured, preset), manifest.floors, configured.ceiling, self._host_cores
        )
        installation = self._installation(manifest)
        words = installation.words | {
            "source": manifest.source,
            "cpus": str(math.ceil(limits.cpu_cores)),
            "heap_mb": str(int(limits.memory_bytes * _HEAP_SHARE) // MIB),
        }
        env = {
            "PATH": installation.path,
            **_BASE_ENV,
            **dict(zip(manifest.env, _fill(manifest.env.values(), words), strict=True)),
        }
        cold = JailSpec(
            toolchain=installation.toolchain,
            memory_bytes=limits.memory_bytes,
            cpu_cores=limits.cpu_cores,
            pids=limits.pids,
            open_files=limits.open_files,
            disk_bytes=limits.disk_bytes,
        )
        warm = self._warm_start(manifest, limits, words, env) if installation.can_warm else None
        warm_spec = replace(cold, warm=warm) if warm else None
        return Recipe(manifest, limits, cold, warm_spec, words, _fill(manifest.run, words), env)

    def _warm_start(
        self, manifest: Manifest, limits: AppliedLimits, words: dict[str, str], env: dict[str, str]
    ) -> Forked | StartedAhead | None:
        warm = manifest.warm
        if not (warm and self._settings.warm and limit_rules.meets(limits, warm.needs)):
            return None
        if warm.fork:
            return Forked(python=_fill([warm.fork], words)[0], preload=tuple(warm.preload), env=tuple(env.items()))
        return StartedAhead(argv=tuple(_fill(warm.ahead, words)), env=tuple(env.items()))

    def _installation(self, manifest: Manifest) -> Installation:
        """A missing tool is looked for again each time, so that installing it needs no restart."""
        if manifest.name not in self._installations:
            folder = self.catalog.folders[manifest.name]
            self._installations[manifest.name] = locate(manifest, folder, self._settings)
        return self._installations[manifest.name]


def _read_at_start(request: Request, manifest: Manifest) -> bool:
    """Whether the request has something that a runtime reads as it starts. A warm one has started."""
    files = manifest.warm.not_with_files if manifest.warm else []
    return bool(request.env) or any(path in (request.files or ()) for path in files)


def _fill(texts: Iterable[str], words: dict[str, str]) -> list[str]:
    """Other braces are left alone."""
    return [re.sub(r"\{(\w+)\}", lambda found: words.get(found[1], found[0]), text) for text in texts]
