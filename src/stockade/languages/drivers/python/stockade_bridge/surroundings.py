"""What tests change in their interpreter for the solution to feel: input, random numbers, depth and warnings."""

from __future__ import annotations

import builtins
import sys
from typing import Any

SIGNS = ("stdin", ".input", ".print", "seed(", "setrecursionlimit", "warn", "Warn")
_PLACES = {"stdin": sys, "input": builtins, "print": builtins}


def _warn(warning: Any) -> None:
    __import__("warnings").warn(warning)


class Watcher:
    """The tests' end."""

    def __init__(self, source: str) -> None:
        self._first = {name: getattr(place, name) for name, place in _PLACES.items()}
        self._last = dict(self._first)
        self._depth = sys.getrecursionlimit()
        self._random: Any = __import__("random") if "seed(" in source else None
        self._seeded: Any = None
        self._once: dict[str, Any] = {"warn": _warn} if "warn" in source.lower() else {}
        if random := self._random:
            real = random.seed

            def seed(*args: Any, **kwargs: Any) -> None:
                real(*args, **kwargs)
                self._seeded = random.getstate()

            vars(random)["seed"] = seed

    def changes(self) -> dict[str, Any]:
        """None stands for what was there at the start."""
        found, self._once = self._once, {}
        for name, place in _PLACES.items():
            if (thing := getattr(place, name)) is not self._last[name]:
                self._last[name], found[name] = thing, None if thing is self._first[name] else thing
        if self._depth != sys.getrecursionlimit():
            self._depth = found["depth"] = sys.getrecursionlimit()
        # Once the tests have drawn from it, the state would give away what they drew.
        if self._seeded and self._seeded == self._random.getstate():
            found["random"] = self._seeded
        self._seeded = None
        return found


def adopt(changes: dict[str, Any], first: dict[str, Any]) -> None:
    """The solution's end, which keeps in `first` what it had at the start."""
    for name, thing in changes.items():
        if name == "random":
            __import__("random").setstate(thing)
        elif name == "warn":
            warnings: Any = __import__("warnings")
            warnings.simplefilter("always")
            warnings.showwarning = lambda warning, *_, tell=thing: tell(warning)
        elif name == "depth":
            sys.setrecursionlimit(thing)
        else:
            first.setdefault(name, getattr(_PLACES[name], name))
            setattr(_PLACES[name], name, first[name] if thing is None else thing)
