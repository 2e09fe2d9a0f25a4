"""The agent's way into the workspace. It follows no link, for one could lead to the agent's own descriptors."""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_WORKSPACE = b"/workspace"
_CAREFULLY = os.O_NOFOLLOW | os.O_NONBLOCK


def create(path: bytes, mode: int) -> int:
    folder, name = _enter(path, make=True)
    try:
        return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
    finally:
        os.close(folder)


def rename(path: bytes, new_name: bytes | None) -> None:
    """Within its folder. With no new name, it is removed."""
    folder, name = _enter(path, make=False)
    try:
        if new_name:
            os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)
    finally:
        os.close(folder)


def pieces(path: bytes, size: int, piece_bytes: int) -> Iterator[bytes]:
    folder, name = _enter(path, make=False)
    try:
        fd = os.open(name, os.O_RDONLY | _CAREFULLY, dir_fd=folder)
    finally:
        os.close(folder)
    with open(fd, "rb", 0) as file:
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            raise OSError("not a regular file")
        while size and (piece := file.read(min(size, piece_bytes))):
            size -= len(piece)
            yield piece


def regular_files(longest_path: int, prefix: bytes = b"") -> Iterator[tuple[bytes, int]]:
    """The path and size of each, in the order of their names. A folder that is locked or too deep has the size -1."""
    if len(prefix) > longest_path:
        yield prefix, -1
        return
    try:
        names = sorted(os.listdir(b"%s/%s" % (_WORKSPACE, prefix)))
        found = [(prefix + name, os.lstat(b"%s/%s%s" % (_WORKSPACE, prefix, name))) for name in names]
    except OSError:
        yield prefix, -1
        return
    for path, state in found:
        if stat.S_ISREG(state.st_mode):
            yield path, state.st_size
        elif stat.S_ISDIR(state.st_mode):
            yield from regular_files(longest_path, path + b"/")


def _enter(path: bytes, make: bool) -> tuple[int, bytes]:
    """The folder that holds this path, and the name within it."""
    *parents, name = path.split(b"/")
    folder = os.open(_WORKSPACE, os.O_RDONLY)
    for parent in parents:
        outer = folder
        try:
            if make and not os.access(parent, os.F_OK, dir_fd=outer, follow_symlinks=False):
                os.mkdir(parent, 0o755, dir_fd=outer)
            # With O_DIRECTORY, gVisor would follow a link. What is no folder fails at the next step, with ENOTDIR.
            folder = os.open(parent, os.O_RDONLY | _CAREFULLY, dir_fd=outer)
        finally:
            os.close(outer)
    return folder, name
