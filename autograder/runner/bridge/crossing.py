"""Turns values into plain data and back, so that each end sees what the other has.

A list, dict or array keeps its identity. Both ends number these in the order in which they cross,
and each message tells of those that have changed. So `stack.items.append(3)` reaches the student's
list, and `sort(rows) is rows` can be true.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograder.runner.bridge import copies
from autograder.runner.dataframes import is_table, table_source
from autograder.runner.messages import Crossing
from autograder.runner.plain_data import (
    ARRAY_TYPES,
    MAX_BYTES,
    MAX_DEPTH,
    MAX_ITEMS,
    Handle,
    Tagged,
    TooLarge,
)

Reference = Handle | str
"""How a message names an object: by its handle or, for the student's function, by its name."""

_SIMPLE = {type(None), bool, float, complex}
_KEYS = {*_SIMPLE, str, bytes}
_FOR_THE_END = {"object", "class", "type", "member", "module", "pickle", "path", "file"}
_LONG_INT = 2**4000
# Every message looks through the shared containers, so only the latest few are kept in step.
_SHARED_ITEMS = 10_000
_ITEMS_PER_CONTAINER = 250


@dataclass
class Shared:
    """A container of which the other end has a copy."""

    number: int
    value: Any
    state: Any
    cost: int


class End:
    """What both ends of a bridge do. A subclass says what becomes of the other objects."""

    def __init__(self, first_number: int) -> None:
        self.next_number = first_number
        """One end takes the even numbers, and the other the odd."""
        self.by_number: dict[int, Shared] = {}
        self.by_id: dict[int, Shared] = {}
        self.roots: tuple[str, ...] = ()
        """The folders, each ending in a separator, whose files the other end has too."""
        self.mirrors: dict[Reference, Any] = {}
        self.references: dict[int, Reference] = {}
        """For each of `mirrors`, by its id."""

    def export(self, value: Any, packer: "Packer") -> Any:
        """Pack what does not cross as a copy."""
        raise NotImplementedError

    def receive(self, token: Tagged, unpacker: "Unpacker") -> Any:
        """Unpack what the other end's `export` made."""
        raise NotImplementedError

    def own(self, reference: Reference) -> Any:
        """The object of this end that a reference names."""
        raise NotImplementedError

    def as_file(self, path: Any) -> Tagged | None:
        """A path, as the other end can find it in its own folder."""
        text = f"{os.fspath(path)}{os.sep}"
        if root := next(filter(text.startswith, self.roots), None):
            name = text.removeprefix(root).replace(os.sep, "/").rstrip("/")
            return Tagged("file", (name, type(path) is str))
        return None

    def refill(self, target: Any, source: Any) -> None:
        copies.refill(target, source)

    def pack(
        self, value: Any, extra: Any = None, held: Iterable[Shared] = ()
    ) -> tuple[Any, Crossing, list[Shared]]:
        """Also gives the containers that crossed. Pass them as `held` for the reply."""
        self._hold(held)
        packer = Packer(self)
        packed, extra = packer.pack(value), packer.pack(extra)
        updates = [packer.pack(s.value) for s in self.changed() if id(s.value) not in packer.done]
        self._forget_the_oldest()
        return packed, Crossing(packer.start, extra, updates), list(packer.done.values())

    def unpack(
        self, packed: Any, crossing: Iterable[Any], held: Iterable[Shared] = ()
    ) -> tuple[Any, Any, list[Shared]]:
        self._hold(held)
        start, extra, updates, _ = crossing
        unpacker = Unpacker(self, start)
        value, extra = unpacker.unpack(packed), unpacker.unpack(extra)
        for update in updates:
            unpacker.unpack(update)
        self._forget_the_oldest()
        return value, extra, [shared for shared, _ in unpacker.done.values()]

    def changed(self) -> list[Shared]:
        return [s for s in [*self.by_number.values()] if copies.has_changed(s.value, s.state)]

    def share(self, number: int, value: Any) -> Shared:
        state = copies.state_of(value)
        size = len(state) if type(state) is list else value.size // 8
        # A container that keeps changing pays each time, and so is given up in the end.
        before = self.by_number.get(number)
        shared = Shared(number, value, state, size + (before.cost if before else 0))
        self._hold([shared])
        return shared

    def _hold(self, containers: Iterable[Shared]) -> None:
        for shared in containers:
            if (newer := self.by_number.pop(shared.number, None)) and newer.cost > shared.cost:
                shared = newer
            self.by_number[shared.number] = self.by_id[id(shared.value)] = shared

    def _forget_the_oldest(self) -> None:
        room, kept = _SHARED_ITEMS, []
        for shared in reversed(self.by_number.values()):
            if shared.cost + _ITEMS_PER_CONTAINER <= room:
                room -= shared.cost + _ITEMS_PER_CONTAINER
                kept.append(shared)
        if len(kept) < len(self.by_number):
            self.by_number = {shared.number: shared for shared in reversed(kept)}
            self.by_id = {id(shared.value): shared for shared in kept}


class _Measure:
    """Holds one message to the limits on size."""

    items = size = depth = 0

    def add(self, items: int = 0, size: int = 0) -> None:
        self.items += items
        self.size += size
        if self.items > 2 * MAX_ITEMS or self.size > 2 * MAX_BYTES or self.depth > MAX_DEPTH:
            raise TooLarge("it is too large, or contains itself")


