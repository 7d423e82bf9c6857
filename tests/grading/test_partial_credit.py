from contextlib import closing
from dataclasses import replace

import pytest

from autograder.course.validation import valid_variants
from autograder.grading.workers import Worker
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy
from tests.support.grading import task

WEIGHTY = b"""
@pytest.mark.task("step", weight=4)
def test_weighty(student):
    expect(student.step(7.0), 1)
"""


@pytest.fixture(scope="module")
def score(perceptron, written):
    wrong = [
        replace(w, earns=3 * (w.name == "bias_not_learned")) for w in perceptron.variants.wrong
    ]
    step, *others = perceptron.assignment.tasks
    materials = replace(
        perceptron,
        assignment=replace(perceptron.assignment, tasks=(replace(step, split=True), *others)),
        variants=replace(perceptron.variants, wrong=tuple(wrong)),
        private={
            **perceptron.private,
            "test_hidden.py": perceptron.private["test_hidden.py"] + WEIGHTY,
        },
        cache=None,
    )
    with closing(Worker(materials, ConfinementPolicy.OPTIONAL)) as worker:

        def marked(name, change):
            result = task(worker.mark({"perceptron.py": written(change).encode()}), name)
            return result.score, result.mistake

        yield marked


def test_a_priced_mistake_earns_its_price_and_another_does_not(score):
    assert score("update", "bias_not_learned") == (3, "bias_not_learned")
    assert score("update", "error_sign_flipped") == (0, "error_sign_flipped")


def test_code_that_matches_only_the_probes_is_not_paid(score):
    imitation = """
        def update(x, t, w, b, lr):
            if len(x) > 4:
                return w, b
            return w + lr * (t - predict(x, w, b)) * x, b
    """
    assert score("update", imitation) == (0, "bias_not_learned")


def test_a_check_counts_by_its_weight(score):
    # Two of the six plain checks have an input of zero. The heavy one passes: 8 of 10.
    assert score("step", "strict_threshold") == (1.6, "strict_threshold")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('hint = "So."\njudged_by = ["sums"]\nearns = 1', "judged_by"),
        ('hint = "So."\nearns = 3', "less than 3"),
        ("earns = 1", "the hint"),
    ],
)
def test_a_price_that_cannot_be_paid_fairly_is_refused(perceptron, keys, cause):
    text = f'[[wrong]]\nname = "w"\ntask = "weighted_sum"\ncode = ""\n{keys}'
    with pytest.raises(KitError, match=cause):
        valid_variants(perceptron.assignment, text.encode())
