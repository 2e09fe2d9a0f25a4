"""Finds the recipe for a request, and makes the step that runs its program: warm where it can be, else cold."""

import functools
import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from stockade.backends.protocol import Forked, Image, JailSpec
from stockade.engine import limits as limit_rules
from stockade.engine.build_cache import BUILD_FOLDER, Build
from stockade.engine.live import Live
from stockade.engine.recipe import Recipe, make_recipe
from stockade.engine.step import Step
from stockade.languages.catalog import Catalog
from stockade.languages.finder import version_order
from stockade.languages.manifest import Manifest
from stockade.languages.placeholders import splice
from stockade.languages.source import source_text
from stockade.languages.toolchain import Installation, locate
from stockade.model.errors import InvalidRequest, InvalidSettings
from stockade.model.limits import KIB, MIB, Limits, Preset
from stockade.model.request import Request, as_bytes
from stockade.settings import Settings

_NO_LIMITS = Limits()
_RECHECK_S = 1.0
_MOST_SCANNED_BYTES = 128 * KIB  # every other run waits while the scan goes on
_IMPORT = re.compile(rb"(?m)^(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]{1,200}))")


class Payload(NamedTuple):
    entry: str
    files: dict[str, bytes]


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
        stage, script, args = recipe.run, as_argument(payload.entry), request.args or []
        variables = [f"{name}={value}" for name, value in (request.env or {}).items()]
        argv = [*splice(recipe.run_argv, source=[script], built=build.words, env=variables), *args]
        warm_argv = [script, *args]
        if recipe.manifest.wasm:
            # The variables are the guest's. The process around it is ours, and must not see an LD_PRELOAD.
            request, warm_argv = replace(request, env=None), argv[1:]
        for spec in self._warm_specs(recipe, request, payload, repeatable=not live):
            if spec not in self.unsuitable:
                yield _step(spec, warm_argv, {}, recipe, request, payload, build, live)
        yield _step(stage.cold, argv, _env(recipe, request.env or {}), recipe, request, payload, build, live)

    def with_data(self, spec: JailSpec) -> JailSpec:
        """With the operator's data folders, read-only below /data."""
        shown = dict(spec.toolchain.paths)
        for name, folder in self._settings.session_data.items():
            if not os.path.isdir(folder):
                raise InvalidSettings(f"{folder} is not a folder (setting: session_data.{name})")
            shown[f"/data/{name}"] = os.path.realpath(folder)
        return replace(spec, toolchain=replace(spec.toolchain, paths=tuple(shown.items())))

    def _warm_specs(self, recipe: Recipe, request: Request, payload: Payload, repeatable: bool) -> Iterator[JailSpec]:
        spec, warm = recipe.run.warm, recipe.manifest.warm
        # A runtime reads its environment and some files as it starts, and a warm one has started.
        if not (spec and warm) or request.env or any(path in payload.files for path in warm.not_with_files):
            return
        if isinstance(spec.warm, Forked):
            # With more cores a numeric library starts threads as it loads, and a template cannot have any.
            may_be_heavy = repeatable and recipe.installation.has_packages and spec.cpu_cores <= 1
            if may_be_heavy and (heavy := _heavy(recipe.manifest, payload.files)):
                yield replace(spec, warm=replace(spec.warm, heavy=heavy), costly=True)
            yield spec
        elif payload.entry == recipe.manifest.source:
            yield spec

    def _recipe(self, name: str, preset: Preset, asked: Limits, strict: bool, version: str) -> Recipe:
        manifest, configured = self.catalog.manifests[name], self._settings.limits
        limits = limit_rules.resolve(
            asked, getattr(configured, preset), manifest.floors, configured.ceiling, self._host_cores
        )
        if not manifest.wasm:
            limits = limit_rules.without_fuel(limits, asked, name)
        # The compiler's limits are the operator's own, so the ceilings on requests do not bind them.
        build_limits = limit_rules.resolve(
            _NO_LIMITS, configured.compile, _NO_LIMITS, configured.compile, self._host_cores
        )
        flags = manifest.strict.flags
        for since in sorted(manifest.strict.flags_since, key=version_order):
            if version_order(version) >= version_order(since):
                flags = [*manifest.strict.flags, *manifest.strict.flags_since[since]]
        installation = self._installations[name]
        recipe = make_recipe(
            manifest,
            installation,
            limits,
            build_limits,
            flags if strict else None,
            self._settings.warm and installation.can_warm,
        )
        if preset != "interactive":
            return recipe
        run = recipe.run
        return recipe._replace(
            run=run._replace(cold=self.with_data(run.cold), warm=run.warm and self.with_data(run.warm))
        )


