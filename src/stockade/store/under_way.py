"""A note of each run that has begun and has no record yet, so that a server's death leaves a trace of its runs.

Each process holds a lock on a file of its own. A note is a line at the start of a page, and pages are reused.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator

import msgspec

from stockade.model.result import new_id
from stockade.settings import Settings
from stockade.store.folder import data_path, open_private
from stockade.store.record import Record

_PAGE_BYTES = 4096  # a record with the longest labels fits, if it has no code
_decoder = msgspec.json.Decoder(Record)


class UnderWay:
    """A note that cannot be written is left out. It is the spool that refuses runs when the disk is full."""

    def __init__(self, settings: Settings) -> None:
        self._folder = data_path(settings, "under-way")
        self._path = ""
        self._fd: int | None = None
        self._pages = 0
        self._free: list[int] = []

    def note(self, record: Record) -> int:
        """`record` becomes a row if this process dies before it has struck out the page that is returned."""
        page = self._free.pop() if self._free else self._pages
        self._pages = max(self._pages, page + 1)
        self._write(page, msgspec.json.encode(record) + b"\n")
        return page

    def strike_out(self, page: int) -> None:
        self._write(page, b"\n")
        self._free.append(page)

    def orphans(self) -> Iterator[list[Record]]:
        """The notes of each dead process. Asking for the next says that the last are in the database."""
        for name in os.listdir(self._folder) if os.path.isdir(self._folder) else ():
            path = os.path.join(self._folder, name)
            with contextlib.suppress(FileNotFoundError, BlockingIOError), open(path, "rb") as file:
                if os.fstat(file.fileno()).st_size:  # its owner may not have locked an empty one yet
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if records := list(_notes(file.read())):
                        yield records
                    os.unlink(path)

    def close(self) -> None:
        if self._fd is not None:
            if len(self._free) == self._pages:
                with contextlib.suppress(OSError):
                    os.unlink(self._path)
            os.close(self._fd)
            self._fd = None

    def _write(self, page: int, line: bytes) -> None:
        with contextlib.suppress(OSError):
            if self._fd is None:
                os.makedirs(self._folder, 0o700, exist_ok=True)
                self._path = os.path.join(self._folder, new_id())
                self._fd = open_private(self._path, os.O_WRONLY)
                fcntl.flock(self._fd, fcntl.LOCK_EX)
            os.pwrite(self._fd, line, page * _PAGE_BYTES)


def _notes(pages: bytes) -> Iterator[Record]:
    for start in range(0, len(pages), _PAGE_BYTES):
        with contextlib.suppress(ValueError):  # struck out, or cut short
            yield _decoder.decode(pages[start : start + _PAGE_BYTES].partition(b"\n")[0])
