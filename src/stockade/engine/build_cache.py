"""Keeps what compilers have made, in memory and in the data folder, which several supervisors may share."""

import asyncio
import contextlib
import logging
import os
import sys
import tempfile
import weakref
import zlib
from collections.abc import AsyncIterator

import msgspec
from msgspec import Struct

from stockade.model.limits import KIB, MIB
from stockade.model.result import Compilation, SecurityEvent, Status

if sys.platform != "win32":
    import fcntl

BUILD_FOLDER = ".build"

_MOST_IN_MEMORY = 64 * MIB
_LEAST_SIZE = 64 * KIB  # what an entry counts for at least, which bounds their number too
_log = logging.getLogger(__name__)


class Build(Struct, frozen=True, kw_only=True):
    """What came of checking and compiling a program. Unless the status is SUCCESS, it is the run's verdict."""

    status: Status = Status.SUCCESS
    reason: str | None = None
    security_events: list[SecurityEvent] = []
    report: Compilation | None = None
    files: dict[str, bytes] = {}
    words: list[str] = []

    @property
    def size(self) -> int:
        return _LEAST_SIZE + sum(map(len, self.files.values()))


class BuildCache:
    """An entry appears by a rename and carries a checksum, so after a crash it is whole or it is a miss."""

    def __init__(self, folder: str, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._recent: dict[str, Build] = {}  # the most recently used comes last
        self._recent_bytes = 0
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._lock_fd: int | None = None
        self._room_bytes = 0

    def recall(self, key: str) -> Build | None:
        if build := self._recent.pop(key, None):
            self._recent[key] = build
        return build

    def remember(self, key: str, build: Build) -> None:
        if key not in self._recent:
            self._recent[key] = build
            self._recent_bytes += build.size
        while self._recent_bytes > min(_MOST_IN_MEMORY, self._most_bytes):
            self._recent_bytes -= self._recent.pop(next(iter(self._recent))).size

    async def load(self, key: str) -> Build | None:
        return await asyncio.to_thread(self._read, key)

    async def store(self, key: str, build: Build) -> None:
        try:
            await asyncio.to_thread(self._write, key, build)
        except OSError as error:
            _log.warning("cannot write to the compile cache: %s", error)

    @contextlib.asynccontextmanager
    async def making(self, key: str) -> AsyncIterator[None]:
        """One maker for each key, in this process and among all that share the folder. A dead one's lock lapses."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            place = zlib.crc32(key.encode())
            while not self._set_lock(True, place):
                await asyncio.sleep(0.01)
            try:
                yield
            finally:
                self._set_lock(False, place)

    def _set_lock(self, held: bool, place: int) -> bool:
        if sys.platform == "win32":
            return True  # two processes may then both compile, and the later file wins
        try:
            if self._lock_fd is None:
                os.makedirs(self._folder, 0o700, exist_ok=True)
                self._lock_fd = os.open(f"{self._folder}.lock", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.lockf(self._lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN, 1, place)
        except BlockingIOError:
            return False
        except OSError:  # a folder that cannot be written is shared with nobody
            pass
        return True

    def _read(self, key: str) -> Build | None:
        with contextlib.suppress(OSError, msgspec.DecodeError), open(f"{self._folder}/{key}", "rb") as file:
            checksum, packed = file.read(4), file.read()
            os.utime(file.fileno())
            if checksum == zlib.crc32(packed).to_bytes(4):
                return msgspec.msgpack.decode(packed, type=Build)
        return None

    def _write(self, key: str, build: Build) -> None:
        if build.size > self._most_bytes:
            return
        os.makedirs(self._folder, 0o700, exist_ok=True)
        self._room_bytes -= build.size
        if self._room_bytes < 0:
            self._trim(build.size)
        packed = msgspec.msgpack.encode(build)
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            file.writelines([zlib.crc32(packed).to_bytes(4), packed])
        os.replace(file.name, f"{self._folder}/{key}")

    def _trim(self, wanted_bytes: int) -> None:
        """Drop the least recently used, leaving a twentieth free: that much is written before the next look."""
        self._room_bytes = self._most_bytes // 20
        room = self._most_bytes - self._room_bytes - wanted_bytes
        entries = []
        for entry in os.scandir(self._folder):
            with contextlib.suppress(FileNotFoundError):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        for _, size, path in sorted(entries, reverse=True):
            room -= size + _LEAST_SIZE
            if room < 0:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
