import pytest
from typer.testing import CliRunner

from autograder.authoring.scaffold import create_assignment
from autograder.authoring.verify import verify
from autograder.cli.commands import app
from autograder.model.errors import KitError
from tests.support.walkthrough import empty_course


@pytest.fixture
def course(tmp_path):
    return empty_course(tmp_path)


def contents(course):
    return {path: path.is_file() and path.read_bytes() for path in course.root.rglob("*")}


def test_a_new_assignment_is_sound_at_once(course, monkeypatch):
    monkeypatch.chdir(course.root)
    result = CliRunner().invoke(app, ["new", "first_steps"])
    assert result.exit_code == 0
    assert "solutions/first_steps/first_steps.py" in result.output
    assert course.materials("first_steps").assignment.title == "First steps"
    stub = (course.public_folder("first_steps") / "first_steps.py").read_text()
    assert stub.count("raise NotImplementedError") == 2
    (verification,) = verify(course, ["first_steps"], with_mutants=True)
    assert verification.findings == []
    assert "1 named mistake, 9 mutants" in verification.summary


@pytest.mark.parametrize("taken", ["assignments/stats", "solutions/stats", "solutions/Stats"])
def test_nothing_is_overwritten_or_half_made(course, taken):
    (course.root / taken).mkdir()
    (course.root / taken / "stats.py").write_text("mine")
    before = contents(course)
    with pytest.raises(KitError, match=f"{taken} already exists"):
        create_assignment(course, "stats")
    assert contents(course) == before


@pytest.mark.parametrize(
    ("name", "said"),
    [
        *((name, "cannot name a Python file") for name in ("", "hw-1", "1st", "../up", "class")),
        *((name, "would hide") for name in ("random", "probes", "matplotlib")),
        ("__init__", "Start the name with a letter"),
        ("a" * 300, "at most 64 characters"),
    ],
)
def test_a_name_that_could_not_work_is_refused(course, name, said):
    before = contents(course)
    with pytest.raises(KitError, match=said):
        create_assignment(course, name)
    assert contents(course) == before
