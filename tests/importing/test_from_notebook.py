"""An nbgrader notebook comes in as it is, and gets nbgrader's marks."""

import base64
import json
import subprocess
import sys
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from autograder.authoring.release import release_files
from autograder.course import Course
from autograder.files import write_tree
from autograder.grading.workers import Worker
from autograder.importing.draft import ImportOptions
from autograder.importing.find_project import find_project
from autograder.importing.from_notebook import draft_from_notebook
from autograder.model.assignment import Limits
from autograder.model.code import line_in_words
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy
from autograder.model.results import Verdict
from autograder.source.notebook import as_script, read_cells
from tests.support.authoring import release_notebook, solution_notebook, stub_files
from tests.support.notebooks import (
    CELLS,
    FILES,
    FULL,
    answer,
    changed,
    checks,
    given,
    id_of,
    imported,
    notebook,
    plain,
    text,
)
from tests.support.walkthrough import empty_course

CONFINED = ConfinementPolicy.OPTIONAL
WRONG_SQUARES = "def squares(n):\n    return [i * i for i in range(1, n - 1)]"


@pytest.fixture(scope="module")
def materials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course") / "source" / "ps1"
    materials = imported(folder, files={**FILES, "extra.csv": "1", "solution.txt": "1"}).materials
    return replace(materials, assignment=replace(materials.assignment, limits=Limits(0.5)))


@pytest.fixture(scope="module")
def right(materials):
    return solution_notebook(materials)


@pytest.fixture(scope="module")
def mark(materials):
    with closing(Worker(materials, confinement=CONFINED)) as worker:

        def mark(work, search=False):
            files = work if isinstance(work, dict) else {"mine.ipynb": notebook(work)}
            return worker.mark_unproven(files, search=search)

        yield mark


def scores(marking):
    assert marking.feedback, marking.problem
    return {task.task: task.score for task in marking.feedback.tasks}


def task(marking, name):
    return next(task for task in marking.feedback.tasks if task.task == name)


def marked(draft, *works):
    with closing(Worker(draft.materials, confinement=CONFINED)) as worker:
        return [worker.mark_unproven({"mine.ipynb": notebook(work)}) for work in works]


def test_tasks_have_names_that_a_student_knows(materials):
    assignment = materials.assignment
    assert {task.name: task.points for task in assignment.tasks} == FULL
    assert assignment.task("squares").title == "Exercise 1: squares"
    assert assignment.task("total").builds_on == ("squares",)
    assert assignment.task("double_them").builds_on == ("drop_the_negative_readings",)
    assert [(q.name, q.points) for q in assignment.questions] == [
        ("why", 1),
        ("cube", 1),
        ("tidy", 0),
    ]
    assert materials.model_answers["tidy"] == "One for a tidy layout."


@pytest.mark.slow
def test_the_release_is_what_nbgrader_releases(materials):
    import nbformat
    from nbgrader import preprocessors

    theirs = nbformat.reads(notebook(CELLS).decode(), 4)
    for name in (
        "LockCells",
        "ClearSolutions",
        "ClearHiddenTests",
        "ClearMarkScheme",
        "ComputeChecksums",
    ):
        getattr(preprocessors, name)().preprocess(theirs, {})
    ours = nbformat.reads(release_notebook(materials).decode(), 4)
    nbformat.validate(ours)
    assert ours.cells == theirs.cells


def test_data_ships_and_nothing_hidden_does(materials):
    files = release_files(materials)
    assert {"week 1.ipynb", "readings.txt", "extra.csv"} <= files.keys()
    assert not {"doubled.txt", "solution.txt", "week1.py"} & files.keys()
    ours = b"".join(data for name, data in files.items() if not name.startswith("autograder/"))
    for secret in (b"5329", b"doubled", b"i * i", b"Each is odd", b"tidy layout"):
        assert secret not in ours


