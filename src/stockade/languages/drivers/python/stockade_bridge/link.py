"""One end of the conversation: a line of JSON for each call, and one for its answer. Calls may nest."""

from __future__ import annotations

import copy
import io
import json
import os
import sys
from _thread import RLock
from collections.abc import Callable
from typing import Any, NoReturn

from . import handles
from .codec import Codec
from .plain import value_claimed
from .shared import Shared

MOST_MESSAGE_BYTES = 64 << 20
_CHUNK = 65_536
_MORE_FRAMES = 6000  # three for each level of a value
_FRAMES_TO_ANSWER = 5
_HIGHEST_LIMIT = 2**30
_CAUSE = vars(BaseException)["__cause__"]
_TOO_DEEP = ["error", ["builtins", "RecursionError"], ["a value is nested too deeply"]]

_OPERATIONS: dict[str, Any] = {
    "getattr": getattr,
    "setattr": setattr,
    "delattr": delattr,
    "value": value_claimed,
    "fields": handles.fields_of,
    "parameters": handles.parameters_of,
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
}


def _refuse_object(pairs: object) -> NoReturn:
    raise ValueError("no message has a JSON object")


dump = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_load = json.JSONDecoder(object_pairs_hook=_refuse_object).raw_decode


class _Room:
    """Taking a deep value apart is our work, and must not count towards the program's recursion limit."""

    def __enter__(self) -> None:
        sys.setrecursionlimit(min(sys.getrecursionlimit(), _HIGHEST_LIMIT) + _MORE_FRAMES)

    def __exit__(self, *error: object) -> None:
        sys.setrecursionlimit(sys.getrecursionlimit() - _MORE_FRAMES)


_ROOM = _Room()


def _reach(frames: int) -> None:
    """If the stack is nearly full, fail now and not halfway through a call."""
    if frames:
        _reach(frames - 1)


