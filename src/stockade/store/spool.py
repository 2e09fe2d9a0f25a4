"""Audit records on their way to the database, as JSON Lines in the data folder.

A record is in the kernel's hands before its run is answered, so it outlives the process. Each process appends to a
segment of its own and holds a lock on it. A segment whose lock is free was left by the dead, and anyone may ship it.
"""

import contextlib
import fcntl
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator

import msgspec

from stockade.model.errors import Unavailable
from stockade.settings import Settings
from stockade.store.folder import data_path, open_private
from stockade.store.record import Record

_log = logging.getLogger(__name__)
_decoder = msgspec.json.Decoder(Record)

_SUFFIX = ".jsonl"
_BATCH_RECORDS = 500
_BATCH_BYTES = 8 << 20


class Segment:
    def __init__(self, path: str, fd: int) -> None:
        self.path = path
        self.fd = fd
        self.size_bytes = 0
        self.records = 0
        self.since = 0.0  # when its first record came
        self._shipped_bytes = 0
        self._damaged = False

    def append(self, line: bytes) -> None:
        """A line that was cut short has no newline, and the next one is written over it."""
        written = 0
        while written < len(line):
            written += os.pwrite(self.fd, line[written:], self.size_bytes + written)
        self.size_bytes += written
        self.records += 1
        self.since = self.since or time.time()

    def batches(self) -> Iterator[list[Record]]:
        """Asking for the next batch says that the last one is in the database."""
        with open(self.fd, "rb", closefd=False) as file:
            file.seek(self._shipped_bytes)
            batch = []
            for line in file:
                try:
                    batch.append(_decoder.decode(line))
                except ValueError:
                    self._damaged |= line.endswith(b"\n")  # otherwise its run was never answered
                if len(batch) == _BATCH_RECORDS or file.tell() - self._shipped_bytes > _BATCH_BYTES:
                    yield batch
                    batch, self._shipped_bytes = [], file.tell()
            yield batch

    def discard(self) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if self._damaged:
                _log.error("some lines of %s are not records; it is kept with .damaged after its name", self.path)
                os.rename(self.path, self.path + ".damaged")
            else:
                os.unlink(self.path)
        os.close(self.fd)


class Spool:
    """One thread appends while another ships."""

    def __init__(self, settings: Settings) -> None:
        self._folder = data_path(settings, "spool")
        self._lock = threading.Lock()
        self._open: Segment | None = None
        self._sealed: deque[Segment] = deque()
        self._unwritten: deque[bytes] = deque()

    def check(self) -> None:
        """Raises `Unavailable` unless a record can be written."""
        if self._unwritten or not self._open:
            self._write()

    def append(self, record: Record) -> None:
        """If this raises `Unavailable`, the record is kept in memory and written when there is room."""
        self._unwritten.append(msgspec.json.encode(record) + b"\n")
        self._write()

    def backlog(self) -> tuple[int, float]:
        """How many records wait for the database, and the age of the oldest in seconds."""
        with self._lock:
            waiting = [segment for segment in (*self._sealed, self._open) if segment and segment.records]
        oldest = min((segment.since for segment in waiting), default=None)
        return sum(segment.records for segment in waiting) + len(self._unwritten), time.time() - oldest if oldest else 0

    def batches(self) -> Iterator[list[Record]]:
        """Everything that was appended before this call. After a failure, the next call resumes with the same batch."""
        yield from self._drain()  # first, so that an outage does not cost a file for each attempt
        with self._lock:
            if self._open and (self._open.records or not os.path.exists(self._open.path)):
                self._sealed.append(self._open)
                self._open = None
        yield from self._drain()

    def adopt_orphans(self) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for name in sorted(os.listdir(self._folder)):
                if name.endswith(_SUFFIX) and (orphan := _claim(os.path.join(self._folder, name))):
                    with self._lock:
                        self._sealed.append(orphan)

    def sync(self) -> None:
        """Make what waits safe from a power cut too. Call it from the thread that ships."""
        with self._lock:
            segments = [*self._sealed, self._open]
        for segment in filter(None, segments):
            os.fsync(segment.fd)

    def close(self) -> None:
        with self._lock:
            if self._open and not self._open.records:
                self._open.discard()
                self._open = None

    def _drain(self) -> Iterator[list[Record]]:
        while self._sealed:
            yield from filter(None, self._sealed[0].batches())
            with self._lock:
                shipped = self._sealed.popleft()
            shipped.discard()

    def _write(self) -> None:
        with self._lock:
            try:
                self._open = self._open or self._new_segment()
                while self._unwritten:
                    self._open.append(self._unwritten[0])
                    self._unwritten.popleft()
            except OSError as error:
                raise Unavailable(f"nothing runs while the audit spool cannot be written: {error.strerror}") from None

    def _new_segment(self) -> Segment:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        path = os.path.join(self._folder, f"{time.time_ns()}-{os.urandom(4).hex()}")
        fd = open_private(path, os.O_RDWR | os.O_EXCL)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)  # before it has the name that others look for
            os.pwrite(fd, b" ", 0)  # a full disk lets an empty file be made
            os.rename(path, path + _SUFFIX)
        except OSError:
            os.close(fd)
            os.unlink(path)
            raise
        return Segment(path + _SUFFIX, fd)


def _claim(path: str) -> Segment | None:
    try:
        segment = Segment(path, os.open(path, os.O_RDONLY))
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(segment.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(segment.fd)
        return None
    with open(segment.fd, "rb", closefd=False) as file:
        segment.records = sum(line.endswith(b"\n") for line in file)
    segment.since = os.fstat(segment.fd).st_mtime
    return segment
