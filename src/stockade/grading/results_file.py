"""The file of an evaluation's results: a line for each sample, in the samples' order. It is also the checkpoint."""

import contextlib
import os
from collections.abc import Iterator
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
def writing(path: str, keep_bytes: int) -> Iterator[BinaryIO]:
    """Unbuffered, so that a kill loses no line."""
    with _explained(path):
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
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
