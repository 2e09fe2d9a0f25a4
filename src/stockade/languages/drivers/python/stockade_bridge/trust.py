"""What the tests let a solution's object say about a plain value.

Shown the expected answer, an object could simply agree with it. So it is asked which plain value it stands for before
it has seen the other, and the tests' own Python does the rest. Where it has to see the other, as in `vector * 2`, what
it gives back is sealed.
"""

from __future__ import annotations

import contextlib
import operator
from typing import Any

from . import handles
from .handles import ARITHMETIC, COMPARISONS, CONVERSIONS, MEASURES, is_handle, is_special, native_base
from .plain import is_plain_attribute, value_behind

# The methods of plain values that hold one up against another.
SET_QUESTIONS = {"issubset", "issuperset", "isdisjoint", "difference", "symmetric_difference"}
QUESTIONS = {*SET_QUESTIONS, "startswith", "endswith"}
_COLLECTIONS = (list, tuple, dict, set, frozenset)
_SCALARS = (int, float, complex, str, bytes)
_VALUES = (*_SCALARS, *_COLLECTIONS)


class Sealed:
    """What an object made of a plain value. It may go back to the solution, and show what no plain value has."""

    def __init__(self, handle: Any, is_constructed: bool) -> None:
        link = handles.link
        self._handle, self._is_constructed = handle, is_constructed
        link.sealed.append(self)  # so that nothing else gets its id
        link.foreign_numbers[id(self)] = link.foreign_numbers[id(handle)]

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Which `isinstance` believes."""
        return type(self._handle)

    def __getattr__(self, name: str) -> Any:
        if is_special(name):
            raise AttributeError(name)
        if not self._is_constructed and is_plain_attribute(name):
            raise _untrusted(self._handle)
        return getattr(self._handle, name)


def _sealed_method(name: str) -> Any:
    def method(self: Sealed, /, *args: Any) -> Any:
        if name in ("__str__", "__repr__", "__format__") and self._is_constructed:
            return getattr(self._handle, name)(*args)
        if name in COMPARISONS and _is_theirs(args[0]):
            return handles.link.ask(name, self, args)
        if name in ARITHMETIC and hasattr(type(self._handle), name):
            return _seal(handles.link.ask(name, self, args), self._handle, self._is_constructed)
        if name in ARITHMETIC:
            return NotImplemented
        raise _untrusted(self._handle)

    return method


for _name in handles.SPECIAL:
    setattr(Sealed, _name, _sealed_method(_name))


def answer(name: str, handle: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Stands in for the special method `name`."""
    link = handles.link
    if name in COMPARISONS or name in ARITHMETIC:
        if is_handle(args[0]) or (name in COMPARISONS and type(args[0]) is Sealed):
            return _between(name, handle, args)
        return _compare(name, handle, args[0]) if name in COMPARISONS else _calculate(name, handle, args[0])
    if name == "__contains__" and id(handle) not in link.constructed:
        value = _value(handle)
        return args[0] in (value[0] if value else iter(handle))
    if name == "__exit__":
        return link.ask(name, handle, args) and not isinstance(args[1], AssertionError)
    if name == "__hash__" and (value := _value(handle)) and value[0].__hash__:
        return hash(value[0])
    if name in CONVERSIONS or name in MEASURES:
        return _settled(name, handle, args)
    return link.ask(name, handle, args, kwargs)


def attribute(handle: Any, name: str) -> Any:
    if name in QUESTIONS and id(handle) not in handles.link.constructed:
        value = _value(handle)
        if not value and name not in SET_QUESTIONS:
            raise AttributeError(*_untrusted(handle).args)
        return getattr(value[0] if value else set(handle), name)
    return handles.link.ask("getattr", handle, (name,))


def _is_theirs(thing: Any) -> bool:
    return is_handle(thing) or type(thing) is Sealed


def _between(name: str, handle: Any, args: tuple[Any, ...]) -> Any:
    link = handles.link
    result = link.ask(name, handle, args)
    if is_handle(result) and id(handle) in link.constructed and type(result) is type(handle):
        link.constructed.add(id(result))
    if is_handle(result) and not link.told.keys().isdisjoint((id(handle), id(args[0]))):
        link.told[id(result)] = []
    return result


def _settled(question: str, handle: Any, args: tuple[Any, ...] = ()) -> Any:
    """The answer holds until the tests do something that could change the object."""
    link, key = handles.link, (question, id(handle), *args)
    if key not in link.settled:
        link.settled[key] = link.ask(question, handle, args, changes=False)
    return link.settled[key]


def _value(handle: Any) -> list[Any]:
    """A subclass of an immutable type has the value that its inherited methods use."""
    value = _settled("value", handle) if native_base(type(handle)) is object else value_behind(handle)
    if type(value) is not list or not value or is_handle(value[0]):
        return []
    return value[:1] if isinstance(value[0], _COLLECTIONS) else handles.link.told.get(id(handle), value[:1])


def _compare(name: str, handle: Any, other: Any) -> Any:
    value = _value(handle)
    return getattr(operator, name)(value[0], other) if value else NotImplemented


def _calculate(name: str, handle: Any, other: Any) -> Any:
    link, (operation, side), value = handles.link, ARITHMETIC[name], _value(handle)
    is_constructed, base = id(handle) in link.constructed, native_base(type(handle))
    ours = []
    with contextlib.suppress(TypeError, IndexError):
        ours = [getattr(operator, operation)(*((other, value[0]) if side == "r" else (value[0], other)))]
    if base in _SCALARS or (ours and not is_constructed and isinstance(value[0], _SCALARS)):
        return ours[0] if ours else NotImplemented
    if name == "__radd__" and type(other) is int and other == 0:  # how `sum` starts, which gives nothing away
        return _between(name, handle, (other,))
    result = link.ask(name, handle, (other,))
    if result is NotImplemented:
        if side == "i":
            return result
        raise _untrusted(handle)  # or `other` would go on to ask it, now that it knows
    agrees = ours and (not is_handle(result) or (isinstance(ours[0], _VALUES) and _value(result) == ours))
    if is_constructed and type(result) is type(handle) and not _may_measure(operation, side, other):
        link.constructed.add(id(result))  # the tests have named this class, and are trying its operators
        link.told[id(result)] = ours if agrees else []
        return result
    if agrees:
        return result if is_constructed and result is handle and isinstance(ours[0], _COLLECTIONS) else ours[0]
    return _seal(result, handle, is_constructed)


def _may_measure(operation: str, side: str, other: Any) -> bool:
    is_growth = side == "i" or isinstance(other, _COLLECTIONS)
    return operation in ("__sub__", "__xor__", "__mod__") or (operation == "__add__" and not is_growth)


def _seal(result: Any, handle: Any, is_constructed: bool) -> Sealed:
    if not is_handle(result):
        raise _untrusted(handle)
    return Sealed(result, is_constructed)


def _untrusted(handle: Any) -> TypeError:
    return TypeError(f"a {type(handle).__name__} object is not trusted to measure itself against a plain value")
