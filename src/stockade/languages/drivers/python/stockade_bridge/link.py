"""One end of the conversation: a line of JSON for each call, and one for its answer. Calls may nest."""

from __future__ import annotations

import copy
import io
import json
import os
import sys
from _thread import RLock
from typing import Any, NoReturn

from . import handles
from .codec import Codec
from .plain import value_behind

MOST_MESSAGE_BYTES = 64 << 20

_OPERATIONS: dict[str, Any] = {
    "getattr": getattr,
    "setattr": setattr,
    "delattr": delattr,
    "value": value_behind,
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
}


def _refuse_object(pairs: object) -> NoReturn:
    raise ValueError("no message has a JSON object")


_dump = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_load = json.JSONDecoder(object_pairs_hook=_refuse_object).raw_decode


class Link:
    """It takes over stdin and stdout, and leaves the program /dev/null in their place."""

    wary = False

    def __init__(self) -> None:
        self.own: list[Any] = []  # what the other end has handles for, by number
        self.own_numbers: dict[int, int] = {}
        self.descriptions: dict[int, list[Any]] = {}
        self.foreign: dict[int, Any] = {}  # our handles, by number
        self.foreign_numbers: dict[int, int] = {}
        # These hold the ids of handles, which live as long as the link.
        self.under_test: set[int] = set()
        self.constructed: set[int] = set()
        self.distances: set[int] = set()  # results of arithmetic with a plain value
        self.settled: dict[tuple[str, int], Any] = {}
        self.calls = 0
        self._lock = RLock()
        self._stdout = sys.stdout
        self._input, self._output = open(os.dup(0), "rb"), os.dup(1)  # noqa: SIM115
        self.nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(self.nowhere, 0)
        os.dup2(self.nowhere, 1)
        handles.link = self

    def lend(self, thing: Any) -> int:
        if id(thing) not in self.own_numbers:
            self.own_numbers[id(thing)] = len(self.own)
            self.own.append(thing)
        return self.own_numbers[id(thing)]

    def borrow(self, number: int, handle: Any) -> Any:
        self.foreign[number], self.foreign_numbers[id(handle)] = handle, number
        return handle

    def ask(self, operation: str, target: Any, args: Any = (), kwargs: Any = None, changes: bool = True) -> Any:
        codec, names = Codec(self), list(kwargs or ())
        nodes = codec.encode_all([target, *args, *(kwargs.values() if kwargs else ())])
        if changes:
            self.settled.clear()
        with self._lock:
            self.calls += 1
            self.send(["call", operation, nodes, names, self.wary and sys.stdout is not self._stdout])
            answer = self.serve()
        try:
            outcome, node, changed, printed = answer
            value = codec.decode(node)
            codec.apply(changed)
            if printed:
                sys.stdout.write(printed)
            if outcome != "returned" and not (outcome == "raised" and issubclass(type(value), BaseException)):
                raise ValueError(outcome)
        except Exception:
            self.lose(answer)
        if outcome == "raised":
            raise self.to_raise(value, operation)
        return value

    def serve(self) -> Any:
        """Answer the other end's calls, until it sends something else."""
        while True:
            try:
                line = self._input.readline(MOST_MESSAGE_BYTES)
                message = _load(line.decode("utf-8", "surrogatepass"))[0] if line else None
                if not message or message[0] != "call":
                    return message
                _, operation, nodes, names, capture = message
                codec = Codec(self)
                target, *args = codec.decode_all(nodes)
                kwargs = {name: args.pop() for name in reversed(names)}
            except Exception:
                return "unreadable"
            self._answer(codec, operation, target, args, dict(reversed(kwargs.items())), capture and not self.wary)

    def send(self, message: list[Any]) -> None:
        data = memoryview((_dump(message) + "\n").encode("utf-8", "surrogatepass"))
        while data:
            data = data[os.write(self._output, data) :]

    def perform(self, operation: str, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if operation == "__call__":
            return target(*args, **kwargs)
        if operation in handles.SPECIAL:
            return getattr(type(target), operation)(target, *args)
        return _OPERATIONS[operation](target, *args)

    def to_raise(self, error: BaseException, operation: str) -> BaseException:
        return error

    def lose(self, last_message: Any) -> NoReturn:
        """The other end has gone, or has sent what is no answer."""
        os._exit(0)

    def _answer(self, codec: Codec, operation: str, target: Any, args: Any, kwargs: Any, capture: bool) -> None:
        stdout, printed = sys.stdout, io.StringIO() if capture else None
        sys.stdout = printed or stdout
        try:
            outcome, value = "returned", self.perform(operation, target, args, kwargs)
        except BaseException as error:
            outcome, value = "raised", error
        if printed:
            sys.stdout = stdout
        try:
            self.send([outcome, codec.encode(value), codec.changes(), printed and printed.getvalue()])
        except RecursionError:
            self.send(["raised", ["error", ["builtins", "RecursionError"], ["a value is nested too deeply"]], [], None])


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__


def fresh_main(file: str) -> dict[str, Any]:
    """The globals of a new `__main__`."""
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = os.path.abspath(file)
    return vars(main)


def read(file: str) -> bytes:
    with open(file, "rb", buffering=0) as source:
        return source.read()
