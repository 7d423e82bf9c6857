"""Breaks a new assignment in each way that `verify` promises to catch.

One run lists all that it finds, so the faults share two runs: those of the reference, and the rest.
"""

import pytest

from autograder.authoring.release import in_parallel
from autograder.authoring.scaffold import create_assignment, write_assignment
from autograder.authoring.verify import require_full_marks, verify
from autograder.model.errors import KitError
from tests.support.notebooks import imported
from tests.support.walkthrough import empty_course, findings

REFERENCE = "solutions/stats/stats.py"
VISIBLE = "assignments/stats/test_visible.py"
HIDDEN = "solutions/stats/test_hidden.py"
VARIANTS = "solutions/stats/variants.toml"
SPEC = "assignments/stats/assignment.toml"

EXTRA_TASK = '\n[[tasks]]\nname = "extra"\npoints = 1\nfunctions = ["mean"]\n'
CHECK = '\n@pytest.mark.task("{}")\ndef test_{}(student):\n    """{}"""\n    {}\n'
FAULTY_VARIANTS = """
[[right]]
name = "not_right"
code = "def mean(values): return 3"

[[right]]
name = "right_only_when_graded"
code = '''
import sys
def mean(values): return 0 if "pytest" in sys.modules else np.mean(values)
import numpy as np
'''

[[wrong]]
name = "not_wrong"
task = "variance"
code = "def variance(values): return __import__('statistics').pvariance(values)"

[[wrong]]
name = "loses_more"
task = "mean"
code = '''
def mean(values): return -1
def variance(values): return -1
'''

[[wrong]]
name = "looks_like_another"
task = "mean"
hint = "Do not floor."
code = "def mean(values): return np.floor(np.mean(values))\\nimport numpy as np"
"""


def new(root):
    course = empty_course(root)
    create_assignment(course, "stats")
    return course


def change(course, name, old, new):
    text = (course.root / name).read_text()
    assert old in text
    (course.root / name).write_text(text.replace(old, new, 1))


def add(course, name, text):
    with (course.root / name).open("a") as file:
        file.write(text)


def has(findings, place, *phrases):
    return any(f.startswith(place) and all(p in f for p in phrases) for f in findings)


@pytest.fixture(scope="module")
def reference_findings(tmp_path_factory):
    course = new(tmp_path_factory.mktemp("reference"))
    change(course, REFERENCE, "** 2", "** 3")
    add(course, SPEC, EXTRA_TASK)
    add(course, HIDDEN, CHECK.format("extra", "extra", "Extra.", "expect(student.mean([1]), 1)"))
    return findings(course, "stats")


@pytest.fixture(scope="module")
def other_findings(tmp_path_factory):
    course = new(tmp_path_factory.mktemp("others"))
    change(course, REFERENCE, "    middle =", "    unused = None\n    middle =")
    add(course, SPEC, EXTRA_TASK)
    add(course, VISIBLE, CHECK.format("extra", "extra", "Extra.", "expect(1, 1)"))
    add(
        course, VISIBLE, CHECK.format("mean", "twice", "Twice.", "expect(student.mean([1]), 1)") * 2
    )
    add(course, HIDDEN, CHECK.format("mean", "it", "It.", "pass").replace("test_", "check_"))
    add(course, VARIANTS, FAULTY_VARIANTS)
    no_reason = '[[equivalent]]\nmutant = "variance: unused = None  ->  pass"\nreason = "..."\n'
    add(course, VARIANTS, no_reason)
    add(course, "assignments/stats/README.md", "\n    return sum(values) / len(values)\n")
    return findings(course, "stats", with_mutants=True)


@pytest.mark.parametrize(
    ("name", "old", "new_text", "said"),
    [
        (REFERENCE, "BEGIN SOLUTION", "BEGIN SOLUTON", ":6: this is not quite a solution mark"),
        (REFERENCE, "    ### BEGIN SOLUTION\n", "", ":7: END SOLUTION has no opening mark"),
        (SPEC, "points = 4", "point = 4", "tasks[1].point is not a known key"),
    ],
)
def test_a_fault_that_stops_everything(tmp_path, name, old, new_text, said):
    change(course := new(tmp_path), name, old, new_text)
    assert has(findings(course, "stats"), name, said)


def test_a_fault_of_the_reference(reference_findings):
    finding = (REFERENCE, "fails “The variance is the mean", "Correct the code or the check")
    assert has(reference_findings, *finding), reference_findings


def test_a_reference_that_loses_marks_is_not_released(tmp_path):
    change(course := new(tmp_path), REFERENCE, "** 2", "** 3")
    with pytest.raises(KitError, match=r"stats is not ready for students.*verify stats"):
        next(in_parallel(require_full_marks, [course.materials("stats")]))


OTHER_FAULTS = {
    "the stub earns": ("assignments/stats/stats.py", "stub earns 1 for extra", "Make each"),
    "a check cannot fail": ("assignments/stats", "never uses the student's code", "Have it call"),
    "a right variant loses": (VARIANTS, "right variant not_right fails", "Correct"),
    "verdicts differ": (VARIANTS, "right_only_when_graded", "passed when graded, but failed"),
    "a wrong one loses less": (VARIANTS, "not_wrong does not lose variance", "Add a check"),
    "a wrong one loses more": (VARIANTS, "loses_more also loses variance", "also_loses"),
    "misdiagnosis": (VARIANTS, "looks_like_another is diagnosed as nothing", "Add a probe"),
    "a check's name is reused": (VISIBLE, "test_twice never runs", "Rename one"),
    "a check is misnamed": (HIDDEN, "check_it never runs", "Begin its name with test_"),
    "a leak": ("README.md", f"gives away the answer at {REFERENCE}:6", "Reword"),
    "a mutant lives": (REFERENCE, "still earns full marks", "unused = None  ->  pass"),
}


@pytest.mark.parametrize("fault", OTHER_FAULTS)
def test_a_fault_elsewhere(other_findings, fault):
    assert has(other_findings, *OTHER_FAULTS[fault]), other_findings


@pytest.mark.slow
def test_a_variant_of_an_imported_notebook_is_refused(tmp_path):
    course = empty_course(tmp_path / "course")
    write_assignment(course, imported(tmp_path / "source").materials)
    add(course, "solutions/week1/variants.toml", '[[right]]\nname = "other"\ncode = "x = 1"')
    assert has(findings(course, "week1"), "solutions/week1/variants.toml", "only a notebook")


def test_each_assignment_has_its_own_outcome(tmp_path):
    course = new(tmp_path)
    for name in ("unloadable", "unmarked"):
        create_assignment(course, name)
    add(course, "solutions/unloadable/test_hidden.py", "\nimport nothing_like_it\n")
    change(course, "solutions/unmarked/unmarked.py", "BEGIN SOLUTION", "BEGIN SOLUTON")
    unloadable, unmarked, sound = verify(course, ["unloadable", "unmarked", "stats"])
    assert has(unloadable.findings, "The checks of unloadable", "nothing_like_it")
    assert has(unmarked.findings, "solutions/unmarked", "not quite a solution mark")
    assert sound.findings == []