def test_right_and_blank_work(mark, materials, right):
    full, blank = mark(changed(right)), mark(changed(release_notebook(materials)))
    assert (scores(full), full.feedback.notes) == (FULL, ())
    assert full.feedback.answers["why"] == "Each is odd."
    assert set(scores(blank).values()) == {0}
    assert task(blank, "drop_the_negative_readings").example.verdict is Verdict.UNWRITTEN
    assert blank.feedback.answers == {"why": "", "cube": ""}


def test_a_scratch_cell_at_the_end_changes_nothing(mark, right):
    assert scores(mark([*changed(right), plain(f"LIMIT = 9\n{WRONG_SQUARES}")])) == FULL


@pytest.mark.parametrize("demo", ["1 / 0", "while True: pass", "input()", "exit()", "print(("])
def test_a_demo_costs_nothing_by_itself(mark, right, demo):
    work = changed(right, a_total=f"{demo}\n\n\ndef total(n):\n    return sum(squares(n))")
    marking = mark(work)
    assert scores(marking) == FULL
    assert len(marking.feedback.notes) == 1


def test_edited_and_deleted_cells_are_put_back(mark, right):
    suited = changed(
        right,
        a_clean="pass",
        setup="LIMIT = 3\nreadings = [1, 3, 4]",
        total="pass",
        a_total="total = len",
    )
    assert scores(mark(suited)) == FULL | {"total": 0, "drop_the_negative_readings": 0}
    assert scores(mark(changed(right, **{"setup": None, "cell-1b2c3d4e5f": None}))) == FULL


def test_moved_and_duplicated_cells(mark, right):
    cells = changed(right)
    place = [id_of(cell) for cell in cells].index("total")
    assert scores(mark([cells[place], *cells, cells[place]])) == FULL
    cells[place - 1], cells[place] = cells[place], cells[place - 1]
    assert scores(mark(cells)) == FULL | {"total": 0}


def test_cells_are_found_without_their_metadata(mark, right):
    assert scores(mark([cell | {"metadata": {}} for cell in changed(right)])) == FULL


def test_an_answer_that_was_turned_into_markdown_still_runs(mark, right):
    cells = [c | {"cell_type": "markdown"} if id_of(c) == "a_total" else c for c in changed(right)]
    assert scores(mark(cells)) == FULL


def test_a_mistake_is_charged_once(mark, right):
    marking = mark(changed(right, a_squares=WRONG_SQUARES, a_clean="readings = readings[:2]"))
    assert scores(marking) == FULL | {"squares": 0, "drop_the_negative_readings": 0}
    assert task(marking, "total").assisted_by == ("squares",)
    assert "5329" not in repr(marking.feedback)


@pytest.mark.slow
def test_an_endless_loop_costs_only_its_task(mark, right):
    marking = mark(changed(right, a_squares="def squares(n):\n    while True:\n        pass"))
    assert scores(marking) == FULL | {"squares": 0}
    assert task(marking, "squares").example.verdict is Verdict.OVER_LIMIT


def test_only_the_hidden_part_fails(mark, right):
    marking = mark(changed(right, a_squares="def squares(n):\n    return [1, 4, 9][:n]"))
    assert [(c.hidden, c.passed) for c in task(marking, "squares").checks] == [
        (False, True),
        (True, False),
    ]
    assert scores(marking) == FULL | {"squares": 0}


def test_replacing_what_a_test_calls_is_held_unless_it_is_honest(mark, right):
    assert "replaces len" in mark(changed(right, a_clean="len = lambda values: 3")).problem
    counting = "def len(values):\n    return sum(1 for _ in values)\nreadings = [1, 3, 4]"
    assert scores(mark(changed(right, a_clean=counting))) == FULL


def test_partial_credit_by_the_value_of_a_cell(mark, right):
    assert scores(mark(changed(right, a_sign="def sign(x):\n    return 1"))) == FULL | {"sign": 1}


def test_the_search_finds_the_line(mark, right):
    negative = "readings = [r for r in readings if r <= 0]"
    marking = mark(changed(right, a_squares=WRONG_SQUARES, a_clean=negative), search=True)
    assert marking.mends["drop_the_negative_readings"] == "line 1 of cell 11: <= to >="
    assert (
        line_in_words(marking.feedback.cells, task(marking, "squares").line) == "line 2 of cell 5"
    )


