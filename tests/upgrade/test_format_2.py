"""A gradebook of format 2 opens whole.

`grades-0.2.0.tar.xz` was written at commit aead8d5, with the tests' stand-in for the workers:

1. `CLASS` was graded without a roster, and ann got an override of 17.
2. It was graded again with the roster, which left that override behind.
3. Student 3 got a written mark, an adjustment and a comment, and student 8 was excused.
4. An older folder was graded, in which bob earns 4 and eve 16. Staff picked eve's first attempt.
5. A wrong folder was graded, and undone.
6. di e-mailed work that earns less. fay e-mailed `sums.py`, which got a row in the mapping.
7. gus handed in late.
"""

import os
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from autograder.gradebook import migration
from tests.support.classrun import MATERIALS, Staff, canvas_roster, stand_in_for_marking
from tests.support.gradebook import WRITTEN, edit_sheet, read_rows, sheet_rows

CLASS = {"ann.py": "5", "bob.py": "10", "cy.py": "12 Because.", "di.py": "20", "eve.py": "15"}
LOGINS = ["ann", "bob", "cy", "di", "eve", "fay", "gus", "hal"]
ROSTER = canvas_roster(*(f"{n}:{login}" for n, login in enumerate(LOGINS, 1))).replace(",20", ",23")
BEFORE = {"1": 5, "2": 4, "3": 15, "4": 18, "5": 15, "6": 9, "7": 7, "8": None}
MENDED = BEFORE | {"1": 17, "2": None}


@pytest.fixture
def staff(tmp_path, monkeypatch):
    stand_in_for_marking(monkeypatch)
    staff = Staff(tmp_path, replace(MATERIALS, assignment=WRITTEN.assignment))
    staff.out.mkdir()
    with tarfile.open(Path(__file__).with_name("grades-0.2.0.tar.xz")) as archive:
        for member in archive:
            (staff.out / member.name).write_bytes(archive.extractfile(member).read())
    return staff


def test_marks_stay_unless_a_fault_is_mended_and_then_the_run_names_the_student(staff):
    original = (staff.out / "gradebook.sqlite").read_bytes()
    assert staff.grade(CLASS, ROSTER) == MENDED
    moved = [(c.now.student, c.before.score, c.now.score) for c in staff.result.changes]
    assert "kept as gradebook-format-2.sqlite" in staff.notes
    assert moved == [("1", 5, 17), ("2", 4, None)]
    assert (staff.out / "gradebook-format-2.sqlite").read_bytes() == original
    assert (staff.standings["3"].comment, staff.standings["8"].excused) == ("Neat.", True)
    assert staff.grade(CLASS) == MENDED
    assert (staff.result.changes, "format" in staff.notes) == ([], False)


def test_a_duplicate_that_was_set_aside_does_not_excuse_its_student_unasked(staff, monkeypatch):
    read = migration._read_format_2

    def with_work_under_a_login(old, new):
        entries = read(old, new)
        record, decisions = entries["record"]["7"], entries["decision"]
        entries["record"]["gus"] = record | {"student": "gus", "enrolment": None}
        first = record["attempts"][0]
        duplicate = first | {"digest": entries["record"]["5"]["attempts"][0]["digest"]}
        entries["record"]["gus"]["attempts"] = [duplicate]
        excusal = next(made for made in decisions.values() if made["topic"] == "excused")
        number = len(decisions) + 1
        decisions[str(number)] = excusal | {"student": "gus", "number": number}
        return entries

    monkeypatch.setattr(migration, "_read_format_2", with_work_under_a_login)
    staff.grade({}, ROSTER)
    assert (staff.row("7")["excused"], staff.standings["7"].excused) == ("[check] yes", False)


def test_an_old_sheet_still_merges(staff):
    old_sheet = sheet_rows(staff.out)
    staff.grade({}, ROSTER)
    staff.decide("3", adjust="2")
    staff.grade({}, ROSTER)
    edit_sheet(staff.out, "2", {"attempt": "1"}, old_sheet)
    assert staff.grade({}, ROSTER) == MENDED | {"2": 10, "3": 16}


def test_old_imports_can_be_undone_and_old_rows_keep_their_files(staff):
    assert staff.undo(roster=ROSTER) == MENDED | {"7": None}
    history = read_rows(staff.out / "history.csv")
    older = next(row["what"] for row in history if row["from"] == "older")
    assert staff.undo(int(older.split()[1]), ROSTER)["2"] == 10
    assert staff.email("sums.py", "1", ROSTER)["6"] == 9


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    ("owner", "step"),
    [(migration, "_mapping_rows"), (migration.shutil, "copyfileobj"), (Path, "chmod")],
)
def test_a_kill_during_the_migration_loses_nothing(staff, monkeypatch, owner, step):
    original = (staff.out / "gradebook.sqlite").read_bytes()
    if not (child := os.fork()):
        try:
            monkeypatch.setattr(owner, step, lambda *arguments: os._exit(9))
            staff.grade({}, ROSTER)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert (staff.out / "gradebook.sqlite").read_bytes() == original
    again = Staff(staff.root / "again", staff.materials)
    again.out = staff.out
    assert again.grade({}, ROSTER) == MENDED
    assert (staff.out / "gradebook-format-2.sqlite").read_bytes() == original
