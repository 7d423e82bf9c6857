import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from autograder.files import spreadsheet_text
from autograder.reports.write import page_name, page_names


@pytest.mark.parametrize(
    "student", ["4821", "007", "sam.okafor@x.edu", "Zoë O'Neil", "李明", "a#b 100%", "connie", "x."]
)
def test_an_ordinary_id_is_its_own_file_name(student):
    assert page_name(student) == f"{student}.html"


@pytest.mark.parametrize(
    "student",
    [
        "",
        "..",
        "../up",
        "a\\b",
        "C:x",
        ".hidden",
        "nul",
        "CON.x",
        "com1 ",
        "a\0",
        "\ud800",
        "é" * 101,
    ],
)
def test_any_other_id_gets_a_plain_name_with_a_digest(student):
    likeness, digest = page_name(student).removesuffix(".html").split("~")
    assert likeness.replace("_", "").isalnum()
    assert len(digest) == 20


@given(st.text(max_size=300))
@example("𝔸" * 300)
def test_no_id_can_spell_the_file_of_another(student):
    name = page_name(student)
    assert len(name.encode()) <= 255
    assert "/" not in name
    for other in {name.removesuffix(".html"), student + "/", student + "?"} - {student}:
        assert page_name(other) != name


def test_ids_that_differ_in_case_are_kept_apart_where_the_disk_would_merge_them():
    students = ["Sam", "sam", "Ada"]
    assert page_names(students, disk_ignores_case=False) == {s: f"{s}.html" for s in students}
    names = page_names(students, disk_ignores_case=True)
    assert len({name.lower() for name in names.values()} - {"sam.html"}) == 3
    assert names["Ada"] == "Ada.html"


def test_two_spellings_of_an_accent_are_kept_apart():
    names = page_names(["Zo\u00eb", "Zoe\u0308"], disk_ignores_case=False)
    assert len({name.split("~")[1] for name in names.values()}) == 2


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\t1", "\n=1", "＝1"])
def test_a_cell_that_could_run_is_quoted(text):
    assert spreadsheet_text(text) == f"'{text}"


def test_other_cells_are_left_alone_but_for_controls():
    assert spreadsheet_text("Anne-Marie O'Neil") == "Anne-Marie O'Neil"
    assert spreadsheet_text("\r=1") == "\\r=1"
