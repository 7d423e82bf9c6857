"""`grade_class`, with a stand-in for the workers that reads the score from the file."""

from dataclasses import replace

import pytest

from autograder.classrun import Purpose, check_places, open_marks, upload
from autograder.cli.summary import summary
from autograder.grading import pool
from autograder.lms.roster import RosterEntry
from autograder.model.errors import KitError
from autograder.model.submission import Origin
from tests.support.classrun import MATERIALS, NEW_CHECKS, ROSTER, scores, snapshot, uploaded
from tests.support.gradebook import LATE, SUMS, WRITTEN, edit_sheet, email, marking, work


def test_only_what_changed_is_marked_and_the_same_work_is_marked_for_each_student(run, marked):
    run(work("1"), work("2"))
    assert marked == ["1", "2"]
    outcome = run(work("1"), email("2", "12"), work("3"))
    assert (marked, outcome.marked, outcome.unchanged) == (["2", "3"], 2, 1)
    run(work("3"), materials=NEW_CHECKS)
    assert marked == ["1", "2", "3"]
    run(work("3"), materials=replace(NEW_CHECKS, assignment=LATE.assignment))
    assert marked == []
    run(work("3"), materials=NEW_CHECKS, regrade=True)
    assert marked == ["1", "2", "3"]


def test_an_unchanged_class_starts_no_worker_and_rewrites_no_page(run, out, monkeypatch):
    first = run(work("1"), work("2", "7"), roster=ROSTER)
    folders = [out / name for name in ("feedback", "staff", "upload")]
    before = list(map(snapshot, folders))
    monkeypatch.delattr(pool, "mark_all")
    again = run(work("1"), work("2", "7"), roster=ROSTER)
    assert list(map(snapshot, folders)) == before
    assert (again.changes, again.upload_steps) == ([], first.upload_steps)
    assert "unfinished" not in " ".join(again.upload_steps)


def test_whose_mark_moved_is_listed_once(run, out):
    run(work("1", name="Ada"), work("2"))
    outcome = run(email("1", "12"), work("2"))
    assert "Ada (id 1): 20 -> 12 (attempt 2 counts in place of 1)" in summary(outcome, SUMS)
    assert (out / "changes.csv").read_text("utf-8-sig").splitlines()[1:] == [
        "1,Ada,20,12,attempt 2 counts in place of 1"
    ]
    assert run(work("1", "12")).changes == []
    assert not (out / "changes.csv").exists()


def test_an_interrupted_run_hides_the_upload_then_resumes_and_lists_every_change(run, out, marked):
    def interrupt(stage, done, total):
        if done == 1:
            raise KeyboardInterrupt

    run(work("1"), work("2"), roster=ROSTER)
    batch = email("1", "5"), email("2", "6")
    with pytest.raises(KeyboardInterrupt):
        run(*batch, roster=ROSTER, progress=interrupt)
    assert not (out / "upload").exists()
    outcome = run(*batch, roster=ROSTER)
    assert marked == ["2"]
    assert [change.now.student for change in outcome.changes] == ["1", "2"]
    assert uploaded(out) == {"1": 5, "2": 6}


def test_a_run_that_cannot_start_changes_nothing(run, out, monkeypatch):
    def refuse(*arguments, **options):
        raise KitError("The checks are broken.")

    run(work("1"), roster=ROSTER)
    before = snapshot(out / "upload")
    monkeypatch.setattr(pool, "mark_all", refuse)
    with pytest.raises(KitError, match="broken"):
        run(work("1", "5"), work("2"), roster=ROSTER)
    assert snapshot(out / "upload") == before
    run(roster=ROSTER)
    assert scores(out) == {"1": 20, "2": None, "3": None}


def test_an_upload_is_never_stale_or_half_written(run, out, monkeypatch):
    def fail(folder, *rest):
        (folder / "half.csv").write_text("Student,")
        raise OSError("The disk is full.")

    run(work("1"), roster=ROSTER)
    assert "upload/ was removed" in " ".join(run(email("1", "5")).notes)
    assert not (out / "upload").exists()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(upload, "write_upload", fail)
        run(roster=ROSTER)
    assert not (out / "upload").exists()
    run(roster=ROSTER)
    next((out / "upload").glob("*.csv")).write_text("Saved again by a spreadsheet")
    run(roster=ROSTER)
    assert uploaded(out) == {"1": 5}


def test_the_upload_leaves_out_the_unmarked_the_missing_and_the_excused(run, out):
    materials = replace(MATERIALS, assignment=WRITTEN.assignment)
    roster = replace(ROSTER, maximum=23)
    run(work("1", "20 Because."), work("2"), materials=materials, roster=roster)
    assert uploaded(out) == {"2": 20}
    edit_sheet(out, "1", {"why (out of 3)": "2"})
    edit_sheet(out, "2", {"excused": "yes"})
    run(materials=materials, roster=roster, missing_zero=True)
    assert uploaded(out) == {"1": 22, "3": 0}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"materials": replace(MATERIALS, assignment=replace(SUMS, name="b"))}, "for sums, not b"),
        ({"purpose": Purpose.OWN_WORK}, "kept apart"),
        ({"purpose": Purpose.DEMO}, "kept apart"),
        ({"lms": "moodle"}, "one id could be two people"),
    ],
)
def test_a_gradebook_takes_only_its_own_class(run, out, other, message):
    run(work("1"), lms="canvas")
    with pytest.raises(KitError, match=message):
        run(work("1", "5"), **other)
    run()
    assert scores(out) == {"1": 20}


