from dataclasses import replace
from datetime import timedelta

import pytest

from autograder.gradebook.sheets.answers import AnswerSheet
from autograder.gradebook.sheets.folder import final_standings, read_sheets, write_sheets
from autograder.model.errors import KitError
from autograder.model.standing import Status
from autograder.model.submission import Origin
from tests.support.gradebook import DUE, LATE, WRITTEN, edit_sheet, sheet_rows, work

WHY = "why (out of 3)"


def test_decisions_outlast_the_sheet_and_an_emptied_cell_takes_one_back(run, sheet, tmp_path):
    run(work("ada", "5"), work("bo"))
    edit_sheet(tmp_path, "ada", {"override": "17.5", "override reason": "=Appeal", "notes": "a\nb"})
    edit_sheet(tmp_path, "bo", {"excused": "Yes"})
    run()
    written = sheet.read_bytes()
    assert sheet_rows(tmp_path)["ada"]["override reason"] == "'=Appeal"
    sheet.unlink()
    run()
    assert sheet.read_bytes() == written
    sheet.write_text("student,notes\nbo,Ill\n")
    now = run()
    assert (now["ada"].score, now["ada"].override_reason) == (17.5, "=Appeal")
    assert now["bo"].excused
    edit_sheet(tmp_path, "ada", {"override": ""})
    assert run()["ada"].score == 5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "student,override,override reason\n0042,17.5,Für Ünal\n",
        'Student,Override,Override_Reason\r\n,,\r\n42,"17,50",Für Ünal\r\n,,\r\n',
        "student;name;override;override reason;;\r\n42;Ünal, Ada;17,5;Für Ünal;;\r\n",
        "override reason\tstudent\toverride\rFür Ünal\t 42 \t17,5\r",
        "Week 3;;\nstudent;override;override reason\n42;17,5;Für Ünal\n",
    ],
)
def test_the_sheet_as_spreadsheets_save_it(run, sheet, text, encoding):
    run(work("0042", "5"))
    sheet.write_bytes(text.encode(encoding))
    for _ in range(2):
        (ada,) = run().values()
        assert (ada.student, ada.score, ada.override_reason) == ("0042", 17.5, "Für Ünal")


def test_a_sheet_saved_with_semicolons_is_written_back_with_decimal_commas(run, sheet):
    run(work("ada"))
    sheet.write_text("student;override;override reason\nada;17,5;Appeal\n")
    run()
    assert "ada;;17,5;Appeal;" in sheet.read_text("utf-8-sig")


def test_ids_that_a_spreadsheet_would_mangle_keep_their_own_rows(run, tmp_path):
    ids = ["42", "042", "1234567890123456789", "1e5", "3-4", "mar3", "=1+1", "'x", "x", "X"]
    run(*map(work, ids))
    cells = list(sheet_rows(tmp_path))
    assert [cell for cell in cells if not cell.startswith("'")] == ["X", "x"]
    for number, cell in enumerate(cells):
        edit_sheet(tmp_path, cell, {"override": number, "override reason": "Test"})
    assert [standing.score for standing in run().values()] == list(range(len(ids)))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("ada,21,Why", "row 3, column override: '21' is not a mark. Write a number from 0 to 20"),
        ("ada,-1,Why", "not a mark"),
        ("ada,nan,Why", "not a mark"),
        ("ada,1.234,Why", "not a mark"),
        ("ada,85%,Why", "not a mark"),
        ("ada,12,", "Say why"),
        ("ada,,,maybe", "neither yes nor no"),
        ("ada,,,,2", "not an attempt of this student"),
        ("ada,,,,,extra", "a column that the gradebook does not keep"),
        ("adda,12,Why", "'adda' is not in this class"),
        (",12,Why", "student: the cell is empty"),
        ("bo,11,Why", "also in row 2"),
        ("7,12,Why", "could be 007 or 07"),
    ],
)
def test_a_bad_cell_is_named(run, sheet, row, message):
    run(*map(work, ["ada", "bo", "007", "07"]))
    sheet.write_text(text := f"student,override,override reason,excused,attempt\nbo,9,Ok\n{row}\n")
    with pytest.raises(KitError) as refusal:
        run()
    assert message in str(refusal.value)
    assert sheet.read_text() == text


