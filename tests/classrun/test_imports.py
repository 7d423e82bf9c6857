"""Downloads that do not belong, undoing, and the folder's own safety."""

import os
import stat
from dataclasses import replace

import pytest

from autograder.classrun import Options, grade_class, undo
from autograder.lms.download import Download
from autograder.model.errors import KitError
from autograder.model.submission import HandedInFile, Submission
from tests.support.classrun import MATERIALS, NEW_CHECKS, ROSTER, scores, snapshot, uploaded
from tests.support.gradebook import (
    WRITTEN,
    edit_sheet,
    email,
    marking,
    read_rows,
    sheet_rows,
    work,
)


def test_another_assignments_code_is_refused_and_changes_nothing(kit, perceptron, out):
    files = (HandedInFile("perceptron.py", kit.materials("mlp").reference.encode),)
    download = Download("plain", [Submission(student, files=files) for student in "abc"])
    with pytest.raises(KitError, match=r"(?s)seems to be another assignment's.*--confirm"):
        grade_class(perceptron, download, out)
    assert not (out / "results.json").exists()


def test_staff_can_confirm_a_whole_download_or_one_file(run, out):
    run(work("1"), work("2"), work("3", "7 other"))
    assert scores(out) == {"1": 20, "2": 20, "3": None}
    edit_sheet(out, "3", {"attempt": "1"})
    foreign = email("1", "5 other"), email("2", "6 other")
    with pytest.raises(KitError, match="another assignment's"):
        run(*foreign)
    run(*foreign, confirm=True)
    run(*foreign, materials=NEW_CHECKS)
    assert scores(out) == {"1": 5, "2": 6, "3": 7}


def test_a_download_under_another_title_is_refused_until_confirmed(run, out):
    run(work("1"), title="Homework 1")
    run(work("2"), title="homework-1")
    with pytest.raises(KitError, match="is of 'Homework 12', but the marks here are for"):
        run(work("1", "5"), title="Homework 12")
    run(work("1", "5"), title="Homework 12", confirm=True)
    undo(MATERIALS, out, None, None, Options())
    assert scores(out) == {"1": 20, "2": 20}
    with pytest.raises(KitError, match="is of 'Homework 12'"):
        run(work("1", "5"), title="Homework 12")


def test_any_import_can_be_undone_and_later_work_and_decisions_stay(run, out):
    run(work("1"), work("2"), roster=ROSTER)
    run(work("1", "0"), work("2", "0"), work("9", "0"), roster=ROSTER, source="wrong.zip")
    edit_sheet(out, "3", {"excused": "yes"})
    run(email("2", "15"), roster=ROSTER)
    result = undo(MATERIALS, out, 2, ROSTER, Options())
    assert (scores(out), uploaded(out)) == ({"1": 20, "2": 15, "3": None}, {"1": 20, "2": 15})
    assert ("wrong.zip" in result.notes[0], result.standings[2].excused) == (True, True)
    assert read_rows(out / "history.csv")[-1]["now"] == "undone"
    with pytest.raises(KitError, match="Import 2 has been undone already"):
        undo(MATERIALS, out, 2, None, Options())
    undo(MATERIALS, out, None, None, Options())
    assert scores(out)["2"] == 20


def test_the_run_names_decisions_whose_ground_has_moved(run, out, monkeypatch):
    run(work("1", "18"), work("2", "15"), work("3", "15"))
    edit_sheet(out, "1", {"override": "19", "override reason": "Appeal"})
    for student in ("2", "3"):
        edit_sheet(out, student, {"adjust": "1"})
    run()
    monkeypatch.setattr("tests.support.classrun.marking", lambda text: marking("20"))
    result = run(work("3", "16"), materials=NEW_CHECKS)
    causes = {change.now.student: change.cause for change in result.changes}
    assert causes["1"] == "the work earns 20 in place of 18; the override stands"
    assert causes["2"].startswith("the work earns 20 in place of 15")
    assert "other files than count now: 3." in " ".join(result.notes)


def test_staff_choose_between_files_that_hold_different_work(run, out):
    files = (HandedInFile("a/sums.py", b"5".strip), HandedInFile("b/final.py", b"17".strip))
    run(Submission("1", files=files))
    edit_sheet(out, "1", {"file": "finale.py"})
    with pytest.raises(KitError, match=r"They have a/sums.py, b/final.py"):
        run()
    edit_sheet(out, "1", {"file": "final.py"})
    assert run().standings[0].score == 17
    asking = replace(MATERIALS, assignment=WRITTEN.assignment)
    assert "there may be one" in run(materials=asking).standings[0].reason


def test_an_emptied_gradebook_is_not_taken_for_a_new_one(run, out):
    run(work("1"), roster=ROSTER)
    (out / "gradebook.sqlite").write_bytes(b"")
    before = {path: state for path, state in snapshot(out).items() if path.name != ".lock"}
    with pytest.raises(KitError, match="is damaged"):
        run(work("2"), roster=ROSTER, missing_zero=True)
    assert before.items() <= snapshot(out).items()


@pytest.mark.skipif(os.name != "posix", reason="needs a umask")
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o640), (0o002, 0o660)])
def test_results_are_for_the_owner_and_their_group_only(run, out, umask, mode):
    usual = os.umask(umask)
    try:
        run(work("1"), roster=ROSTER)
    finally:
        assert os.umask(usual) == umask
    assert not any(path.stat().st_mode & stat.S_IRWXO for path in (out, *out.rglob("*")))
    assert stat.S_IMODE((out / "gradebook.sqlite").stat().st_mode) == mode


def test_a_folder_that_cannot_be_written_is_named_with_the_remedy(run, out, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
    with pytest.raises(KitError, match=r"you may not write there.*--out"):
        run(work("1"))


def test_an_adjustment_is_named_only_when_its_own_ground_moves(run, out):
    run(work("1", "18"))
    left_open = sheet_rows(out)
    edit_sheet(out, "1", {"adjust": "1"})
    run(work("1", "5"))
    assert "adjustment" not in " ".join(undo(MATERIALS, out, None, None, Options()).notes)
    edit_sheet(out, "1", {"adjust": "2"}, left_open)
    assert "lapsed" not in " ".join(run().notes)


def test_undoing_an_import_keeps_the_work_that_another_one_held_too(run, out):
    run(work("1"), work("2", "5"), work("9"), roster=ROSTER)
    run(work("1"), work("2", "15"), roster=ROSTER)
    undo(MATERIALS, out, 1, ROSTER, Options())
    run(roster=ROSTER, missing_zero=True)
    assert uploaded(out) == {"1": 20, "2": 15, "3": 0}
    # This one brings nothing new, and is still evidence.
    run(work("2", "15"), roster=ROSTER)
    undo(MATERIALS, out, 2, ROSTER, Options())
    assert scores(out) == {"1": None, "2": 15, "3": None}
