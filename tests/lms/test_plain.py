from dataclasses import replace

import pytest

from autograder.files import zipped
from autograder.lms.download import read_download
from autograder.model.errors import KitError
from tests.support.lms import ASSIGNMENT, CANVAS_ROSTER, authors, content, problems

CLASS = {"ann/src/perceptron.py": "ann", "bo.b.py": "bo", "cy.PY.txt": "cy", "di.ipynb": "di"}
RELEASE = {
    "perceptron.py": "sam",
    "assignment.toml": b"",
    "test_visible.py": b"def test_step(): pass",
    "autograder/student/cli.py": b"",
}


def under(folder, files):
    return {f"{folder}/{name}": what for name, what in files.items()}


def students(download):
    return [submission.student for submission in download.submissions]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("class", CLASS),
        ("class.zip", CLASS),
        ("class.zip", under("week 3", CLASS)),
        ("class", under("class", CLASS)),
        ("submitted", CLASS),
    ],
)
def test_each_subfolder_or_loose_file_is_a_student(read, name, files):
    download = read(files | {"notes.pdf": b"", ".DS_Store": b""}, name=name)
    assert download.lms == "plain"
    assert authors(download) == {"ann": "ann", "bo.b": "bo", "cy": "cy", "di": "di"}


@pytest.mark.parametrize(
    ("name", "what", "expected"),
    [
        ("sam.py", content("sam"), ["sam"]),
        ("sam.pdf", b"%PDF-", ["sam"]),
        ("sam_2026_10_final.py", content("sam"), ["sam_2026_10_final"]),
        ("sam.zip", RELEASE, ["sam"]),
        ("sam.zip", under("perceptron", RELEASE), ["sam"]),
        ("sam.zip", under("perceptron (1)/perceptron", RELEASE), ["sam"]),
        ("sam.zip", {"perceptron.py": "sam", "src/perceptron.py": "sam"}, ["sam"]),
        ("sam.zip", RELEASE | {"old.py": "sam", "older.py": "sam"}, ["sam"]),
        ("class.zip", under("perceptron", {"ann.py": "a", "bo.py": "b"}), ["ann", "bo"]),
        ("sam", RELEASE, ["sam"]),
        ("class.zip", under("sam", RELEASE), ["sam"]),
        ("class", under("sam/perceptron", RELEASE), ["sam"]),
        ("class", {"sam/a.py": "sam", "sam/b.py": "sam"}, ["sam"]),
        ("class", {"sam.zip": zipped({"a.py": b"1"}), "sam.py": "sam"}, ["sam"]),
        ("class", {"ann.py": "ann", "perceptron.py": "x"}, ["ann", "perceptron"]),
        ("class", {"lab_1_2_a.py": "a", "lab_1_2_b.py": "b"}, ["lab_1_2_a", "lab_1_2_b"]),
        ("class", {"a_2026_3_x.py": "a", "b_2026_4_x.py": "b"}, ["a_2026_3_x", "b_2026_4_x"]),
    ],
)
def test_who_is_a_student(read, name, what, expected):
    assert students(read(what, name=name)) == expected


def test_an_empty_folder_is_a_student_and_an_empty_class_is_an_error(tmp_path):
    with pytest.raises(KitError, match="no submissions"):
        read_download(tmp_path, ASSIGNMENT)
    (tmp_path / "ann").mkdir()
    assert students(read_download(tmp_path, ASSIGNMENT)) == ["ann"]


def test_any_id_on_the_roster_will_do(read):
    files = {"4821.py": "sam1", "SOKAFOR2/a.py": "sam2", "104.pdf": "zoe", "Dara Quill.py": "dara"}
    download = read(files, CANVAS_ROSTER)
    assert authors(download) == {"4821": "sam1", "4822": "sam2", "4823": "zoe"}
    assert list(problems(download)) == ["Dara Quill"]


def test_an_id_that_two_students_have_is_nobodys(read):
    download = read({"4821.py": "sam1"}, CANVAS_ROSTER.replace("00103", "4821"))
    assert authors(download) == {}
    assert "fits 4821, 4822" in problems(download)["4821 (owner unknown)"]


PROJECT = replace(ASSIGNMENT, files=("src/deck.py", "rules.py"))


@pytest.mark.parametrize(
    ("name", "paths", "expected"),
    [
        ("ann.zip", ["src/deck.py", "rules.py", "tests/test_rules.py"], ["ann"]),
        ("ann", ["src/deck.py", "src/extra.py"], ["ann"]),
        ("ann", ["deck.py", "rules.py"], ["ann"]),
        ("ann.zip", ["perceptron-main/src/deck.py", "perceptron-main/rules.py"], ["ann"]),
        ("class", ["ann/src/deck.py", "bo/deck.py", "bo/rules.py"], ["ann", "bo"]),
        ("class", ["rules.py", "ann/rules.py", "bo/src/deck.py"], ["ann", "bo", "rules"]),
    ],
)
def test_one_students_project_is_not_a_class(read, name, paths, expected):
    assert students(read(dict.fromkeys(paths, "a"), name=name, of=PROJECT)) == expected
