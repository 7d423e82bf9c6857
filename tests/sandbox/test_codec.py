import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from autograder.runner.plain_data import Handle, plain
from autograder.sandbox.codec import HEADER, Garbled, decode, encode, message_size

keys = st.none() | st.booleans() | st.integers() | st.text(st.characters()) | st.binary()
numeric = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes()
leaves = (
    keys
    | st.floats()
    | st.complex_numbers()
    | st.builds(Handle, st.integers(0, 9), st.text(max_size=5))
    | arrays.arrays(numeric, arrays.array_shapes(min_dims=0, min_side=0))
)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=8,
)


def message(head, tail=b""):
    text = head if isinstance(head, bytes) else json.dumps(head).encode()
    return HEADER.pack(len(text), len(tail)) + text + tail


@given(values)
def test_plain_data_comes_back_exactly(value):
    sent = plain(value, lambda handle: handle)
    assert repr(decode(encode(sent))) == repr(sent)


@given(values, st.data())
def test_damaged_messages_decode_or_are_refused(value, data):
    damaged = bytearray(encode(plain(value, lambda handle: handle)))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        decoded = decode(damaged)
    except Garbled:
        return
    assert isinstance(encode(decoded), bytes)


@pytest.mark.parametrize(
    "bad",
    [
        message({"|O": [1]}, bytes(8)),
        message({"<f8": [10**12]}),
        message({"<f8": [10**9, 0]}),
        message({"<f8": [-1]}, bytes(8)),
        message({"<f8": [2]}, bytes(8)),
        message({"dict": [[], 1]}),
        message({"pickle": []}),
        message(b"[" * 100_000),
        message(b"[" * 99 + b"]" * 99),
        message(b"9" * 100_000),
        message(1)[:-1],
    ],
    ids=range(11),
)
def test_hostile_messages_are_refused(bad):
    with pytest.raises(Garbled):
        decode(bad)


def test_a_size_is_refused_before_anything_is_read():
    with pytest.raises(Garbled):
        message_size(HEADER.pack(10, 2**31))


def test_arrays_arrive_writable_and_apart():
    first, second = decode(encode([np.zeros(2)] * 2))
    first[0] = 1
    assert second.tolist() == [0, 0]
