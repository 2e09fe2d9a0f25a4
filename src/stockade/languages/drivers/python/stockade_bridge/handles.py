"""Stand-ins for the objects and classes that stay in the other jail."""

from __future__ import annotations

import re
from types import GeneratorType
from typing import TYPE_CHECKING, Any, cast

from .plain import IMMUTABLE, name_of_type

if TYPE_CHECKING:
    from .link import Link

link = cast("Link", None)  # the one link of this process, set when it opens

COMPARISONS = {f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge")}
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
ARITHMETIC = {f"__{side}{name}__": (f"__{name}__", side) for name in _OPERATORS for side in ("", "r", "i")}
CONVERSIONS = {f"__{name}__" for name in ("int", "float", "complex", "index")}
MEASURES = {f"__{name}__" for name in ("abs", "neg", "pos", "invert", "round", "floor", "ceil", "trunc", "bool", "len")}
_OTHERS = "repr str format bytes hash call iter next reversed contains getitem setitem delitem enter exit"
SPECIAL = {*COMPARISONS, *ARITHMETIC, *CONVERSIONS, *MEASURES, *(f"__{name}__" for name in _OTHERS.split())}
_LABELS = ("__name__", "__qualname__")
_CLASS_LABELS = ("__members__", "__match_args__")
_LOOKS_LIKE = {kind.__name__: kind for kind in (GeneratorType, re.Match, map, filter, zip, enumerate)}


class Mirror(type):
    """A class of the other jail."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls.__module__ == "__main__":
            link.refuse_subclass(cls)
        made = link.ask("__call__", cls, args, kwargs)
        if id(cls) in link.named_classes:
            link.constructed.add(id(made))
        return made

    def __getattr__(cls, name: str) -> Any:
        if name == "__dataclass_fields__" and id(cls) in link.foreign_numbers:
            return {each: _field(each) for each in link.ask("fields", cls, changes=False)}
        if (is_special(name) and name not in _CLASS_LABELS) or id(cls) not in link.foreign_numbers:
            raise AttributeError(name)
        return link.ask("getattr", cls, (name,))

    def __setattr__(cls, name: str, value: Any) -> None:
        link.ask("setattr", cls, (name, value))

    def __iter__(cls) -> Any:
        return link.ask("__iter__", cls)

    def __len__(cls) -> Any:
        return link.ask("__len__", cls)

    def __bool__(cls) -> bool:
        return True

    def __getitem__(cls, key: Any) -> Any:
        return link.ask("__getitem__", cls, (key,))


class Handle(metaclass=Mirror):
    """An object of the other jail."""

    def __getattr__(self, name: str) -> Any:
        if name == "__dataclass_fields__":
            return getattr(type(self), name)
        if name == "__signature__" and type(self) is Function:
            return _signature(link.ask("parameters", self, changes=False))
        if is_special(name) and name not in _LABELS:
            raise AttributeError(name)
        return link.attribute(self, name)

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
        is_plain = name_of_type(base) and not issubclass(base, BaseException)
        if (is_plain or base.__module__ in ("builtins", "collections")) and base not in (object, native):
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


def is_handle(thing: Any) -> bool:
    return issubclass(type(thing), Handle)


def fields_of(kind: Any) -> list[str]:
    if not hasattr(kind, "__dataclass_fields__"):
        raise AttributeError("__dataclass_fields__")
    return [field.name for field in __import__("dataclasses").fields(kind)]


def parameters_of(function: Any) -> list[Any]:
    found = __import__("inspect").signature(function).parameters.values()
    return [(each.name, int(each.kind), [] if each.default is each.empty else [each.default]) for each in found]


def _field(name: str) -> Any:
    """By hand, since `make_dataclass` would compile the other jail's text."""
    dataclasses = __import__("dataclasses")
    field = dataclasses.field()
    field.name, field._field_type = name, dataclasses._FIELD
    return field


def _signature(parameters: list[Any]) -> Any:
    inspect = __import__("inspect")
    make = inspect.Parameter
    return inspect.Signature(make(name, kind, default=(*given, make.empty)[0]) for name, kind, given in parameters)


def _attribute(name: str) -> property:
    return property(lambda self: link.attribute(self, name))


def _forwarder(name: str) -> Any:
    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return link.special(name, self, (*args[:2], None) if name == "__exit__" else args, kwargs)

    return forward


# Most solutions lend nothing else, and a class is costly to make.
Function = mirror("function", [], ["__call__", "__repr__"])
