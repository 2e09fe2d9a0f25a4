"""What every supervisor of one user holds and waits for, in a file that they all map.

It makes them admit as one. Each owns a row, and a datagram socket that is both its doorbell and its sign of life.
"""

import contextlib
import mmap
import os
import socket
import struct
import sys
import time
from typing import NamedTuple

from stockade.model.errors import HostError

if sys.platform != "win32":
    import fcntl

_ROWS = 1024
_ROWS_USED = struct.Struct("q")
_ROW = struct.Struct("qqqdd")
_SIZE = _ROWS_USED.size + _ROWS * _ROW.size
# A waiter rewrites its row far more often than this, unless it has been stopped.
_PATIENCE_S = 1.0


class Load(NamedTuple):
    slots: int
    millicores: int
    memory_bytes: int


class Others(NamedTuple):
    load: Load
    first_waiter: int | None  # the row of whoever has waited longest
    waiting_since: float


ALONE = Others(Load(0, 0, 0), None, float("inf"))


class Ledger:
    """Enter it, to hold its lock, around `others` and `publish`."""

    def __init__(self, path: str) -> None:
        # A socket's address holds about a hundred bytes, and the folder's name may be longer.
        self._folder = os.open(os.path.dirname(path), os.O_PATH)
        self._path = f"/proc/self/fd/{self._folder}/{os.path.basename(path)}"
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        os.ftruncate(self._fd, _SIZE)
        self._map = mmap.mmap(self._fd, _SIZE)
        self.doorbell = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        with self:
            row = next((row for row in range(_ROWS) if not self._is_alive(row)), None)
            if row is None:
                raise HostError(f"{_ROWS} sandboxes are open on this host already. Share one between threads.")
            self._row = row
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._address(row))
            self.doorbell.bind(self._address(row))
            _ROWS_USED.pack_into(self._map, 0, max(row + 1, self._rows_used()))
            self.publish(Load(0, 0, 0), 0)
            self.forget_the_dead()

    def __enter__(self) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_EX)

    def __exit__(self, *error: object) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_UN)

    def others(self) -> Others:
        used = self._rows_used()
        if used == 1:
            return ALONE
        slots = millicores = memory = 0
        first, since, fresh = None, float("inf"), time.monotonic() - _PATIENCE_S
        for row, fields in enumerate(_ROW.iter_unpack(self._map[_ROWS_USED.size : _offset(used)])):
            if row != self._row:
                slots, millicores, memory = slots + fields[0], millicores + fields[1], memory + fields[2]
                if 0 < fields[3] < since and fields[4] > fresh:
                    first, since = row, fields[3]
        return Others(Load(slots, millicores, memory), first, since)

    def publish(self, load: Load, waiting_since: float) -> None:
        """`waiting_since` is 0 when no run of ours waits."""
        _ROW.pack_into(self._map, _offset(self._row), *load, waiting_since, time.monotonic())

    def ring(self, row: int) -> None:
        with contextlib.suppress(OSError):  # it is dead, or has been rung already
            self.doorbell.sendto(b"\0", self._address(row))

    def forget_the_dead(self) -> None:
        last = self._row
        for row in range(self._rows_used()):
            if row == self._row or self._is_alive(row):
                last = max(last, row)
            else:
                _ROW.pack_into(self._map, _offset(row), 0, 0, 0, 0, 0)
        _ROWS_USED.pack_into(self._map, 0, last + 1)

    def close(self) -> None:
        with self:
            self.publish(Load(0, 0, 0), 0)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._address(self._row))
        self.doorbell.close()
        self._map.close()
        os.close(self._fd)
        os.close(self._folder)

    def _rows_used(self) -> int:
        return int(_ROWS_USED.unpack_from(self._map)[0])

    def _address(self, row: int) -> str:
        return f"{self._path}.{row}"

    def _is_alive(self, row: int) -> bool:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
            return probe.connect_ex(self._address(row)) == 0


def _offset(row: int) -> int:
    return _ROWS_USED.size + row * _ROW.size
