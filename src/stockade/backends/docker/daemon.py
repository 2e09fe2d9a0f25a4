"""Reaches the Docker daemon, and makes sure that it can give every layer."""

import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple

import aiohttp
from aiodocker import Docker, DockerError

from stockade.backends.docker.seccomp import ARCHITECTURES
from stockade.backends.docker.upload import chunks
from stockade.backends.protocol import JailFailed
from stockade.host.tally import TALLY
from stockade.model.errors import HostError
from stockade.settings import Settings

PATIENCE_S = 120
FAULTS = (DockerError, aiohttp.ClientError, OSError)  # a time-out is an OSError

_UNREACHABLE = 900  # aiodocker's status for it
_OUR_IMAGES = ("stockade:full", "stockade:standard", "stockade:minimal")
_LIMITS = {"MemoryLimit": "memory", "SwapLimit": "swap", "CpuCfsQuota": "CPU", "PidsLimit": "pids"}
_REMEDY = "Start Docker, or name its address in DOCKER_HOST."


class Daemon(NamedTuple):
    machine: str
    cpu_cores: int
    memory_bytes: int
    runtime: str
    gvisor: bool
    apparmor_profile: str | None
    image_name: str
    image_id: str


@contextlib.asynccontextmanager
async def connected() -> AsyncIterator[Docker]:
    async with connect() as docker:
        with explained():
            yield docker


def connect() -> Docker:
    timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=PATIENCE_S)
    try:
        # Left to itself, aiodocker would put the current context before DOCKER_HOST.
        docker = Docker(os.environ.get("DOCKER_HOST") or None, timeout=timeout)
    except AssertionError:
        raise HostError(f"there is no Docker daemon here. {_REMEDY}") from None
    except (ValueError, ImportError, *FAULTS) as error:
        raise HostError(f"cannot use this Docker address: {error}. {_REMEDY}") from None
    docker.connector._limit = 0  # each jail keeps a connection, and aiohttp would stop at 100
    return docker


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        if isinstance(error, DockerError) and error.status == _UNREACHABLE:
            raise HostError(f"{error.message}. {_REMEDY}") from None
        raise JailFailed(f"Docker failed: {str(error) or type(error).__name__}") from None


async def examine(docker: Docker, settings: Settings) -> Daemon:
    info = await docker.system.info()
    if info["OSType"] != "linux" or info["Architecture"] not in ARCHITECTURES:
        raise HostError(f"Docker runs {info['OSType']} on {info['Architecture']}, and not Linux on x86-64 or AArch64")
    # Docker drops a limit or a profile that it cannot apply, with a warning at most.
    offered = {option.split(",")[0].removeprefix("name=") for option in info["SecurityOptions"] or ()}
    needed = ["seccomp", *(["apparmor"] if settings.apparmor_profile else [])]
    lacking = [f"{name} limits" for key, name in _LIMITS.items() if not info.get(key)]
    if lacking := lacking + [name for name in needed if name not in offered]:
        raise HostError(f"the Docker daemon has no {', '.join(lacking)}; see the warnings of `docker info`")
    runtime, runtimes = settings.runtime or info["DefaultRuntime"], info["Runtimes"]
    # From version 23 on, Docker also takes the name of any containerd shim that is installed.
    if runtime not in runtimes and not runtime.startswith("io.containerd."):
        raise HostError(
            f"Docker has no runtime {runtime!r}, only {', '.join(sorted(runtimes))}. Add it to the runtimes in its "
            "daemon.json (setting: SANDBOX_RUNTIME)"
        )
    entry = runtimes.get(runtime, {})
    name, image = await _find_image(docker, settings.image)
    if image["Config"].get("Volumes"):
        raise HostError(f"the image {name} declares a volume, which would be a writable folder with no size limit")
    return Daemon(
        machine=info["Architecture"],
        cpu_cores=info["NCPU"],
        memory_bytes=info["MemTotal"],
        runtime=runtime,
        gvisor="runsc" in f"{runtime} {entry.get('path')} {entry.get('runtimeType')}",
        apparmor_profile=settings.apparmor_profile,
        image_name=name,
        image_id=image["Id"],
    )


async def load_image(path: str) -> None:
    try:
        with open(path, "rb") as archive:
            async with connected() as docker:
                await docker.images.import_image(chunks(archive))
    except JailFailed as error:
        raise HostError(f"cannot load {path}: {error}") from None


async def inspect_image(docker: Docker, name: str) -> dict[str, Any] | None:
    try:
        return await docker.images.inspect(name)
    except DockerError as error:
        if error.status not in (400, 404):
            raise
    return None


async def _find_image(docker: Docker, named: str | None) -> tuple[str, dict[str, Any]]:
    for name in [named] if named else _OUR_IMAGES:
        if image := await inspect_image(docker, name):
            return name, image
    # Never by a tag, which a stranger may own.
    if named and "@sha256:" in named:
        return named, await _pull(docker, named)
    raise HostError(
        f"Docker has no image {named or ' or '.join(_OUR_IMAGES)}. Pull it, `docker load` its archive, or build one: "
        "stockade image build standard --load (setting: image)"
    )


async def _pull(docker: Docker, name: str) -> dict[str, Any]:
    try:
        await docker.images.pull(name)
        return await docker.images.inspect(name)
    except FAULTS as error:
        TALLY.image_pull_failures += 1
        raise HostError(f"Docker has no image {name}, and cannot pull it: {error} (setting: image)") from None