def test_someone_elses_files_are_not_overwritten(run, out):
    out.mkdir()
    (out / "grades.csv").write_text("Last year's")
    with pytest.raises(KitError, match=r"holds grades\.csv"):
        run(work("1"))
    assert [path.name for path in out.iterdir()] == ["grades.csv"]


@pytest.mark.parametrize(
    ("out", "work", "roster", "message"),
    [
        ("class", "class", None, "may hold a student's work"),
        ("class/ada", "class", None, "may hold a student's work"),
        ("course/solutions/perceptron/out", "class", None, "no place for marks"),
        ("out", "out/feedback", None, "would be overwritten"),
        ("out", "class", "out/upload/export.csv", "would be overwritten"),
    ],
)
def test_results_never_land_on_an_input(course, tmp_path, out, work, roster, message):
    (tmp_path / "class/ada").mkdir(parents=True)
    (tmp_path / "class/ada/sums.py").touch()
    with pytest.raises(KitError, match=message):
        check_places(tmp_path / out, course, tmp_path / work, [roster and tmp_path / roster])


def test_open_marks_gives_markings_and_new_decisions_but_no_outdated_mark(run, out):
    with pytest.raises(KitError, match="holds no marks"), open_marks(MATERIALS, out):
        pass
    run(work("1", "12"), work("2"), lms="canvas")
    edit_sheet(out, "2", {"override": "3", "override reason": "Appeal"})
    with open_marks(MATERIALS, out) as marks:
        assert (marks.lms, [s.score for s in marks.standings]) == ("canvas", [12, 3])
        assert marks.marking_of(marks.standings[0]) == marking("12")
    with open_marks(NEW_CHECKS, out) as marks:
        assert [s.score for s in marks.standings] == [None, 3]


def test_a_stray_file_that_was_renamed_can_be_set_aside(run, out):
    stray = work("ada (1)", problem="Whose is it?", origin=Origin(("ada (1)",), unmatched=True))
    run(stray)
    assert [standing.student for standing in run(work("ada")).needing_attention] == ["ada (1)"]
    edit_sheet(out, "ada (1)", {"excused": "yes"})
    outcome = run(work("ada"))
    assert (outcome.needing_attention, outcome.notes) == ([], [])


def test_the_summary_stays_short_and_keeps_names_as_text(run):
    troubled = [work(f"t{n}", name="\x1b[2J\nX", problem=f"Cause {n}.") for n in range(30)]
    alike = [work(f"a{n}", problem="One cause.") for n in range(30)]
    text = summary(run(work("1", "15"), *troubled, *alike, roster=ROSTER), SUMS)
    assert text.startswith("Sums: 1 graded (mean 15/20), 60 need attention, 2 missing.")
    assert "a6, a7 and 22 more: One cause." in text
    assert "\\x1b[2J X (id t0): Cause 0." in text
    assert "... and 21 more" in text
    assert "No work found: Student 2 (id 2), Student 3 (id 3)." in text


def roster_of(*students, lms="canvas"):
    entries = tuple(RosterEntry(student, "", ("", student, "")) for student in students)
    return replace(ROSTER, lms=lms, entries=entries)


def test_a_new_roster_takes_off_those_without_work_unless_it_is_another_sections(run, out):
    run(work("1"), roster=roster_of("1", "2", "3", "4"))
    edit_sheet(out, "4", {"override": "5", "override reason": "Oral exam"})
    run(work("1"), roster=roster_of("1", "2"))
    assert scores(out) == {"1": 20, "2": None, "4": 5}
    run(work("7"), roster=roster_of("7"))
    assert scores(out) == {"1": 20, "2": None, "4": 5, "7": 20}


def test_zeros_that_only_an_earlier_batch_shows_make_no_second_student(run, out):
    run(work("007"), roster=roster_of("007", "123", lms="gradescope"))
    run(work("123", "9"), roster=roster_of("7", "123", lms="gradescope"), missing_zero=True)
    assert scores(out) == {"007": 20, "123": 9}
    assert ",007,,20," in (out / "upload" / "grades.csv").read_text()


def test_an_old_download_graded_last_changes_no_mark_and_is_pointed_out(run, out):
    for text, score, is_old in [("5", 5, False), ("9", 9, False), ("5", 9, True), ("9", 9, False)]:
        notes = " ".join(run(work("1", text)).notes)
        assert (scores(out)["1"], "has only earlier work" in notes) == (score, is_old)


def test_ones_own_work_counts_as_it_is_now(run, out):
    for text in ("5", "9", "5"):
        run(work("you", text), purpose=Purpose.OWN_WORK)
        assert scores(out) == {"you": int(text)}


def test_settling_whose_a_file_is_makes_no_second_attempt(run):
    run(work("1", problem="Not on the roster.", origin=Origin(("a_1",), unmatched=True)))
    (change,) = run(work("1", origin=Origin(("a_1",)))).changes
    assert (change.now.score, change.now.attempts, change.cause) == (20, 1, "")


def test_a_student_who_is_held_for_another_cause_is_no_change(run):
    run(work("1", problem="A draft."))
    assert run(work("1", "20 again", problem="Another draft.")).changes == []


def test_a_report_that_a_spreadsheet_holds_open_loses_nothing(run, out, monkeypatch):
    def locked(*arguments):
        raise PermissionError(13, "Access is denied", "grades.csv")

    run(work("1", "5"), work("2"), roster=ROSTER)
    edit_sheet(out, "2", {"adjust": "-1"})
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr("autograder.classrun.run.write_reports", locked)
        run(work("1", "9"), roster=ROSTER)
    outcome = run(roster=ROSTER)
    assert (uploaded(out), len(outcome.changes)) == ({"1": 9, "2": 19}, 2)
