from dataclasses import replace
from datetime import timedelta

from autograder.gradebook.records import Decision, Enrolment, Field
from autograder.model.assignment import LatePolicy, Question
from autograder.model.errors import NeedsAttention
from autograder.model.standing import Status
from autograder.model.submission import HandedInFile, Origin, Submission
from tests.support.gradebook import DUE, LATE, RULES, SUMS, edit_sheet, graded, scores, work

ZEROS = replace(RULES, missing_zero=True)


def decide(book, student, field, value, **about):
    book.decide(Decision(student, field, value, **about))


def test_a_second_batch_adds_to_the_first_and_keeps_earlier_attempts(book):
    graded(book, work("s10", "12"), work("s9", "15"))
    now = graded(book, work("s10", "18"), work("s11"))
    assert list(scores(now).items()) == [("s9", 15), ("s10", 18), ("s11", 20)]
    decide(book, "s10", Field.ATTEMPT, "1", picked=book.records["s10"].attempts[0].fingerprint)
    assert graded(book)["s10"].score == 12


def test_missing_work_is_zero_only_on_request_and_never_for_the_excused(book):
    roster = [Enrolment("ada"), Enrolment("bo"), Enrolment("cy", excused=True)]
    now = graded(book, work("ada"), roster=roster)
    assert (now["bo"].status, now["bo"].score) == (Status.MISSING, None)
    assert scores(graded(book, rules=ZEROS)) == {"ada": 20, "bo": 0, "cy": None}
    assert graded(book)["bo"].score is None


def test_no_zero_is_given_for_work_that_the_lms_has(book):
    roster = [Enrolment("ada", takes_zero=False), Enrolment("bo")]
    assert scores(graded(book, roster=roster, rules=ZEROS)) == {"ada": None, "bo": 0}


def test_no_zero_is_given_until_every_file_has_an_owner(book):
    stray = work("stray", problem="Whose is it?", origin=Origin(("stray.py",), unmatched=True))
    now = graded(book, stray, roster=[Enrolment("ada"), Enrolment("bo")], rules=ZEROS)
    assert scores(now) == {"ada": None, "bo": None, "stray": None}
    now = graded(book, work("ada", origin=Origin(("stray.py",))), rules=ZEROS)
    assert scores(now) == {"ada": 20, "bo": 0}


def test_unreadable_or_empty_work_needs_attention_even_when_zeros_are_asked_for(book):
    def damaged():
        raise NeedsAttention("It is damaged.")

    broken = Submission("ada", files=(HandedInFile("sums.py", damaged),))
    now = graded(book, broken, Submission("bo"), rules=ZEROS)
    assert [(s.status, s.score) for s in now.values()] == [(Status.NEEDS_ATTENTION, None)] * 2
    assert now["ada"].reason == "It is damaged."


def test_the_late_penalty_follows_its_inputs(book):
    ada = graded(book, work("ada", "18", submitted_at=DUE + timedelta(hours=30)), rules=LATE)["ada"]
    assert (ada.score, ada.days_late, ada.late_penalty) == (14, 2, 4)
    assert graded(book)["ada"].score == 18
    moved = replace(SUMS, late=LatePolicy(DUE + timedelta(days=1), 10))
    assert graded(book, rules=replace(RULES, assignment=moved))["ada"].score == 16
    decide(book, "ada", Field.EXTENSION, "2")
    assert graded(book, rules=LATE)["ada"].score == 18


def test_an_override_is_final_and_outlasts_new_checks_and_new_work(book):
    graded(book, work("ada", "5"))
    decide(book, "ada", Field.OVERRIDE, "19", out_of="/20")
    decide(book, "ada", Field.REASON, "Appeal")
    late_work = work("ada", "7", submitted_at=DUE + timedelta(days=3))
    ada = graded(book, late_work, rules=replace(LATE, checks="new checks"))["ada"]
    assert (ada.score, ada.late_penalty, ada.override_reason) == (19, 0, "Appeal")


def test_the_rosters_spelling_of_a_name_stays(book):
    graded(book, work("1", name="okaforsam"), roster=[Enrolment("1", "Sam Okafor")])
    assert graded(book, work("1", name="okaforsam"))["1"].name == "Sam Okafor"


