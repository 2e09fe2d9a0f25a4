"""The types whose values cross by copy, and how each is taken apart and put together."""

from __future__ import annotations

import builtins
import sys
from collections import ChainMap, Counter, OrderedDict, UserDict, UserList, UserString, defaultdict, deque
from itertools import islice
from operator import is_
from types import MappingProxyType
from typing import Any

# A subclass of one of these crosses as an object of a local subclass, which holds the plain value.
IMMUTABLE: tuple[Any, ...] = (int, float, complex, str, bytes, tuple, frozenset)
ARRAY_KINDS = "biufcSUMmO"  # of numpy's; the others have a layout of their own
_DICTS: tuple[Any, ...] = (dict, OrderedDict, Counter, defaultdict)
_CONTAINERS: tuple[Any, ...] = (list, set, bytearray, deque, *_DICTS)
_TYPES = {kind.__name__: kind for kind in (*IMMUTABLE, *_CONTAINERS, bool, range, slice, object, type(None))}
_HASHED_ALIKE = {int, float, bool, tuple}  # in every process, so that tests may count on the order of their sets
_MOST_SHUFFLED = 2000  # members, in all the tries at one set
_shuffles_left = [50 * _MOST_SHUFFLED]  # for all sets, so that thousands of them cannot cost a solution its time
_MOST_CLAIMED = 1_000_000
_ARRAY_NAMES = {
    *("all", "any", "argmax", "argmin", "astype", "dot", "flat", "flatten", "item", "mean", "nonzero", "prod", "ravel"),
    *("reshape", "round", "squeeze", "std", "sum", "T", "tolist", "trace", "var", "abs", "to_numpy"),
}
_ERROR_MODULES = (
    *("builtins", "binascii", "calendar", "copy", "_csv", "dataclasses", "decimal", "graphlib", "io", "ipaddress"),
    *("json.decoder", "queue", "_queue", "re", "statistics", "struct", "zlib"),
)


def _module(name: str) -> Any:
    __import__(name)
    return sys.modules[name]


def _array(dtype: str, shape: list[int]) -> Any:
    numpy = _module("numpy")
    if numpy.dtype(dtype).kind not in ARRAY_KINDS:
        raise ValueError(dtype)
    return numpy.zeros(shape, dtype)


def _scalar(dtype: str, value: Any) -> Any:
    array = _array(dtype, [])
    array[()] = value
    return array[()]


