"""Moves files in and out of a jail's workspace, by descriptor."""

import errno
import os
from collections.abc import Mapping

from stockade.model.errors import InvalidRequest


def put(workspace: int, files: Mapping[str, bytes], owner: int | None, executable: bool) -> None:
    """Only before the program starts: until then nothing hostile has touched the folder."""
    for path, content in files.items():
        try:
            if "/" in path:
                _make_parents(workspace, path, owner)
            _write(workspace, path, content, owner, 0o755 if executable else 0o644)
        except (FileExistsError, NotADirectoryError):
            raise InvalidRequest(f"{path!r} clashes with another of the files") from None
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise InvalidRequest(f"the code and files do not fit in disk_bytes: no room for {path!r}") from None


def _make_parents(workspace: int, path: str, owner: int | None) -> None:
    for end in (index for index, letter in enumerate(path) if letter == "/"):
        try:
            os.mkdir(path[:end], 0o755, dir_fd=workspace)
        except FileExistsError:
            continue
        if owner is not None:
            os.chown(path[:end], owner, owner, dir_fd=workspace)


def _write(workspace: int, path: str, content: bytes, owner: int | None, mode: int) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=workspace)
    try:
        rest = memoryview(content)
        while rest:
            rest = rest[os.write(fd, rest) :]
        if owner is not None:
            os.fchown(fd, owner, owner)
    finally:
        os.close(fd)
