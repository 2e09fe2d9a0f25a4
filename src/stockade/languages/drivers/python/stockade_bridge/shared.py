"""Containers that stay one across the jails after the call that passed them, as `node.children` must."""

from __future__ import annotations

import gc
import sys
from typing import Any

from .plain import has_changed, items_of

# Every message looks through them all. Past this many items looked at, each end keeps its own copies.
_MOST_WORK = 400_000
_WORK_FOR_EACH = 15


class Shared:
    """Both ends add the same containers in the same order, and so number them alike."""

    def __init__(self) -> None:
        self.containers: list[Any] = []
        self.numbers: dict[int, int] = {}
        self._seen: list[list[Any]] = []
        self._work = 0

    @property
    def has_room(self) -> bool:
        return self._work < _MOST_WORK

    def add(self, containers: list[Any]) -> None:
        for container in containers:
            self.numbers[id(container)] = len(self.containers)
            self.containers.append(container)
            self._seen.append(items_of(container))
            self._work += len(self._seen[-1])

    def note(self, number: int) -> None:
        """The other end has changed this one."""
        self._seen[number] = items_of(self.containers[number])

    def changes(self) -> list[tuple[int, list[Any]]]:
        """What this end has done to them since it last said."""
        found = []
        for number, container in enumerate(self.containers):
            after = items_of(container)
            self._work += _WORK_FOR_EACH + len(after)
            if has_changed(container, self._seen[number], after):
                self._seen[number] = after
                found.append((number, after))
        return found

    def end(self) -> None:
        self.containers, self.numbers, self._seen, self._work = [], {}, [], _MOST_WORK


def any_held(containers: list[Any], holders: list[Any]) -> bool:
    """Whether anything refers to one of the containers, besides their list and the holders."""
    if not hasattr(sys, "getrefcount"):
        return True
    wanted = set(map(id, containers))
    known = sum(map(wanted.__contains__, map(id, gc.get_referents(containers, *holders))))
    return sum(map(sys.getrefcount, containers)) - len(containers) > known
