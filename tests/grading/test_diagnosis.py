import json

import pytest

from autograder.grading.workers import hints_file
from autograder.model.results import CheckResult, TaskResult, Verdict
from autograder.runner.diagnosis import Signature, diagnose
from tests.support.grading import lost, task

LOOP = """
def train(X, t, w, b, lr, max_epochs):
    {start}
    history = []
    for epoch in range(max_epochs):
        errors = 0
        for i in range(len(t)):
            {row}
            y = int(sum(a * c for a, c in zip(X[i], w)) + b >= 0)
            if y != t[i]:
                errors += 1
                w, b = w + lr * (t[i] - y) * X[i], b + lr * (t[i] - y)
        history += [errors]
        if not errors:
            break
    {end}
    return list(w), b, tuple(history)
"""


def train(start="pass", row="pass", end="pass"):
    return LOOP.format(start=start, row=row, end=end)


@pytest.mark.parametrize(
    ("code", "name", "mistake"),
    [
        ("def step(z):\n    return np.heaviside(z, 0)", "step", "strict_threshold"),
        ("def step(z):\n    return np.where(z < 0, -1.0, 1.0)", "step", "signed_step"),
        ("def step(z):\n    return z < 0", "step", "inverted_step"),
        ("def step(z):\n    return (1 + np.tanh(z / 2)) / 2", "step", "smooth_step"),
        (
            "def weighted_sum(x, w, b):\n    return [a * c + b for a, c in zip(x, w)]",
            "weighted_sum",
            "products_not_summed",
        ),
        (
            train(start="w, b = np.random.randn(len(w)), np.random.randn()"),
            "train",
            "start_ignored",
        ),
        (
            train(start="*w, b = np.random.default_rng().random(len(w) + 1)"),
            "train",
            "start_ignored",
        ),
        (train(end="X[0] = 0"), "train", "data_changed"),
        (train(end="t.sort()"), "train", "data_changed"),
        (train(end="X += errors"), "train", "data_changed"),
    ],
)
def test_a_mistake_is_named_however_it_is_spelt(mark, code, name, mistake):
    marking = mark(code)
    assert lost(marking) == {name: mistake}
    assert len(task(marking, name).hint) > 40


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("def step(z):\n    return 1 if z > 0 else -1", "step"),
        ("def step(z):\n    return int(z > 1e-6)", "step"),
        ("def weighted_sum(x, w, b):\n    return x @ w + 2 * b", "weighted_sum"),
        (
            "def update(x, t, w, b, lr):\n    return w - lr * (t - predict(x, w, b)) * x, b",
            "update",
        ),
        (train(start="w = w / max(0.5, abs(w).max())"), "train"),
        (train(start="w = w.clip(-0.5, 0.5)"), "train"),
    ],
)
def test_a_near_miss_is_not_named(mark_quickly, code, name):
    assert lost(mark_quickly(code))[name] is None


@pytest.mark.parametrize("also", ["lr = 1", "max_epochs += 1"])
def test_a_habit_is_named_whatever_else_is_wrong(mark_quickly, also):
    assert lost(mark_quickly(train(start=f"w, b = 0 * w, 0; {also}")))["train"] == "start_ignored"


def test_a_wrong_run_shows_the_first_epoch_that_departs(mark_quickly):
    detail = task(mark_quickly(train(row="lr *= 1 + (epoch == 2)")), "train").example.detail
    assert "departs from the expected one in epoch 3" in detail.problem
    assert "max_epochs=3" in detail.called


def test_a_run_past_the_limit_is_not_blamed_on_its_first_epoch(mark_quickly):
    detail = task(mark_quickly("one_epoch_too_many"), "train").example.detail
    assert (
        "max_epochs=1, mistakes should have one count for each epoch, but has 2" in detail.problem
    )


def test_a_limit_that_only_a_hidden_check_reaches_is_explained(mark_quickly):
    result = task(
        mark_quickly(train(start="import time", row="time.sleep(9 * (epoch > 50))")), "train"
    )
    assert (result.mistake, result.example.hidden, result.example.detail) == (None, True, None)
    assert "time.sleep" in result.hint


def test_equal_behaviour_has_one_digest(mark_quickly):
    spelt = ["int(z >= 1)", "np.where(z < 1, 0.0, 1.0)", "int(z >= -1)"]
    first, same, other = (
        mark_quickly(f"def step(z):\n    return {e}").behaviours["step"] for e in spelt
    )
    assert first == same != other


def test_a_release_gets_hints_and_digests_alone(perceptron):
    entries = json.loads(hints_file(perceptron))
    named = {wrong.name for wrong in perceptron.variants.wrong if wrong.hint}
    assert {entry["mistake"] for entry in entries} == named
    assert all(len(digest) <= 16 for entry in entries for digest in entry["digests"].values())


def test_a_loop_that_no_mistake_predicts_is_not_probed():
    ran_out = TaskResult("step", "", 0, 2, (CheckResult("", Verdict.OVER_LIMIT),))
    signature = Signature("step", "strict_threshold", "A hint.", {"outputs": "0123"}, exact=True)
    assert diagnose(ran_out, [signature], {"outputs": pytest.fail}, session=None) == ran_out
