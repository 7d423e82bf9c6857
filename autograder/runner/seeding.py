"""Makes random numbers the same in every run, so that the same code gets the same mark."""

import functools
import os
import random
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np
import numpy.random

from autograder.runner.refusals import calling_frame, is_students
from autograder.runner.scratch import Scratch

_entropy = random.Random(0)
# Kept from the start, because `np.random.seed = 42` is a slip that beginners make.
_seed_python, _seed_numpy = random.seed, np.random.seed


def seed_generators() -> None:
    _seed_python(0)
    _seed_numpy(0)
    _entropy.seed(1)


@functools.cache
def seed_the_unseeded() -> None:
    """From now on, what graded code would draw from the system comes from `seed_generators`."""
    urandom = os.urandom

    def draw(size: int) -> bytes:
        return _entropy.randbytes(size) if _is_for_graded_code() else urandom(size)

    # Through `random.SystemRandom`, this seeds every generator of NumPy's that was given no seed.
    os.urandom = random._urandom = draw  # type: ignore[attr-defined]
    random.Random.seed = _seeded(random.Random.seed)  # type: ignore[method-assign]
    random.seed = random._inst.seed


def _seeded(seed: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(seed)
    def call(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None and _is_for_graded_code():
            a = _entropy.getrandbits(128)
        seed(self, a, version)

    return call


def _is_for_graded_code() -> bool:
    return calling_frame(sys._getframe(1).f_back, _is_student_or_test) is not None


def _is_student_or_test(frame: FrameType) -> bool:
    folder = str(Scratch.current.folder) if Scratch.current else ""
    return is_students(frame) or frame.f_code.co_filename.startswith(folder)
