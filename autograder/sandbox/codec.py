"""Plain data as bytes: a head in JSON, and a tail with the contents of arrays and long texts.

A value that JSON lacks is written as an object with one tag, such as `{"tuple": [1, 2]}`. Student
code can send any bytes it likes, so decoding runs nothing and checks every size first.
"""

import json
import math
import struct
from typing import Any

import numpy as np

from autograder.runner.plain_data import (
    ARRAY_TYPES,
    MAX_BYTES,
    MAX_DEPTH,
    MAX_ITEMS,
    Handle,
    Tagged,
)

HEADER = struct.Struct("<II")
"""Opens each message, with the sizes of its head and its tail."""
MAX_HEAD_BYTES = 16 * 2**20
MAX_TAIL_BYTES = 2 * MAX_BYTES + 2**20
_LONG_TEXT = 200
_JSON_TYPES = {float, int, bool, type(None)}
_DTYPE_NAMES = [np.dtype(code).str for code in ARRAY_TYPES]
_DTYPES = {name: np.dtype(name) for name in _DTYPE_NAMES}


class Garbled(ValueError):
    """The bytes are not a message."""


def encode(value: Any) -> bytes:
    """Encode what `plain_data.plain` returns."""
    tail: list[bytes] = []
    head = json.dumps(_as_json(value, tail)).encode()
    return b"".join([HEADER.pack(len(head), sum(map(len, tail))), head, *tail])


def _as_json(value: Any, tail: list[bytes]) -> Any:
    if type(value) in _JSON_TYPES:
        return value
    match value:
        case list():
            return [_as_json(item, tail) for item in value]
        case np.ndarray():
            tail.append(value.tobytes())
            return {value.dtype.str: value.shape}
        case tuple():
            return {"tuple": _as_json(list(value), tail)}
        case frozenset():
            return {"frozenset": _as_json(list(value), tail)}
        case dict():
            return {"dict": [_as_json(item, tail) for pair in value.items() for item in pair]}
        case str() if len(value) >= _LONG_TEXT or not value.isascii():
            tail.append(value.encode(errors="surrogatepass"))
            return {"str": [len(tail[-1])]}
        case bytes():
            tail.append(value)
            return {"bytes": [len(value)]}
        case complex():
            return {"complex": [value.real, value.imag]}
        case Handle():
            return {"Handle": [value.number, value.kind]}
        case Tagged():
            return {"Tagged": _as_json([value.tag, *value.parts], tail)}
    return value


def message_size(start: bytes | bytearray) -> int:
    """Return the length of the whole message, from its first `HEADER.size` bytes."""
    head, tail = HEADER.unpack_from(start)
    if head > MAX_HEAD_BYTES or tail > MAX_TAIL_BYTES:
        raise Garbled("the message is too large")
    return int(HEADER.size + head + tail)


def decode(message: bytes | bytearray) -> Any:
    if len(message) < HEADER.size or len(message) != message_size(message):
        raise Garbled("the message has the wrong length")
    tail_start = HEADER.size + HEADER.unpack_from(message)[0]
    try:
        head = json.loads(message[HEADER.size : tail_start].decode("ascii"))
        return _Decoder(memoryview(message)[tail_start:]).items([head], depth=0)[0]
    except (ValueError, TypeError, RecursionError) as error:
        raise Garbled(str(error)[:200]) from None


class _Decoder:
    """Turns one message's JSON back into plain data, and uses up its tail on the way."""

    def __init__(self, tail: memoryview) -> None:
        self._tail = tail
        self._items = 0

    def items(self, items: list[Any], depth: int) -> list[Any]:
        """Decode the items of a list, in place."""
        self._items += len(items)
        # A message can hold a result and the call's arguments, and a table has two parts to a cell.
        if self._items > 5 * MAX_ITEMS or depth > MAX_DEPTH + 5:
            raise Garbled("it has too many parts or levels")
        for place, item in enumerate(items):
            if type(item) is list:
                self.items(item, depth + 1)
            elif type(item) is dict:
                [(tag, parts)] = item.items()
                items[place] = self._untagged(tag, parts, depth + 1)
        return items

    def _untagged(self, tag: str, parts: Any, depth: int) -> Any:
        if type(parts) is not list:
            raise Garbled("a tag has no list")
        if tag in _DTYPES:
            return self._array(_DTYPES[tag], parts)
        match tag, parts:
            case "tuple", _:
                return tuple(self.items(parts, depth))
            case "frozenset", _:
                return frozenset(self.items(parts, depth))
            case "dict", _:
                self.items(parts, depth)
                return dict(zip(parts[::2], parts[1::2], strict=True))
            case "str", [int(size)]:
                return self._take(size).decode(errors="surrogatepass")
            case "bytes", [int(size)]:
                return self._take(size)
            case "complex", [float(real), float(imaginary)]:
                return complex(real, imaginary)
            case "Handle", [int(number), str(kind)]:
                return Handle(number, kind[:60])
            case "Tagged", [str(name), *rest]:
                return Tagged(name, tuple(self.items(rest, depth)))
        raise Garbled("a tag is unknown, or has the wrong parts")

    def _array(self, dtype: np.dtype, shape: list[Any]) -> np.ndarray:
        # An array of shape (10**9, 0) takes no bytes here, but `tolist` would fill the memory.
        listed = 1
        for length in shape:
            if type(length) is not int or length < 0 or listed * length > MAX_BYTES:
                raise Garbled("an array has no proper shape, or is too large")
            listed *= length or 1
        return np.ndarray(shape, dtype, self._take(math.prod(shape) * dtype.itemsize)).copy()

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._tail):
            raise Garbled("a part runs past the end")
        part, self._tail = self._tail[:size], self._tail[size:]
        return bytes(part)