def _with_compile_args(recipe: Recipe, args: list[str]) -> Recipe:
    if not (recipe.manifest.compile and recipe.manifest.compile.takes_args):
        raise InvalidRequest(f"{recipe.manifest.name} takes no compile_args")
    if recipe.strict:
        raise InvalidRequest("the strict policy allows no compile_args, because they can change what it has checked")
    return recipe._replace(build_argv=[*recipe.build_argv, *args])


def _step(
    spec: JailSpec,
    argv: list[str],
    env: dict[str, str],
    recipe: Recipe,
    request: Request,
    payload: Payload,
    build: Build,
    live: Live | None,
) -> Step:
    if build.files:
        # What the compiler made does not come out of the program's disk. Rounded, so that jails can wait for it.
        spec = replace(spec, disk_bytes=spec.disk_bytes + (sum(map(len, build.files.values())) // MIB + 2) * MIB)
    if live and live.unbuffered and (more := recipe.manifest.unbuffered_env):
        if spec.warm:
            spec = replace(spec, warm=replace(spec.warm, env=(*spec.warm.env, *more.items())))
        else:
            env = more | env
    return Step(
        spec=spec,
        limits=recipe.run.limits,
        argv=argv,
        env=env,
        files=payload.files,
        programs=build.files,
        stdin=live.stdin() if live and request.stdin is None else as_bytes(request.stdin or b""),
        live=live,
        flush_signal=recipe.manifest.flush_signal,
        collect=[*recipe.manifest.figures, *(request.collect or ())],
        reports=bool(recipe.manifest.wasm),
    )


def _env(recipe: Recipe, asked: dict[str, str]) -> dict[str, str]:
    ours = recipe.run.env
    both = (name for name in recipe.manifest.search_paths if name in asked and name in ours)
    return ours | asked | {name: f"{asked[name]}:{ours[name]}" for name in both}


def payload_of(request: Request, manifest: Manifest) -> Payload:
    entry, given = request.entry or manifest.source, request.files or {}
    if entry in given:
        raise InvalidRequest(f"files may not have {entry!r}, because the code is saved under that name; see entry")
    files = {entry: source_text(as_bytes(request.code), manifest)}
    for path, content in given.items():
        is_source = manifest.unix_text and manifest.is_source(path)
        files[path] = source_text(as_bytes(content), manifest) if is_source else as_bytes(content)
    if manifest.compile and any(path.partition("/")[0] == BUILD_FOLDER for path in files):
        raise InvalidRequest(f"no file may be in {BUILD_FOLDER}, because the compiler's output goes there")
    return Payload(entry, files)


def as_argument(path: str) -> str:
    """So that no tool takes a file's name for an option."""
    return path if path[0].isalnum() or path[0] == "/" else f"./{path}"


def _heavy(manifest: Manifest, files: Mapping[str, bytes]) -> tuple[str, ...]:
    """The heavy modules that the program imports at its top level. Missing one only costs time."""
    sources = [text for path, text in files.items() if manifest.is_source(path)]
    found = [match for text in sources for match in _IMPORT.findall(text, 0, _MOST_SCANNED_BYTES // len(sources))]
    names = {name.decode() for match in found for name in re.findall(rb"\w+", b" ".join(match))}
    return tuple(
        module for module in (manifest.warm.heavy if manifest.warm else ()) if module.partition(".")[0] in names
    )
