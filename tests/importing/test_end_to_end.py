"""Imported assignments verify, ship nothing hidden, and get the marks of their own tools."""

import os
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from autograder.authoring.release import release_files, solution_files
from autograder.authoring.scaffold import create_assignment, write_assignment
from autograder.course import Course
from autograder.files import write_tree
from autograder.grading.workers import Worker
from autograder.model.marking import ConfinementPolicy
from tests.support.projects import SECRETS, SHOP, draft_of, written
from tests.support.walkthrough import empty_course, findings

pytestmark = pytest.mark.slow


def scores(materials, *submissions):
    with closing(Worker(materials, ConfinementPolicy.OPTIONAL)) as worker:
        markings = [worker.mark_unproven(files) for files in submissions]
    return [sum(task.score for task in marking.feedback.tasks) for marking in markings]


def imported(tmp_path, files, patterns, **options):
    course = empty_course(tmp_path / "course")
    draft = draft_of(written(tmp_path / "mine", files), patterns, **options)
    write_assignment(course, draft.with_shown_file().materials)
    return course


def test_a_project_from_import_to_marks(tmp_path):
    course = imported(tmp_path, SHOP, "src/shop/*.py")
    assert findings(course, "hw") == []
    materials = course.materials("hw")
    release = release_files(materials)
    ours = [content for path, content in release.items() if not path.startswith("autograder/")]
    assert [secret for secret in SECRETS if any(secret in content for content in ours)] == []

    right = materials.reference_submission
    blank = {path: release[path] for path in right}
    till = "src/shop/till.py"
    wrong = right | {till: right[till].replace(b"in items", b"in set(items)")}
    assert scores(materials, right, wrong, blank) == [10.5, 7.5, 0]

    write_tree(tmp_path / "solved", solution_files(materials))
    run = subprocess.run(
        [sys.executable, "-m", "pytest"],
        cwd=tmp_path / "solved",
        env={**os.environ, "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


ANSWER = "def twice(x):\n    return sum([x, x])\n"


def test_random_parameters_are_the_same_whatever_the_students_file_draws(tmp_path):
    tests = (
        "import random\nimport pytest\nfrom a import twice\n\n"
        "@pytest.mark.parametrize('n', random.sample(range(9999), 2))\n"
        "def test_any(n):\n    assert twice(n) == 2 * n\n\n"
        "def test_hidden():\n    assert twice(4) == 8\n"
    )
    course = imported(tmp_path, {"a.py": ANSWER, "test_a.py": tests}, "a.py", hide=["test_hidden"])
    materials = course.materials("hw")
    (path,) = materials.reference_submission
    seeded = f"import random\nrandom.seed(42)\n{ANSWER}".encode()
    assert scores(materials, {path: ANSWER.encode()}, {path: seeded}) == [3, 3]


def test_a_hidden_test_may_not_import_the_reference(tmp_path):
    tests = "import a, model\n\ndef test_same():\n    assert a.twice(3) == model.twice(3)\n"
    files = {"a.py": ANSWER, "model.py": ANSWER, "test_hidden.py": tests}
    (finding,) = findings(imported(tmp_path, files, "a.py"), "hw")
    assert "imports model.py, which holds the reference" in finding


def test_the_visible_tests_have_to_pass_alone_and_match_their_private_copies(tmp_path):
    tests = (
        "from a import twice\n\nSEEN = []\n\ndef test_first():\n    SEEN.append(twice(1))\n\n"
        "def test_second():\n    assert SEEN == [twice(1)]\n"
    )
    course = imported(tmp_path, {"a.py": ANSWER, "test_a.py": tests}, "a.py", hide=["test_first"])
    public = course.public_folder("hw") / "test_a.py"
    public.write_text(public.read_text().replace("twice(1)", "twice(1.0)"))
    differing, alone = findings(course, "hw")
    assert "test_second is not the same in solutions/hw/test_a.py" in differing
    assert "fails “Second” when the hidden checks are not there" in alone


@pytest.mark.parametrize(
    ("name", "right", "wrong", "expected"),
    [("postage", b"// 200", b"// 100", [4, 3]), ("sums", b"x * x", b"x * abs(x)", [3, 1])],
)
def test_what_the_last_release_imported_still_works(tmp_path, name, right, wrong, expected):
    with tarfile.open(Path(__file__).with_name("imported-0.2.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    course = Course(tmp_path)
    assert findings(course, name) == []
    materials = course.materials(name)
    answer = materials.reference_submission
    mistaken = {path: code.replace(right, wrong) for path, code in answer.items()}
    assert scores(materials, answer, mistaken) == expected


@pytest.mark.parametrize(("argument", "faults"), [("[1, 2]", 0), ("Numbers()", 1)])
def test_only_a_check_that_is_judged_outside_may_import_the_reference(tmp_path, argument, faults):
    course = empty_course(tmp_path)
    create_assignment(course, "stats")
    private = course.private_folder("stats")
    (private / "variants.toml").unlink()
    (private / "model.py").write_text((private / "stats.py").read_text())
    (private / "test_hidden.py").write_text(
        "import pytest\nimport model\n\nclass Numbers:\n    def __len__(self): return 2\n"
        "    def __iter__(self): return iter([1, 2])\n\n"
        "@pytest.mark.task('mean')\ndef test_it(student):\n"
        f"    assert student.mean({argument}) == model.mean([2, 1])\n"
    )
    found = findings(course, "stats")
    assert ["holds the reference" in finding for finding in found] == [True] * faults
