"""Matches paths against globs one name at a time, so that a walk enters only the folders that could hold a match."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple


class Globs(NamedTuple):
    """What is left to match of each glob. `*` stays within a name, and `**` stands for any number of folders."""

    rests: frozenset[tuple[str, ...]]

    @classmethod
    def of(cls, globs: Iterable[str]) -> "Globs":
        return cls._widened(tuple(glob.split("/")) for glob in globs)

    @property
    def matched(self) -> bool:
        return () in self.rests

    @property
    def goes_on(self) -> bool:
        return any(self.rests)

    def admits(self, name: str) -> bool:
        return any(rest and fnmatchcase(name, rest[0]) for rest in self.rests)

    def after(self, name: str) -> "Globs":
        going = [rest for rest in self.rests if rest and fnmatchcase(name, rest[0])]
        return self._widened([rest for rest in going if rest[0] == "**"] + [rest[1:] for rest in going])

    @classmethod
    def _widened(cls, rests: Iterable[tuple[str, ...]]) -> "Globs":
        """`**` may also stand for no folder at all."""
        found = set()
        for rest in rests:
            while rest not in found:
                found.add(rest)
                if rest[:1] == ("**",) and rest[1:]:
                    rest = rest[1:]
        return cls(frozenset(found))
