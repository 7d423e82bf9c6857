"""Explanations under the grader. `tests/explain/` has the cases; these are the joins."""

from autograder.model.code import CellStart
from autograder.student.report import task_report
from tests.support.grading import task


def test_the_caller_is_blamed_on_the_line_that_passed_the_wrong_thing(mark):
    marking = mark("def update(x, t, w, b, lr):\n    y = step(x)\n    return w, b")
    result = task(marking, "update")
    assert marking.feedback.text.split("\n")[result.line - 1] == "    y = step(x)"
    assert [link.function for link in result.example.detail.chain] == ["update", "step"]


def test_a_warning_is_placed_by_its_line_or_its_cell(mark):
    marking = mark("def step(z):\n    print('line 1')\n    return np.float64(1) / 0")
    result = task(marking, "step")
    line = marking.feedback.text.split("\n").index("    return np.float64(1) / 0") + 1
    assert result.example.detail.printed.startswith(f"line 1\nline {line}: RuntimeWarning: divide")
    shown = task_report(result, cells=[CellStart(2, 1), CellStart(7, line - 2)])
    assert "printed   line 1\n" in shown
    assert "line 3 of cell 7: RuntimeWarning" in shown


def test_an_endless_loop_is_found_in_a_new_sandbox(mark):
    marking = mark("def step(z):\n    while z > 0:\n        z += 1\n    return 0")
    detail = task(marking, "step").example.detail
    assert marking.feedback.text.split("\n")[detail.line - 1] == "    while z > 0:"
    assert detail.tables[0].rows[:2] == (("before", "2.0"), ("1", "3.0"))


def test_a_crash_on_hidden_inputs_is_not_explained(mark):
    code = "def step(z):\n    for i in range(2):\n        assert abs(z) < 5, z\n    return z >= 0"
    result = task(mark(code), "step")
    assert result.example.hidden
    assert [check.detail for check in result.checks if check.detail] == []


def test_train_shows_the_first_row_that_departs_beside_the_expected_one(mark):
    detail = task(mark("batch_update"), "train").example.detail
    assert "in epoch 1, at row 2" in detail.problem
    assert [row[3:] for row in detail.tables[0].rows[-2:]] == [
        ("yours", "[0.0, 0.0]", "-0.25", "1"),
        ("expected", "[0, 0.25]", "0", "2"),
    ]


def test_an_epoch_that_never_ran_is_not_said_to_depart(mark):
    assert task(mark("single_epoch"), "train").example.detail.problem.startswith("Only one epoch")
