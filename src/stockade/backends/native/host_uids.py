"""Gives each live jail a host UID of its own, because the kernel counts pipes and passed descriptors by UID."""

import fcntl
import os

from stockade.host import cgroups
from stockade.model.errors import HostError

_COUNT = 65_536
_BLOCK = 64


class HostUids:
    """Blocks of UIDs are claimed by locking bytes of a file that every supervisor of this host shares."""

    def __init__(self, runtime_dir: str, first: int) -> None:
        self._first = first
        self._fd = os.open(f"{runtime_dir}/uids", os.O_RDWR | os.O_CREAT, 0o600)
        self._free: list[int] = []
        self._blocks: set[int] = set()

    def take(self) -> int:
        if not self._free:
            self._claim_block()
        return self._free.pop()

    def give_back(self, uid: int) -> None:
        self._free.append(uid)

    def close(self) -> None:
        os.close(self._fd)

    def _claim_block(self) -> None:
        for start in range(self._first, self._first + _COUNT, _BLOCK):
            if start not in self._blocks:
                try:
                    fcntl.lockf(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB, _BLOCK, start)
                except OSError:
                    continue
                _check_mapped(start)
                self._blocks.add(start)
                self._free.extend(range(start, start + _BLOCK))
                return
        raise HostError(f"all {_COUNT} UIDs from {self._first} are in use. Close some sandboxes.")


def _check_mapped(start: int) -> None:
    ranges = [[int(word) for word in line.split()] for line in cgroups.read("/proc/self/uid_map").splitlines()]
    if not any(first <= start and start + _BLOCK <= first + count for first, _, count in ranges):
        raise HostError(
            f"UID {start} does not exist in this user namespace. "
            "Set STOCKADE_FIRST_HOST_UID to the start of an unused range in /proc/self/uid_map."
        )
