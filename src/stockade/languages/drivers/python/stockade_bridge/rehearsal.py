"""Imported by a template, which talks to itself. So the interpreter's caches fill once, and not in every jail."""

from __future__ import annotations

import json
import sys
from typing import Any

from . import handles
from .link import dump, read
from .solution import SolutionLink
from .tests import TestsLink

_TIMES = 10  # until a function is specialised


class _Alone(TestsLink):
    def __init__(self) -> None:
        super().__init__()
        self._stdout = sys.stdout
        self._lines: list[bytes] = []
        self._solution = SolutionLink()
        self._solution.names = {"f": lambda *args: [*args, 0.5]}

    def send(self, message: list[Any]) -> None:
        self._lines.append(dump(message).encode())

    def perform(self, operation: str, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return self._solution.perform(operation, target, args, kwargs)

    def _read_line(self) -> bytes:
        return self._lines.pop()


def _rehearse(link: TestsLink) -> None:
    before, handles.link = handles.link, link
    link.require(["f"])["f"]([1, "a"], (1,), {"a": None})
    handles.link = before
    json.dumps({"outcome": None})
    read(__file__)


for _ in range(_TIMES):
    _rehearse(_Alone())
