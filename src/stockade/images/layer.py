"""Turns a freshly installed system into one that is fit for a jail."""

import io
import stat
import tarfile
from collections.abc import Mapping

from stockade.backends.globs import Globs
from stockade.backends.identity import ETC_FILES

_SCRATCH = ("workspace", "tmp")


def harden(raw: tarfile.TarFile, drop: list[str], extra: Mapping[str, bytes], target: str) -> None:
    """Nothing is left that is setuid, a device, or open to writing outside the scratch folders."""
    files = {path.lstrip("/"): text.encode() for path, text in ETC_FILES.items()} | dict(extra)
    dropped = Globs.of([*drop, *files, *_SCRATCH])
    kept: set[str] = set()
    with tarfile.open(target, "w") as out:
        for member in raw:
            name, linked = member.name.removeprefix("./"), member.linkname.removeprefix("./")
            if name == "." or member.isdev() or _is_below(name, dropped) or (member.islnk() and linked not in kept):
                continue
            kept.add(name)
            content = raw.extractfile(member) if member.isfile() else None
            member.name, member.linkname = name, linked if member.islnk() else member.linkname
            member.uid = member.gid = 0
            member.uname = member.gname = ""
            member.pax_headers = {}  # which is where a file's capabilities are
            if not member.issym():
                member.mode &= ~(stat.S_ISUID | stat.S_ISGID | stat.S_ISVTX | stat.S_IWGRP | stat.S_IWOTH)
            out.addfile(member, content)
        for name in _SCRATCH:
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
            out.addfile(folder)
        for name, data in files.items():
            add_bytes(out, name, data)


def add_bytes(tar: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    tar.addfile(member, io.BytesIO(data))


def _is_below(path: str, globs: Globs) -> bool:
    for name in path.split("/"):
        globs = globs.after(name)
        if globs.matched or not globs.goes_on:
            break
    return globs.matched