def test_a_crash_in_the_answer_cell_is_the_cause(mark, right):
    marking = mark(changed(right, a_clean="kept = 0\nreadings = [r for r in readngs if r >= 0]"))
    detail = task(marking, "drop_the_negative_readings").example.detail
    assert "readngs" in detail.problem
    assert line_in_words(marking.feedback.cells, detail.line) == "line 2 of cell 11"


def test_a_script_of_the_notebook_is_graded_alike(mark, right):
    script = as_script(read_cells(right.decode()))
    assert scores(mark({"week1.py": script.encode()})) == FULL


def test_doubt_about_the_file_gives_no_mark(mark, materials, right):
    other = [
        answer("a_total", "def area(r):\n    return 3 * r * r"),
        checks("total", 3, "assert area(1)"),
    ]
    assert "does not look like work on week1" in mark(other).problem
    second = notebook(changed(right, a_squares=WRONG_SQUARES))
    assert "different work" in mark({"a.ipynb": right, "b.ipynb": second}).problem
    assert scores(mark({"week 1.ipynb": release_notebook(materials), "b.ipynb": right})) == FULL
    code = b"def squares(n): ...\ndef total(n): ...\ndef sign(x): ...\nreadings = []\n"
    assert "which value of readings" in mark({"week1.py": code}).problem


@pytest.mark.slow
def test_it_runs_at_home(materials, right, tmp_path):
    def grade(cells):
        write_tree(tmp_path, release_files(materials) | {"week 1.ipynb": notebook(cells)})
        return subprocess.run(
            [sys.executable, "grade.py"], cwd=tmp_path, capture_output=True, text=True
        )

    assert grade(changed(right)).returncode == 0
    run = grade(changed(right, a_total="def total(n):\n    return sum(squares(m))"))
    assert run.returncode == 1
    assert "line 2 of cell 8" in run.stdout.lower()


def test_a_lax_test_does_not_pass_on_our_answers_alone(tmp_path):
    cells = [
        answer("a1", "values = [3, 1, 2]"),
        checks("made", 1, "assert len(values) == 3"),
        answer("a2", "values = sorted(values)"),
        checks("sorted", 1, "assert sum(values) == 6"),
    ]
    draft = imported(tmp_path, cells, {})
    [blank] = marked(draft, changed(release_notebook(draft.materials)))
    assert scores(blank) == {"made": 0, "sorted": 0}


@pytest.mark.slow
def test_magics_shell_lines_and_stderr(tmp_path):
    cells = [
        given("setup", "import sys, warnings\nfrom nose.tools import assert_equal\n!mkdir -p out"),
        answer("a1", "%%writefile out/mine.py\nwidth = 4"),
        checks("written", 1, "%run out/mine.py\n%time assert_equal(width, 4)\n!false"),
        answer("a2", "def greet():\n    print('Hi')"),
        given("capture", "%%capture said\ngreet()"),
        checks(
            "greets",
            1,
            "warnings.warn('Old')\nif said.stdout != 'Hi\\n':\n    print('No', file=sys.stderr)",
        ),
        checks("online", 2, "import a_package_that_is_not_installed"),
    ]
    draft = imported(tmp_path, cells, {})
    assert [question.name for question in draft.assignment.questions] == ["online"]
    right = solution_notebook(draft.materials)
    wrong = changed(
        right, a1="%%writefile out/mine.py\nwidth = 5", a2="def greet():\n    print('Ho')"
    )
    assert [list(scores(m).values()) for m in marked(draft, changed(right), wrong)] == [
        [1, 1],
        [0, 0],
    ]


