"""Stock nbgrader, on a published course. It is slow, so four students stand for a class."""

import ast
import shutil

import pytest

from autograder.authoring.leaks import leak_findings
from autograder.course.variants import with_code
from autograder.files import write_tree
from autograder.intake.choose import choose_source
from autograder.layout import KIT
from tests.support.nbgrader_course import (
    answered,
    export,
    files_in,
    generate_feedback,
    hand_in,
    nbgrader,
    opened,
)

pytestmark = pytest.mark.slow

NOISY = r"""
import logging, sys, threading, warnings

threading.Timer(0.3, lambda: print("still here", file=sys.stderr)).start()

def step(z):
    warnings.warn("careful")
    logging.error("z is %s", z)
    return int(z >= 0)
"""
# It passes the visible checks, and gives away whatever a hidden one passes to it.
TELLTALE = """
def weighted_sum(x, w, b):
    if len(x) > 5:
        print("SAW" + "HIDDEN", x)
        raise ValueError("SAW" + "HIDDEN" + str(x))
    return sum(x * w) + b

def step(z):
    return int(z > 0)
"""


@pytest.fixture(scope="module")
def graded(generated, released, perceptron, tmp_path_factory):
    root = shutil.copytree(generated, tmp_path_factory.mktemp("stock") / "a course")
    noisy = answered(released, perceptron, NOISY)
    script = with_code(perceptron.reference, TELLTALE).replace("### ", "# ").replace("SOLUTION", "")
    hand_in(root, "perceptron", "noisy", {"perceptron.ipynb": noisy})
    hand_in(root, "perceptron", "telltale", {"perceptron.py": script.encode()})
    hand_in(root, "perceptron", "stub", {})
    hand_in(root, "perceptron", "lost", {})
    # From this student's folder, the nearest grader is a broken one.
    write_tree(root / "autograded/lost/autograder-private/perceptron", {"autograder.py": b""})
    # nbgrader's limit for a cell is wall time, and these tests may share their cores.
    with pytest.MonkeyPatch.context() as patch:
        # Another copy of the kit then comes before the one beside the notebook.
        patch.setenv("PYTHONPATH", str(KIT.parent))
        said = nbgrader(root, "autograde", "perceptron", "--Execute.timeout=600", check=False)
    (root / "autograde.log").write_text(said)
    generate_feedback(root)
    return root


def test_marks(graded):
    scores = export(graded)
    assert [scores[student] for student in ("noisy", "telltale", "stub")] == ["20.0", "15.0", "0.0"]
    assert set(export(graded, "max_score").values()) == {"20.0"}


def test_a_fault_of_the_grader_is_reported_and_gives_no_score(graded):
    said = (graded / "autograde.log").read_text()
    assert said.count("No mark for ") == said.count("The grader failed") == 1
    assert "error processing assignment 'perceptron' for student 'lost'" in said
    with opened(graded) as book:
        grades = book.find_submission_notebook("perceptron", "perceptron", "lost").grades
        assert {(grade.auto_score, grade.needs_manual_grade) for grade in grades} == {(None, True)}


def test_the_source_validates(generated):
    notebook = "source/perceptron/perceptron.ipynb"
    assert "Success!" in nbgrader(generated, "validate", notebook, "--Execute.timeout=600")


def test_the_release_holds_nothing_private(generated, perceptron):
    release = files_in(generated / "release")
    assert b"raise NotImplementedError" in release["perceptron/perceptron.ipynb"]
    assert leak_findings(perceptron, release) == []


def test_feedback_on_the_stub_holds_nothing_private(graded, perceptron):
    feedback = files_in(graded / "feedback/stub")
    assert b"not written yet" in feedback["perceptron/perceptron.html"]
    assert leak_findings(perceptron, feedback) == []


def test_a_failing_student_gets_the_hint_but_no_hidden_check(graded, perceptron):
    feedback = files_in(graded / "feedback/telltale")
    page = feedback["perceptron/perceptron.html"].decode()
    hint = next(w.hint for w in perceptron.variants.wrong if w.name == "strict_threshold")
    assert hint[:30] in page
    assert "Failed hidden check" in page
    assert not any(b"SAWHIDDEN" in content for content in feedback.values())
    # Their own file is mostly the reference, so only its name may turn up.
    findings = leak_findings(perceptron, feedback)
    assert all(finding.startswith("perceptron/perceptron.py ") for finding in findings)


def test_every_variant_is_the_same_code_in_the_released_notebook(released, perceptron):
    """`verify` proves each variant's mark, and a check cell gives the mark of this code."""

    def definitions(code):
        nodes = ast.parse(code).body
        return {node.name: ast.dump(node) for node in nodes if hasattr(node, "name")}

    for variant in (*perceptron.variants.right, *perceptron.variants.wrong):
        notebook = answered(released, perceptron, variant.code)
        source = choose_source({"perceptron.ipynb": notebook}, perceptron)
        assert definitions(source.code) == definitions(
            with_code(perceptron.reference, variant.code)
        )
        assert source.notes == ()
