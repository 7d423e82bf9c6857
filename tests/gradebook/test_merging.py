"""Sheets that were opened at different times, and decisions whose subject has changed."""

import csv
import shutil
from dataclasses import replace

import pytest

from autograder.gradebook.migration import open_gradebook
from autograder.gradebook.sheets.folder import read_sheets
from autograder.model.assignment import Question, Task
from autograder.model.errors import KitError
from tests.support.gradebook import (
    DUE,
    LATE,
    RULES,
    SUMS,
    WRITTEN,
    edit_sheet,
    graded,
    import_batch,
    read_rows,
    scores,
    sheet_rows,
    work,
    write_rows,
)

WHY = "why (out of 3)"
FIVEFOLD = replace(RULES, assignment=replace(SUMS, tasks=(Task("add", 100),)))


def override(mark):
    return {"override": mark, "override reason": "Appeal"}


def asking(*question):
    return replace(RULES, assignment=replace(SUMS, questions=(Question(*question),)))


def test_a_sheet_left_open_erases_nothing(run, tmp_path, notes):
    run(work("ada", "5"), work("bo"), work("cy", "20 Because."), rules=WRITTEN)
    left_open = sheet_rows(tmp_path)
    edit_sheet(tmp_path, "ada", override("17"))
    edit_sheet(tmp_path, "bo", {"excused": "yes"})
    edit_sheet(tmp_path, "cy", {WHY: "2"})
    run(rules=WRITTEN)
    edit_sheet(tmp_path, "ada", {"notes": "Seen"}, left_open)
    now = run(rules=WRITTEN)
    assert (now["ada"].score, now["bo"].excused, now["cy"].score) == (17, True, 22)
    assert sheet_rows(tmp_path)["ada"]["notes"] == "Seen"
    assert "bo (excused)" in notes[0]


@pytest.mark.parametrize(("choice", "score"), [("12", 12), ("15", 15), ("9", 9), ("", 5)])
def test_two_values_for_one_cell_are_held_until_someone_chooses(run, tmp_path, choice, score):
    run(work("ada", "5"))
    first, second = sheet_rows(tmp_path), sheet_rows(tmp_path)
    for rows, mark in [(first, "15"), (second, "12"), (first, "15"), (None, "[check] 15 or 12")]:
        edit_sheet(tmp_path, "ada", override(mark), rows)
        ada = run()["ada"]
    assert (ada.score, "conflict over `override`: 15 or 12" in ada.reason) == (None, True)
    assert sheet_rows(tmp_path)["ada"]["override"] == "[check] 15 or 12"
    edit_sheet(tmp_path, "ada", {"override": choice})
    assert run()["ada"].score == score
    edit_sheet(tmp_path, "ada", {}, second)
    assert run()["ada"].score == score


def test_a_sheet_with_no_version_works_but_never_erases_a_later_decision(run, sheet, tmp_path):
    def script(mark):
        sheet.write_text(f"student,override,override reason\nada,{mark},Appeal\n")
        return run()["ada"].score

    run(work("ada", "5"))
    assert [script(10), script(11), script("")] == [10, 11, 11]
    edit_sheet(tmp_path, "ada", {"override": "12"})
    run()
    assert [script(11), script(""), script(13)] == [12, 12, None]


def test_the_history_has_every_decision(run, tmp_path):
    run(work("ada", "5"))
    for mark in ("15", "16", ""):
        edit_sheet(tmp_path, "ada", override(mark))
        run()
    rows = [row for row in read_rows(tmp_path / "history.csv") if row["what"] == "override"]
    assert [(row["before"], row["now"]) for row in rows] == [("", "15"), ("15", "16"), ("16", "")]


@pytest.mark.parametrize("before_the_change", [True, False])
@pytest.mark.parametrize("cells", [override("19"), {"adjust": "2"}])
def test_points_mean_the_maximum_of_their_sheet(run, tmp_path, cells, before_the_change):
    run(work("ada", "17"))
    edit_sheet(tmp_path, "ada", cells)
    if before_the_change:
        assert run()["ada"].score == 19
    for _ in range(2):
        ada = run(rules=FIVEFOLD)["ada"]
        assert (ada.score, "the maximum was 20" in ada.reason) == (None, True)
    edit_sheet(tmp_path, "ada", cells)
    assert run(rules=FIVEFOLD)["ada"].score == 19


