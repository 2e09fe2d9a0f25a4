"""Stand-ins for the objects and classes that stay in the other jail.

The tests never let a solution's object say how it compares with a plain value, or how far it is from one: it would be
told the expected answer, and could simply agree. It is asked only which plain value it stands for.
"""

from __future__ import annotations

import operator
import types
from typing import TYPE_CHECKING, Any, cast

from .plain import IMMUTABLE, value_behind

if TYPE_CHECKING:
    from .link import Link

link = cast("Link", None)  # the one link of this process, set when it opens

_COMPARISONS = {f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_OPERATORS = (
    "add",
    "sub",
    "mul",
    "matmul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
)
_ARITHMETIC = {f"__{side}{name}__": (f"__{name}__", side == "r") for name in _OPERATORS for side in ("", "r", "i")}
_COLLECTIONS = (list, tuple, dict, set)
_CONVERSIONS = {f"__{name}__" for name in ("int", "float", "complex", "index")}
_MEASURES = {
    f"__{name}__" for name in ("abs", "neg", "pos", "invert", "round", "floor", "ceil", "trunc", "bool", "len")
}
_OTHERS = "repr str format bytes hash call iter next reversed contains getitem setitem delitem enter exit"
SPECIAL = {*_COMPARISONS, *_ARITHMETIC, *_CONVERSIONS, *_MEASURES, *(f"__{name}__" for name in _OTHERS.split())}
_LOOKS_LIKE = {kind.__name__: kind for kind in (types.GeneratorType, map, filter, zip, enumerate)}


class Mirror(type):
    """A class of the other jail."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        made = link.ask("__call__", cls, args, kwargs)
        if id(cls) not in link.under_test:
            link.constructed.add(id(made))
        return made

    def __getattr__(cls, name: str) -> Any:
        if is_special(name) or id(cls) not in link.foreign_numbers:
            raise AttributeError(name)
        return link.ask("getattr", cls, (name,))

    def __setattr__(cls, name: str, value: Any) -> None:
        link.ask("setattr", cls, (name, value))

    def __iter__(cls) -> Any:
        return link.ask("__iter__", cls)

    def __getitem__(cls, key: Any) -> Any:
        return link.ask("__getitem__", cls, (key,))


class Handle(metaclass=Mirror):
    """An object of the other jail."""

    def __getattr__(self, name: str) -> Any:
        if is_special(name) and name not in ("__name__", "__qualname__"):
            raise AttributeError(name)
        return link.ask("getattr", self, (name,))

    def __setattr__(self, name: str, value: Any) -> None:
        if is_special(name):
            super().__setattr__(name, value)
        else:
            link.ask("setattr", self, (name, value))

    def __delattr__(self, name: str) -> None:
        link.ask("delattr", self, (name,))

    def __deepcopy__(self, memo: Any) -> Any:
        return link.ask("deepcopy", self)

    def __copy__(self) -> Any:
        return link.ask("copy", self)


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def native_base(kind: type) -> Any:
    return next((base for base in IMMUTABLE if issubclass(kind, base)), object)


def overridden_names(kind: type) -> list[str]:
    """What a mirror of this class must pass on, since its own bases would get it wrong."""
    native = native_base(kind)
    inherited = vars(native) if native is not object else {}
    own = {} if kind is native else vars(kind)
    found = [name for name in own if own[name] is not None and (name in SPECIAL or name in inherited)]
    for base in kind.__bases__:
        if base.__module__ in ("builtins", "collections") and base not in (object, native):
            found += [name for name in SPECIAL if getattr(base, name, None) not in (None, getattr(object, name, None))]
    return [name for name in found if name in SPECIAL or not is_special(name)]


def mirror(name: str, bases: list[Any], overridden: list[str]) -> Any:
    members: dict[str, Any] = {each: _attribute(each) for each in ("__dict__", "__doc__")}
    for each in overridden:
        if each in SPECIAL:
            members[each] = _forwarder(each)
        elif not is_special(each):
            members[each] = _attribute(each)
    kept = [base for base in bases if type(base) is Mirror or base in IMMUTABLE or issubclass(base, BaseException)]
    for base in kept:
        if native_base(base) is not object:
            members["__hash__"] = native_base(base).__hash__
    # `isinstance` also believes `__class__`.
    looks = next((base for base in bases if base not in kept and base is not object), _LOOKS_LIKE.get(name))
    if looks:
        members["__class__"] = property(lambda self: looks)
    if Mirror not in map(type, kept):
        kept.insert(0, Handle)
    return Mirror(name, tuple(kept), members)


def make(kind: Any, held: list[Any]) -> Any:
    if kind is object:
        return object()
    if type(kind) is not Mirror:
        raise ValueError("not a class of the other jail")
    if issubclass(kind, BaseException):
        native: Any = next(base for base in kind.__mro__ if type(base) is not Mirror)
        error = native.__new__(kind)
        BaseException.__init__(error, *held)
        return error
    return native_base(kind).__new__(kind, *held)


def make_error(kind: Any, arguments: list[Any]) -> Any:
    if not issubclass(kind, BaseException):
        raise ValueError("not an exception")
    try:
        return kind(*arguments)
    except TypeError:  # its `args` are not those of its constructor
        return kind.__new__(kind, *arguments)


async def awaited(coroutine: Any) -> Any:
    return link.ask("await", coroutine)


def _attribute(name: str) -> property:
    return property(lambda self: link.ask("getattr", self, (name,)))


def _forwarder(name: str) -> Any:
    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if name == "__exit__":
            args = (*args[:2], None)
        if not link.wary:
            return link.ask(name, self, args, kwargs)
        if name in _COMPARISONS or name in _ARITHMETIC:
            if _is_handle(args[0]) and not link.distances & {id(self), id(args[0])}:
                return link.ask(name, self, args)
            return _compare(name, self, args[0]) if name in _COMPARISONS else _calculate(name, self, args[0])
        if name == "__contains__" and id(self) not in link.constructed:
            value = _value(self)
            return args[0] in (value[0] if value else iter(self))
        if id(self) in link.distances and (name in _MEASURES or name in _CONVERSIONS):
            raise _untrusted(self)
        return _settled(name, self) if name in _CONVERSIONS else link.ask(name, self, args, kwargs)

    return forward


def _is_handle(thing: Any) -> bool:
    return issubclass(type(thing), Handle)


def _settled(question: str, handle: Any) -> Any:
    """The answer holds until the tests do something that could change the object."""
    key = question, id(handle)
    if key not in link.settled:
        link.settled[key] = link.ask(question, handle, changes=False)
    return link.settled[key]


def _value(handle: Any) -> list[Any]:
    if id(handle) in link.distances:
        return []
    if native_base(type(handle)) is not object:
        return value_behind(handle)  # the one that its inherited methods use
    value = _settled("value", handle)
    return value[:1] if type(value) is list and value and not _is_handle(value[0]) else []


def _compare(name: str, handle: Any, other: Any) -> Any:
    value = _value(handle)
    return getattr(operator, name)(value[0], other) if value else NotImplemented


def _calculate(name: str, handle: Any, other: Any) -> Any:
    """The value is taken first, while the object has not yet seen `other`."""
    (operation, reflected), value = _ARITHMETIC[name], _value(handle)
    if not value or isinstance(value[0], _COLLECTIONS):
        result = link.ask(name, handle, (other,))
        if result is NotImplemented:
            return result
        if _is_handle(result) and native_base(type(result)) in (object, tuple):
            only_builds = operation == "__mul__" or (operation == "__add__" and isinstance(other, _COLLECTIONS))
            if not only_builds or link.distances & {id(handle), id(other)}:
                link.distances.add(id(result))
            return result
    if not value:
        raise _untrusted(handle)
    return getattr(operator, operation)(*((other, value[0]) if reflected else (value[0], other)))


def _untrusted(handle: Any) -> TypeError:
    return TypeError(f"a {type(handle).__name__} object is not trusted to measure itself against a plain value")


# Most solutions lend nothing else, and a class is costly to make.
Function = mirror("function", [], ["__call__", "__repr__"])
