"""An nbgrader source notebook becomes an assignment, and students' copies of it are graded."""

import json
import re
from contextlib import closing

import pytest

from autograder.authoring.leaks import leak_findings
from autograder.authoring.release import release_files
from autograder.grading.workers import Worker
from autograder.importing.from_notebook import draft_from_notebook
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy
from tests.intake.samples import code_cell, markdown, notebook, refusal, source_of


def marked(cell, label, points=None, **kind):
    extra = {} if points is None else {"points": points, "grade": not kind.get("task")}
    return cell | {"metadata": {"nbgrader": {"grade_id": label, **kind, **extra}}}


def answer(label, text, points=None):
    return marked(code_cell(text), label, points, solution=True)


def check(label, points, text):
    return marked(code_cell(text), label, points)


CELLS = [
    markdown(
        "Double a number.\n\n![](attachment:a.png)", attachments={"a.png": {"image/png": "AAAA"}}
    ),
    code_cell("%matplotlib inline\nfrom nose.tools import assert_equal\nrates = [1, 2, 3]"),
    answer("a1", "def twice(n):\n### BEGIN SOLUTION\n    return 2 * n\n### END SOLUTION"),
    check(
        "test-twice",
        2,
        "assert_equal(twice(1), 2)\nsize = 4\n"
        "### BEGIN HIDDEN TESTS\nassert twice(617) == 1234\n### END HIDDEN TESTS",
    ),
    answer("a2", "def fourfold(n):\n    return twice(twice(n))"),
    check(
        "uses_twice",
        1,
        "assert fourfold(1) == size\nold = twice\ntwice = lambda n: 0\n"
        "try:\n    assert fourfold(1) == 0\nfinally:\n    twice = old",
    ),
    answer("a3", "### BEGIN SOLUTION\nfor r in rates:\n    result = r * size\n### END SOLUTION"),
    check("1st", 1, "for r in range(2):\n    assert result == 12 + 0 * r"),
    answer("a4", "### BEGIN SOLUTION\nresult = min(rates)\n### END SOLUTION"),
    check("least", 1, "### BEGIN HIDDEN TESTS\nassert result == 1\n### END HIDDEN TESTS"),
    check("partial", 3, "score = 0\nif twice(0) == 0:\n    score += 1.5\nscore"),
    markdown("Why is doubling twice the same as taking fourfold?"),
    marked(markdown("Since 2 × 2 = 4."), "why", 2, solution=True),
    answer("plot", "print('*' * twice(3))", 1),
    marked(
        markdown(
            "Prove it all.\n=== BEGIN MARK SCHEME ===\nBy induction.\n=== END MARK SCHEME ==="
        ),
        "proof",
        4,
        task=True,
    ),
]
BLANK = "# YOUR CODE HERE\nraise NotImplementedError()"
RIGHT = {
    "a1": "def twice(n):\n    return n + n",
    "a2": "def fourfold(n):\n    return twice(twice(n))",
    "a3": "result = rates[-1] * size",
    "a4": "result = 1",
}


def copy_with(answers, *added, without=""):
    """The notebook as nbgrader releases it, with these answers typed in."""
    cells = []
    for cell in CELLS:
        about = cell.get("metadata", {}).get("nbgrader", {})
        text = re.sub(r"(?s)(###|===) BEGIN (HIDDEN|MARK).*", "", "".join(cell["source"]))
        if about.get("solution"):
            blank = BLANK if cell["cell_type"] == "code" else "YOUR ANSWER HERE"
            text = answers.get(about["grade_id"], blank)
        cells += [cell | {"source": text}] * (about.get("grade_id") != without)
    return {"problem1.ipynb": notebook(*cells, *added)}


def written(folder, cells):
    (folder / "a.ipynb").write_text(notebook(*({"metadata": {}} | cell for cell in cells)))
    return folder / "a.ipynb"


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    return draft_from_notebook("ps", written(tmp_path_factory.mktemp("source"), CELLS), [])


@pytest.fixture(scope="module")
def scores(draft):
    with closing(Worker(draft.materials, ConfinementPolicy.OPTIONAL)) as worker:

        def of(files):
            marking = worker.mark_unproven({name: text.encode() for name, text in files.items()})
            return [task.score for task in marking.feedback.tasks]

        yield of


