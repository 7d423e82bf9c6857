import pytest

from autograder.grading.stand_ins import stand_ins_for
from autograder.model.results import Verdict
from tests.support.grading import lost, task

UNWRITTEN = {
    "step": "def step(z):\n    raise NotImplementedError",
    "weighted_sum": "def weighted_sum(x, w, b):\n    raise NotImplementedError",
    "update": "def update(x, t, w, b, lr):\n    raise NotImplementedError",
    "train": "def train(X, t, w, b, lr, max_epochs):\n    raise NotImplementedError",
}


def test_a_wrong_step_costs_two_points_and_says_who_stood_in(mark):
    marking = mark("strict_threshold")
    assert marking.feedback.score == 18
    assert task(marking, "update").assisted_by == ("step",)
    assert task(marking, "weighted_sum").assisted_by == ()
    detail = task(marking, "step").example.detail
    assert (detail.called, detail.returned, detail.expected) == ("step(0.0)", "0", "1")


@pytest.mark.parametrize("name", ["step", "weighted_sum", "update"])
def test_an_unwritten_function_costs_only_its_task(mark_quickly, name):
    marking = mark_quickly(UNWRITTEN[name])
    assert lost(marking) == {name: None}
    assert task(marking, name).example.verdict is Verdict.UNWRITTEN


def test_our_earlier_functions_earn_nothing_for_an_unwritten_train(mark):
    assert mark(*UNWRITTEN.values()).feedback.score == 0
    assert mark(UNWRITTEN["train"], "strict_threshold").feedback.score == 8


@pytest.mark.parametrize(
    "mistakes",
    [
        {"step": "signed_step", "update": "bias_not_learned"},
        {"weighted_sum": "products_not_summed", "train": "batch_update"},
        {"update": "error_sign_flipped", "train": "counted_after_epoch"},
        {
            "step": "smooth_step",
            "weighted_sum": "bias_per_input",
            "update": "rate_ignored",
            "train": "start_ignored",
        },
    ],
)
def test_each_mistake_costs_one_task_and_is_named(mark, mistakes):
    assert lost(mark(*mistakes.values())) == mistakes


def test_a_train_that_relies_on_update_working_in_place_is_still_credited(mark):
    marking = mark(
        """
        def update(x, t, w, b, lr):
            error = t - predict(x, w, b)
            w += lr * error * x
            return w, b

        def train(X, t, w, b, lr, max_epochs):
            mistakes = []
            while len(mistakes) < max_epochs and 0 not in mistakes:
                mistakes.append(0)
                for x, target in zip(X, t):
                    mistakes[-1] += predict(x, w, b) != target
                    _, b = update(x, target, w, b, lr)
            return w, b, mistakes
        """
    )
    assert lost(marking) == {"update": "bias_not_learned"}


def test_an_update_that_changes_x_is_not_blamed_on_train(mark_quickly):
    changes_x = """
        def update(x, t, w, b, lr):
            error = t - predict(x, w, b)
            x *= lr * error
            return w + x, b + lr * error
    """
    assert lost(mark_quickly(changes_x)) == {"update": "update_changes_x"}
    assert lost(mark_quickly(changes_x, "no_early_stop")) == {
        "update": "update_changes_x",
        "train": "no_early_stop",
    }


@pytest.mark.parametrize(
    "overwrite", ["w *= x", "for i in range(len(w)): w[i] = w[i] * x[i]"], ids=["array", "loop"]
)
def test_a_sum_that_overwrites_the_weights_is_charged_to_itself(mark_quickly, overwrite):
    spoils = f"def weighted_sum(x, w, b):\n    {overwrite}\n    return sum(w) + b"
    assert lost(mark_quickly(spoils)) == {"weighted_sum": "products_kept_in_x"}


