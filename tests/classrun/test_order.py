"""Which attempt counts, over several runs."""

from dataclasses import replace
from datetime import timedelta
from itertools import permutations

import pytest

from autograder.cli.summary import summary
from autograder.model.assignment import LatePolicy
from tests.support.classrun import MATERIALS, Staff, canvas_roster, uploaded, worksheet
from tests.support.gradebook import DUE, SUMS, read_rows, work


def plain(student, sequence=0):
    return f"{student}/sums.py"


def canvas(student, sequence=0):
    return f"doeal_{student}_{900 + 10 * sequence + student}_sums.py"


def moodle(student, sequence=0):
    return f"ann_{student}_assignsubmission_file/sums.py"


def with_policy(tmp_path, **fields):
    assignment = replace(SUMS, late=LatePolicy(DUE, 10, **fields))
    return Staff(tmp_path, replace(MATERIALS, assignment=assignment))


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_sequence_numbers_decide_whatever_the_order_and_the_marks(staff, order):
    for sequence in order:
        marks = staff.grade({canvas(1, sequence): ["9", "20", "9"][sequence]})
    assert (marks, staff.standings["1"].attempts) == ({"1": 9}, 3)


def test_times_are_compared_across_zones(run):
    earlier = work("1", "20", submitted_at=DUE.fromisoformat("2027-03-05T09:00+09:00"))
    assert run(work("1", "5", submitted_at=DUE), earlier).standings[0].score == 5


@pytest.mark.parametrize("name", [plain, moodle])
def test_where_only_the_order_of_import_speaks_a_lower_mark_waits_for_staff(staff, name):
    newer, older = {name(1): "10", name(2): "3"}, {name(1): "4", name(2): "8"}
    staff.grade(newer)
    for download in (older, older, newer):
        assert staff.grade(download) == {"1": None, "2": 8}
    assert "earns less (4 against 10)" in staff.standings["1"].reason
    assert staff.undo() == {"1": 10, "2": 3}
    staff.grade(older)
    staff.decide("1", attempt="2")
    assert staff.grade(older) == {"1": 4, "2": 8}
    assert "attempt 2" in staff.row("2")["attempts"]


def test_a_comment_that_is_entered_while_staff_choose_stays_with_the_later_attempt(staff):
    for text in ("10", "4"):
        staff.grade({plain(1): text})
    staff.decide("1", comment="See me.")
    staff.grade({plain(1): "4"})
    staff.decide("1", attempt="2")
    assert (staff.grade({plain(1): "4"}), staff.standings["1"].comment) == ({"1": 4}, "See me.")


def test_a_file_that_is_graded_by_itself_counts_even_if_it_was_seen_before(staff):
    for text in ("10", "4", "10", "4"):
        assert staff.email("ann.py", text) == {"ann": int(text)}
    assert (staff.standings["ann"].attempt, staff.standings["ann"].attempts) == (2, 2)
    assert [staff.undo() for _ in range(2)] == [{"ann": 10}, {"ann": 4}]


@pytest.mark.parametrize("name", [plain, canvas, moodle])
@pytest.mark.parametrize(("text", "score"), [("5", None), ("20", 20), ("18 again", 18)])
def test_new_work_in_a_download_follows_an_email_unless_it_earns_less(staff, name, text, score):
    first = {name(1): "20 first", name(2): "20"}
    staff.grade(first)
    assert staff.email("1.py", "18")["1"] == staff.grade(first)["1"] == 18
    assert "has only earlier work" in staff.notes
    assert staff.grade({name(1, 1): text, name(2): "20"}) == {"1": score, "2": 20}
    assert staff.email("1.py", "18")["1"] == 18


def test_work_that_comes_after_a_pick_is_pointed_out(staff):
    staff.grade({plain(1): "10"})
    staff.decide("1", attempt="1")
    staff.grade({plain(1): "10"})
    assert "More work" not in staff.notes
    assert staff.grade({plain(1): "20"}) == {"1": 10}
    assert "since an `attempt` was picked, and does not count: 1." in staff.notes