def test_cells_become_tasks_and_questions_with_their_points(draft):
    assignment = draft.materials.assignment
    tasks = {task.name: task.points for task in assignment.tasks}
    assert tasks == {"test_twice": 2, "uses_twice": 1, "q1st": 1, "least": 1}
    questions = {q.name: (q.points, q.code) for q in assignment.questions}
    assert questions == {
        "partial": (3, True),
        "why": (2, False),
        "plot": (1, True),
        "proof": (4, False),
    }
    assert [note for note in draft.omissions if "partial credit" in note] == draft.omissions != []
    assert draft.materials.model_answers["proof"] == "By induction."


def test_nothing_hidden_is_in_the_release(draft):
    files = release_files(draft.materials)
    own = b"".join(text for name, text in files.items() if not name.startswith("autograder/"))
    assert not any(secret in own for secret in (b"(617)", b"min(rates)", b"induction", b"2 * n"))
    assert leak_findings(draft.materials, files) == []
    assert "figures/1-a.png" in files
    cells = json.loads(files["ps.ipynb"])["cells"]
    gaps = [cell["id"] for cell in cells if "result = ..." in "".join(cell["source"])]
    assert gaps == ["code-q1st", "code-least"]


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (RIGHT, [2, 1, 1, 1]),
        ({}, [0, 0, 0, 0]),
        (RIGHT | {"a1": "def twice(n):\n    return {1: 2}.get(n, 0)"}, [0, 1, 1, 1]),
        (
            RIGHT | {"a2": "def fourfold(n):\n    return sum([n, n, n, n])", "a3": BLANK},
            [2, 0, 0, 1],
        ),
    ],
    ids=["right", "untouched", "charged once", "no use of twice"],
)
def test_a_students_copy_is_graded_as_it_is(scores, answers, expected):
    assert scores(copy_with(answers)) == expected


def test_later_scratch_work_spoils_no_value(scores):
    scratch = code_cell("result = 'scratch'\nimport os\nos._exit(1)")
    assert scores(copy_with(RIGHT, scratch)) == [2, 1, 1, 1]


@pytest.mark.parametrize(
    "last",
    [
        "sum = 0\nfor r in rates[:1]:\n    sum += r\nresult = sum",
        "sum = sum(rates[:1])\nresult = sum",
        "twice = twice(1)\nresult = twice // 2",
    ],
)
def test_a_value_may_take_the_name_of_a_function_that_an_answer_needs(scores, last):
    answers = RIGHT | {"a1": "def twice(n):\n    return sum([n, n])", "a4": last}
    assert scores(copy_with(answers)) == [2, 1, 1, 1]


def test_two_answers_with_different_helpers_of_one_name_are_held(draft, scores):
    first = "def helper(n):\n    return n + n\n\ndef twice(n):\n    return helper(n)"
    same = {"a1": first, "a2": f"def helper(n):\n    return n + n\n{RIGHT['a2']}"}
    assert scores(copy_with(RIGHT | same)) == [2, 1, 1, 1]
    other = {"a1": first, "a2": f"def helper(n):\n    return 4 * n\n{RIGHT['a2']}"}
    assert "their own helper" in refusal(copy_with(RIGHT | other), draft.materials)


def test_hand_marked_work_reaches_staff(draft):
    files = copy_with(RIGHT | {"plot": "print('**')"}, markdown("Base case."), code_cell("n = 1"))
    assert source_of(files, draft.materials).answers == {
        "partial": "result = 1",
        "why": "",
        "plot": "print('**')",
        "proof": "Base case.\n\nn = 1",
    }


def test_a_lost_test_cell_holds_a_copy_only_if_its_name_is_reused(draft):
    assert "lost the test cell q1st" in refusal(copy_with(RIGHT, without="1st"), draft.materials)
    kept = source_of(copy_with(RIGHT, without="least"), draft.materials)
    assert kept.code.endswith("result_at_least = deepcopy(result)")


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (CELLS[:3], "no nbgrader test cell"),
        (json.loads(copy_with({})["problem1.ipynb"])["cells"], "students' version"),
        ([answer("a", "### BEGIN SOLUTON\nx = 1\n### END SOLUTION"), CELLS[3]], "has no partner"),
        ([*CELLS[:4], CELLS[3]], "two graded cells"),
    ],
)
def test_a_notebook_that_cannot_be_imported(tmp_path, cells, said):
    with pytest.raises(KitError, match=said):
        draft_from_notebook("ps", written(tmp_path, cells), [])


def test_another_notebook_with_the_same_ids_and_variables_is_held(draft):
    labels = ("test-twice", "uses_twice", "1st", "least")
    other = [answer("a3", "result = 'b'"), *(check(n, 1, "assert result == 'b'") for n in labels)]
    assert "another notebook's" in refusal({"ps.ipynb": notebook(*other)}, draft.materials)
