"""Moves files in and out of a jail's workspace, by descriptor."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Mapping

from stockade.backends import uploads
from stockade.backends.globs import Globs
from stockade.backends.names import Names
from stockade.backends.protocol import Collected
from stockade.model.errors import InvalidRequest
from stockade.model.request import MAX_PATH_BYTES, new_folders
from stockade.model.session import FileInfo, Listing

_CAREFULLY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def put(workspace: int, files: Mapping[str, bytes], owner: int | None, executable: bool) -> None:
    """Only before the program starts: until then nothing hostile has touched the folder."""
    made: set[str] = set()
    for path, content in files.items():
        try:
            for folder in new_folders(path, made):
                _make_folder(workspace, folder, owner)
                made.add(folder)
            _write(workspace, path, content, owner, 0o755 if executable else 0o644)
        except (FileExistsError, NotADirectoryError):
            raise InvalidRequest(f"{path!r} clashes with another of the files") from None
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise InvalidRequest(f"the code and files do not fit in disk_bytes: no room for {path!r}") from None


def collect(workspace: int, globs: Globs, most_files: int, most_bytes: int) -> Collected:
    """All of it is hostile: no link is followed, only regular files are read, and sizes are taken as claims."""
    files: dict[str, bytes] = {}
    complete = True
    for folder, name, path in _matches(workspace, globs, b"", Names()):
        if path is None:
            complete = False
            continue
        if len(files) == most_files:
            return Collected(files, False)
        try:
            with open(os.open(name, _CAREFULLY, dir_fd=folder), "rb") as file:
                found = os.fstat(file.fileno())
                if stat.S_ISREG(found.st_mode) and found.st_size <= most_bytes:
                    files[path] = file.read(found.st_size)
                    most_bytes -= found.st_size
                    continue
        except PermissionError:
            pass
        complete = False
    return Collected(files, complete)


def _matches(folder: int, globs: Globs, prefix: bytes, names: Names) -> Iterator[tuple[int, str, str | None]]:
    """The path is None for a file that cannot be named, and for a folder that is locked or too deep."""
    with os.scandir(folder) as entries:
        found = sorted((entry.name, entry) for entry in entries)
    for name, entry in found:
        rest, path = globs.after(name), prefix + os.fsencode(name)
        if rest.matched and entry.is_file(follow_symlinks=False):
            yield folder, name, names.claim(path)
        elif rest.goes_on and entry.is_dir(follow_symlinks=False):
            if len(path) >= MAX_PATH_BYTES:
                yield folder, name, None
                continue
            try:
                inner = os.open(name, _CAREFULLY | os.O_DIRECTORY, dir_fd=folder)
            except PermissionError:
                yield folder, name, None
                continue
            try:
                yield from _matches(inner, rest, path + b"/", names)
            finally:
                os.close(inner)


def _make_folder(workspace: int, path: str, owner: int | None) -> None:
    try:
        os.mkdir(path, 0o755, dir_fd=workspace)
    except FileExistsError:
        return
    if owner is not None:
        os.chown(path, owner, owner, dir_fd=workspace)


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


def upload(workspace: int, path: str, content: bytes, owner: int | None) -> None:
    """Into a hostile folder: no link is followed, and whatever has the name is replaced and never opened."""
    *parents, name = path.split("/")
    draft = uploads.draft_name()
    with contextlib.ExitStack() as stack:
        try:
            folder = workspace
            for parent in parents:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(parent, 0o755, dir_fd=folder)
                    if owner is not None:
                        os.chown(parent, owner, owner, dir_fd=folder, follow_symlinks=False)
                folder = os.open(parent, _CAREFULLY | os.O_DIRECTORY, dir_fd=folder)
                stack.callback(os.close, folder)
            _write(folder, draft, content, owner, 0o644)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.unlink(draft, dir_fd=folder)
            raise uploads.refusal(path, error.errno, error.strerror) from None


def listing(workspace: int, most_files: int) -> Listing:
    files: list[FileInfo] = []
    truncated = False
    try:
        for folder, name, path in _matches(workspace, Globs.of(["**"]), b"", Names()):
            if path is None:
                truncated = True
                continue
            if len(files) == most_files:
                return Listing(files, True)
            size_bytes = os.stat(name, dir_fd=folder, follow_symlinks=False).st_size
            files.append(FileInfo(path, size_bytes))
    except OSError:  # the program has locked us out, or moved something as it was being frozen
        return Listing(files, True)
    return Listing(files, truncated)