@pytest.mark.parametrize(
    ("rules", "cause", "cells", "score"),
    [
        (asking("why", "Why?", 10), "was 3, and it is now 10", {"why (out of 10)": "3"}, 23),
        (asking("why", "How?", 3), "was reworded", {WHY: "3"}, 23),
        (
            asking("how", "Why?", 3),
            "no question of that name",
            {WHY: "", "how (out of 3)": "3"},
            23,
        ),
        (RULES, "no question of that name", {WHY: ""}, 20),
    ],
)
def test_a_written_mark_means_that_question(run, tmp_path, rules, cause, cells, score):
    run(work("ada", "20 Because."), rules=WRITTEN)
    edit_sheet(tmp_path, "ada", {WHY: "3"})
    run(rules=WRITTEN)
    for _ in range(2):
        ada = run(rules=rules)["ada"]
        assert (ada.score, cause in ada.reason) == (None, True)
    edit_sheet(tmp_path, "ada", cells)
    assert run(rules=rules)["ada"].score == score


def test_an_answer_that_was_not_found_is_no_zero(run):
    ada = run(work("ada", "20 Because."), rules=asking("how", "How?", 3))["ada"]
    assert (ada.score, "there may be one" in ada.reason) == (None, True)


@pytest.mark.parametrize("keep_version", [True, False])
def test_in_another_gradebook_a_pin_means_those_files(run, sheet, tmp_path, keep_version):
    run(work("ada", "20"))
    run(work("ada", "5"))
    edit_sheet(tmp_path, "ada", {"attempt": "1"} | ({} if keep_version else {"version": ""}))
    (folder := tmp_path / "new").mkdir()
    shutil.copy(sheet, folder)
    with open_gradebook(folder, SUMS, "checks") as other:
        import_batch(other, [work("ada", "5")], None)
        read_sheets(other, folder)
        ada = graded(other)["ada"]
        assert (ada.score, "picks files that this gradebook" in ada.reason) == (None, True)
        assert graded(other, work("ada", "20"))["ada"].score == (20 if keep_version else None)


def test_a_lost_gradebook_is_rebuilt_from_the_sheet_and_the_downloads(run, sheet, tmp_path):
    batches = [work("ada", "10 First."), work("bo", "5")], [work("ada", "15 Second.")]
    for batch in batches:
        run(*batch, rules=WRITTEN)
    edit_sheet(tmp_path, "ada", {WHY: "2", "adjust": "1", "comment": "Good."})
    edit_sheet(tmp_path, "bo", override("9"))
    before = run(rules=WRITTEN)
    (folder := tmp_path / "new").mkdir()
    shutil.copy(sheet, folder)
    with open_gradebook(folder, WRITTEN.assignment, "checks") as other:
        import_batch(other, batches[0], None)
        read_sheets(other, folder)
        assert scores(graded(other, rules=WRITTEN)) == {"ada": None, "bo": 9}
        assert graded(other, *batches[1], rules=WRITTEN) == before


@pytest.mark.parametrize(("adjust", "score"), [("+2", 15), ("-1,5", 11.5), ("9", 18), ("-20", 0)])
def test_an_adjustment_comes_before_the_penalty_and_within_bounds(run, tmp_path, adjust, score):
    run(work("ada", "15", submitted_at=DUE.replace(day=5)), rules=LATE)
    edit_sheet(tmp_path, "ada", {"adjust": adjust})
    assert run(rules=LATE)["ada"].score == score
    edit_sheet(tmp_path, "ada", override("7"))
    ada = run(rules=LATE)["ada"]
    assert (ada.score, ada.adjustment) == (7, 0)


def test_a_comment_and_an_adjustment_belong_to_the_files_that_staff_had_in_view(run, tmp_path):
    def seen(ada):
        return ada.score, ada.comment

    run(work("ada", "15"))
    edit_sheet(tmp_path, "ada", {"adjust": "2", "comment": "- Neat.\n- Brief."})
    assert seen(run(work("ada", "16"))["ada"]) == (16, "")
    edit_sheet(tmp_path, "ada", {"attempt": "1"})
    assert seen(run(rules=replace(RULES, checks="new"))["ada"]) == (17, "- Neat.\n- Brief.")
    edit_sheet(tmp_path, "ada", {"attempt": "2", "comment": "Better."})
    assert seen(run()["ada"]) == (16, "Better.")