def test_repeating_a_download_adds_no_import(staff):
    roster = canvas_roster("1", "2")
    for download in [{canvas(1): "5"}, {canvas(2): "9"}] * 2:
        staff.grade(download, roster)
    assert [row["what"] for row in read_rows(staff.out / "history.csv")] == ["import 1", "import 2"]


def test_an_attempts_number_never_changes(staff):
    for text in ("1", "2", "3"):
        staff.grade({plain("ann"): text})
    staff.undo(2)
    staff.grade({plain("ann"): "4"}, canvas_roster("1:ann"))
    assert [part[:9] for part in staff.row("1")["attempts"].split(" | ")] == [
        f"attempt {number}" for number in (1, 3, 4)
    ]


@pytest.mark.parametrize("stale", [("9", 8), ("5", 10)])
def test_a_zip_and_a_worksheet_of_different_days_are_held_until_both_are_fresh(
    tmp_path, marked, stale
):
    old, fresh = ("5", 8), ("9", 10)
    for number, order in enumerate([(old, stale), *permutations([old, stale, fresh])]):
        staff = Staff(tmp_path / str(number))
        for text, hour in order:
            marks = staff.grade({moodle(1): text}, worksheet((1, "ann", "", hour)))
        assert marks == {"1": 9 if fresh in order else None}
        assert fresh not in order or staff.standings["1"].submitted_at.hour == 10


@pytest.mark.parametrize("count", ["latest", "best"])
@pytest.mark.parametrize("order", list(permutations([("5", 8), ("20", 8), ("20", 10)])))
def test_an_old_worksheet_does_not_make_late_work_punctual(tmp_path, marked, order, count):
    due = DUE.replace(hour=8, minute=30)
    policy = LatePolicy(due, 10, last_date=due + timedelta(hours=1), count=count)
    staff = Staff(tmp_path, replace(MATERIALS, assignment=replace(SUMS, late=policy)))
    for text, hour in order:
        marks = staff.grade({moodle(1): text}, worksheet((1, "ann", "", hour)))
    assert (marks, staff.standings["1"].attempts) == ({"1": 5}, 2)


def test_the_best_attempt_is_held_if_its_time_may_be_another_attempts(tmp_path, marked):
    staff = with_policy(tmp_path, count="best")
    for text, hour in [("5", 8), ("20", 8), ("9", 10)]:
        marks = staff.grade({moodle(1): text}, worksheet((1, "ann", "", hour)))
    assert (marks, "no time of its own" in staff.standings["1"].reason) == ({"1": None}, True)


def test_work_that_came_after_the_worksheet_is_held_until_it_has_a_time(tmp_path, marked):
    staff = with_policy(tmp_path)
    fresh = worksheet((1, "ann", "", 9)).replace("Thursday, 4", "Friday, 5")
    old = fresh.replace("Submitted for grading", "No submission")
    old = old.replace("Friday, 5 March 2027, 9:07 AM", "-")
    marks = [staff.grade({moodle(1): "20"}, roster)["1"] for roster in (old, fresh, old)]
    assert marks == [None, 18, 18]


def test_attempts_with_no_time_are_listed_with_their_names_and_downloads(staff):
    staff.grade({"ann.py": "10", "1.py": "4"}, canvas_roster("1:ann"), source="monday")
    assert "attempt 2 (ann in monday)" in staff.row("1")["attempts"]


def test_part_of_a_project_does_not_replace_the_whole_unasked(tmp_path, marked):
    project = replace(SUMS, files=("a.py", "b.py"))
    answers = dict.fromkeys(project.files, b"")
    staff = Staff(tmp_path, replace(MATERIALS, assignment=project, private=answers))
    staff.grade({"ann/a.py": "15", "ann/b.py": "15", "bob/a.py": "9", "bob/b.py": "9"})
    assert staff.email("ann.py", "5")["ann"] is None
    assert "lacks a.py, b.py" in staff.standings["ann"].reason
    staff.decide("ann", attempt="2")
    assert staff.email("ann.py", "5") == {"ann": 5, "bob": 9}