class Link:
    """It takes over stdin and stdout, and leaves the program /dev/null in their place."""

    wary = False

    def __init__(self) -> None:
        """Made as its module loads, so that a template does this once for all its jails."""
        self.own: list[Any] = []  # what the other end has handles for, by number
        self.own_numbers: dict[int, int] = {}
        self.descriptions: dict[int, list[Any]] = {}
        self.foreign: dict[int, Any] = {}  # our handles, by number
        self.foreign_numbers: dict[int, int] = {}
        # These hold the ids of handles, which live as long as the link.
        self.named_classes: set[int] = set()  # which the tests know to be classes
        self.constructed: set[int] = set()  # by those
        self.told: dict[int, list[Any]] = {}  # made by their operators from a plain value, which would have given this
        self.sealed: list[Any] = []
        self.settled: dict[tuple[Any, ...], Any] = {}
        self.shared = Shared()
        self.calls = self.sent_bytes = 0
        self.is_still = False  # a comparison may be under way, so what it compares must not change
        self.depth = 0  # of the calls that are under way
        self._lock = RLock()
        self._unread = b""

    def open(self, leave: Callable[[int], object]) -> None:
        """`leave` is a quicker way to exit, which may come back."""
        self._leave, self._stdout = leave, sys.stdout
        self._input, self._output = os.dup(0), os.dup(1)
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

    def special(self, name: str, handle: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.ask(name, handle, args, kwargs)

    def attribute(self, handle: Any, name: str) -> Any:
        return self.ask("getattr", handle, (name,))

    def ask(self, operation: str, target: Any, args: Any = (), kwargs: Any = None, changes: bool = True) -> Any:
        _reach(_FRAMES_TO_ANSWER)
        codec, names = Codec(self), list(kwargs or ())
        values = [target, *args, *(kwargs.values() if kwargs else ())]
        if changes:
            self.settled.clear()
        with self._lock:
            with _ROOM:
                capture, updates = self.wary and sys.stdout is not self._stdout, codec.updates()
                self.send(["call", operation, codec.encode_all(values), names, capture, updates])
            self.calls += 1
            was_still, self.depth = self.is_still, self.depth + 1
            self.is_still = was_still or not changes
            answer = self.serve()
            self.depth -= 1
            try:
                outcome, updates, node, changed, is_shared, printed = answer
                with _ROOM:
                    codec.update(updates)
                    value = values[node] if outcome == "echoed" else codec.decode(node)
                    codec.apply(changed)
                if is_shared:
                    codec.share()
                if printed:
                    sys.stdout.write(printed)
                if outcome == "raised":
                    value, cause = value
                    _CAUSE.__set__(value, cause)  # which takes only exceptions
                elif outcome not in ("returned", "echoed"):
                    raise ValueError(outcome)
            except Exception:
                self.lose(answer)
            self.is_still = was_still
        if outcome == "raised":
            raise self.to_raise(value, operation)
        return value

    def serve(self) -> Any:
        """Answer the other end's calls, until it sends something else."""
        while True:
            try:
                line = self._read_line()
                with _ROOM:
                    message = _load(line.decode("utf-8", "surrogatepass"))[0] if line else None
                    if not message or message[0] != "call":
                        return message
                    _, operation, nodes, names, capture, updates = message
                    codec = Codec(self)
                    codec.update(updates)
                    values = codec.decode_all(nodes)
            except Exception:
                return "unreadable"
            self._answer(codec, operation, values, names, capture and not self.wary)

    def send(self, message: list[Any]) -> None:
        data = memoryview((dump(message) + "\n").encode("utf-8", "surrogatepass"))
        if not self.depth:  # or the other end could ask for more
            self.sent_bytes += len(data)
        try:
            while data:
                data = data[os.write(self._output, data) :]
        except BrokenPipeError:
            pass  # the next read finds the other end's last words

    def perform(self, operation: str, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if operation == "__call__":
            return target(*args, **kwargs)
        if operation in handles.SPECIAL:
            return getattr(type(target), operation)(target, *args)
        return _OPERATIONS[operation](target, *args)

    def refuse_subclass(self, kind: type) -> NoReturn:
        raise TypeError(f"{kind.__name__} is a subclass of a class that stays in the other jail")

    def to_raise(self, error: BaseException, operation: str) -> BaseException:
        return error

    def lose(self, last_message: Any) -> NoReturn:
        """The other end has gone, or has sent what is no answer."""
        self.exit()

    def exit(self) -> NoReturn:
        os.closerange(self._output, self._output + 1)  # so that the other end need not wait for this jail's removal
        self._leave(0)
        os._exit(0)

    def _read_line(self) -> bytes:
        pieces, size_bytes = [self._unread], len(self._unread)
        while b"\n" not in pieces[-1] and size_bytes < MOST_MESSAGE_BYTES and (piece := os.read(self._input, _CHUNK)):
            pieces.append(piece)
            size_bytes += len(piece)
        line, _, self._unread = b"".join(pieces).partition(b"\n")
        return line

    def _answer(self, codec: Codec, operation: str, values: list[Any], names: list[str], capture: bool) -> None:
        stdout, printed = sys.stdout, io.StringIO() if capture else None
        sys.stdout = printed or stdout
        self.depth += 1
        try:
            named = len(values) - len(names)
            kwargs = dict(zip(names, values[named:])) if names else {}  # noqa: B905
            outcome, result = "returned", [self.perform(operation, values[0], values[1:named], kwargs)]
        except BaseException as error:
            outcome, result = "raised", [(error, error.__cause__)]
        self.depth, kwargs = self.depth - 1, {}
        if printed:
            sys.stdout = stdout
        ids = list(map(id, values))
        if outcome == "returned" and id(result[0]) in ids:
            outcome, result = "echoed", [ids.index(id(result[0]))]  # so that `is` holds for a string too
        with _ROOM:
            try:
                nodes = [codec.updates(), codec.encode(result[0]), codec.changes()]
                is_shared = codec.outlives_call(values, result)
                self.send([outcome, *nodes, is_shared, printed and printed.getvalue()])
            except RecursionError:
                self.send(["raised", [], ["builtins.tuple", [_TOO_DEEP, None]], [], False, None])
            else:
                if is_shared:
                    codec.share()


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__


def fresh_main(file: str) -> dict[str, Any]:
    """The globals of a new `__main__`."""
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = f"{os.getcwd()}/{file}"
    return vars(main)


def read(file: str) -> bytes:
    """Without `open`, whose code a fresh fork would have to page in."""
    fd = os.open(file, os.O_RDONLY)
    content = os.pread(fd, os.lseek(fd, 0, os.SEEK_END), 0)
    os.close(fd)
    return content
