"""Requests in batches, and a way to tell that two requests or replies are exactly the same."""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograder.runner.messages import Reply, Request

PerformAll = Callable[[Sequence[Request]], Iterator[Reply]]
"""A sandbox's replies, in order. Raises `Interrupted` at the request that it did not survive."""


def fingerprint(value: Any) -> bytes:
    """Equal only for plain data of the same types and values. It is compared, never loaded."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, 5)
    # Without a memo, it does not matter which equal parts are one object.
    pickler.fast = True
    pickler.dump(value)
    return buffer.getvalue()