def test_the_list_of_changes_gives_no_attempt_for_a_student_with_no_mark(staff):
    staff.grade({plain(1): "10", plain(2): "4"})
    staff.grade({plain(1): "4", plain(2): "4"})
    assert [change.cause for change in staff.result.changes] == [""]


def test_the_same_command_finishes_an_interrupted_undo(staff, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    for text in ("5", "10", "20"):
        staff.grade({plain(1): text})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("autograder.classrun.run.write_reports", interrupt)
        staff.undo()
    assert staff.undo() == {"1": 10}
    assert "Import 3" in staff.notes
    assert staff.undo() == {"1": 5}


def test_no_step_after_an_undo_leads_to_a_second_one(staff):
    for text in ("10", "4", "20"):
        staff.grade({plain(1): text})
    staff.undo()
    said = " ".join(summary(staff.result, SUMS, after_undo=True).split())
    assert "Do not repeat `undo`" in said
    assert "same command" not in said


def test_a_worksheet_in_another_zone_makes_no_second_attempt(staff):
    files = {moodle(1): "5", moodle(2): "9"}
    for shift in (0, 3, 3):
        roster = worksheet((1, "ann", "", 2 + shift), (2, "ann", "", 4 + shift))
        assert staff.grade(files, roster) == {"1": 5, "2": 9}
    assert [(s.attempts, s.submitted_at.hour) for s in staff.result.standings] == [(1, 5), (1, 7)]


def test_setting_a_due_date_later_makes_no_second_attempt(tmp_path, staff):
    download = {moodle(1): "5"}, worksheet((1, "ann", "", 9))
    staff.grade(*download)
    staff.materials = with_policy(tmp_path).materials
    staff.grade(*download)
    ann = staff.standings["1"]
    assert (ann.attempts, ann.submitted_at.isoformat()) == (1, "2027-03-04T09:07:00-05:00")


def test_a_draft_stays_a_draft_without_the_worksheet_until_staff_pick_it(staff):
    submitted = worksheet((1, "ann", "", 9))
    draft = submitted.replace("Submitted for grading", "Draft (not submitted)")
    for roster in (draft, None):
        assert staff.grade({moodle(1): "5"}, roster) == {"1": None}
    staff.decide("1", attempt="1")
    assert staff.grade({moodle(1): "5"}, draft) == {"1": 5}


def test_a_complete_download_replaces_an_incomplete_one_of_the_same_time(run):
    run(work("1", "0", submitted_at=DUE, problem="The download lacks a file."))
    assert run(work("1", "9", submitted_at=DUE)).standings[0].score == 9


def test_attempts_that_nothing_orders_wait_for_staff(run):
    (ada,) = run(work("ada", "5"), work("ada", "9")).standings
    assert (ada.score, "which attempt is the latest" in ada.reason) == (None, True)


def test_the_kit_deducts_for_work_that_canvas_never_had(tmp_path, marked):
    staff = with_policy(tmp_path, last_date=DUE + timedelta(days=3))
    roster = canvas_roster("1:ann", "2:bob", "3:cy")
    staff.grade({canvas(3): "20"}, roster)
    files = {f"submitted/{login}/sums/sums.py": "20" for login in ("ann", "bob")}
    files["submitted/ann/sums/timestamp.txt"] = "2027-03-06 12:00:00 UTC"
    files["submitted/bob/sums/timestamp.txt"] = "2027-03-16 12:00:00 UTC"
    staff.grade(files, roster)
    assert uploaded(staff.out) == {"1": 16, "2": 0, "3": 20}
    assert "Doe, Al (id 1, 20 -> 16, 2 days late)" in staff.notes
    assert "it applies its own late policy" in staff.notes
