"""The first look at the daemon and the image, from inside one container. It also proves that one can be started."""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from stockade.backends.docker.backend import DockerBackend
from stockade.backends.docker.container import AGENT_FOLDER
from stockade.backends.docker.daemon import PATIENCE_S, Daemon, connected, examine
from stockade.backends.docker.sweep import sweep
from stockade.backends.protocol import Image, JailFailed, JailSpec, Toolchain
from stockade.model.errors import HostError
from stockade.model.limits import MIB
from stockade.settings import Settings

_SPEC = JailSpec(
    toolchain=Toolchain(), memory_bytes=128 * MIB, cpu_cores=1, pids=8, open_files=64, disk_bytes=8 * MIB, once=True
)
_LOOK = f"""
import glob, importlib.util, json, os, py_compile, sys
assert sys.version_info >= (3, 11), sys.version
for path in glob.glob("**/*.py", root_dir={AGENT_FOLDER!r}, recursive=True):
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile({AGENT_FOLDER!r} + "/" + path, importlib.util.cache_from_source(path), invalidation_mode=mode)
found = {{pattern: [p for p in glob.glob(pattern) if os.access(p, os.X_OK)] for pattern in sys.argv[1:]}}
print(json.dumps(found))
"""
_ARGV = ["/usr/bin/env", "python3", "-I", "-S", "-c", _LOOK]


class Survey(NamedTuple):
    daemon: Daemon
    image: Image
    bytecode: dict[str, bytes]


def survey(settings: Settings, patterns: Sequence[str]) -> Survey:
    """Blocks, on a loop of its own: until it has returned, a supervisor has nothing else to do."""
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(asyncio.run, _survey(settings, patterns)).result()
        except (JailFailed, TimeoutError) as error:
            raise HostError(
                f"cannot start a container: {error}. The image needs python3, 3.11 or later, and a runtime that works"
            ) from None


async def _survey(settings: Settings, patterns: Sequence[str]) -> Survey:
    async with connected() as docker:
        daemon = await examine(docker, settings)
        await sweep(docker)
    backend, said = DockerBackend(daemon, {}, 0), bytearray()
    try:
        jail = await backend.jail(_SPEC)
        jail.start([*_ARGV, *patterns], {"PATH": "/usr/local/bin:/usr/bin:/bin"}, lambda _, data: said.extend(data))
        ending = await asyncio.wait_for(jail.ended, PATIENCE_S)
        if ending.exit_code != 0:
            raise JailFailed(ending.failure or said.decode(errors="replace")[-300:] or f"signal {ending.signal}")
        compiled = await jail.collect(["**/*.pyc"], 1000, _SPEC.disk_bytes)
    finally:
        await backend.close()
    return Survey(daemon, Image(daemon.image_name, daemon.image_id, json.loads(said)), compiled.files)