def test_a_comment_outlasts_a_code_page_that_cannot_spell_it(run, sheet, tmp_path):
    run(work("ada"))
    edit_sheet(tmp_path, "ada", {"comment": "Отлично, θ is right"})
    run()
    sheet.write_bytes(sheet.read_text("utf-8-sig").encode("cp1252", "replace"))
    assert run()["ada"].comment == "Отлично, θ is right"


def test_identical_answers_are_marked_once_by_two_markers(run, tmp_path):
    texts = {"a": "No line.", "b": "No\nline.", "c": "Too slow.", "d": "Unsure.", "e": "No line."}
    run(*(work(s, f"20 {texts[s]}") for s in "abcd"), rules=WRITTEN)
    rows = read_rows(tmp_path / "answers.csv")
    assert [(row["answer"], row["students"], row["half"]) for row in rows] == [
        ("No line.", "a, b", "1"),
        ("Too slow.", "c", "2"),
        ("Unsure.", "d", "1"),
    ]
    assert rows[0]["model answer"] == "The model answer."
    for half, name, cells in [
        ("1", "answers.csv", {"mark": "3", "comment": "Right."}),
        ("2", "answers (copy).csv", {"mark": "1"}),
    ]:
        write_rows(tmp_path / name, [row | cells if row["half"] == half else row for row in rows])
        run(rules=WRITTEN)
    now = run(work("e", "20 No line."), rules=WRITTEN)
    assert scores(now) == {"a": 23, "b": 23, "c": 21, "d": 23, "e": 23}
    assert now["e"].answers[0].comment == "Right."

    edit_sheet(tmp_path, "b", {WHY: "0"})
    run(rules=WRITTEN)
    first, *_ = rows = read_rows(tmp_path / "answers.csv")
    first["mark"] = "2"
    write_rows(tmp_path / "answers.csv", rows)
    assert scores(run(rules=WRITTEN)) == {"a": 22, "b": 20, "c": 21, "d": 23, "e": 22}


def test_the_two_sheets_hold_one_mark(run, tmp_path):
    run(work("ada", "20 Because."), rules=WRITTEN)
    (row,) = read_rows(tmp_path / "answers.csv")
    write_rows(tmp_path / "answers.csv", [row | {"mark": "4"}])
    with pytest.raises(KitError, match=r"answers.csv, row 2, column why: '4' is not a mark"):
        run(rules=WRITTEN)
    write_rows(tmp_path / "answers.csv", [row | {"mark": "1"}])
    edit_sheet(tmp_path, "ada", {WHY: "2"})
    assert "conflict over `why`" in run(rules=WRITTEN)["ada"].reason
    (row,) = read_rows(tmp_path / "answers.csv")
    assert row["mark"] in ("[check] 1 or 2", "[check] 2 or 1")
    write_rows(tmp_path / "answers.csv", [row | {"mark": "1"}])
    assert run(rules=WRITTEN)["ada"].score == 21


@pytest.mark.parametrize(
    ("name", "score"), [("adjustments-al.csv", 6), ("adjustments (1).csv", None)]
)
def test_a_copy_under_ones_own_name_can_be_corrected_across_runs(run, tmp_path, name, score):
    run(work("ada", "5"))
    row = sheet_rows(tmp_path)["ada"]
    for adjust in ("1", "2", "1"):
        write_rows(tmp_path / name, [row | {"adjust": adjust}])
        ada = run()["ada"]
    assert ada.score == score


@pytest.mark.parametrize("first", ["1", ""])
def test_ones_own_copy_can_go_back_to_what_it_first_showed(run, tmp_path, first):
    run(work("ada", "5"))
    edit_sheet(tmp_path, "ada", {"adjust": first})
    run()
    row = sheet_rows(tmp_path)["ada"]
    for adjust in ("3", first, "3"):
        write_rows(tmp_path / "adjustments-ada.csv", [row | {"adjust": adjust}])
        assert run()["ada"].score == 5 + int(adjust or 0)
    edit_sheet(tmp_path, "ada", {"adjust": "4"})
    run()
    write_rows(tmp_path / "adjustments-ada.csv", [row | {"adjust": "3", "notes": "Seen"}])
    assert run()["ada"].score == 9