@pytest.mark.slow
def test_files_whose_names_are_worked_out(tmp_path):
    cells = [
        answer("a1", "def size(path):\n    return len(open(path).read())"),
        checks(
            "size", 1, "assert size(f'days/day_{1}.txt') == 1", "assert size('x' + 'y.dat') == 2"
        ),
    ]
    files = {"days/day_1.txt": "1", "days/day_2.txt": "1", "xy.dat": "12"}
    draft = imported(tmp_path, cells, files)
    assert draft.assignment.data == ("days/day_1.txt", "days/day_2.txt")
    assert "xy.dat" in draft.private


@pytest.mark.slow
def test_hiding_a_cell(tmp_path):
    draft = imported(tmp_path, hide=["total"], leave_out=["sign"])
    assert "total" in draft.hidden
    assert [task.name for task in draft.assignment.tasks] == list(FULL)[:-1]
    assert b"total(2)" not in b"".join(release_files(draft.materials).values())


def test_a_module_beside_the_notebook(tmp_path):
    cells = [
        plain("from shapes import area"),
        answer("a1", "floor = area(3)"),
        checks("floor", 2, "assert floor == 9"),
    ]
    module = b"def _sq(a):\n    return a * a\n\ndef area(side):\n    return _sq(side)\n"
    write_tree(tmp_path, {"ps/rooms.ipynb": notebook(cells), "ps/shapes.py": module})
    project = find_project("rooms", [tmp_path], ["*.ipynb", "shapes.py"])
    draft = draft_from_notebook("rooms", project, ImportOptions())
    stub = stub_files(draft.materials)["shapes.py"]
    assert "def area(side):" in stub and "_sq" not in stub
    work = {"hw/rooms.ipynb": solution_notebook(draft.materials), "hw/shapes.py": module}
    with closing(Worker(draft.materials, confinement=CONFINED)) as worker:
        assert scores(worker.mark_unproven(work)) == {"floor": 2}
        crashing = worker.mark_unproven(
            work | {"hw/shapes.py": b"def area(side):\n    return sid\n"}
        )
    line = task(crashing, "floor").example.detail.line
    assert line_in_words(crashing.feedback.cells, line) == "line 2 of shapes.py"


def test_a_module_with_an_unpaired_mark_is_refused(tmp_path):
    cells = [answer("a1", "import shapes"), checks("area", 2, "assert shapes.area(3) == 9")]
    module = b"def area(side):\n    ### BEGIN SOLUTION\n    return side * side\n"
    write_tree(tmp_path, {"rooms.ipynb": notebook(cells), "shapes.py": module})
    project = find_project("rooms", [tmp_path], ["rooms.ipynb", "shapes.py"])
    with pytest.raises(KitError, match=r"  shapes\.py:2: BEGIN SOLUTION has no closing mark"):
        draft_from_notebook("rooms", project, ImportOptions())


def test_a_short_question_does_not_take_the_prompt_of_the_one_before(tmp_path):
    prompts = ["Why is the sum of two odd numbers even?", "And the product?"]
    cells = [answer("a", "import __main__\nx = 1"), checks("x", 1, "assert x == 1")]
    for number, prompt in enumerate(prompts):
        cells += [text(prompt), answer(f"q{number}", "y = 2", points=1)]
    cells.append(answer("second_part", "z = 3", points=1))
    assignment = imported(tmp_path, cells, {}).assignment
    assert [question.prompt for question in assignment.questions] == [*prompts, prompts[1]]
    assert assignment.packages == ("numpy", "*")