def test_an_extension_may_come_before_the_work(run, sheet):
    sheet.write_text("student,extension\n42,2\n")
    assert run(rules=LATE) == {}
    now = run(work("0042", submitted_at=DUE + timedelta(days=3)), rules=LATE)
    assert now["0042"].score == 18
    assert list(sheet_rows(sheet.parent)) == ["0042"]


def test_an_edit_saved_during_a_run_is_not_overwritten(run, book, tmp_path):
    run(work("ada"))
    read_sheets(book, tmp_path)
    edit_sheet(tmp_path, "ada", {"excused": "yes"})
    (note,) = write_sheets(book, tmp_path, final_standings(book), AnswerSheet())
    assert "saved during this run" in note
    assert run()["ada"].excused


def test_a_workbook_saved_in_place_of_the_sheet_is_not_ignored(run, sheet):
    sheet.with_suffix(".ods").write_bytes(b"PK")
    with pytest.raises(KitError, match="Save it as CSV"):
        run(work("ada"))


def test_a_workbook_may_stay_beside_the_sheet_that_was_exported_from_it(run, sheet, tmp_path):
    run(work("ada", "5"))
    sheet.with_suffix(".numbers").write_bytes(b"PK")
    edit_sheet(tmp_path, "ada", {"adjust": "2"})
    assert [run()["ada"].score for _ in range(2)] == [7, 7]


def test_there_is_no_mark_until_a_written_answer_is_marked(run, tmp_path):
    now = run(work("ada", "20 Because."), work("bo", "20"), rules=WRITTEN)
    assert (now["ada"].status, now["ada"].score) == (Status.NEEDS_ATTENTION, None)
    assert now["bo"].score == 20
    edit_sheet(tmp_path, "ada", {WHY: "3.5"})
    with pytest.raises(KitError, match="from 0 to 3"):
        run(rules=WRITTEN)
    edit_sheet(tmp_path, "ada", {WHY: "2,5"})
    assert run(rules=WRITTEN)["ada"].score == 22.5
    assert run(rules=replace(WRITTEN, checks="new checks"))["ada"].score == 22.5


def test_a_written_mark_belongs_to_the_words_that_staff_read(run, tmp_path):
    run(work("ada", "10 No line fits."), rules=WRITTEN)
    edit_sheet(tmp_path, "ada", {WHY: "3"})
    assert run(work("ada", "20 No line\nfits."), rules=WRITTEN)["ada"].score == 23
    for _ in range(2):
        ada = run(work("ada", "20 It is too slow."), rules=WRITTEN)["ada"]
        assert ada.score is None
        assert "is not marked yet" in ada.reason
    edit_sheet(tmp_path, "ada", {WHY: "0"})
    assert "earns less (20 against 23)" in run(rules=WRITTEN)["ada"].reason
    edit_sheet(tmp_path, "ada", {"attempt": "3"})
    assert run(rules=WRITTEN)["ada"].score == 20
    edit_sheet(tmp_path, "ada", {"attempt": "1"})
    assert run(rules=WRITTEN)["ada"].score == 13


def test_a_written_mark_does_not_pass_to_another_students_answer(run, tmp_path):
    def files(first, second):
        good = work(first, "20 A good answer.", origin=Origin(("a",)))
        return good, work(second, "20 A poor one.", origin=Origin(("b",)))

    run(*files("ada", "bo"), rules=WRITTEN)
    edit_sheet(tmp_path, "ada", {WHY: "3"})
    assert run(rules=WRITTEN)["ada"].score == 23
    now = run(*files("bo", "ada"), rules=WRITTEN)
    assert (now["ada"].score, now["ada"].answers[0].text) == (None, "A poor one.")
    assert sheet_rows(tmp_path)["ada"][WHY] == ""
