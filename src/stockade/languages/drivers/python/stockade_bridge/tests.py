"""The tests' end: runs given.py and tests.py, and reports on stderr, which the solution cannot reach.

Its arguments are the names under test. Any other name is the solution's only if Python and the tests lack it.
"""

from __future__ import annotations

import builtins
import json
import os
import re
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from . import handles, surroundings, trust
from .link import Link, describe, fresh_main, read

_GIVEN, _TESTS = "given.py", "tests.py"
_NICKNAMES = {"np": "numpy"}
_BY_ATTRIBUTE = ("getattr", "setattr", "delattr")
_HARMLESS = {
    *("_io.StringIO", "_io.BytesIO", "_io.TextIOWrapper", "_io.BufferedReader", "_io.BufferedWriter"),
    *("re.Match", "types.SimpleNamespace", "argparse.Namespace", "random.Random", "builtins.mappingproxy"),
    *("queue.Queue", "queue.LifoQueue", "queue.PriorityQueue", "_queue.SimpleQueue"),
    *("collections.ChainMap", "collections.UserDict", "collections.UserList"),
}


class TestsLink(Link):
    wary = True

    def __init__(self) -> None:
        super().__init__()
        self.carried: list[BaseException] = []
        self._watcher: surroundings.Watcher | None = None

    def begin(self, source: str, leave: Callable[[int], object]) -> None:
        self.open(leave)
        self.source = source
        if hasattr(sys, "set_int_max_str_digits"):  # in one process, the solution may have lifted it for the tests too
            sys.set_int_max_str_digits(0)
        self._may_stop = ("__next__", "__call__") if "StopIteration" in source else ("__next__",)
        if any(map(source.__contains__, surroundings.SIGNS)):
            self._watcher = surroundings.Watcher(source)
        self._report = os.dup(2)
        os.dup2(self.nowhere, 2)

    def special(self, name: str, handle: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return trust.answer(name, handle, args, kwargs)

    def attribute(self, handle: Any, name: str) -> Any:
        return trust.attribute(handle, name)

    def ask(self, operation: str, target: Any, args: Any = (), kwargs: Any = None, changes: bool = True) -> Any:
        if self._watcher and (found := self._watcher.changes()):
            super().ask("adopt", None, (), found)
        return super().ask(operation, target, args, kwargs, changes)

    def fetch(self, names: list[str]) -> dict[str, Any]:
        answer = self.ask("globals", None, names)
        try:
            found = {name: value for name, value in answer if type(name) is str and name in names}
        except Exception:
            self.lose(answer)
        return found

    def require(self, names: list[str]) -> dict[str, Any]:
        found = self.fetch(names)
        for name in names:
            if name not in found:
                self.finish("error", f"The solution does not define {name}.")
        return found

    def perform(self, operation: str, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """The solution may use what the tests have handed it, but not as a way into this interpreter."""
        is_class = issubclass(type(target), type)
        kind = target if is_class else type(target)
        is_ours = kind.__module__ == "__main__"
        if operation in _BY_ATTRIBUTE:
            name, is_label = args[0], operation == "getattr" and args[0] == "__name__"
            if type(name) is not str or not (is_label or _is_open(kind, name, is_ours, is_class)):
                raise AttributeError("this attribute stays in the tests' jail")
        if id(target) not in self.own_numbers or (is_class and not is_ours):
            raise TypeError("this object stays in the tests' jail")
        result = super().perform(operation, target, args, kwargs)
        if operation == "parameters":  # a default may be the expected answer
            return [(name, kind, [None] * len(default)) for name, kind, default in result]
        return result

    def refuse_subclass(self, kind: type) -> NoReturn:
        """Its methods would be the solution's to call or to skip."""
        self.finish("broken", f"The tests' class {kind.__name__} derives from one of the solution's. Use same_process.")

    def to_raise(self, error: BaseException, operation: str) -> BaseException:
        if isinstance(error, StopIteration) and operation not in self._may_stop:
            error = RuntimeError("the solution raised StopIteration")  # which would quietly end a `map` of the tests
        if isinstance(error, SystemExit) or not isinstance(error, AssertionError):
            self.carried = [error, *(other for other in self.carried if isinstance(other, SystemExit))]
        return error

    def lose(self, last_message: Any) -> NoReturn:
        """No exception, which the tests might catch."""
        if last_message is None:
            self.finish("lost", "The solution ended before the tests did.")
        if type(last_message) is list and len(last_message) == 2:
            stage, why = last_message
            if stage in ("does not compile", "does not load"):
                self.finish("syntax" if stage == "does not compile" else "error", f"The solution {stage}: {why!s:.400}")
        self.finish("error", "The solution sent the tests something that is too large, too deep or not an answer.")

    def finish(self, outcome: str, reason: str | None = None) -> NoReturn:
        report = {"outcome": outcome, "reason": reason, "calls": self.calls, "sent_bytes": self.sent_bytes}
        os.write(self._report, json.dumps(report).encode())
        self.exit()


def _is_open(kind: type, name: str, is_ours: bool, is_class: bool) -> bool:
    if handles.is_special(name) or (issubclass(kind, str) and name.startswith("format")):  # which reads any attribute
        return False
    if kind.__name__ == "generator" and not is_ours:
        return name in ("send", "close")
    return is_ours or (not is_class and name[:1] != "_" and f"{kind.__module__}.{kind.__name__}" in _HARMLESS)


class Builtins(dict):  # type: ignore[type-arg]
    """Where Python looks last for a name."""

    def __init__(self, link: TestsLink) -> None:
        super().__init__(vars(builtins))
        self._link = link

    def __missing__(self, name: str) -> Any:
        # Tests use modules that only the solution imports. They get a copy that it cannot have touched.
        is_module = name in _NICKNAMES or name in getattr(sys, "stdlib_module_names", ("math", "re", "collections"))
        if is_module and re.search(rf"(?<![\w.]){name}\.", self._link.source):
            return self.setdefault(name, __import__(_NICKNAMES.get(name, name)))
        value = self._link.fetch([name])[name]
        if type(value) is handles.Mirror and name.lstrip("_")[:1].isupper():  # else the tests expect a function
            self._link.named_classes.add(id(value))
        return self.setdefault(name, value) if callable(value) else value


_LINK = TestsLink()
_BUILTINS = Builtins(_LINK)


def main(leave: Callable[[int], object] = os._exit) -> None:
    under_test, saved = sys.argv[1:], read(_TESTS)
    source = saved.decode(errors="replace")
    link = _LINK
    link.begin(source, leave)
    sys.argv[:] = [_TESTS]
    names = fresh_main(_TESTS)
    names["__builtins__"] = _BUILTINS
    _BUILTINS["__import__"] = __import__  # the template had its own in place while it loaded this module
    names["__solution__"] = lambda name: link.require([name])[name]
    names["__share__"] = lambda **classes: link.ask("share", None, (), classes)
    try:
        code = compile(saved, _TESTS, "exec", dont_inherit=True)  # the bytes that the strict policy has read
    except (SyntaxError, ValueError) as error:
        link.finish("broken", f"The tests do not compile: {describe(error)}")
    try:
        found = link.require(under_test)
        if os.access(_GIVEN, os.F_OK):
            exec(compile(read(_GIVEN), _GIVEN, "exec", dont_inherit=True), names)
        names.update(found)
        exec(code, names)
    except BaseException as error:
        if type(error) is ModuleNotFoundError and _raised_in(error) in (_GIVEN, _TESTS):
            link.finish("broken", f"The tests cannot run: {describe(error)}")
        carried = any(error is other for other in link.carried)
        if carried or not (isinstance(error, SystemExit) and error.code in (0, None)):
            link.finish("error" if carried else "failed", describe(error) + _place(error, source))
    link.finish("passed")


def _raised_in(error: BaseException) -> str | None:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace.tb_frame.f_code.co_filename if trace else None


def _place(error: BaseException, source: str) -> str:
    trace, line = error.__traceback__, 0
    while trace:
        if trace.tb_frame.f_code.co_filename == _TESTS:
            line = trace.tb_lineno
        trace = trace.tb_next
    lines = source.split("\n")
    return f" (at: {lines[line - 1].strip()[:200]})" if 0 < line <= len(lines) else ""
