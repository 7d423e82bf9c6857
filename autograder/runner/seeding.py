"""Makes random numbers the same in every run, so that the same code gets the same mark."""

import functools
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np
import numpy.random

from autograder.runner.refusals import calling_frame, is_students
from autograder.runner.scratch import Scratch

# Graded code gets its random bytes from this generator, in place of `os.urandom`.
_entropy = random.Random(0)
# Save the real functions, because beginners overwrite them by writing `np.random.seed = 42`.
_seed_python, _seed_numpy = random.seed, np.random.seed


def seed_generators() -> None:
    _seed_python(0)
    _seed_numpy(0)
    _entropy.seed(1)


@contextmanager
def generators_unchanged() -> Iterator[None]:
    """Undo whatever the block does to the random generators, by drawing from or seeding them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    entropy_state = _entropy.getstate()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        _entropy.setstate(entropy_state)


@functools.cache
def seed_the_unseeded() -> None:
    """From now on, give graded code fixed numbers even from an unseeded `default_rng()`."""
    real_urandom, real_seed = os.urandom, random.Random.seed

    def urandom(size: int) -> bytes:
        return _entropy.randbytes(size) if _is_for_graded_code() else real_urandom(size)

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None and _is_for_graded_code():
            a = _entropy.getrandbits(128)
        real_seed(self, a, version)

    # NumPy seeds an unseeded generator from `random.SystemRandom`, which calls `random._urandom`.
    os.urandom = random._urandom = urandom  # type: ignore[attr-defined]
    random.Random.seed = seed  # type: ignore[method-assign]
    random.seed = random._inst.seed


def _is_for_graded_code() -> bool:
    """Whether the request for random bytes comes from the student's code or from a test."""
    folder = str(Scratch.current.folder) if Scratch.current else ""

    def is_graded(frame: FrameType) -> bool:
        return is_students(frame) or frame.f_code.co_filename.startswith(folder)

    return calling_frame(sys._getframe(1).f_back, is_graded) is not None
