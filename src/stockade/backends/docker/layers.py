"""Gets the agent, drivers and prepared state into containers with no host path: as a layer on top of the image."""

import asyncio
import contextlib
import glob
import hashlib
import io
import os
import posixpath
import tarfile
import tempfile
from collections.abc import Mapping
from typing import IO

import msgspec
from aiodocker import Docker

from stockade.backends.docker.container import AGENT_FOLDER, LABEL
from stockade.backends.docker.daemon import FAULTS, inspect_image
from stockade.backends.docker.upload import chunks
from stockade.backends.protocol import Toolchain

REPOSITORY = "stockade-layer"

_PACKAGES = ("stockade", "stockade/backends", "stockade/backends/docker", "stockade/backends/native")


class Layers:
    """A layer is named for its content, so that supervisors share it, and it outlasts them."""

    def __init__(self, docker: Docker, image_id: str, bytecode: Mapping[str, bytes]) -> None:
        self._docker = docker
        self._image_id = image_id
        self._sources = _agent_sources()
        self._bytecode = {f"{AGENT_FOLDER}/{path}": code for path, code in bytecode.items()}
        self._ids: dict[Toolchain, str] = {}
        self._locks: dict[Toolchain, asyncio.Lock] = {}

    async def image_for(self, toolchain: Toolchain) -> str:
        async with self._locks.setdefault(toolchain, asyncio.Lock()):
            if toolchain not in self._ids:
                self._ids[toolchain] = await self._find_or_make(toolchain)
            return self._ids[toolchain]

    def forget(self, toolchain: Toolchain) -> None:
        self._ids.pop(toolchain, None)

    async def _find_or_make(self, toolchain: Toolchain) -> str:
        inputs = [self._image_id, self._sources, sorted(self._bytecode), toolchain]
        tag = hashlib.sha256(msgspec.msgpack.encode(inputs)).hexdigest()[:32]
        if found := await inspect_image(self._docker, f"{REPOSITORY}:{tag}"):
            return str(found["Id"])
        # It is never started.
        blank = await self._docker.containers.create(
            {"Image": self._image_id, "Cmd": ["false"], "Labels": {LABEL: "1"}, "HostConfig": {"NetworkMode": "none"}}
        )
        try:
            with tempfile.TemporaryFile() as archive:
                await asyncio.to_thread(_write_archive, archive, toolchain, self._sources | self._bytecode)
                await blank.put_archive("/", chunks(archive))  # type: ignore[no-untyped-call]
            return str((await blank.commit(repository=REPOSITORY, tag=tag, pause=False))["Id"])
        finally:
            with contextlib.suppress(*FAULTS):  # it is swept later
                await blank.delete(force=True)


def _agent_sources() -> dict[str, bytes]:
    """The packages above the agent are left empty, because their own code needs more than the standard library."""
    sources = {f"{AGENT_FOLDER}/{package}/__init__.py": b"" for package in _PACKAGES}
    root = os.path.dirname(os.path.dirname(__file__))
    for backend in ("docker", "native"):
        for name in sorted(glob.glob("*.py", root_dir=f"{root}/{backend}/inside")):
            with open(f"{root}/{backend}/inside/{name}", "rb") as file:
                sources[f"{AGENT_FOLDER}/stockade/backends/{backend}/inside/{name}"] = file.read()
    return sources


def _write_archive(target: IO[bytes], toolchain: Toolchain, own: dict[str, bytes]) -> None:
    files = own | {path: text.encode() for path, text in toolchain.files}
    copied = dict(toolchain.paths + toolchain.shared)
    with tarfile.open(fileobj=target, mode="w") as tar:
        for folder in sorted({parent for path in (*files, *copied) for parent in _parents(path)}):
            member = tarfile.TarInfo(folder[1:])
            member.type = tarfile.DIRTYPE
            tar.addfile(_sealed(member))
        for path, content in files.items():
            member = tarfile.TarInfo(path[1:])
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for path, source in copied.items():
            tar.add(source, path[1:], filter=lambda member: None if member.isdev() else _sealed(member))
    target.seek(0)


def _parents(path: str) -> list[str]:
    parent = posixpath.dirname(path)
    return [] if parent == "/" else [parent, *_parents(parent)]


def _sealed(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return member
