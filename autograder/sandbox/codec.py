"""Plain data as bytes: a head in JSON, and a tail with the contents of arrays and long texts.

A value that JSON lacks is written as an object with one tag, such as `{"tuple": [1, 2]}`. Student
code can send any bytes it likes, so decoding runs nothing and checks every size first.

The JSON is written by hand because `json.dumps` is slow to set up for hundreds of small messages.
"""

import json
import math
import struct
from json.encoder import encode_basestring_ascii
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
_CONSTANTS = {None: "null", True: "true", False: "false"}
_CONTAINERS = (list, tuple, frozenset)
_DTYPES = {name: np.dtype(name) for name in (np.dtype(code).str for code in ARRAY_TYPES)}


class Garbled(ValueError):
    """The bytes are not a message."""


def encode(value: Any) -> bytes:
    """Encode what `plain_data.plain` returns."""
    tail: list[bytes] = []
    head = _as_json(value, tail).encode()
    return b"".join([HEADER.pack(len(head), sum(map(len, tail))), head, *tail])


def _as_json(value: Any, tail: list[bytes]) -> str:
    """Write a value as JSON, and add to `tail` whatever belongs there."""
    kind = type(value)
    if kind is int or (kind is float and math.isfinite(value)):
        return repr(value)
    if kind is list:
        return f"[{','.join([_as_json(item, tail) for item in value])}]"
    if kind is str and len(value) < _LONG_TEXT and value.isascii():
        return encode_basestring_ascii(value)
    if value is None or kind is bool:
        return _CONSTANTS[value]
    if kind is np.ndarray:
        tail.append(value.tobytes())
        return f'{{"{value.dtype.str}":{list(value.shape)}}}'
    if kind is float:
        return json.dumps(value)
    tag = "tuple" if isinstance(value, tuple) else kind.__name__
    return f'{{"{tag}":{_as_json(_parts(value, tail), tail)}}}'


def _parts(value: Any, tail: list[bytes]) -> list[Any]:
    """Return the list that encodes a value of a non-JSON type: `[real, imag]` for a complex."""
    match value:
        case tuple() | frozenset():
            return list(value)
        case dict():
            return [item for pair in value.items() for item in pair]
        case str() | bytes():
            tail.append(value.encode(errors="surrogatepass") if isinstance(value, str) else value)
            return [len(tail[-1])]
        case complex():
            return [value.real, value.imag]
        case Handle():
            return [value.number, value.kind]
        case Tagged():
            return [value.tag, *value.parts]
    raise TypeError(f"a {type(value).__name__} is not plain data")


def message_size(start: bytes | bytearray) -> int:
    """Return the length of the whole message, from its first `HEADER.size` bytes."""
    head, tail = HEADER.unpack_from(start)
    if head > MAX_HEAD_BYTES or tail > MAX_TAIL_BYTES:
        raise Garbled("the message is too large")
    return int(HEADER.size + head + tail)


class _Decoder:
    """Decodes one message at a time."""

    def __init__(self) -> None:
        self._parse = json.JSONDecoder(object_pairs_hook=self._untagged).raw_decode
        self._message: bytes | bytearray = b""
        self._position = 0

    def decode(self, message: bytes | bytearray) -> Any:
        if len(message) < HEADER.size or len(message) != message_size(message):
            raise Garbled("the message has the wrong length")
        self._message, self._position = message, HEADER.size + HEADER.unpack_from(message)[0]
        try:
            head = message[HEADER.size : self._position].decode("ascii")
            value = self._parse(head)[0]
            # A short message with few brackets cannot be past the limits.
            if len(head) > MAX_ITEMS or head.count("[") > MAX_DEPTH:
                _check_parts_and_levels(value)
            return value
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise Garbled(str(error)[:200]) from None
        finally:
            self._message = b""

    def _take(self, size: int) -> bytes | bytearray:
        """Return the next `size` bytes of the tail."""
        start, self._position = self._position, self._position + size
        if not start <= self._position <= len(self._message):
            raise Garbled("a part runs past the end")
        return self._message[start : self._position]

    def _untagged(self, pairs: list[tuple[str, Any]]) -> Any:
        """Rebuild the value that a JSON object such as `{"tuple": [1, 2]}` stands for."""
        [(tag, parts)] = pairs
        if type(parts) is not list:
            raise Garbled("a tag has no list")
        if tag in _DTYPES:
            return self._array(_DTYPES[tag], parts)
        match tag, parts:
            case "tuple", _:
                return tuple(parts)
            case "frozenset", _:
                return frozenset(parts)
            case "dict", _:
                return dict(zip(parts[::2], parts[1::2], strict=True))
            case "str", [int(size)]:
                return self._take(size).decode(errors="surrogatepass")
            case "bytes", [int(size)]:
                return bytes(self._take(size))
            case "complex", [float(real), float(imaginary)]:
                return complex(real, imaginary)
            case "Handle", [int(number), str(kind)]:
                return Handle(number, kind[:60])
            case "Tagged", [str(name), *rest]:
                return Tagged(name, tuple(rest))
        raise Garbled("an unknown tag")

    def _array(self, dtype: np.dtype, shape: list[Any]) -> np.ndarray:
        # An array of shape (10**9, 0) takes no bytes here, but `tolist` would fill the memory.
        items = items_as_lists = 1
        for length in shape:
            if type(length) is not int or length < 0:
                raise Garbled("an array has no proper shape")
            items *= length
            items_as_lists *= max(length, 1)
            if items_as_lists > MAX_BYTES:
                raise Garbled("an array is too large")
        return np.ndarray(shape, dtype, self._take(items * dtype.itemsize)).copy()


decode = _Decoder().decode


def _check_parts_and_levels(value: Any) -> None:
    """Raise `Garbled` if a message has more items or deeper nesting than any real reply."""
    level, items = [value], 0
    for _ in range(MAX_DEPTH + 5):
        groups = [[*part, *part.values()] if isinstance(part, dict) else part for part in level]
        level = [item for group in groups if isinstance(group, _CONTAINERS) for item in group]
        items += len(level)
        if items > 3 * MAX_ITEMS:
            break
        if not level:
            return
    raise Garbled("it has too many parts or levels")