@pytest.mark.slow
def test_each_student_has_their_own_picture(tmp_path):
    cells = [
        plain("import matplotlib.pyplot as plt"),
        answer("a1", "counts, _, _ = plt.hist([1, 2, 2], bins=2)\nplt.show()"),
        checks("counts", 1, "assert list(counts) == [1, 2] and not plt.get_fignums()"),
        answer("curve", "plt.plot(counts)", points=2),
    ]
    draft = imported(tmp_path, cells, {})
    right = solution_notebook(draft.materials)
    saved = changed(right, curve="show_it()")
    saved[-1]["outputs"] = [{"data": {"image/png": "iVBORw0KGgoAAA=="}}]
    markings = marked(draft, changed(right), changed(right, a1="counts = [5, 0]"), saved)
    (first,), (second,), third = (m.feedback.answer_pictures["curve"] for m in markings)
    assert first != second
    assert base64.b64decode(first).startswith(b"\x89PNG")
    assert third == ("iVBORw0KGgoAAA==",)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([plain("import otter\ngrader = otter.Notebook()")], "Otter"),
        ([text("Hello")], "no nbgrader test cell"),
        (
            [answer("a", "x = 1\n### END SOLUTION"), checks("t", 1, "x")],
            "cell 1: BEGIN SOLUTION and",
        ),
        ([answer("a", "raise NotImplementedError()"), checks("t", 1, "x")], "students' version"),
        (
            [answer("a", "x = 1"), checks("t", 1, "x"), checks("t", 1, "x")],
            "two cells have the id t",
        ),
    ],
)
def test_what_cannot_come_in_is_refused_by_name(tmp_path, cells, cause):
    with pytest.raises(KitError, match=cause):
        imported(tmp_path, cells, {})


def test_a_notebook_that_the_last_release_imported_still_grades(tmp_path):
    with tarfile.open(Path(__file__).with_name("notebook-0.2.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    materials = Course(tmp_path).materials("week1")
    assert "_at_" in materials.reference
    cells = json.loads(notebook(CELLS))["cells"]
    wrong = changed(notebook(CELLS), a_squares=WRONG_SQUARES)
    with closing(Worker(materials, confinement=CONFINED)) as worker:
        markings = [worker.mark_unproven({"mine.ipynb": notebook(work)}) for work in (cells, wrong)]
    assert [list(scores(marking).values()) for marking in markings] == [[2, 3, 1], [0, 3, 1]]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [plain, lambda source: given("setup", source)])
def test_last_values_lazy_annotations_and_variables_in_shell_lines(tmp_path, kind):
    node = "class Node:\n    def itself(self) -> Node:\n        return self"
    cells = [
        kind("from __future__ import annotations"),
        answer("a1", "42"),
        checks("last", 1, "assert _ == 42 and 42 in Out.values()"),
        answer("a2", node),
        checks("lazy", 1, "def other(node: Later): pass\nassert Node().itself()"),
        answer("a3", "word = 'tea'"),
        checks("shell", 1, "said = !echo {word} $word\nassert said == ['tea tea']"),
    ]
    draft = imported(tmp_path, cells, {})
    right = solution_notebook(draft.materials)
    wrong = changed(right, a1="6 * 8", a2=node.replace("return self", "pass"), a3="word = 't'")
    results = [list(scores(m).values()) for m in marked(draft, changed(right), wrong)]
    assert results == [[1, 1, 1], [0, 0, 0]]


def test_an_answer_cannot_read_its_test_in_the_history(mark, right):
    peeking = "def total(n):\n    return int(In[-1].split('==')[1])"
    assert scores(mark(changed(right, a_total=peeking)))["total"] == 0


def test_a_demo_that_crashes_is_not_given_as_the_cause_of_a_wrong_answer(mark, right):
    marking = mark(changed(right, a_total="1 / 0\ndef total(n):\n    return 0"))
    assert "is 0, but should be 5" in task(marking, "total").example.detail.problem


@pytest.mark.slow
def test_a_cell_that_raises_before_an_autotest_is_reported(tmp_path):
    snippets = "{setup: '', hash: '', dispatch: '', normalize: '', check: '', templates: {}}"
    cells = [answer("a", "x = 1 / 0"), checks("t", 1, "### AUTOTEST x")]
    templates = f"python3: {snippets}".encode()
    write_tree(tmp_path, {"mine/ps.ipynb": notebook(cells), "mine/autotests.yml": templates})
    empty_course(tmp_path)
    # nbgrader leaves its sockets open after an error, so it gets a process of its own.
    command = [sys.executable, "-m", "autograder", "import", "ps", "mine/ps.ipynb"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "cannot run the AUTOTEST lines of mine/ps.ipynb: division by zero" in said
    assert "Traceback" not in said
