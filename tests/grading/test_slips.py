"""The search under the grader: the line, the mend, and the credit."""

from contextlib import closing
from dataclasses import replace

import pytest

from autograder.grading.workers import Worker
from autograder.model.marking import ConfinementPolicy
from autograder.search.edits import Aspect
from tests.support.grading import lost, task

BY_HAND = """
import numpy as np

QUIET = 0

def fires(z):
    return 1 if z >= 0 else QUIET

def step(z):
    return fires(z)

def weighted_sum(x, w, b):
    total = 0
    for i in range(len(x)):
        total += x[i] * w[i]
    return total + b

def update(x, t, w, b, lr):
    y = fires(weighted_sum(x, w, b))
    w = w + lr * (t - y) * x
    b = b + lr * (t - y)
    return w, b

def train(X, t, w, b, lr, max_epochs):
    mistakes = []
    for epoch in range(max_epochs):
        count = 0
        for i in range(len(X)):
            if fires(weighted_sum(X[i], w, b)) != t[i]:
                count += 1
            w, b = update(X[i], t[i], w, b, lr)
        mistakes.append(count)
        if count == 0:
            break
    return w, b, mistakes
"""
# The text to change, what it becomes, and then the task lost, its line and its mend.
SLIPS = {
    "helper": ("z >= 0", "z > 0", "step", 7, "line 7: > to >="),
    "constant": ("QUIET = 0", "QUIET = -1", "step", 4, "line 4: -1 to 0"),
    "misspelt": ("else QUIET", "else QIUET", "step", 7, "line 7: QIUET to QUIET"),
    "twice": ("lr * (", "lr(", "update", 20, "line 20: ( to * (; line 21: ( to * ("),
    "colon": ("count == 0:", "count == 0", "train", 33, "line 33: add :"),
    "indented": (
        "    return w, b, m",
        "        return w, b, m",
        "train",
        35,
        "line 35: unindent it",
    ),
    "unpacked": ("w, b = update", "w = update", "train", 31, "line 31: w to w, b"),
    "endless": (
        "for i in range(len(x)):",
        "i = 0\n    while i < len(x):",
        "weighted_sum",
        15,
        "line 15: add i += 1 at the end of this loop",
    ),
}


def with_slips(*names, code=BY_HAND):
    for name in names:
        assert SLIPS[name][0] in code
        code = code.replace(*SLIPS[name][:2])
    return {"perceptron.py": code.encode()}


@pytest.mark.parametrize("name", SLIPS)
def test_one_slip_is_found_and_costs_one_task(worker, name):
    marking, (*_, loses, line, mend) = worker.mark(with_slips(name)), SLIPS[name]
    assert (list(lost(marking)), task(marking, loses).line) == ([loses], line)
    assert marking.mends == {loses: mend}
    assert task(marking, loses).pointer in list(Aspect)
    assert mend.partition(": ")[2] not in repr(marking.feedback.tasks)


def test_the_tasks_that_got_credit_say_so(worker):
    tasks = worker.mark(with_slips("colon")).feedback.tasks
    assert {t.task: t.mended for t in tasks if t.mended} == {"gates": ("train",), "xor": ("train",)}


@pytest.mark.parametrize(
    "pair",
    [("helper", "colon"), ("twice", "indented"), ("indented", "unpacked"), ("colon", "unpacked")],
)
def test_a_second_slip_never_raises_a_mark(worker, pair):
    first, second, both = (worker.mark(with_slips(*s)) for s in (pair[:1], pair[1:], pair))
    assert both.feedback.score <= min(first.feedback.score, second.feedback.score)


def test_each_of_two_slips_has_its_line(worker):
    marking = worker.mark(with_slips("helper", "indented"))
    assert {name: task(marking, name).line for name in lost(marking)} == {"step": 7, "train": 35}


def test_a_mended_syntax_error_is_not_blamed_for_a_later_slip(worker):
    marking = worker.mark(with_slips("indented", code=BY_HAND.replace("z >= 0", "z => 0")))
    assert {name: task(marking, name).line for name in lost(marking)} == {"step": 7, "train": 35}


def test_a_pair_of_edits_finds_a_line_but_earns_nothing(worker):
    marking = worker.mark(with_slips("indented", "unpacked"))
    assert (marking.feedback.score, task(marking, "train").line) == (10, 31)


def test_a_slip_that_only_hidden_checks_catch_has_a_mend_but_no_line(worker):
    code = BY_HAND.replace("for i in range(len(x)):", "for i in range(min(len(x), 3)):")
    marking = worker.mark(with_slips(code=code))
    assert (task(marking, "weighted_sum").line, list(lost(marking))) == (None, ["weighted_sum"])
    assert marking.mends["weighted_sum"].startswith("line 14: ")


def test_no_line_is_given_without_evidence(mark):
    marking = mark("def update(x, t, w, b, lr):\n    return w, b")
    assert (task(marking, "update").line, marking.mends) == (None, {})


def test_an_edit_that_meets_a_limit_costs_nothing(worker):
    # Without the `if`, this fills the memory in one step.
    bomb = "    if b > 99:\n        big = [0] * 10**10\n    return total - b"
    marking = worker.mark(
        with_slips(
            code=BY_HAND.replace("    return total + b", bomb).replace("total = 0", "total = 0.5")
        )
    )
    assert list(lost(marking)) == ["weighted_sum"]


def test_without_the_setting_marks_stay_as_they_were(perceptron):
    assignment = replace(perceptron.assignment, mend_credit=False)
    with closing(
        Worker(replace(perceptron, assignment=assignment), ConfinementPolicy.OPTIONAL)
    ) as worker:
        marking = worker.mark(with_slips("colon"))
    assert marking.feedback.score == 10
    assert marking.mends["train"] == marking.mends["gates"] == "line 33: add :"
