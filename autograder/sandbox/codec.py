"""Plain data as bytes: a JSON head, and a tail with the contents of arrays.

Student code can write any bytes it likes, so decoding runs nothing and checks every size first.
"""

import json
import math
import struct
from typing import Any

import numpy as np

from autograder.student.values import ARRAY_TYPES, MAX_BYTES, Handle

HEADER = struct.Struct("<II")
MAX_HEAD_BYTES = 16 * 2**20
MAX_TAIL_BYTES = 2 * MAX_BYTES + 2**20
_LONG_TEXT = 200
_SIMPLE = {type(None), bool, int, float}
_DTYPES = {np.dtype(code).str: np.dtype(code) for code in ARRAY_TYPES}
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


class Garbled(ValueError):
    """The bytes are not a message."""


def encode(value: Any) -> bytes:
    """Encode what `values.plain` returns."""
    tail: list[bytes] = []

    def tagged(part: Any) -> Any:
        kind = type(part)
        if kind in _SIMPLE or (kind is str and len(part) < _LONG_TEXT and part.isascii()):
            return part
        if kind is list:
            return [item if type(item) in _SIMPLE else tagged(item) for item in part]
        if kind is np.ndarray:
            tail.append(part.tobytes())
            return {"array": [part.dtype.str, *part.shape]}
        if kind is tuple or kind is frozenset:
            return {kind.__name__: [tagged(item) for item in part]}
        if kind is dict:
            return {"dict": [tagged(item) for pair in part.items() for item in pair]}
        if kind is str or kind is bytes:
            tail.append(part.encode(errors="surrogatepass") if kind is str else part)
            return {kind.__name__: [len(tail[-1])]}
        if kind is complex:
            return {"complex": [part.real, part.imag]}
        if kind is Handle:
            return {"handle": [part.number, part.kind]}
        raise TypeError(f"a {kind.__name__} is not plain data")

    head = _ENCODER.encode(tagged(value)).encode()
    return b"".join([HEADER.pack(len(head), sum(map(len, tail))), head, *tail])


def message_size(start: bytes | bytearray) -> int:
    """The length of the whole message, from its first `HEADER.size` bytes."""
    head, tail = HEADER.unpack_from(start)
    if head > MAX_HEAD_BYTES or tail > MAX_TAIL_BYTES:
        raise Garbled("the message is too large")
    return int(HEADER.size + head + tail)


def decode(message: bytes | bytearray) -> Any:
    if len(message) < HEADER.size or len(message) != message_size(message):
        raise Garbled("the message has the wrong length")
    position = HEADER.size + HEADER.unpack_from(message)[0]
    head = message[HEADER.size : position]

    def take(size: int) -> bytes | bytearray:
        nonlocal position
        if not 0 <= size <= len(message) - position:
            raise Garbled("a part runs past the end")
        position += size
        return message[position - size : position]

    def untagged(pairs: list[tuple[str, Any]]) -> Any:
        match pairs:
            case [("array", [str(code), *shape])]:
                dtype = _DTYPES[code]
                if not all(type(length) is int and length >= 0 for length in shape):
                    raise Garbled("an array has no proper shape")
                # An empty array can have a billion rows, and so could its list.
                if len(shape) > 32 or math.prod(length or 1 for length in shape) > MAX_BYTES:
                    raise Garbled("an array is too large")
                content = take(math.prod(shape) * dtype.itemsize)
                return np.frombuffer(content, dtype).reshape(shape).copy()
            case [("dict", list(items))]:
                return dict(zip(items[::2], items[1::2], strict=True))
            case [("tuple", list(items))]:
                return tuple(items)
            case [("frozenset", list(items))]:
                return frozenset(items)
            case [("str", [int(size)])]:
                return take(size).decode(errors="surrogatepass")
            case [("bytes", [int(size)])]:
                return bytes(take(size))
            case [("complex", [float(real), float(imaginary)])]:
                return complex(real, imaginary)
            case [("handle", [int(number), str(kind)])]:
                return Handle(number, kind[:60])
        raise Garbled("an unknown tag")

    try:
        return json.JSONDecoder(object_pairs_hook=untagged).decode(head.decode("ascii"))
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise Garbled(str(error)[:200]) from None
