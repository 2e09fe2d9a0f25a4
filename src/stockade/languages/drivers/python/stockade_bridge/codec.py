"""Values as JSON, and back. A scalar stands for itself, and anything else is a list that starts with its tag."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any

from . import handles
from .plain import (
    ARRAY_KINDS,
    FIXED,
    MUTABLE,
    has_changed,
    items_of,
    name_of_type,
    numpy_name,
    refill,
    type_named,
    value_behind,
)
from .shared import any_held

if TYPE_CHECKING:
    from .link import Link

_SCALARS = {str, float, bool, type(None)}
_LARGE = 1 << 256  # Python refuses to print a much larger number in decimal


class Codec:
    """For one call and its answer. Both ends number the containers alike, so aliases, cycles and changes carry over."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._met: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._containers: list[Any] = []
        self._received: list[tuple[int, list[Any]]] = []

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS or (kind is int and -_LARGE < value < _LARGE):
            return value
        if id(value) in self._numbers:
            return ["again", self._numbers[id(value)]]
        if id(value) in self._link.foreign_numbers:
            return ["yours", self._link.foreign_numbers[id(value)]]
        if id(value) in self._link.shared.numbers:
            return ["shared", self._link.shared.numbers[id(value)]]
        if kind is FunctionType:
            return ["function", self._link.lend(value)]
        name = f"{kind.__module__}.{kind.__name__}"
        if name.startswith("numpy."):
            name = numpy_name(value) or name
        if name in MUTABLE and (name != "numpy.ndarray" or value.dtype.kind in ARRAY_KINDS):
            arguments = self.encode_all(MUTABLE[name][1](value))
            self._meet(value)
            self._containers.append(value)
            return [name, arguments, self.encode_all(items_of(value))]
        if name in FIXED:
            node = [name, self.encode_all(FIXED[name][1](value))]
            self._meet(value)
            return node
        return self._encode_class(value) if issubclass(kind, type) else self._encode_object(value)

    def encode_all(self, values: list[Any]) -> list[Any]:
        kinds = set(map(type, values))
        if kinds <= _SCALARS or (kinds == {int} and min(values) > -_LARGE and max(values) < _LARGE):
            return values
        return [self.encode(value) for value in values]  # `map` would use up the C stack's small allowance

    def decode(self, node: Any) -> Any:
        if type(node) is not list:
            return node
        tag = node[0]
        if tag in MUTABLE:
            container = MUTABLE[tag][0](*self.decode_all(node[1]))
            number = self._meet(container)
            self._containers.append(container)
            refill(container, self.decode_all(node[2]))
            self._received.append((number, items_of(container)))
            return container
        if tag in FIXED:
            value = FIXED[tag][0](*self.decode_all(node[1]))
            self._meet(value)
            return value
        if tag == "again":
            return self._met[node[1]]
        if tag == "shared":
            return self._link.shared.containers[node[1]]
        if tag == "yours":
            return self._link.own[node[1]]
        if tag == "type":
            return type_named(*node[1:])
        if tag == "error":
            return handles.make_error(type_named(*node[1]), self.decode_all(node[2]))
        return self._decode_foreign(*node)

    def decode_all(self, nodes: list[Any]) -> list[Any]:
        return [self.decode(node) for node in nodes] if list in map(type, nodes) else nodes

    def changes(self) -> list[Any]:
        """What the call has done to the containers that came with it."""
        found = []
        for number, before in self._received:
            after = items_of(self._met[number])
            if has_changed(self._met[number], before, after):
                found.append([number, self.encode_all(after)])
        return found

    def updates(self) -> list[Any]:
        """What this end has done to the containers of earlier calls. None at the end stops the sharing."""
        link, shared = self._link, self._link.shared
        if not shared.containers or (link.depth and not shared.has_room):
            return []
        found: list[Any] = [[number, self.encode_all(items)] for number, items in shared.changes()]
        if link.wary and not (link.depth or shared.has_room):  # between calls, when neither end counts on them
            shared.end()
            found.append(None)
        return found

    def update(self, updates: list[Any]) -> None:
        shared = self._link.shared
        for number, nodes in filter(None, updates):
            items = self.decode_all(nodes)
            if not (self._link.wary and self._link.is_still):
                refill(shared.containers[number], items)
                shared.note(number)
        if None in updates:
            shared.end()

    def outlives_call(self, *holders: Any) -> bool:
        """Whether this end still has a container of the call, other than in the holders."""
        if not (self._containers and self._link.shared.has_room):
            return False
        return any_held(self._containers, [*holders, self._met, *self._met, *(items for _, items in self._received)])

    def share(self) -> None:
        self._link.shared.add(self._containers)

    def apply(self, changes: list[Any]) -> None:
        for number, nodes in changes:
            container = self._met[number]
            if f"{type(container).__module__}.{type(container).__name__}" not in MUTABLE:
                raise ValueError("only a container can change")
            refill(container, self.decode_all(nodes))

    def _meet(self, value: Any) -> int:
        number = self._numbers[id(value)] = len(self._met)
        self._met.append(value)
        return number

    def _encode_class(self, kind: type) -> list[Any]:
        if id(kind) in self._link.foreign_numbers:
            return ["yours", self._link.foreign_numbers[id(kind)]]
        if name := name_of_type(kind):
            return ["type", *name]
        if id(kind) not in self._link.descriptions:
            bases = list(map(self._encode_class, kind.__bases__))
            node = ["class", self._link.lend(kind), kind.__name__, bases, handles.overridden_names(kind)]
            self._link.descriptions[id(kind)] = node
        return self._link.descriptions[id(kind)]

    def _encode_object(self, thing: Any) -> list[Any]:
        kind = type(thing)
        held: list[Any] = []
        if issubclass(kind, BaseException):
            held = list(thing.args)
            if name := name_of_type(kind):
                if issubclass(kind, OSError):
                    held = list(thing.__reduce__()[1])  # with the file's name
                return ["error", name, self.encode_all(held)]
        elif handles.native_base(kind) is not object:
            held = value_behind(thing)
        return ["object", self._link.lend(thing), self._encode_class(kind), self.encode_all(held)]

    def _decode_foreign(self, tag: str, number: int, *parts: Any) -> Any:
        link = self._link
        if tag == "object":
            kind, held = self.decode(parts[0]), self.decode_all(parts[1])
            handle = link.foreign[number] if number in link.foreign else link.borrow(number, handles.make(kind, held))
            return handles.awaited(handle) if kind.__name__ == "coroutine" else handle
        if tag not in ("class", "function"):
            raise ValueError(tag)
        if number in link.foreign:
            return link.foreign[number]
        if tag == "function":
            return link.borrow(number, object.__new__(handles.Function))
        return link.borrow(number, handles.mirror(parts[0], self.decode_all(parts[1]), parts[2]))
