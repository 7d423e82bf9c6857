"""The data and the comparisons that the checks share.

The checks supply every starting weight, so chance plays no part. Each task's tolerance is far
above any rounding error, and no tighter than those of the tasks that it builds on, so that a
function which passes its own checks cannot fail a later one.
"""

import random
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autograder.student.checks import expect, fail, numbers, parts

TOLERANCES = {"sigmoid": 1e-6, "forward": 1e-5, "loss": 1e-4, "backward": 1e-4, "train": 1e-3}
WEIGHTS = ("W1", "b1", "w2", "b2")
RESULTS = {
    "sigmoid": (),
    "forward": ("H", "y"),
    "loss": (),
    "backward": ("dW1", "db1", "dw2", "db2"),
    "train": (*WEIGHTS, "losses"),
}
ARGUMENTS = {
    "sigmoid": ("z",),
    "forward": ("X", *WEIGHTS),
    "loss": ("y", "t"),
    "backward": ("X", "t", "H", "y", "w2"),
    "train": ("X", "t", *WEIGHTS, "lr", "epochs"),
}
HIDDEN_NEURONS = 8


class Lesson(NamedTuple):
    """The arguments of one call of train."""

    X: np.ndarray
    t: np.ndarray
    W1: np.ndarray
    b1: np.ndarray
    w2: np.ndarray
    b2: float
    lr: float
    epochs: int


def start(inputs, hidden, seed):
    """Starting weights. Python promises the same random() for ever, and NumPy does not."""
    draw = random.Random(seed).random

    def spread(size, *shape):
        values = [round(size * (2 * draw() - 1), 2) for _ in range(np.prod(shape, dtype=int))]
        return np.reshape(values, shape)

    return spread(2, inputs, hidden), spread(2, hidden), spread(1, hidden), float(spread(1))


CORNERS = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
POINTS = np.loadtxt(Path(__file__).with_name("ring.csv"), delimiter=",", skiprows=1)
XOR = Lesson(CORNERS, np.array([0, 1, 1, 0]), *start(2, HIDDEN_NEURONS, 1), 1.0, 400)
RING = Lesson(POINTS[:, :2], POINTS[:, 2].astype(int), *start(2, HIDDEN_NEURONS, 2), 2.0, 150)


def fresh(function, arguments):
    """The arguments as student code gets them: lists become new arrays, and numbers stay."""
    return [
        np.array(value, dtype=int if name == "t" else float) if np.ndim(value) else value
        for name, value in zip(ARGUMENTS[function], arguments, strict=True)
    ]


def call(student, function, *arguments):
    return getattr(student, function)(*fresh(function, arguments))


def expect_call(student, function, arguments, expected, note=""):
    """Check what the function returns, and that it leaves its arguments alone."""
    given = fresh(function, arguments)
    result = getattr(student, function)(*given)
    expect(result, expected, tolerance=TOLERANCES[function], names=RESULTS[function], note=note)
    for name, now, before in zip(ARGUMENTS[function], given, arguments, strict=True):
        if name not in RESULTS[function] and not np.array_equal(now, before):
            fail(f"The call changed {name}. It must leave {name} as it was.")


def trained(student, lesson):
    """What train returns, as (weights, losses). Unusable weights fail with an explanation."""
    *weights, losses = parts(call(student, "train", *lesson), RESULTS["train"])
    named = zip(weights, WEIGHTS, strict=True)
    checked = [numbers(part, np.shape(getattr(lesson, name)), name) for part, name in named]
    # A run that reports only its last loss has paid for that in train, and may still have learned.
    return (*checked[:3], float(checked[3])), [losses] if isinstance(losses, float) else losses


def drawable(losses):
    """The losses up to the first that is no finite number. A rising loss soon overflows."""
    listed = losses.tolist() if isinstance(losses, np.ndarray) else losses
    items = listed if isinstance(listed, list | tuple) else []
    return np.array(list(takewhile(_is_modest, items)), dtype=float)


def _is_modest(item):
    is_number = isinstance(item, int | float | np.ndarray) and np.ndim(item) == 0
    return is_number and abs(item) < 1e99


def expect_loss_below(student, lesson, goal):
    losses = numbers(trained(student, lesson)[1], (None,), "losses")
    if not len(losses):
        fail("losses is empty. It should have one number for each epoch.")
    if not 0 < losses[-1] < goal:
        fail(f"The last loss is {losses[-1]:.3g}. It should have fallen to between 0 and {goal}.")
