"""A check is judged outside the sandbox if it can be, and otherwise runs beside the code."""

from contextlib import closing

import pytest

from autograder.files import write_tree
from autograder.grading.workers import Worker
from autograder.model.marking import ConfinementPolicy
from tests.support.grading import lost, task
from tests.support.suites import materials_of, run_at_home

RIGHT = """
def double(n):
    return 2 * n

def twice(f, x):
    return f(f(x))

def widen(table):
    return table.assign(b=table["a"] + 1)
"""
FILES = {
    "assignment.toml": """
        name = "work"
        title = "Work"
        packages = ["pandas"]
        tasks = [
            {name = "double", points = 1},
            {name = "twice", points = 2},
            {name = "widen", points = 4},
        ]
    """,
    "work.py": RIGHT,
    "test_visible.py": """
        import pandas as pd
        import pytest
        from autograder.student.checks import expect

        @pytest.mark.task("twice")
        def test_function(student):
            expect(student.twice(lambda n: n + 3, 1), 7)

        @pytest.mark.task("widen")
        def test_table(student):
            expect(student.widen(pd.DataFrame({"a": [1]})), pd.DataFrame({"a": [1], "b": [2]}))
    """,
    "test_hidden.py": """
        import pytest
        import work

        @pytest.mark.task("double")
        def test_plain(student):
            assert student.double(4) == 8

        @pytest.mark.task("twice")
        def test_imported():
            assert work.twice(str.upper, "a") == "A"
    """,
}


@pytest.fixture(scope="module")
def worker():
    with closing(Worker(materials_of("work", FILES), ConfinementPolicy.OPTIONAL)) as started:
        yield started


def mark(worker, code):
    return worker.mark_unproven({"work.py": code.encode()}, search=True)


def test_only_what_needs_real_objects_runs_beside_the_code(worker):
    beside = {check.id.partition("::")[2]: check.runs_in_sandbox for check in worker.checks()}
    assert [name for name in beside if beside[name]] == ["test_function", "test_imported"]
    assert mark(worker, RIGHT).feedback.score == 7


def test_a_plain_check_cannot_be_faked_from_a_file_that_also_has_the_other_kind(worker):
    knows_the_test = "8 if 'test_hidden' in __import__('sys').modules else 0"
    assert set(lost(mark(worker, RIGHT.replace("2 * n", knows_the_test)))) == {"double"}


def test_a_check_that_passes_a_function_has_the_usual_feedback(worker):
    marking = mark(worker, RIGHT.replace("f(f(x))", "f(x)"))
    detail = task(marking, "twice").example.detail
    assert (detail.returned, detail.expected) == ("4", "7")
    marking = mark(worker, RIGHT.replace("f(f(x))", "f(f(y))"))
    assert "NameError" in task(marking, "twice").example.detail.problem
    assert marking.mends == {"twice": "line 6: y to x"}


def test_it_has_them_on_the_student_s_machine_too(tmp_path):
    code = RIGHT.replace("f(f(x))", "f(f(-x))").encode()
    write_tree(tmp_path, {**materials_of("work", FILES).public, "work.py": code})
    report = run_at_home(tmp_path).stdout
    assert "Score: 4/6" in report
    assert "line 6" in report
