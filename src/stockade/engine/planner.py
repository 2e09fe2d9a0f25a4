"""Finds the recipe for a request, and makes the step that runs its program: warm where it can be, else cold."""

import functools
import os
import re
import time
from collections.abc import Iterator

from msgspec.structs import replace

from stockade.backends.protocol import Forked, Image, JailSpec
from stockade.engine import limits as limit_rules
from stockade.engine.build_cache import Build
from stockade.engine.live import Live
from stockade.engine.payload import Payload, as_argument
from stockade.engine.recipe import Recipe, make_recipe
from stockade.engine.step import Step
from stockade.languages.catalog import Catalog
from stockade.languages.finder import version_order
from stockade.languages.imports import heavy_imports
from stockade.languages.manifest import Manifest
from stockade.languages.placeholders import splice
from stockade.languages.toolchain import Installation, locate
from stockade.model.errors import InvalidRequest, InvalidSettings
from stockade.model.limits import MIB, Limits, Preset
from stockade.model.request import Request, as_bytes
from stockade.settings import Settings

_NO_LIMITS = Limits()
_RECHECK_S = 1.0
_CALLS_MAIN = re.compile(rb"from ([\w.]{1,100}) import main; main\(\)\n")


class Planner:
    def __init__(self, settings: Settings, host_cores: float, image: Image | None = None) -> None:
        self.catalog = Catalog(settings.languages_dir, settings.backend)
        self.unsuitable: set[JailSpec] = set()
        self._settings = settings
        self._host_cores = host_cores
        self._image = image
        self._installations: dict[str, Installation] = {}
        self._checked: dict[str, float] = {}
        self._cached_recipe = functools.lru_cache(maxsize=256)(self._recipe)

    def is_strict(self, request: Request) -> bool:
        return "strict" in (request.policy, self._settings.policy)

    def recipe(self, manifest: Manifest, request: Request, version: str = "") -> Recipe:
        """A new toolchain or package is noticed within a second, with no restart."""
        name, now = manifest.name, time.monotonic()
        if now - self._checked.get(name, -_RECHECK_S) >= _RECHECK_S:
            if name not in self._installations or self._installations[name].outdated:
                self._installations[name] = locate(manifest, self.catalog.folders[name], self._settings, self._image)
                self._cached_recipe.cache_clear()
            self._checked[name] = now
        preset, asked = request.preset or "default", request.limits or _NO_LIMITS
        recipe = self._cached_recipe(name, preset, asked, self.is_strict(request), version)
        return _with_compile_args(recipe, request.compile_args) if request.compile_args else recipe

    def steps(
        self, recipe: Recipe, request: Request, payload: Payload, build: Build, live: Live | None
    ) -> Iterator[Step]:
        """The ways to run the program, the quickest first. The last is cold, and always works."""
        manifest, script, args = recipe.manifest, as_argument(payload.entry), request.args or []
        variables = [f"{name}={value}" for name, value in (request.env or {}).items()]
        argv = [*splice(recipe.run_argv, source=[script], built=build.words, env=variables), *args]
        # A driver hands the variables to its program, and must not itself see an LD_PRELOAD.
        env, warm_argv = ({}, argv[1:]) if manifest.run_is_driver else (request.env or {}, [script, *args])
        if payload.main:
            warm_argv = ["-m", payload.main, *args]
        unbuffering = manifest.unbuffered_env if live and live.unbuffered else {}

        def step(spec: JailSpec, argv: list[str], env: dict[str, str]) -> Step:
            skips_script = bool(payload.main and isinstance(spec.warm, Forked))
            return Step(
                spec=_fitted(spec, build, unbuffering),
                limits=recipe.run.limits,
                argv=argv,
                env=env,
                files=_without_entry(payload) if skips_script else payload.files,
                programs=build.files,
                stdin=live.stdin() if live and request.stdin is None else as_bytes(request.stdin or b""),
                live=live,
                is_main=bool(payload.main),
                flush_signal=manifest.flush_signal,
                collect=[*(() if skips_script else manifest.figures), *(request.collect or ())],
                reports=manifest.run_is_driver,
            )

        if not env:  # a runtime reads its environment as it starts, and a warm one has started
            for spec in _warm_specs(recipe, payload, args, repeatable=not live):
                if (warm := step(spec, warm_argv, {})).spec not in self.unsuitable:
                    yield warm
        yield step(recipe.run.cold, argv, unbuffering | _env(recipe, env))

    def with_data(self, spec: JailSpec) -> JailSpec:
        """With the operator's data folders, read-only below /data."""
        shown = dict(spec.toolchain.paths)
        for name, folder in self._settings.session_data.items():
            if not os.path.isdir(folder):
                raise InvalidSettings(f"{folder} is not a folder (setting: session_data.{name})")
            shown[f"/data/{name}"] = os.path.realpath(folder)
        return replace(spec, toolchain=replace(spec.toolchain, paths=tuple(shown.items())))

    def _recipe(self, name: str, preset: Preset, asked: Limits, strict: bool, version: str) -> Recipe:
        manifest, configured = self.catalog.manifests[name], self._settings.limits
        flags = manifest.strict.flags
        for since in sorted(manifest.strict.flags_since, key=version_order):
            if version_order(version) >= version_order(since):
                flags = [*manifest.strict.flags, *manifest.strict.flags_since[since]]
        installation = self._installations[name]
        recipe = make_recipe(
            manifest,
            installation,
            limit_rules.of_run(manifest, preset, asked, configured, self._host_cores),
            limit_rules.of_compiler(configured, self._host_cores),
            flags if strict else None,
            self._settings.warm and installation.can_warm,
        )
        if preset != "interactive":
            return recipe
        run = recipe.run
        return recipe._replace(
            run=run._replace(cold=self.with_data(run.cold), warm=run.warm and self.with_data(run.warm))
        )


