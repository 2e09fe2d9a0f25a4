"""What comes before a run: the strict policy's check and the compiler, each in a jail of its own."""

import asyncio
import hashlib
import math
import re

import msgspec
from msgspec.structs import replace

from stockade.backends.protocol import Forked, StartedAhead
from stockade.engine.build_cache import BUILD_FOLDER, Build, BuildCache
from stockade.engine.classify import breach_reason, classify, classify_compiler
from stockade.engine.payload import Payload, as_argument
from stockade.engine.prepared import ensure_prepared
from stockade.engine.recipe import Recipe
from stockade.engine.step import Facts, RunStep, Step
from stockade.languages.manifest import Manifest
from stockade.languages.placeholders import fill_argv, splice
from stockade.model.limits import KIB, MIB
from stockade.model.result import Compilation, SecurityEvent, Status

NOTHING_TO_BUILD = Build()

MOST_PROGRAM_BYTES = 64 * MIB
_MOST_READ_IN_LOOP_BYTES = 256 * KIB  # every other run waits while the loop hashes
_WORDS = f"{BUILD_FOLDER}/argv"  # its lines stand for {built} in the manifest's run command
_MOST_WORDS_BYTES = 4 * KIB
_BREACH = 77  # the exit code of a check that has printed `rule: detail`


class Builder:
    def __init__(self, cache: BuildCache) -> None:
        self._cache = cache

    async def build(self, recipe: Recipe, tenant: str, payload: Payload, run: RunStep) -> Build:
        sources = _sources(recipe.manifest, payload)
        if _needs_prepared(recipe.manifest, sources):
            await ensure_prepared(recipe, self._cache, run)
        if not (recipe.build_argv or (recipe.strict and recipe.manifest.strict.check)):
            return NOTHING_TO_BUILD
        is_large = sum(map(len, sources.files.values())) > _MOST_READ_IN_LOOP_BYTES
        key = await asyncio.to_thread(_key, recipe, tenant, sources) if is_large else _key(recipe, tenant, sources)
        if build := self._cache.recall(key):
            return build
        async with self._cache.making(key):
            if build := self._cache.recall(key) or (await self._cache.load(key) if recipe.build_argv else None):
                self._cache.remember(key, build)
                return build
            build, repeatable = await _make(recipe, sources, run)
            if repeatable:
                kept = replace(build, report=build.report and replace(build.report, cached=True))
                self._cache.remember(key, kept)
                if recipe.build_argv:
                    await self._cache.store(key, kept)
            return build


def _sources(manifest: Manifest, payload: Payload) -> Payload:
    """Data files stay away from the compiler unless a source embeds one, so that one build serves all inputs."""
    compiling = manifest.compile
    also_read = tuple(compiling.also_reads) if compiling else ()
    files = {
        path: text
        for path, text in payload.files.items()
        if path == payload.entry or manifest.is_source(path) or path.lower().endswith(also_read)
    }
    sign = compiling.embeds if compiling and len(files) < len(payload.files) else None
    if sign and any(re.search(sign.encode(), text) for text in files.values()):
        files = payload.files
    if payload.main:  # the entry is ours, and only the files that it runs are for the strict policy to check
        files = files | {payload.entry: b""}
    return Payload(payload.entry, dict(sorted(files.items())))


def _needs_prepared(manifest: Manifest, sources: Payload) -> bool:
    if not (manifest.compile and manifest.compile.prepare):
        return False
    return any(manifest.compile.prepare_if.encode() in text for text in sources.files.values())


def _key(recipe: Recipe, tenant: str, sources: Payload) -> str:
    """Of the limits too, because a compiler that is short of disk, files or processes only reports an error."""
    how = recipe.installation.identity, recipe.strict, recipe.build_argv, recipe.build.limits
    sizes = {path: len(text) for path, text in sources.files.items()}
    digest = hashlib.sha256(msgspec.msgpack.encode([tenant, how, sources.entry, sizes]))
    for text in sources.files.values():
        digest.update(text)
    return digest.hexdigest()


async def _make(recipe: Recipe, sources: Payload, run: RunStep) -> tuple[Build, bool]:
    """The build, and whether the same input would always give it: one that met a limit might not."""
    manifest, limits = recipe.manifest, recipe.build.limits
    if recipe.strict and manifest.strict.check:
        facts = await run(_step(recipe, sources, fill_argv(manifest.strict.check, recipe.build.words), False))
        if facts.ending.exit_code == _BREACH:
            rule, _, detail = facts.stdout.decode(errors="replace").partition("\n")[0].partition(": ")
            event = SecurityEvent("policy", rule, detail[:200])
            return Build(status=Status.SECURITY_VIOLATION, reason=breach_reason(event), security_events=[event]), True
        if classify(facts, limits, None)[0] is not Status.SUCCESS:
            return _build_of(facts, recipe), False  # what could not be checked does not run
    if not recipe.build_argv:
        return NOTHING_TO_BUILD, True
    build = _build_of(facts := await run(_step(recipe, sources, recipe.build_argv, True)), recipe)
    assert build.report
    return build, build.report.status in (Status.SUCCESS, Status.COMPILE_ERROR) and not facts.ending.signal


def _step(recipe: Recipe, sources: Payload, argv: list[str], compiles: bool) -> Step:
    stage, entry = recipe.build, sources.entry
    others = [path for path in sources.files if path != entry and recipe.manifest.is_source(path)]
    paths = [as_argument(path) for path in (entry, *others)]
    spec, argv, env = stage.cold, splice(argv, source=paths[:1], sources=paths), stage.env
    warm = stage.warm.warm if stage.warm else None
    if stage.warm and compiles and isinstance(warm, StartedAhead):
        spec, argv, env = stage.warm, paths, {}
    elif stage.warm and isinstance(warm, Forked) and argv[0] == warm.python and argv[1].startswith("/"):
        spec, argv, env = stage.warm, argv[1:], {}
    return Step(
        spec=spec,
        limits=stage.limits,
        argv=argv,
        env=env,
        files=sources.files | {_WORDS: b""},
        collect=[f"{BUILD_FOLDER}/**"] if compiles else [],
        most_files=10_000,
        most_bytes=MOST_PROGRAM_BYTES,
    )


def _build_of(facts: Facts, recipe: Recipe) -> Build:
    own_status, status, reason = classify_compiler(facts, recipe.build.limits, MOST_PROGRAM_BYTES)
    usage, files = facts.ending.usage, dict(facts.collected.files) if status is Status.SUCCESS else {}
    report = Compilation(
        status=own_status,
        exit_code=facts.ending.exit_code,
        stdout=facts.stdout.decode(errors="replace"),
        stderr=facts.stderr.decode(errors="replace"),
        wall_time_ms=math.ceil(facts.wall_s * 1000),
        cpu_time_ms=round((usage.cpu_user_ns + usage.cpu_system_ns) / 1e6),
        peak_memory_bytes=usage.peak_memory_bytes,
    )
    said = files.pop(_WORDS, b"")
    if len(said) > _MOST_WORDS_BYTES or b"\0" in said:
        return Build(status=Status.COMPILE_ERROR, reason="The compiler named no program that can run.", report=report)
    words = said.decode(errors="replace").splitlines()
    events = facts.ending.security_events
    return Build(status=status, reason=reason, security_events=events, report=report, files=files, words=words)
