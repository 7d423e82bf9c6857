"""An assignment with a class, a data file, and a package beyond NumPy."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from autograder.authoring.release import release_files
from autograder.authoring.verify import require_full_marks
from autograder.authoring.worked_examples import example_findings
from autograder.course import Materials
from autograder.course.validation import valid_assignment
from autograder.course.variants import Variants, with_code
from autograder.files import write_tree
from autograder.grading.pool import Job, mark_all
from autograder.model.marking import Confinement, ConfinementPolicy
from autograder.model.submission import HandedInFile
from tests.support.walkthrough import findings, followed

PAGE = Path(__file__).parents[3] / "docs" / "how-to" / "adapt.md"
# Each is spelt unlike the reference and its variants.
CHANGES = {
    "right": """
from dataclasses import dataclass
from pathlib import Path
from yaml import safe_load

def load(path):
    table = safe_load((Path(__file__).resolve().parent / path).read_text())
    return table["X"], table["y"]

@dataclass
class Model:
    found: tuple = ()

    def fit(self, X, y):
        self.found = tuple(np.linalg.lstsq(with_ones(X), y)[0])
        return self

    @property
    def weights(self):
        return self.found
""",
    "ones_last": "def with_ones(X):\n    return [[*row, 1] for row in X]",
    "no_intercept": """
class Model:
    def fit(self, X, y):
        self.weights = np.linalg.solve(X.T @ X, X.T @ y)
        return self
""",
    "not_allowed": "def load(path):\n    import jinja2\n    return jinja2.Template(path)",
}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    return followed(tmp_path_factory.mktemp("course"))


@pytest.fixture(scope="module")
def materials(course):
    return course.materials("regression")


@pytest.fixture(scope="module")
def markings(materials):
    def job(key):
        code = with_code(materials.reference, CHANGES[key]).encode()
        return Job(key, [HandedInFile("regression.py", partial(bytes, code))])

    return dict(
        mark_all(materials, map(job, CHANGES), workers=1, confinement=ConfinementPolicy.OPTIONAL)
    )


@pytest.fixture(scope="module")
def release(materials, tmp_path_factory):
    write_tree(folder := tmp_path_factory.mktemp("release"), release_files(materials))
    return folder


def scores(marking):
    return [task.score for task in marking.feedback.tasks]


def graded_locally(release, materials, key):
    (release / "regression.py").write_text(with_code(materials.reference, CHANGES[key]))
    command = [sys.executable, str(release / "grade.py")]
    return subprocess.run(command, cwd=release.parent, capture_output=True, text=True)


def test_it_passes_verify(course):
    assert findings(course, "regression", with_mutants=True) == []


def test_another_style_earns_everything(markings):
    assert scores(markings["right"]) == [2, 2, 6]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux confines code.")
def test_the_data_and_the_package_are_used_under_confinement(markings):
    assert markings["right"].confinement is not Confinement.NONE


def test_a_wrong_helper_is_named_and_does_not_cost_the_class(markings):
    _, with_ones, fit = markings["ones_last"].feedback.tasks
    assert scores(markings["ones_last"]) == [2, 0, 6]
    assert (with_ones.mistake, fit.assisted_by) == ("ones_last", ("with_ones",))


def test_a_wrong_class_is_named_and_the_example_shows_what_it_was_fitted_to(markings):
    fit = markings["no_intercept"].feedback.tasks[2]
    assert (fit.score, fit.mistake) == (0, "no_intercept")
    assert fit.example.detail.called.splitlines() == [
        "model = Model()",
        "model.fit(np.array([[0.0], [2.0], [4.0]]), np.array([10.0, 11.0, 12.0]))",
        "model.weights",
    ]


def test_a_package_that_is_installed_but_not_allowed_is_named(markings):
    assert scores(markings["not_allowed"]) == [0, 2, 6]
    problem = markings["not_allowed"].feedback.tasks[0].example.detail.problem
    assert "jinja2 is not available in this assignment" in problem


def test_the_release_asks_for_the_package_by_its_install_name(release):
    assert "PyYAML" in (release / "requirements.txt").read_text().split()


def test_on_the_students_machine(release, materials):
    right = graded_locally(release, materials, "right")
    assert (right.returncode, "Score: 10/10" in right.stdout) == (0, True)
    wrong = graded_locally(release, materials, "no_intercept")
    assert wrong.returncode == 1
    assert "Your line has to pass through zero." in wrong.stdout


def test_the_adaptation_of_the_perceptron(perceptron):
    page, files = PAGE.read_text("utf-8"), {**perceptron.public, **perceptron.private}
    for name, _, text in re.findall(r"(?ms)^Add to `\S+/(\S+)`.*?^(`{3,})\w+\n(.*?)^\2$", page):
        files[name] += f"\n\n{text}".encode()
    adapted = Materials(
        valid_assignment("perceptron", files["assignment.toml"]),
        *({name: files[name] for name in side} for side in (perceptron.public, perceptron.private)),
        Variants(),
    )
    require_full_marks(adapted)
    (finding,) = example_findings(adapted)
    assert finding.partition(": ")[2] in " ".join(page.split())
    assert adapted.assignment.max_score == 25