def main_called(manifest: Manifest, request: Request) -> str | None:
    """The preloaded module whose `main` is all that this program calls."""
    found = _CALLS_MAIN.fullmatch(as_bytes(request.code))
    return found[1].decode() if found and manifest.warm and found[1].decode() in manifest.warm.mains else None


def _without_entry(payload: Payload) -> dict[str, bytes]:
    return {path: content for path, content in payload.files.items() if path != payload.entry}


def _with_compile_args(recipe: Recipe, args: list[str]) -> Recipe:
    if not (recipe.manifest.compile and recipe.manifest.compile.takes_args):
        raise InvalidRequest(f"{recipe.manifest.name} takes no compile_args")
    if recipe.strict:
        raise InvalidRequest("the strict policy allows no compile_args, because they can change what it has checked")
    return recipe._replace(build_argv=[*recipe.build_argv, *args])


def _warm_specs(recipe: Recipe, payload: Payload, args: list[str], repeatable: bool) -> Iterator[JailSpec]:
    spec, warm = recipe.run.warm, recipe.manifest.warm
    if not (spec and warm) or any(path in payload.files for path in warm.not_with_files):
        return
    if isinstance(spec.warm, Forked):
        # With more cores a numeric library starts threads as it loads, and a template cannot have any.
        may_be_heavy = repeatable and recipe.installation.has_packages and spec.cpu_cores <= 1
        if may_be_heavy and (heavy := heavy_imports(recipe.manifest, payload.files)):
            yield replace(spec, warm=replace(spec.warm, heavy=heavy), costly=True)
        yield spec
    elif payload.entry == recipe.manifest.source and (warm.takes_args or not args):
        yield spec


def _fitted(spec: JailSpec, build: Build, warm_env: dict[str, str]) -> JailSpec:
    if build.files:
        # What the compiler made does not come out of the program's disk. Rounded, so that jails can wait for it.
        spec = replace(spec, disk_bytes=spec.disk_bytes + (sum(map(len, build.files.values())) // MIB + 2) * MIB)
    if warm_env and spec.warm:
        spec = replace(spec, warm=replace(spec.warm, env=(*spec.warm.env, *warm_env.items())))
    return spec


def _env(recipe: Recipe, asked: dict[str, str]) -> dict[str, str]:
    ours = recipe.run.env
    both = (name for name in recipe.manifest.search_paths if name in asked and name in ours)
    return ours | asked | {name: f"{asked[name]}:{ours[name]}" for name in both}
