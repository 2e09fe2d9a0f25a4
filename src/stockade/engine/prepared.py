"""Builds a language's shared warm state, such as a precompiled header, once for each toolchain.

Its input is the manifest and nothing of any request, and jails see it read-only.
"""

import asyncio
import os
import shutil
import tempfile
import time

from msgspec.structs import replace

from stockade.backends.protocol import JailFailed
from stockade.engine.build_cache import BUILD_FOLDER, BuildCache
from stockade.engine.recipe import Recipe, make_stage
from stockade.engine.step import RunStep, Step
from stockade.languages.placeholders import fill_argv
from stockade.model.limits import GIB

_UNUSED_FOR_S = 30 * 86_400


async def ensure_prepared(recipe: Recipe, cache: BuildCache, run: RunStep) -> None:
    folder, manifest = recipe.installation.prepared_folder, recipe.manifest
    assert folder and manifest.compile
    if _touch(f"{folder}/.ready"):
        return
    limits = replace(
        recipe.build.limits, wall_time_ms=300_000, cpu_time_ms=300_000, memory_bytes=2 * GIB, disk_bytes=1 * GIB
    )
    stage = make_stage(manifest, recipe.installation, limits, manifest.compile.env)
    async with cache.making(folder):
        if _touch(f"{folder}/.ready"):
            return
        # Each command sees what those before it have made, at its final path.
        for command in manifest.compile.prepare:
            facts = await run(
                Step(
                    spec=replace(stage.cold, once=True),
                    limits=limits,
                    argv=fill_argv(command, stage.words),
                    env=stage.env,
                    files={f"{BUILD_FOLDER}/.keep": b""},
                    collect=[f"{BUILD_FOLDER}/**"],
                    most_files=100_000,
                )
            )
            if facts.ending.exit_code != 0 or not facts.collected.complete:
                cause = facts.ending.failure or facts.stderr.decode(errors="replace").strip()[-300:] or "it hit a limit"
                raise JailFailed(f"{manifest.name} could not be prepared: {cause}")
            await asyncio.to_thread(_publish, folder, facts.collected.files)
        await asyncio.to_thread(_finish, folder)


def _touch(path: str) -> bool:
    try:
        os.utime(path)
    except FileNotFoundError:
        return False
    return True


def _publish(folder: str, files: dict[str, bytes]) -> None:
    for path, content in files.items():
        target = folder + path.removeprefix(BUILD_FOLDER)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(content)
            file.flush()
            os.chmod(file.name, 0o644)
            os.fsync(file.fileno())
        os.replace(file.name, target)


def _finish(folder: str) -> None:
    """Mark it ready, and drop what toolchains that are long gone have left."""
    os.close(os.open(f"{folder}/.ready", os.O_CREAT, 0o644))
    for other in os.scandir(os.path.dirname(folder)):
        if time.time() - max(entry.stat().st_mtime for entry in (other, *os.scandir(other))) > _UNUSED_FOR_S:
            shutil.rmtree(other, ignore_errors=True)
