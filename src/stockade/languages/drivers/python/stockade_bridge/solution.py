"""The solution's end: runs solution.py, and then does what the tests ask."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable
from typing import Any

from . import surroundings
from .link import Link, describe, fresh_main, read

_FILE = "solution.py"
_OUR_FRAMES = 12


class SolutionLink(Link):
    def __init__(self) -> None:
        super().__init__()
        self._loop: Any = None
        self._first: dict[str, Any] = {}
        self.names: dict[str, Any] = {}

    def perform(self, operation: str, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if operation == "globals":
            return [[name, self.names[name]] for name in args if name in self.names]
        if operation == "share":
            return self.names.update(kwargs | self.names)
        if operation == "adopt":
            return surroundings.adopt(kwargs, self._first)
        if operation == "await":
            import asyncio

            self._loop = self._loop or asyncio.new_event_loop()
            return self._loop.run_until_complete(target)
        return super().perform(operation, target, args, kwargs)


_LINK = SolutionLink()


def main(leave: Callable[[int], object] = os._exit) -> None:
    link = _LINK
    link.open(leave)
    link.names = fresh_main(_FILE)
    link.names["__builtins__"] = builtins
    sys.argv[:] = [_FILE]
    sys.setrecursionlimit(sys.getrecursionlimit() + _OUR_FRAMES)
    stage = "does not compile"
    try:
        code = compile(read(_FILE), link.names["__file__"], "exec", dont_inherit=True)
        stage = "does not load"
        exec(code, link.names)
    except BaseException as error:
        link.send([stage, describe(error)])
    else:
        link.serve()
    link.exit()
