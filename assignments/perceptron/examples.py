"""The data and the comparisons that the checks share.

Every number is a whole number of halves, quarters and so on. Floats hold those exactly, so no
way of adding them up can be marked wrong because of rounding.
"""

import numpy as np

from autograder.student.checks import Table, difference, expect, fail, numbers, parts
from autograder.student.values import shown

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


def after(w, b, epochs):
    """What train returns after these epochs. Each maps its wrong rows to the w and b they leave."""
    w, b = [(w, b), *(state for epoch in epochs for state in epoch.values())][-1]
    return w, b, [len(epoch) for epoch in epochs]


def expect_epochs(student, X, t, w, b, lr, max_epochs, epochs):
    """Check a whole run. If it is wrong, run it again for ever more epochs to find out where."""
    if difference(run(student, X, t, w, b, lr, max_epochs), after(w, b, epochs)) is None:
        return
    for n in range(1, len(epochs) + 1):
        result, right = run(student, X, t, w, b, lr, n), after(w, b, epochs[:n])
        if difference(result, right) is None:
            continue
        before = after(w, b, epochs[: n - 1])
        expect_a_count_for_each(result, before, right, n)
        expect_rows(student, X, t, *before[:2], lr, epochs[n - 1], n)
        note = f"Your run first departs from the expected one in epoch {n}."
        if n > 1:
            note += " That epoch is right on its own, so what does it inherit from the one before?"
        expect(run(student, X, t, w, b, lr, n), right, names=RUN, note=note)
    note = (
        f"Your run is right up to epoch {len(epochs)}, where it should end. It departs after that."
    )
    expect(run(student, X, t, w, b, lr, max_epochs), after(w, b, epochs), names=RUN, note=note)
    fail("The same call gave a different result before. Use no randomness, and keep no state.")


def expect_a_count_for_each(result, before, right, n):
    """`result` is that of a run with max_epochs=n. With one fewer, it rightly gave `before`."""
    w, b, mistakes = parts(result, RUN)
    numbers(w, (len(right[0]),), "w")
    numbers(b, (), "b")
    if (counts := len(numbers(mistakes, (None,), "mistakes"))) == n:
        return
    problem = (
        f"With max_epochs={n}, mistakes should have one count for each epoch, but has {counts}."
    )
    if counts and right[2][-1] and difference(result, before) is None:
        ran = "Only one epoch ran" if counts == 1 else f"Only {counts} epochs ran"
        problem = (
            f"{ran}. There were mistakes left and max_epochs is {n}, so training should go on."
        )
    fail(problem, expected=shown(right))


def expect_rows(student, X, t, w, b, lr, epoch, number):
    """Run one epoch on ever more of its rows, to find the first that goes wrong."""
    lines = [("start", "", "", "both", shown(w), shown(b), "0")]
    for row in range(1, len(X) + 1):
        right = after(w, b, [{wrong: state for wrong, state in epoch.items() if wrong <= row}])
        result = run(student, X[:row], t[:row], w, b, lr, 1)
        inputs = str(row), shown(X[row - 1]), str(t[row - 1])
        if difference(result, right) is None:
            lines.append((*inputs, "both", *spelt(right)))
            continue
        lines += [(*inputs, "yours", *spelt(result)), (*inputs, "expected", *spelt(right))]
        columns = ("row", "x", "t", "run", "w", "b", "mistakes")
        note = (
            f"Your run first departs from the expected one in epoch {number}, at row {row}. The "
            "call shown is that epoch alone, as far as that row."
        )
        table = Table(f"Epoch {number}, after each row.", columns, tuple(lines))
        expect(result, right, names=RUN, note=note, table=table)


def spelt(result):
    w, b, mistakes = parts(result, RUN)
    return shown(w), shown(b), shown(mistakes).strip("[(,)]")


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