class Packer(_Measure):
    """Packs one message."""

    def __init__(self, end: End) -> None:
        self.start = end.next_number
        self.done: dict[int, Shared] = {}
        self.classes: set[Reference] = set()
        """Those that this message has described."""
        self._end = end

    def pack(self, value: Any) -> Any:
        kind, end = type(value), self._end
        if kind in _SIMPLE or (kind is int and -_LONG_INT < value < _LONG_INT):
            return value
        if kind is str or kind is bytes:
            self.add(size=len(value))
            return (kind is str and end.roots and end.as_file(value)) or value
        if (reference := end.references.get(id(value))) is not None:
            return Tagged("yours", (reference,))
        if shared := self.done.get(id(value)):
            return Tagged("again", (shared.number,))
        if (packed := self._copy(value)) is None:
            return end.export(value, self)
        if not copies.is_mutable(value):
            return packed
        if shared := end.by_id.get(id(value)):
            number, packed = shared.number, Tagged("same", (shared.number, packed))
        else:
            number, end.next_number = end.next_number, end.next_number + 2
        self.done[id(value)] = end.share(number, value)
        return packed

    def each(self, parts: Iterable[Any]) -> list[Any]:
        listed = list(parts)
        self.depth += 1
        self.add(items=len(listed))
        packed = [self.pack(part) for part in listed]
        self.depth -= 1
        return packed

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is list and (numbers := copies.as_numbers(value)):
            return Tagged("numbers", tuple(self.each(numbers)))
        if kind is list or kind is tuple:
            return kind(self.each(value))
        if kind is dict and all(type(k) in _KEYS or (type(k) is int and k < 2**63) for k in value):
            return dict(zip(value, self.each(value.values()), strict=True))
        if kind is np.ndarray and value.dtype.char in ARRAY_TYPES:
            self.add(size=max(value.nbytes, *value.shape, 0))
            return np.array(value, value.dtype.char, order="C")
        if found := copies.take_apart(value):
            return Tagged(found[0], tuple(self.each(found[1])))
        return None


class Unpacker(_Measure):
    """Unpacks one message. It raises some `Exception` if that is not what a `Packer` makes."""

    def __init__(self, end: End, start: int) -> None:
        self.done: dict[int, tuple[Shared, tuple[int, int]]] = {}
        """Each with how much it holds."""
        self._end = end
        self._next_number = int(start)

    def unpack(self, packed: Any) -> Any:
        kind, end, number = type(packed), self._end, None
        if kind in _SIMPLE or kind is int:
            return packed
        if kind is str or kind is bytes:
            self.add(size=len(packed))
            return packed
        if kind is Tagged:
            if packed.tag == "yours":
                return end.own(*packed.parts)
            if packed.tag == "again":
                shared, amount = self.done[packed.parts[0]]
                # Or a few lists, each holding the last twice, would take for ever to print.
                self.add(*amount)
                return shared.value
            if packed.tag in _FOR_THE_END:
                return end.receive(packed, self)
            if packed.tag == "same":
                number, packed = packed.parts
        before = self.items, self.size
        if not copies.is_mutable(value := self._copy(packed)):
            return value
        if number is None:
            number, self._next_number = self._next_number, self._next_number + 2
        elif (known := end.by_number.get(number)) and type(known.value) is type(value):
            if copies.has_changed(known.value, copies.state_of(value)):
                end.refill(known.value, value)
            value = known.value
        amount = self.items - before[0], self.size - before[1]
        self.done[number] = end.share(number, value), amount
        return value

    def each(self, parts: Any) -> list[Any]:
        self.depth += 1
        self.add(items=len(parts))
        unpacked = [self.unpack(part) for part in parts]
        self.depth -= 1
        return unpacked

    def _copy(self, packed: Any) -> Any:
        kind = type(packed)
        if kind is list or kind is tuple:
            return kind(self.each(packed))
        if kind is dict:
            return dict(zip(self.each(packed), self.each(packed.values()), strict=True))
        value = packed.copy() if kind is np.ndarray else None
        if value is None:
            value = copies.put_together(packed.tag, self.each(packed.parts))
        if type(value) is np.ndarray:
            self.add(size=value.nbytes)
        return value


def preview(packed: Any, names: Mapping[Handle, str]) -> Any:
    """Something that prints like the value that was packed, and that asks nobody anything."""
    if type(packed) in (list, tuple):
        return type(packed)(preview(part, names) for part in packed)
    if type(packed) is dict:
        return {key: preview(item, names) for key, item in packed.items()}
    if type(packed) is not Tagged:
        return packed
    match packed.tag, packed.parts:
        case "same", (_, contents):
            return preview(contents, names)
        case "object", (_, _, contents) if contents is not None:
            return preview(contents, names)
        case "yours", (reference,) if reference in names:
            return _Text(names[reference])
        case "yours" | "object", (reference, *_):
            return _Text(str(reference))
        case "class" | "type" | "member" | "module" | "pickle", (str(text), *_):
            return _Text(text)
        case "path" | "file", (str(text), *_):
            return text
        case "int", (digits,):
            return _Text(f"<a number of {8 * len(digits)} bits>")
    try:
        value = copies.put_together(packed.tag, preview(packed.parts, names))
        return _Text(table_source(value)) if is_table(value) else value
    except Exception:
        return _Text("...")


@dataclass(eq=False)
class _Text:
    text: str

    def __repr__(self) -> str:
        return self.text
