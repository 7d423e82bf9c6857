"""`autograder grade --nbgrader`, read back through nbgrader's own export and formgrader API."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from autograder.authoring.leaks import leak_findings
from autograder.authoring.stub import without_marks
from autograder.cli.commands import app
from autograder.lms.nbgrader.marks import check_course, write_marks
from autograder.lms.nbgrader.package import course_directory
from autograder.model.assignment import LatePolicy
from autograder.model.errors import KitError
from autograder.model.standing import Answer, ClassMarks, Standing, Status, TaskScore
from tests.support.nbgrader_course import (
    answered,
    export,
    files_in,
    generate_feedback,
    hand_in,
    nbgrader,
    opened,
)

DUE = datetime(2027, 3, 4, tzinfo=UTC)
STRICT = "def step(z):\n    return int(z > 0)"


def grade_of(book, cell, student="ada"):
    return book.find_grade(cell, "perceptron", "perceptron", student)


def grade_command(kit, root, out):
    arguments = [str(root), "--nbgrader", str(root), "--out", str(out), "--jobs=1", "--unconfined"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(kit.root)
        return CliRunner().invoke(app, ["grade", "perceptron", *arguments], catch_exceptions=False)


@pytest.fixture(scope="module")
def graded(generated, released, perceptron, kit, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("out")
    root = shutil.copytree(generated, scratch / "course")
    script = without_marks(perceptron.reference).replace("Training only", "<script>x</script>")
    notebook = answered(released, perceptron, STRICT)
    hand_in(root, "perceptron", "ada", {"perceptron.py": script.encode()})
    hand_in(root, "perceptron", "bo", {"perceptron.ipynb": notebook}, "2027-03-04 16:00:00 -0500")
    hand_in(root, "perceptron", "cut", {"perceptron.ipynb": notebook[:5000]})
    hand_in(root, "perceptron", "stub", {})
    return root, grade_command(kit, root, scratch / "grades")


def test_the_export_has_the_marks_and_the_times(graded):
    root, result = graded
    assert export(root) == {"ada": "20.0", "bo": "18.0", "stub": "0.0"}
    assert export(root, "timestamp")["ada"] == "2027-03-04 21:07:55.123456"
    assert result.exit_code == 1
    assert "3 marks written" in result.output and "No mark was written for cut." in result.output


@pytest.mark.slow
def test_the_export_has_no_zero_for_work_without_a_mark(graded, tmp_path):
    root = shutil.copytree(graded[0], tmp_path / "course")
    with opened(root) as book:
        book.add_student("cut", last_name="Cut, Jr")
        book.add_student("absent")
    assert "cut has no mark" in nbgrader(root, "export")
    rows = [line.split(",") for line in (root / "grades.csv").read_text().splitlines()[1:]]
    scores = {row[3]: row[-2] for row in rows}
    assert scores == {"ada": "20.0", "bo": "18.0", "stub": "0.0", "absent": "0.0", "cut": ""}


def test_the_formgrader_lists_them_as_graded(graded):
    from nbgrader.apps.api import NbGraderAPI

    directory = course_directory(graded[0])
    directory.config.Exchange.root = str(graded[0])
    directory.config.Exchange.cache = str(graded[0] / "cache")
    api = NbGraderAPI(directory, config=directory.config)
    listed = {s["student"]: s["autograded"] for s in api.get_submissions("perceptron")}
    assert listed == {"ada": True, "bo": True, "stub": True, "cut": False}
    notebooks = api.get_notebook_submissions("perceptron", "perceptron")
    scores = {n["student"]: (n["score"], n["needs_manual_grade"]) for n in notebooks}
    assert scores == {"ada": (20, False), "bo": (18, False), "stub": (0, False)}


def test_nbgraders_feedback_shows_the_work_the_report_and_staffs_comments(graded, perceptron):
    root, _ = graded
    with opened(root) as book:
        comment = book.find_comment("code-update", "perceptron", "perceptron", "ada")
        comment.manual_comment = "Nicely put."
        book.db.commit()
    generate_feedback(root)
    pages = files_in(root / "feedback")
    ada, bo = (pages[f"{student}/perceptron/perceptron.html"].decode() for student in ("ada", "bo"))
    assert "Score: 20.0 / 20.0" in ada and "Nicely put." in ada
    assert "diagonals cross" in ada and "<script>x" not in ada
    assert "Score: 18.0 / 20.0" in bo and "step(0.0)" in bo
    assert pages["bo/perceptron/submission_secret.txt"] == b"bo"
    assert leak_findings(perceptron, files_in(root / "feedback/stub")) == []


@pytest.fixture
def write(root, perceptron):
    """Writes ada's standing, with the tasks in `lost` at 0, and returns what staff are told."""
    with opened(root) as book:
        book.add_student("ada", last_name="Quill")

    def write(lost=(), policy=None, **fields):
        assignment = replace(perceptron.assignment, late=policy)
        tasks = tuple(
            TaskScore(t.name, t.points * (t.name not in lost), t.points) for t in assignment.tasks
        )
        score, answers = sum(task.score for task in tasks), (Answer("why_xor", "Because.", 0),)
        usual = Standing("ada", "", Status.GRADED, score, tasks=tasks, answers=answers, attempts=1)
        marks = ClassMarks("nbgrader", [replace(usual, **fields)], lambda standing: None)
        return "\n".join(write_marks(assignment, root, marks))

    return write


