"""All of a run that does not depend on its payload: the jails, the commands and the environment."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from stockade.backends.protocol import Forked, JailSpec, OnExec, StartedAhead
from stockade.engine.limits import meets
from stockade.languages.manifest import Manifest
from stockade.languages.placeholders import fill, fill_argv, fill_env, splice
from stockade.languages.toolchain import Installation
from stockade.model.limits import KIB, MIB, AppliedLimits

_BASE_ENV = {"HOME": "/tmp", "LANG": "C.UTF-8", "USER": "nobody"}
_HEAP_SHARE = 0.9  # of what the runtime itself leaves; the rest is the collector's bookkeeping
_LARGEST_STACK = 1024 * MIB  # the most that the JVM and V8 accept


class Stage(NamedTuple):
    """A language under one set of limits."""

    limits: AppliedLimits
    cold: JailSpec
    warm: JailSpec | None
    env: dict[str, str]
    words: dict[str, str]


class Recipe(NamedTuple):
    manifest: Manifest
    installation: Installation
    strict: bool
    run: Stage
    run_argv: list[str]
    build: Stage
    build_argv: list[str]


def make_recipe(
    manifest: Manifest,
    installation: Installation,
    limits: AppliedLimits,
    build_limits: AppliedLimits,
    strict_flags: list[str] | None,
    warm_allowed: bool,
) -> Recipe:
    """`strict_flags` is None under the default policy."""
    strict = strict_flags is not None

    def command(argv: list[str], stage: Stage) -> list[str]:
        return fill_argv(splice(argv, strict=strict_flags or []), stage.words)

    def warmed(stage: Stage, fork: str | None, ahead: list[str]) -> Stage:
        env = tuple((stage.env | (manifest.warm.env if manifest.warm else {})).items())
        if fork and manifest.warm:
            start: Forked | StartedAhead = Forked(
                python=fill(fork, stage.words), preload=tuple(manifest.warm.preload), env=env
            )
        else:
            start = StartedAhead(argv=tuple(splice(command(ahead, stage), source=[manifest.source])), env=env)
        return (
            stage._replace(warm=replace(stage.cold, warm=start, costly=not (manifest.warm and manifest.warm.at_start)))
            if warm_allowed and (fork or ahead)
            else stage
        )

    run = make_stage(
        manifest,
        installation,
        limits,
        manifest.strict.env if strict else {},
        on_exec=manifest.strict.on_exec if strict else "allow",
    )
    if manifest.run_is_driver:
        run = run._replace(cold=replace(run.cold, channel=True))
    if manifest.warm and meets(limits, manifest.warm.needs):
        run = warmed(run, manifest.warm.fork, manifest.warm.ahead)
        run = run._replace(warm=run.warm and replace(run.warm, get_ready=manifest.warm.get_ready))
    compiling = manifest.compile
    build = make_stage(manifest, installation, build_limits, compiling.env if compiling else {})
    build = warmed(build, manifest.warm.fork if manifest.warm else None, compiling.ahead if compiling else [])
    build_argv = command(compiling.command, build) if compiling else []
    return Recipe(
        manifest,
        installation,
        strict,
        run,
        command((strict and manifest.strict.run) or manifest.run, run),
        build,
        build_argv,
    )


def make_stage(
    manifest: Manifest,
    installation: Installation,
    limits: AppliedLimits,
    env: dict[str, str],
    on_exec: OnExec = "allow",
) -> Stage:
    heap_bytes = max(4 * MIB, int((limits.memory_bytes - manifest.runtime_bytes) * _HEAP_SHARE))
    words = installation.words | {
        "cpus": str(math.ceil(limits.cpu_cores)),
        "fuel": str(limits.fuel or 0),
        "heap_mb": str(heap_bytes // MIB),
        "young_mb": str(min(max(1, heap_bytes // 24 // MIB), 16)),
        "stack_kb": str(min(heap_bytes * 2 // 3, _LARGEST_STACK) // KIB),
    }
    words |= {f"{name}_prefix": path.rsplit("/", 2)[0] for name, path in installation.words.items()}
    cold = JailSpec(
        toolchain=installation.toolchain,
        memory_bytes=limits.memory_bytes,
        cpu_cores=limits.cpu_cores,
        pids=limits.pids,
        open_files=limits.open_files,
        disk_bytes=limits.disk_bytes,
        on_exec=on_exec,
    )
    return Stage(
        limits, cold, None, {"PATH": installation.path, **_BASE_ENV, **fill_env(manifest.env | env, words)}, words
    )
