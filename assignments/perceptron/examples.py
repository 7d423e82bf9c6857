"""The data and the comparisons that the checks share.

Every number is a whole number of halves, quarters and so on. Floats hold those exactly, so no
way of adding them up can be marked wrong because of rounding.
"""

import numpy as np

from autograder.student.checks import difference, expect, fail, numbers, parts

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]
GATES = {
    "AND": [0, 0, 0, 1],
    "OR": [0, 1, 1, 1],
    "NAND": [1, 1, 1, 0],
    "NOR": [1, 0, 0, 0],
    "XOR": [0, 1, 1, 0],
    "XNOR": [1, 0, 0, 1],
}
RUN = ("w", "b", "mistakes")


def floats(values):
    return np.array(values, dtype=float)


def run(student, X, t, w, b, lr, max_epochs):
    """Call train with fresh arrays."""
    return student.train(floats(X), np.array(t), floats(w), float(b), lr, max_epochs)


def run_gate(student, gate, w=(0, 0), b=0, lr=0.25, max_epochs=20):
    return run(student, CORNERS, GATES[gate], w, b, lr, max_epochs)


def after(epochs):
    """What train returns after these epochs, each given as (w, b, mistakes in it)."""
    w, b, _ = epochs[-1]
    return w, b, [count for _, _, count in epochs]


def expect_epochs(student, X, t, w, b, lr, max_epochs, epochs):
    """Check a whole run. If it is wrong, run it again for ever more epochs to find out where."""
    if difference(run(student, X, t, w, b, lr, max_epochs), after(epochs)) is None:
        return
    for n in range(1, len(epochs) + 1):
        note = f"Your run first departs from the expected one in epoch {n}."
        result = run(student, X, t, w, b, lr, n)
        if (counts := len(numbers(parts(result, RUN)[2], (None,), "mistakes"))) > n:
            fail(f"With max_epochs={n}, mistakes has {counts} counts. Each epoch adds just one.")
        expect(result, after(epochs[:n]), names=RUN, note=note)
    last = len(epochs)
    note = f"Your run is right up to epoch {last}, where it should end. It departs after that."
    expect(run(student, X, t, w, b, lr, max_epochs), after(epochs), names=RUN, note=note)
    fail("The same call gave a different result before. Use no randomness, and keep no state.")


def expect_unchanged(array, original, name):
    if not np.array_equal(array, original):
        fail(f"The call changed {name} to {array.tolist()}. It must leave {name} as it was.")


def wrong_rows(result, X, t):
    """The rows that the returned weights get wrong, judged without the student's own neuron."""
    w, b, _ = parts(result, RUN)
    fires = floats(X) @ numbers(w, (len(X[0]),), "w") >= -numbers(b, (), "b")
    return [row for row, output, target in zip(X, fires, t, strict=True) if output != target]


def expect_learned(result, gate, X, t):
    if wrong := wrong_rows(result, X, t):
        fail(f"These weights do not make {gate}: they get the row {wrong[0]} wrong.")


def expect_never_learned(result, gate, max_epochs):
    counts = numbers(parts(result, RUN)[2], (None,), "mistakes")
    if not counts.all():
        fail(f"An epoch reports no mistakes, but no line can separate {gate}.")
    if len(counts) != max_epochs:
        fail(f"mistakes has {len(counts)} counts, but {gate} should use all {max_epochs} epochs.")
    if not wrong_rows(result, CORNERS, GATES[gate]):
        fail(f"These weights get {gate} right, which no line can do.")