def test_what_staff_entered_is_kept(write, root):
    write(lost=["step", "update"])
    with opened(root) as book:
        grade_of(book, "check-step").manual_score = 1
        grade_of(book, "check-xor").extra_credit = 0.5
        book.find_comment("why_xor", "perceptron", "perceptron", "ada").manual_comment = "Good."
        book.find_submission_notebook("perceptron", "perceptron", "ada").flagged = True
        book.db.commit()
    assert "ada has 19.5" in write()
    assert (export(root), export(root, "last_name")) == ({"ada": "19.5"}, {"ada": "Quill"})
    with opened(root) as book:
        step = grade_of(book, "check-step")
        assert (step.auto_score, step.manual_score, step.needs_manual_grade) == (2, 1, True)
        assert step.notebook.flagged
        assert book.find_comment("why_xor", "perceptron", "perceptron", "ada").comment == "Good."


@pytest.mark.parametrize("override", [0, 7.25, 13, 19.5, 20])
def test_an_override_is_the_total_and_can_be_taken_back(write, root, override):
    assert "differ" not in write(lost=["step", "update"], score=override, override_reason="Ill.")
    assert float(export(root)["ada"]) == override
    write(lost=["step", "update"])
    assert export(root) == {"ada": "13.0"}


def test_an_override_with_no_work_behind_it(write, root):
    write(tasks=(), answers=(), attempts=0, score=12, override_reason="Oral exam.")
    assert export(root) == {"ada": "12.0"}


def test_the_assignments_late_policy_and_an_extension_in_nbgrader(write, root):
    policy = LatePolicy(DUE, percent_per_day=10)
    late = {"submitted_at": DUE + timedelta(hours=30), "days_late": 2, "late_penalty": 4}
    assert "differ" not in write(policy=policy, score=16, **late)
    assert (export(root), export(root, "raw_score")) == ({"ada": "16.0"}, {"ada": "20.0"})
    with opened(root) as book:
        book.update_or_create_submission("perceptron", "ada", extension=timedelta(days=1))
    assert "ada has 18" in write(policy=policy, score=16, **late)
    write(submitted_at=late["submitted_at"])
    assert export(root) == {"ada": "20.0"}


def test_the_courses_late_rule_applies_only_without_a_policy_or_an_override(write, root):
    with (root / "nbgrader_config.py").open("a") as config:
        config.write("c.LateSubmissionPlugin.penalty_method = 'zero'\n")
    with opened(root) as book:
        book.update_or_create_assignment("perceptron", duedate=DUE)
    time = DUE + timedelta(hours=1)
    assert "ada has 0" in write(submitted_at=time)
    assert export(root) == {"ada": "0.0"}
    write(policy=LatePolicy(DUE, 10), submitted_at=time, days_late=1, score=18)
    assert export(root) == {"ada": "18.0"}
    write(submitted_at=time, score=17, override_reason="Agreed.")
    assert export(root) == {"ada": "17.0"}


def test_doubt_never_erases_an_earlier_mark_but_flags_it(write, root):
    write()
    assert "No mark was written for ada" in write(status=Status.NEEDS_ATTENTION, score=None)
    assert export(root) == {"ada": "20.0"}
    with opened(root) as book:
        assert book.find_submission("perceptron", "ada").needs_manual_grade


@pytest.mark.parametrize(
    "fields",
    [
        {"excused": True},
        {"status": Status.MISSING, "score": None, "attempts": 0},
        {"student": "ada (1)"},
        {"student": "../ada"},
    ],
)
def test_the_excused_the_missing_and_strangers_get_no_entry(write, root, fields):
    said = write(**fields)
    assert "0 marks written" in said
    assert ("no such student" in said) == ("student" in fields)
    with opened(root) as book:
        assert book.assignment_submissions("perceptron") == []
        assert [student.id for student in book.students] == ["ada"]


def test_a_course_that_is_not_ready_stops_the_command_before_it_grades(kit, root, tmp_path):
    hand_in(root, "perceptron", "ada", {})
    (root / "gradebook.db").unlink()
    with pytest.raises(KitError, match="nbgrader generate_assignment perceptron"):
        grade_command(kit, root, tmp_path / "grades")
    assert not (root / "gradebook.db").exists() and not (tmp_path / "grades").exists()


def test_other_points_other_ids_and_a_damaged_gradebook_are_refused(root, perceptron):
    assignment = perceptron.assignment
    dearer = replace(assignment, tasks=(replace(assignment.tasks[0], points=4),))
    with pytest.raises(KitError, match="has no cell check-step worth 4"):
        check_course(dearer, root, "nbgrader")
    with pytest.raises(KitError, match="has no assignment mlp"):
        check_course(replace(assignment, name="mlp"), root, "nbgrader")
    with pytest.raises(KitError, match="come from Canvas"):
        check_course(assignment, root, "canvas")
    (root / "gradebook.db").write_text("Not a database, though long enough to be tried as one.")
    with pytest.raises(KitError, match="cannot be used: file is not a database"):
        check_course(assignment, root, "nbgrader")


def test_an_adjustment_and_a_comment_reach_the_course(root, write):
    assert "differ" not in write(["step"], adjustment=1.5, score=19.5, comment="Nearly <b>there")
    assert export(root) == {"ada": "19.5"}
    assert (
        "    Nearly <b>there" in (root / "autograded/ada/perceptron/perceptron.ipynb").read_text()
    )