def _in_order(items: list[Any]) -> Any:
    """What to fill a set from, so that it lists its members in this order, as the original does.

    That depends on its table's size, which a dict sets at once and a list by steps, and on who came first to each slot.
    """
    if not set(map(type, items)) <= _HASHED_ALIKE:
        return items
    order, shuffler = items, None
    for _ in range(1 + _MOST_SHUFFLED // (len(items) + 16)):
        for source in (order, dict.fromkeys(order)):
            if list(set(source)) == items:
                return source
        _shuffles_left[0] -= len(items) + 16
        if _shuffles_left[0] < 0:
            break
        shuffler = shuffler or _module("random").Random(0)
        order = shuffler.sample(items, len(items))
    return items


def _frozen(items: list[Any]) -> frozenset[Any]:
    return frozenset(_in_order(items))


def _clock(value: Any) -> list[Any]:
    return [value.hour, value.minute, value.second, value.microsecond, value.tzinfo]


# By the type's full name: what makes an empty one, and from which arguments.
MUTABLE: dict[str, tuple[Any, Any]] = {
    **{f"{kind.__module__}.{kind.__name__}": (kind, lambda value: []) for kind in _CONTAINERS},
    "collections.defaultdict": (defaultdict, lambda value: [value.default_factory]),
    "collections.deque": (lambda most: deque(maxlen=most), lambda value: [value.maxlen]),
    "array.array": (lambda code: _module("array").array(code), lambda value: [value.typecode]),
    "numpy.ndarray": (_array, lambda value: [value.dtype.str, value.shape]),
}
# Likewise: what makes one, and from which arguments.
FIXED: dict[str, tuple[Any, Any]] = {
    "builtins.tuple": (lambda *items: items, list),
    "builtins.frozenset": (lambda *items: _frozen(list(items)), list),
    "builtins.int": (lambda digits: int(digits, 16), lambda value: [hex(value)]),
    "builtins.bytes": (lambda text: str.encode(text, "latin-1"), lambda value: [value.decode("latin-1")]),
    "builtins.complex": (complex, lambda value: [value.real, value.imag]),
    "builtins.range": (range, lambda value: [value.start, value.stop, value.step]),
    "builtins.slice": (slice, lambda value: [value.start, value.stop, value.step]),
    "builtins.ellipsis": (lambda: ..., lambda value: []),
    "builtins.NotImplementedType": (lambda: NotImplemented, lambda value: []),
    "builtins.dict_keys": (lambda *keys: dict.fromkeys(keys).keys(), list),
    "builtins.dict_values": (lambda *values: dict(enumerate(values)).values(), list),
    "builtins.dict_items": (lambda *items: dict(items).items(), list),
    "numpy.generic": (_scalar, lambda value: [value.dtype.str, value.item()]),
    "numpy.dtype": (lambda dtype: _array(dtype, []).dtype, lambda value: [value.str]),
    "re.Pattern": (lambda *a: _module("re").compile(*a), lambda value: [value.pattern, value.flags]),
    "uuid.UUID": (lambda text: _module("uuid").UUID(text), lambda value: [str(value)]),
    **{
        f"{module}.{name}": (lambda text, name=name: getattr(_module("pathlib"), name)(text), lambda v: [str(v)])
        for module in ("pathlib", "pathlib._local")
        for name in ("PosixPath", "PurePosixPath", "PureWindowsPath")
    },
    "decimal.Decimal": (lambda text: _module("decimal").Decimal(text), lambda value: [str(value)]),
    "fractions.Fraction": (lambda a, b: _module("fractions").Fraction(a, b), lambda v: [v.numerator, v.denominator]),
    "datetime.date": (lambda *a: _module("datetime").date(*a), lambda v: [v.year, v.month, v.day]),
    "datetime.time": (lambda *a: _module("datetime").time(*a), _clock),
    "datetime.datetime": (lambda *a: _module("datetime").datetime(*a), lambda v: [v.year, v.month, v.day, *_clock(v)]),
    "datetime.timedelta": (lambda *a: _module("datetime").timedelta(*a), lambda v: [v.days, v.seconds, v.microseconds]),
    "datetime.timezone": (lambda offset: _module("datetime").timezone(offset), lambda value: [value.utcoffset(None)]),
}
FIXED.update({f"builtins.odict_{view}": FIXED[f"builtins.dict_{view}"] for view in ("keys", "values", "items")})


def items_of(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return [*container, *container.values()]
    return list(container.ravel().tolist() if hasattr(container, "ravel") else container)


def has_changed(container: Any, before: list[Any], after: list[Any]) -> bool:
    if len(before) == len(after) and all(map(is_, before, after)):
        return False
    return not (hasattr(container, "itemsize") and before == after)  # an array makes its items anew


def refill(container: Any, items: list[Any]) -> None:
    if hasattr(container, "ravel") and container.dtype.kind == "O":
        for index, item in zip(_module("numpy").ndindex(container.shape), items):  # noqa: B905
            container[index] = item
    elif hasattr(container, "ravel"):
        container.flat[:] = items
    elif isinstance(container, dict):
        container.clear()
        half = len(items) // 2
        for index in range(half):
            container[items[index]] = items[half + index]
    elif isinstance(container, set):
        container.clear()
        container.update(_in_order(items))
    elif isinstance(container, deque):
        container.clear()
        container.extend(items)
    else:
        del container[:]
        container.extend(items)


def value_behind(thing: Any) -> list[Any]:
    """The plain value that an object stands for, in a list, or an empty list."""
    kind = type(thing)
    if issubclass(kind, str):
        return [str.__str__(thing)]
    if issubclass(kind, complex):
        return [complex(*(vars(complex)[part].__get__(thing) for part in ("real", "imag")))]
    if issubclass(kind, (int, float, bytes)):
        return [next(base for base in IMMUTABLE if issubclass(kind, base)).__getnewargs__(thing)[0]]
    if issubclass(kind, (dict, ChainMap, MappingProxyType, UserDict)):
        return [dict(thing)]
    if "numpy" in sys.modules and issubclass(kind, sys.modules["numpy"].ndarray):
        return [thing.view(sys.modules["numpy"].ndarray)]
    if kind is memoryview:
        return [thing.tobytes()]
    if issubclass(kind, (UserList, UserString)):
        return [thing.data]
    return [base(base.__iter__(thing)) for base in (*IMMUTABLE, *_CONTAINERS) if issubclass(kind, base)][:1]


def value_claimed(thing: Any) -> list[Any]:
    """Likewise, or else the plain value that its own `__eq__` accepts, out of those that it could be taken for."""
    kind = type(thing)
    if (value := value_behind(thing)) or kind.__eq__ is object.__eq__:  # type: ignore[comparison-overlap]
        return value
    fields = list(getattr(thing, "__dict__", {}).values())
    makers: list[Any] = [lambda _, field=field: field for field in fields]
    makers += [lambda _: tuple(fields), lambda _: fields, float, int, complex, str]
    if hasattr(kind, "__len__") or (hasattr(kind, "__iter__") and not hasattr(kind, "__next__")):
        makers += [lambda _, base=base: base(islice(thing, _MOST_CLAIMED)) for base in (list, tuple, set)]
        makers += [dict] if hasattr(kind, "keys") else []
    for make in makers:
        try:
            if type(value := make(thing)) in _TYPES.values() and (thing == value) is True:
                return [value]
        except Exception:
            continue
    return []


def is_plain_attribute(name: str) -> bool:
    libraries = _module("datetime").timedelta, _module("decimal").Decimal, _module("fractions").Fraction
    return name in _ARRAY_NAMES or any(hasattr(kind, name) for kind in (*_TYPES.values(), *libraries))


def numpy_name(value: Any) -> str | None:
    """In `FIXED`, for a scalar or a dtype, each kind of which has a class of its own."""
    numpy = _module("numpy")
    if isinstance(value, numpy.generic) and value.dtype.kind in ARRAY_KINDS and type(value.item()) is not type(value):
        return "numpy.generic"
    return "numpy.dtype" if isinstance(value, numpy.dtype) and value.kind in ARRAY_KINDS else None


def _is_library_value(module: str, name: str) -> bool:
    return module != "builtins" and (f"{module}.{name}" in FIXED or f"{module}.{name}" in MUTABLE)


def name_of_type(kind: type) -> list[str] | None:
    """For a class that both ends have."""
    if _TYPES.get(kind.__name__) is kind:
        return ["", kind.__name__]
    is_error = kind.__module__ in _ERROR_MODULES and issubclass(kind, BaseException)
    if is_error or _is_library_value(kind.__module__, kind.__name__):
        found = getattr(sys.modules.get(kind.__module__, builtins), kind.__name__, None)
        return [kind.__module__, kind.__name__] if found is kind else None
    return None


def type_named(module: str, name: str) -> Any:
    if not module:
        return _TYPES[name]
    if _is_library_value(module, name):
        return getattr(_module(module), name)
    kind = getattr(_module(module), name) if module in _ERROR_MODULES else None
    if not (isinstance(kind, type) and issubclass(kind, BaseException)):
        raise ValueError(name)
    return kind
