"""Plain data as bytes: a head in JSON, and a tail with the contents of arrays and long texts.

A value that JSON lacks is written as an object with one tag, such as `{"tuple": [1, 2]}`. Student
code can send any bytes it likes, so decoding runs nothing and checks every size first.
"""

import io
import json
import math
import struct
from functools import partial
from typing import Any

import numpy as np

from autograder.runner import plain_data
from autograder.runner.plain_data import MAX_BYTES, MAX_DEPTH, MAX_ITEMS, Handle, Tagged

HEADER = struct.Struct("<II")
"""Opens each message, with the sizes of its head and its tail."""
MAX_HEAD_BYTES = 16 * 2**20
MAX_TAIL_BYTES = 2 * MAX_BYTES + 2**20
_LONG_TEXT = 200
_MAX_DIMENSIONS = 64
_ARRAY_TAGS = {np.dtype(code).str for code in plain_data.ARRAY_TYPES}


class Garbled(ValueError):
    """The bytes are not a message."""


def encode(value: Any) -> bytes:
    """Encode what `plain_data.plain` returns."""
    tail: list[bytes] = []
    head = json.dumps(_as_json(value, tail)).encode()
    return b"".join([HEADER.pack(len(head), sum(map(len, tail))), head, *tail])


def _as_json(value: Any, tail: list[bytes]) -> Any:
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
            return {"Handle": _as_json([value.number, value.kind], tail)}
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
    stream = io.BytesIO(message)
    head_size, _ = HEADER.unpack(stream.read(HEADER.size))
    try:
        head = stream.read(head_size).decode("ascii")
        value = json.loads(head, object_pairs_hook=partial(_untagged, stream))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise Garbled(str(error)[:200]) from None
    # A short message with few brackets cannot be past the limits.
    if len(head) > MAX_ITEMS or head.count("[") > MAX_DEPTH:
        _check_parts_and_levels(value)
    return value


def _untagged(tail: io.BytesIO, pairs: list[tuple[str, Any]]) -> Any:
    [pair] = pairs
    match pair:
        case tag, list(shape) if tag in _ARRAY_TAGS and _is_shape(shape):
            size = math.prod(shape) * np.dtype(tag).itemsize
            return np.ndarray(shape, tag, _read(tail, size)).copy()
        case "tuple", list(parts):
            return tuple(parts)
        case "frozenset", list(parts):
            return frozenset(parts)
        case "dict", list(parts):
            return dict(zip(parts[::2], parts[1::2], strict=True))
        case "str", [int(size)]:
            return _read(tail, size).decode(errors="surrogatepass")
        case "bytes", [int(size)]:
            return _read(tail, size)
        case "complex", [float(real), float(imaginary)]:
            return complex(real, imaginary)
        case "Handle", [int(number), str(kind)]:
            return Handle(number, kind[:60])
        case "Tagged", [str(name), *parts]:
            return Tagged(name, tuple(parts))
    raise Garbled("a tag is unknown, or has the wrong parts")


def _read(tail: io.BytesIO, size: int) -> bytes:
    if len(content := tail.read(size)) != size:
        raise Garbled("a part runs past the end")
    return content


def _is_shape(shape: list[Any]) -> bool:
    if len(shape) > _MAX_DIMENSIONS or not all(type(n) is int and n >= 0 for n in shape):
        return False
    # An array of shape (10**9, 0) takes no bytes here, but `tolist` would fill the memory.
    return bool(math.prod(length or 1 for length in shape) <= MAX_BYTES)


def _check_parts_and_levels(value: Any) -> None:
    """Refuse a message with more parts or levels than a result and its arguments can have."""
    level, items = [value], 0
    for _ in range(MAX_DEPTH + 5):
        groups = [[*part, *part.values()] if isinstance(part, dict) else part for part in level]
        level = [item for g in groups if isinstance(g, list | tuple | frozenset) for item in g]
        if (items := items + len(level)) > 3 * MAX_ITEMS:
            break
        if not level:
            return
    raise Garbled("it has too many parts or levels")