def test_files_move_to_the_student_whom_a_later_run_says_they_belong_to(book):
    def file(student, text="12"):
        return work(student, text, origin=Origin(("sokafor",)))

    roster = [Enrolment("1"), Enrolment("2")]
    graded(book, file("sokafor"))
    assert scores(graded(book, file("1"), roster=roster)) == {"1": 12, "2": None}
    assert scores(graded(book, file("2"), roster=roster)) == {"1": None, "2": 12}
    assert scores(graded(book, file("1", "15"), roster=roster)) == {"1": 15, "2": 12}


def test_a_group_member_keeps_the_work_when_another_sections_roster_is_given(book):
    def member(student):
        return work(student, origin=Origin(("team",)))

    graded(book, member("1"), roster=[Enrolment("1")])
    assert scores(graded(book, member("2"), roster=[Enrolment("2")])) == {"1": 20, "2": 20}


def with_policy(**fields):
    return replace(RULES, assignment=replace(SUMS, late=LatePolicy(DUE, 10, **fields)))


def test_the_lms_s_own_extension_counts_and_the_longer_of_two_wins(book):
    late_work = work("ada", submitted_at=DUE + timedelta(days=3))
    roster = [Enrolment("ada", extension=DUE + timedelta(days=2))]
    assert graded(book, late_work, roster=roster, rules=LATE)["ada"].score == 18
    decide(book, "ada", Field.EXTENSION, "1")
    assert graded(book, rules=LATE)["ada"].score == 18
    decide(book, "ada", Field.EXTENSION, "3")
    assert graded(book, rules=LATE)["ada"].score == 20


def test_a_course_can_count_the_best_attempt_cap_the_penalty_and_set_a_last_date(book):
    week_late = DUE + timedelta(days=7)
    graded(book, work("ada", "19", submitted_at=DUE), work("bo", "5", submitted_at=DUE))
    graded(book, *(work(student, submitted_at=week_late) for student in ("ada", "bo", "cy")))
    last = DUE + timedelta(days=5)
    for policy, marks in [
        ({}, [6, 6, 6]),
        ({"count": "best"}, [19, 6, 6]),
        ({"max_percent": 25}, [15, 15, 15]),
        ({"last_date": last}, [19, 5, 0]),
        ({"last_date": last, "count": "best"}, [19, 5, 0]),
    ]:
        assert list(scores(graded(book, rules=with_policy(**policy))).values()) == marks
    decide(book, "cy", Field.EXTENSION, "7")
    assert graded(book, rules=with_policy(last_date=last))["cy"].score == 20


def test_the_best_attempt_waits_for_a_written_mark_only_if_that_could_change_it(run, tmp_path):
    rules = with_policy(count="best")
    rules = replace(
        rules, assignment=replace(rules.assignment, questions=(Question("why", "?", 3),))
    )
    run(work("ada", "15 First.", submitted_at=DUE - timedelta(days=1)), rules=rules)
    edit_sheet(tmp_path, "ada", {"why (out of 3)": "2"})
    assert (
        run(work("ada", "9 Second.", submitted_at=DUE - timedelta(hours=9)), rules=rules)[
            "ada"
        ].score
        == 17
    )
    ada = run(work("ada", "15 Third.", submitted_at=DUE), rules=rules)["ada"]
    assert (ada.score, ada.answers[0].text) == (None, "Third.")
    edit_sheet(tmp_path, "ada", {"why (out of 3)": "1"})
    ada = run(rules=rules)["ada"]
    assert (ada.score, ada.attempt) == (17, 1)


def test_points_taken_off_the_best_attempt_do_not_make_an_earlier_one_the_best(run, tmp_path):
    rules = with_policy(count="best")
    first, second, third = (DUE - timedelta(hours=hours) for hours in (3, 2, 1))
    run(
        work("ada", "10 a", submitted_at=first),
        work("ada", "10 b", submitted_at=second),
        rules=rules,
    )
    edit_sheet(tmp_path, "ada", {"adjust": "-5"})
    assert run(rules=rules)["ada"].score == 5
    ada = run(work("ada", "7", submitted_at=third), rules=rules)["ada"]
    assert (ada.score, "below the later attempt 3" in ada.reason) == (None, True)
    assert run(work("ada", "11", submitted_at=DUE), rules=rules)["ada"].score == 11
