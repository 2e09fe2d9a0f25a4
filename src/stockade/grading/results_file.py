"""The file of an evaluation's results: a line for each sample, in the samples' order. It is also the checkpoint."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from stockade.grading.grades import Grade
from stockade.model.errors import InvalidRequest


class Line(Struct, frozen=True, kw_only=True):
    task_id: str | int
    passed: bool
    status: Grade
    reason: str | None
    cpu_time_ms: int
    peak_memory_bytes: int
    sample: int  # its place among the samples, from 0
    digest: str  # of the sample, its problem and the limits


_LINE = msgspec.json.Decoder(Line)
_FIRST_KEY = b'{"task_id":'


def read_lines(path: str) -> Iterator[tuple[Line, int]]:
    """Each whole line, and where it ends. An interruption may have left part of another."""
    with _explained(path), contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        for number, data in enumerate(file, 1):
            try:
                if data.endswith(b"\n") and data.strip():
                    yield _LINE.decode(data), file.tell()
                elif not _FIRST_KEY.startswith(data.strip()[: len(_FIRST_KEY)]):
                    raise ValueError
            except ValueError:
                raise InvalidRequest(f"{path}, line {number}, is not a result. Name another file, or restart") from None


@contextlib.contextmanager
def alone_with(path: str) -> Iterator[None]:
    """Keeps a second evaluation out. The lock is a file beside the results, which resuming may replace."""
    if os.path.exists(path) and not os.path.isfile(path):
        yield
        return
    lock = os.path.realpath(path) + ".lock"
    with _explained(path):
        os.makedirs(os.path.dirname(lock), exist_ok=True)
    with contextlib.ExitStack() as held:
        with _explained(path):
            try:
                _take(lock, held)
            except (BlockingIOError, FileExistsError):
                raise InvalidRequest(f"another evaluation is writing {path}. Wait, or name another file") from None
        yield


def _take(lock: str, held: contextlib.ExitStack) -> None:
    """Either way, the system lets go of it when the process dies."""
    if sys.platform == "win32":
        held.callback(os.close, os.open(lock, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
        return
    import fcntl

    while True:
        file = held.enter_context(open(lock, "ab"))  # noqa: SIM115
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(file.fileno()).st_nlink:  # or its last holder removed it after we had opened it
            held.callback(Path(lock).unlink, missing_ok=True)
            return


@contextlib.contextmanager
def writing(path: str, keep_bytes: int) -> Iterator[BinaryIO]:
    """Unbuffered, so that a kill loses no line."""
    with _explained(path):
        file = open(path, "ab", buffering=0)  # noqa: SIM115
        if os.path.isfile(path):
            file.truncate(keep_bytes)
    with file:
        yield file


def append(file: BinaryIO, line: Line) -> None:
    data = msgspec.json.encode(line) + b"\n"
    with _explained(file.name):
        while data:
            data = data[file.write(data) :]


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidRequest(f"cannot use {path} for the results: {error.strerror}") from None
