"""Calls whose results tell one well-known mistake from another. They carry no marks."""

import numpy as np
from examples import CORNERS, GATES, floats, run, run_gate, wrong_rows

from autograder.student.checks import probe

EIGHT_ROWS = [
    *([-1.5, 0.5, 0], [1.5, 1, 1], [0.5, -0.5, -1], [0, 0.5, -0.5]),
    *([-1.5, -2, -2], [-1.5, -0.5, -1], [-1.5, -1, 1], [-1, 2, 0.5]),
]
EIGHT_TARGETS = [0, 1, 1, 0, 0, 0, 1, 0]


@probe("step")
def outputs(student):
    sizes = [0.0, 5e-324, 1e-12, 0.001, 0.25, 0.5, 1.0, 2.5, 30.0]
    return [student.step(sign * size) for size in sizes for sign in (1, -1)]


@probe("weighted_sum")
def sums(student):
    return [
        student.weighted_sum(floats(x), floats(w), b)
        for x, w, b in [
            ([2, 3], [4, -1], 0.5),
            ([-1.5], [0.75], 2.0),
            ([1.5, -2, 0.25], [-0.5, 3, 7], -1.25),
            ([3, 0, -0.5, 2, 1.25], [0.25, 9, 1.5, -4, 0.5], 0.375),
            ([0, 0, 0], [1, 2, 3], -3.0),
        ]
    ]


@probe("update")
def updates(student):
    return [
        student.update(floats(x), t, floats(w), b, lr)
        for x, w, b, lr in [
            ([2, 0, -1.5], [1, 0.5, 0.5], -0.5, 0.25),
            ([0.5, 3], [0.5, -1], 0.25, 0.5),
            ([-2], [0.75], 0.125, 0.125),
            ([1, -1, 0.5, 2], [0.5, 1, 2, -0.5], 0.5, 2.0),
        ]
        for t in (0, 1)
    ]


# The first and last of train's probes repeat visible calls, so a loop is waited for only once.
@probe("train")
def or_from_zero(student):
    return run_gate(student, "OR")


@probe("train")
def changes_the_data(student):
    X, t = floats(EIGHT_ROWS), np.array(EIGHT_TARGETS)
    for max_epochs in (8, 1):
        student.train(X, t, floats([-0.75, 1, 0.75]), 0.75, 0.25, max_epochs)
        if X.tolist() != EIGHT_ROWS or t.tolist() != EIGHT_TARGETS:
            return True
    return False


@probe("train")
def forgets_the_start(student):
    """Given a huge start that is already right, it learns the gate afresh, and soundly."""
    for gate, b in (("AND", -1.5), ("OR", -0.5)):
        result = run_gate(student, gate, (2**16, 2**16), b * 2**16, lr=1.0, max_epochs=60)
        w, b, mistakes = result
        if np.abs([*w, b]).max() > 1000 or wrong_rows(result, CORNERS, GATES[gate]):
            return False
        if mistakes[-1] or not all(0 < count <= 4 for count in mistakes[:-1]):
            return False
    # Each row here undoes the one before, so from any small start only the first can be right.
    _, b, mistakes = run(student, [[1, 1]] * 7, [0, 1, 0, 1, 0, 1, 0], [0, 0], 0, 4096.0, 3)
    return [mistakes[0] + round(float(b) / 4096), *mistakes[1:]] == [6, 6, 6]


@probe("train")
def from_other_starts(student):
    return [
        run(student, EIGHT_ROWS, EIGHT_TARGETS, [-0.75, 1, 0.75], 0.75, 0.25, 8),
        run(student, [[-0.5], [2], [-0.5], [-1]], [1, 1, 1, 0], [-0.5], 0.75, 0.25, 8),
        run_gate(student, "NAND", (0.5, -0.25), -0.75, lr=0.5, max_epochs=12),
        run_gate(student, "AND", (1, 1), -1.5, max_epochs=3),
    ]


@probe("train")
def with_too_few_epochs(student):
    return run_gate(student, "OR", max_epochs=2)


@probe("train")
def xor_from_zero(student):
    return run_gate(student, "XOR")
