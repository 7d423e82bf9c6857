import pytest

from autograder.authoring.release import refresh_stubs
from autograder.authoring.stub import solution_mark_findings
from autograder.model.errors import KitError
from tests.support.authoring import REFERENCE, solved_file, stub, with_reference

BEGIN, END = "    ### BEGIN SOLUTION\n", "    ### END SOLUTION\n"
CENTRE = 'def centre(values):\n    """The mean."""\n'
ANSWER = "    return sum(as_floats(values)) / len(values)\n"


def test_the_stub_keeps_what_is_given_and_has_a_todo_for_the_rest(scaler):
    text = stub(scaler)
    assert '"""The mean."""\n    # TODO: write centre.\n    raise NotImplementedError\n' in text
    assert "    # TODO: the greatest less the least.\n    raise NotImplementedError\n" in text
    assert "        # TODO: write fit.\n        raise NotImplementedError\n" in text
    assert "return (value - self.middle) / self.width" in text
    assert 'WHY = """\nYOUR ANSWER HERE\n"""' in text
    assert text.count("TODO") == 3
    assert "SOLUTION" not in text


def test_the_answered_file_loses_only_marks_and_todos(scaler):
    kept = [line for line in REFERENCE.split("\n") if "SOLUTION" not in line and "TODO" not in line]
    assert solved_file(scaler).split("\n") == kept


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_endings_never_let_an_answer_through(scaler, line_end):
    saved = with_reference(scaler, "\ufeff" + REFERENCE.replace("\n", line_end))
    assert solution_mark_findings(saved) or stub(saved) == stub(scaler)


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        (BEGIN, "    ### BEGIN SOLUTON\n", 10, "not quite a solution mark"),
        (BEGIN, "    # begin solution\n", 10, "not quite a solution mark"),
        (BEGIN, "    ###BEGINSOLUTION\n", 10, "not quite a solution mark"),
        (BEGIN + ANSWER, ANSWER[:-1] + BEGIN, 10, "not quite a solution mark"),
        (BEGIN, "", 11, "has no opening mark"),
        (END, "", 16, "comes inside the solution that line 10 opens"),
        (BEGIN + ANSWER + END, ANSWER, 8, "centre has no solution marks"),
        (BEGIN + ANSWER + END, BEGIN + END + ANSWER, 10, "not around whole statements"),
        (BEGIN, BEGIN.lstrip(), 10, "indented as it is"),
        (
            ANSWER + END,
            f"    if values:\n{END}    {ANSWER}",
            10,
            "not around whole statements",
        ),
        (CENTRE + BEGIN + ANSWER + END, BEGIN[4:] + CENTRE + ANSWER + END[4:], 8, "first line"),
        ("def centre(", "def center(", 1, "centre is not defined"),
        ("def centre(values):", "def centre(values)", 8, "not valid Python"),
        ('WHY = """\n', 'WHY = """Scale it.\n', 42, "students would get the text of WHY"),
        ("WHY = ", "WHEN = ", 43, "answers no question"),
    ],
)
def test_a_faulty_mark_is_refused_with_its_line(scaler, old, new, line, said):
    faulty = with_reference(scaler, REFERENCE.replace(old, new, 1))
    with pytest.raises(KitError, match=rf"^solutions/scaler/scaler.py:{line}: .*({said})"):
        stub(faulty)


def test_a_reference_in_another_encoding_is_refused(scaler):
    assert (
        "Save it as UTF-8"
        in solution_mark_findings(with_reference(scaler, REFERENCE.encode("utf-16")))[0]
    )


def test_an_untouched_stub_follows_the_reference(course, scaler):
    path = course.public_folder("scaler") / "scaler.py"
    assert not refresh_stubs(course, scaler)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert not refresh_stubs(course, with_reference(scaler, REFERENCE.replace("mean", "average")))
    assert "The average." in path.read_text()


def test_a_worked_stub_is_left_alone(course, scaler):
    path = course.public_folder("scaler") / "scaler.py"
    refresh_stubs(course, scaler)
    path.write_text(work := path.read_text().replace("raise NotImplementedError", "return 1", 1))
    assert refresh_stubs(course, with_reference(scaler, REFERENCE.replace("mean", "average")))
    assert path.read_text() == work
