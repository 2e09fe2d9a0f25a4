"""Puts the engine together with the backend that the settings name. There is no falling back to another."""

import sys

from stockade.backends.protocol import Backend
from stockade.engine.engine import Engine
from stockade.host import capacity, remedies
from stockade.host.runtime_dir import open_runtime_dir
from stockade.languages.catalog import Catalog
from stockade.languages.finder import image_patterns
from stockade.model.errors import HostError, InvalidSettings
from stockade.settings import Settings


def open_engine(settings: Settings) -> Engine:
    if settings.backend == "docker":
        return _with_docker(settings)
    for name, value in {"SANDBOX_RUNTIME": settings.runtime, "STOCKADE_IMAGE": settings.image}.items():
        if value:
            raise InvalidSettings(f"{name}={value} needs STOCKADE_BACKEND=docker, and it is {settings.backend}")
    if sys.platform != "linux":
        raise HostError(remedies.NOT_LINUX)
    runtime_dir = open_runtime_dir(settings.runtime_dir)
    room = capacity.measure(settings.cgroup, settings.slots)
    return Engine(settings, lambda: _on_this_host(settings, runtime_dir), room, runtime_dir)


def _on_this_host(settings: Settings, runtime_dir: str) -> Backend:
    if settings.backend == "wasm":
        from stockade.backends.wasm.backend import WasmBackend

        return WasmBackend(settings, runtime_dir)
    from stockade.backends.native.backend import NativeBackend

    return NativeBackend(settings, runtime_dir)


def _with_docker(settings: Settings) -> Engine:
    from stockade.backends.docker.backend import DockerBackend
    from stockade.backends.docker.survey import survey

    if settings.rootfs_dir:
        raise InvalidSettings("ROOTFS_DIR is for the native backend; Docker takes its root from STOCKADE_IMAGE")
    daemon, image, bytecode = survey(settings, image_patterns(Catalog(settings.languages_dir), settings))
    room = capacity.of(daemon.cpu_cores, daemon.memory_bytes, settings.slots)
    runtime_dir = open_runtime_dir(settings.runtime_dir) if sys.platform == "linux" else None
    return Engine(settings, lambda: DockerBackend(daemon, bytecode, settings.waiting_jails), room, runtime_dir, image)