def test_a_function_that_passes_alone_but_spoils_its_callers_is_charged_once(mark_quickly):
    spoils = """
        import sys

        def weighted_sum(x, w, b):
            total = x @ w + b
            if sys._getframe(1).f_code.co_name == "predict":
                w *= x
            return total
    """
    named = {"update": "weights_overwritten"}
    assert lost(mark_quickly(spoils)) == named
    assert lost(mark_quickly(spoils, "strict_threshold")) == {"step": "strict_threshold", **named}
    assert set(lost(mark_quickly(spoils, "no_early_stop"))) == {"update", "train"}


def test_the_function_under_test_cannot_be_borrowed_from_a_stand_in(mark):
    borrows = "def update(*arguments):\n    return step.__globals__['update'](*arguments)"
    assert "update" in lost(mark("strict_threshold", borrows))


def test_a_sandbox_receives_only_what_the_replaced_functions_need(perceptron):
    assignment = perceptron.assignment
    update, step = assignment.task("update"), assignment.task("step")
    found = stand_ins_for(perceptron, update, [step], written=["step"])
    assert {stand_in.replaced for stand_in in found} == {("step",)}
    for name in ("update", "train", "weighted_sum", "WHY_XOR"):
        assert all(name not in code for stand_in in found for _, code in stand_in.files)


def test_xor_is_earned_only_with_gates(mark):
    marking = mark("def train(X, t, w, b, lr, max_epochs):\n    return w, b, [4] * max_epochs")
    assert marking.feedback.score == 10
    assert task(marking, "xor").waiting_on == ("gates",)


def test_a_submission_may_lack_the_given_functions(worker, written):
    code = written().replace("def predict", "def unused").replace("def random_", "def other_")
    assert worker.mark({"perceptron.py": code.encode()}).feedback.score == 20


def test_a_syntax_error_in_a_given_function_costs_no_task(worker, written):
    code = written().replace("step(weighted_sum(x, w, b))", "step(weighted_sum(x, w, b)")
    feedback = worker.mark({"perceptron.py": code.encode()}).feedback
    assert feedback.score == 20
    assert "predict" in feedback.notes[0].message


def train(row, count="mistakes[-1]"):
    return f"""
        def train(X, t, w, b, lr, max_epochs):
            w, mistakes = list(w), []
            while len(mistakes) < max_epochs and 0 not in mistakes:
                mistakes.append(0)
                for x, target in zip(X, t):
                    {row}
                    mistakes[-1] += wrong
                mistakes[-1] = {count}
            return w, b, mistakes
    """


@pytest.mark.parametrize(
    ("update", "row"),
    [
        (
            "def update(x, goal, w, b, rate, loud=False):\n    return w, b",
            "wrong = predict(x, w, b) != target; w, b = update(x, target, w, b, rate=lr, loud=1)",
        ),
        (
            "def update(x, t, w, b, lr):\n    return list(w), b",
            "new = update(x, target, w, b, lr); wrong = new != (w, b); w, b = new",
        ),
        (
            "def update(x, t, w, b, lr):\n    e = t - predict(x, w, b)\n"
            "    return w + lr * e * x, b + lr * e, e != 0",
            "w, b, wrong = update(x, target, w, b, lr)",
        ),
    ],
    ids=["own_parameters", "lists", "third_result"],
)
def test_a_train_written_for_the_student_s_own_update_is_credited(mark_quickly, update, row):
    marking = mark_quickly("strict_threshold", update, train(row))
    assert lost(marking) == {"step": "strict_threshold", "update": None}


def test_a_mistake_is_named_in_code_that_needs_a_step_for_arrays(mark_quickly):
    loop = train("wrong = 0; w, b = update(x, target, w, b, lr)", "sum(step(X @ w + b) != t)")
    marking = mark_quickly("def step(z):\n    return np.where(z > 0, 1, 0)", loop)
    assert lost(marking) == {"step": "strict_threshold", "train": "counted_after_epoch"}


def test_an_example_says_when_an_earlier_mistake_colours_it(mark_quickly):
    coloured, clean = (
        task(mark_quickly(step, "rate_ignored"), "update").example.detail.problem
        for step in ("smooth_step", "strict_threshold")
    )
    assert "your own step" in coloured
    assert "your own" not in clean