def test_a_comment_may_start_like_a_cell_to_check(run, tmp_path):
    run(work("ada"))
    edit_sheet(tmp_path, "ada", {"comment": "[check] line 3 or 4"})
    assert [run()["ada"].comment for _ in range(2)] == ["[check] line 3 or 4"] * 2


def test_a_script_may_change_and_empty_cells_by_position(run, sheet):
    def script(cells):
        table = list(csv.reader(sheet.read_text("utf-8").splitlines()))
        for position, cell in cells.items():
            table[1][position] = cell
        with sheet.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(table)
        return run(rules=WRITTEN)["ada"].score

    run(work("ada", "5 Because."), rules=WRITTEN)
    assert script({7: "1", 8: "Private"}) == 6
    assert [script({2: mark, 3: "Appeal"}) for mark in ("9", "10", "9", "")] == [9, 10, 9, 6]
    assert sheet_rows(sheet.parent)["ada"]["notes"] == "Private"


def test_an_adjustment_of_nothing_needs_no_check(run, tmp_path):
    run(work("ada", "17"))
    edit_sheet(tmp_path, "ada", {"adjust": "0"})
    assert run(rules=FIVEFOLD)["ada"].score == 17


@pytest.mark.parametrize("corrector", ["ada", "bea"])
@pytest.mark.parametrize("correction", ["the other's", "", "4"])
def test_each_colleague_can_correct_their_side_of_a_conflict(
    run, tmp_path, notes, corrector, correction
):
    run(work("cy", "10"))
    row = sheet_rows(tmp_path)["cy"]
    given = {"ada": "1", "bea": "2"}
    for name, points in given.items():
        write_rows(tmp_path / f"adjustments-{name}.csv", [row | {"adjust": points}])
    assert run()["cy"].score is None
    (other,) = (points for name, points in given.items() if name != corrector)
    row["adjust"] = other if correction == "the other's" else correction
    # The second save changes another cell, so that the copy is read once more.
    for note in ("", "Seen"):
        write_rows(tmp_path / f"adjustments-{corrector}.csv", [row | {"notes": note}])
        score = run()["cy"].score
        if correction == "4":
            assert (score, sheet_rows(tmp_path)["cy"]["adjust"]) == (None, f"[check] {other} or 4")
        else:
            assert score == 10 + int(other)


def test_a_cell_that_only_a_colleague_changed_brings_no_note(run, tmp_path, notes):
    run(work("cy", "10"))
    row = sheet_rows(tmp_path)["cy"]
    write_rows(tmp_path / "adjustments-ada.csv", [row | {"adjust": "1"}])
    run()
    write_rows(tmp_path / "adjustments-bea.csv", [row | {"comment": "Well done."}])
    assert (run()["cy"].score, notes) == (11, [])


@pytest.mark.parametrize("giving_way", ["", "2"])
@pytest.mark.parametrize("at_first", ["", "5"])
def test_whoever_gave_way_in_a_conflict_can_raise_it_again(run, tmp_path, at_first, giving_way):
    run(work("cy", "10"))
    edit_sheet(tmp_path, "cy", {"adjust": at_first})
    run()
    row = sheet_rows(tmp_path)["cy"]

    def save(name, adjust, notes=""):
        write_rows(tmp_path / f"adjustments-{name}.csv", [row | {"adjust": adjust, "notes": notes}])
        run()
        return sheet_rows(tmp_path)["cy"]["adjust"]

    assert (save("ada", "3"), save("bea", "2")) == ("3", "[check] 3 or 2")
    assert (save("ada", giving_way), save("ada", giving_way, "Seen")) == ("2", "2")
    assert save("ada", "3", "Seen") == "[check] 2 or 3"


def test_a_long_number_under_attempt_is_refused(run, tmp_path):
    run(work("cy", "10"))
    edit_sheet(tmp_path, "cy", {"attempt": "202700012345"})
    with pytest.raises(KitError, match="is not an attempt"):
        run()
