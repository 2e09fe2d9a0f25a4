"""Connections, workers and sessions, of which each caller needs one to itself."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Lender(Generic[T]):
    """They outlive the callers' threads, so that only the warm-up pays for making them."""

    def __init__(self, make: Callable[[], T]) -> None:
        self.made: list[T] = []
        self._make = make
        self._idle: list[T] = []

    def use(self, action: Callable[..., R], *args: object) -> R:
        try:
            thing = self._idle.pop()
        except IndexError:
            self.made.append(thing := self._make())
        answer = action(thing, *args)
        self._idle.append(thing)
        return answer
