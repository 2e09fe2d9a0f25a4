"""The Docker backend: a pool of containers that are started ahead, each for one run."""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from aiodocker import DockerError
from aiodocker.containers import DockerContainer
from msgspec.structs import replace

from stockade.backends.docker import container
from stockade.backends.docker.daemon import PATIENCE_S, Daemon, connect, explained
from stockade.backends.docker.jail import DockerJail
from stockade.backends.docker.layers import Layers
from stockade.backends.docker.sweep import sweep
from stockade.backends.pool import Pool
from stockade.backends.protocol import Jail, JailFailed, JailSpec, Toolchain, Unsuitable

_TIDY_EVERY_S = 5
_SWEEP_EVERY_S = 60


class DockerBackend:
    name = "docker"

    def __init__(self, daemon: Daemon, bytecode: Mapping[str, bytes], waiting_jails: int) -> None:
        """`bytecode` is the agent's, as the image's Python compiles it."""
        self._daemon = daemon
        self._docker = connect()
        self._layers = Layers(self._docker, daemon.image_id, bytecode)
        self._jails: set[DockerJail] = set()
        self._creating: set[asyncio.Task[DockerJail]] = set()
        self._pool = Pool(self._make, waiting_jails)
        self._chores = [asyncio.create_task(self._tidy()), asyncio.create_task(self._sweep())]

    async def jail(self, spec: JailSpec) -> Jail:
        if getattr(spec.warm, "heavy", None):
            raise Unsuitable("containers share no memory, so none preloads heavy packages")
        toolchain = spec.toolchain
        if data := [folder for path, folder in toolchain.paths if path.startswith("/data/")]:
            toolchain = replace(toolchain, stamp=toolchain.stamp + await asyncio.to_thread(_fingerprint, data))
        spec = replace(spec, toolchain=_as_it_is_now(toolchain))
        return await (self._make(spec, True) if spec.once else self._pool.take(spec))

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await self._pool.close()
        await asyncio.gather(*self._chores, *self._creating, return_exceptions=True)
        for jail in self._jails:
            jail.close()
        await asyncio.gather(*(jail.gone for jail in self._jails))
        await self._docker.close()

    async def _make(self, spec: JailSpec, awaited: bool) -> DockerJail:
        # A creation that is cut short could leave a container whose ID nobody has.
        creating = asyncio.create_task(self._create(spec, awaited))
        self._creating.add(creating)
        creating.add_done_callback(self._creating.discard)
        try:
            with explained():
                jail = await asyncio.shield(creating)
                try:
                    await asyncio.wait_for(jail.ready, PATIENCE_S)
                except TimeoutError:
                    raise JailFailed(f"no container was ready after {PATIENCE_S} s") from None
                return jail
        except BaseException:
            creating.add_done_callback(_discard)
            raise

    async def _create(self, spec: JailSpec, awaited: bool) -> DockerJail:
        try:
            created = await self._create_container(spec)
        except DockerError as error:
            if error.status != 404:
                raise
            self._layers.forget(spec.toolchain)  # someone has pruned it
            created = await self._create_container(spec)
        jail = DockerJail(created, container.plan(spec, self._daemon, awaited), spec.cpu_cores)
        self._jails.add(jail)
        jail.gone.add_done_callback(lambda _: self._jails.discard(jail))
        return jail

    async def _create_container(self, spec: JailSpec) -> DockerContainer:
        image = await self._layers.image_for(spec.toolchain)
        return await self._docker.containers.create(container.configuration(spec, self._daemon, image))

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_EVERY_S)
            self._pool.tidy(lambda jail: False)
            for jail in self._jails:
                jail.renew_lease()

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_EVERY_S)
            await sweep(self._docker)


def _discard(creating: asyncio.Task[DockerJail]) -> None:
    if not creating.cancelled() and not creating.exception():
        creating.result().close()


def _fingerprint(folders: list[str]) -> str:
    """A container gets a copy of the operator's data, which must not be an old one."""
    digest = hashlib.sha256()
    for path in sorted(path for folder in folders for path in Path(folder).rglob("*")):
        with contextlib.suppress(FileNotFoundError):
            digest.update(b"%b %d\0" % (bytes(path), path.lstat().st_ctime_ns))
    return digest.hexdigest()


def _as_it_is_now(toolchain: Toolchain) -> Toolchain:
    """A container gets a copy of a shared folder, so one that has gained files makes another toolchain."""
    changes = "".join(f" {os.stat(folder).st_mtime_ns}" for _, folder in toolchain.shared)
    return replace(toolchain, stamp=toolchain.stamp + changes) if changes else toolchain
