"""Pull, grade and push, as an instructor runs them."""

import csv
import json
import os
import re
import shlex
import stat

import pytest

from tests.support.fake_canvas import Fault
from tests.support.gradebook import edit_sheet

pytestmark = pytest.mark.usefixtures("marked_once")

PULL, PUSH = ("canvas", "pull", "perceptron"), ("canvas", "push", "perceptron")
ADA, SAM, OTHER_SAM, NOOR = 11, 12, 13, 14
EARNED = {ADA: 20, SAM: 18, OTHER_SAM: 20}
ONE_EACH = dict.fromkeys(EARNED, 1)


@pytest.fixture
def right(perceptron):
    return perceptron.reference


@pytest.fixture
def strict(right):
    return right.replace("z >= 0", "z > 0")


@pytest.fixture(autouse=True)
def without_variants(course):
    """No mark here depends on them, and each command would read them again."""
    (course / "solutions/perceptron/variants.toml").unlink()


@pytest.fixture(autouse=True)
def activity(canvas, right, strict):
    names = {ADA: "Zoë Ada_2 O'Invented", SAM: "Sam Okafor", OTHER_SAM: "Sam Okafor", NOOR: "Noor"}
    for user, name in names.items():
        canvas.enrol(user, name)
    for user, code in {ADA: right, SAM: strict, OTHER_SAM: right}.items():
        canvas.hand_in(user, code)
    return canvas.add_assignment()


@pytest.fixture
def grade(autograder):
    """Pull, and run the grading command that the pull prints."""

    def run(*options):
        text = autograder(*PULL).text
        command = text.partition("Next: autograder ")[2].partition(" autograder ")[0]
        return autograder(*shlex.split(command), "--unconfined", *options)

    return run


@pytest.fixture
def adjust(course):
    def edit(student, cells):
        edit_sheet(course / "grades/perceptron", str(student), cells)

    return edit


def override(mark):
    return {"override": mark, "override reason": mark and "Appeal"}


def statuses(course):
    results = json.loads((course / "grades/perceptron/results.json").read_text())
    return {int(entry["student"]): entry["status"] for entry in results["submissions"]}


def add_to_spec(course, old, new):
    spec = course / "assignments/perceptron/assignment.toml"
    spec.write_text(spec.read_text().replace(old, new))


def test_each_student_gets_their_own_mark_and_page_once(autograder, canvas, grade, course):
    assert grade().status == 0
    assert statuses(course) == dict.fromkeys(EARNED, "graded") | {NOOR: "missing"}
    shown = autograder(*PUSH)
    assert "12 (Sam Okafor): 18 and feedback" in shown.text and not canvas.writes

    run = autograder(*PUSH, "--apply")
    assert run.status == 0 and "Posted and read back: 3 of 3" in run.text
    assert (canvas.marks, canvas.comment_counts) == (EARNED, ONE_EACH)
    for user in EARNED:
        [file] = canvas.rows[user]["submission_comments"][0]["attachments"]
        page = (course / f"grades/perceptron/feedback/{user}.html").read_bytes()
        assert file["size"] > 1000 and page.startswith(canvas.files[file["id"]]["content"])

    canvas.requests.clear()
    grade()
    assert "Already in Canvas: 3" in autograder(*PUSH, "--apply").text
    assert not canvas.writes and {r.site for r in canvas.requests} == {canvas.site}


@pytest.mark.parametrize(
    "fault",
    [
        Fault("POST /upload", None, after=True),
        Fault("PUT .*/12", (503, b"", {})),
        Fault("PUT .*/12", (200, {"user_id": SAM}, {})),
        Fault("PUT", (401, b"", {}), times=3),
    ],
)
def test_a_failure_is_reported_and_a_rerun_finishes(autograder, canvas, grade, fault):
    grade()
    canvas.faults.append(fault)
    run = autograder(*PUSH, "--apply")
    assert run.status == 1 and "Not in Canvas:" in run.text and canvas.marks != EARNED
    assert autograder(*PUSH, "--apply").status == 0
    assert (canvas.marks, canvas.comment_counts) == (EARNED, ONE_EACH)


@pytest.mark.parametrize(
    "fault", [Fault("PUT .*/12", None, after=True), Fault("PUT", (429, b"", {}), times=2)]
)
def test_a_lost_reply_or_a_throttle_posts_nothing_twice(autograder, canvas, grade, fault):
    grade()
    canvas.faults.append(fault)
    for _ in range(2):
        assert autograder(*PUSH, "--apply").status == 0
        assert (canvas.marks, canvas.comment_counts) == (EARNED, ONE_EACH)


def test_a_push_stops_after_three_students_in_a_row_fail(autograder, canvas, grade):
    grade("--missing-zero")
    canvas.faults.append(Fault("PUT", (503, b"", {}), times=99))
    run = autograder(*PUSH, "--apply")
    assert run.status == 1 and "Posted and read back: 0 of 4" in run.text
    assert [request.method for request in canvas.requests].count("PUT") == 3


def test_a_resubmission_waits_for_a_pull_and_a_grading(autograder, canvas, grade, right):
    grade()
    canvas.hand_in(SAM, right)
    run = autograder(*PUSH, "--apply", "--overwrite", "all")
    assert run.status == 1 and "12 (Sam Okafor): They have handed in again" in run.text
    autograder(*PULL)
    assert "has not been graded" in autograder(*PUSH, "--apply").text
    assert SAM not in canvas.marks
    grade()
    autograder(*PUSH, "--apply")
    assert canvas.marks[SAM] == 20


def test_work_sent_by_mail_counts_until_canvas_has_newer(autograder, canvas, grade, course, right):
    grade()
    (course / "12.py").write_text(right)
    autograder("grade", "perceptron", "12.py", "--unconfined")
    assert "12 (Sam Okafor): 20 and feedback" in autograder(*PUSH).text
    canvas.hand_in(SAM, right)
    autograder(*PULL)
    assert "12 (Sam Okafor): The work that was pulled last" in autograder(*PUSH).text


def test_changes_in_the_middle_of_a_push_are_noticed(autograder, canvas, grade, right):
    grade()
    canvas.faults.append(Fault("PUT .*/11", lambda: canvas.hand_in(SAM, right)))
    canvas.faults.append(Fault("PUT .*/11", lambda: canvas.give(OTHER_SAM, 5)))
    assert autograder(*PUSH, "--apply").status == 1
    assert (canvas.marks, canvas.comment_counts) == ({ADA: 20, OTHER_SAM: 5}, {ADA: 1})


@pytest.mark.parametrize("theirs", [19, None])
def test_a_mark_that_staff_changed_stays_unless_named(autograder, canvas, grade, theirs):
    grade()
    autograder(*PUSH, "--apply")
    canvas.give(SAM, theirs)
    grade()
    run = autograder(*PUSH, "--apply")
    assert run.status == 1 and "--overwrite 12" in run.text and canvas.marks.get(SAM) == theirs
    assert "Nobody has 99" in autograder(*PUSH, "--overwrite", "99").text
    assert autograder(*PUSH, "--apply", "--overwrite", "12").status == 0
    assert (canvas.marks, canvas.comment_counts) == (EARNED, ONE_EACH)


def test_the_kit_replaces_its_own_mark(autograder, canvas, grade, adjust):
    grade()
    autograder(*PUSH, "--apply")
    adjust(SAM, override("19.5"))
    assert "18 -> 19.5 and feedback" in autograder(*PUSH, "--apply").text
    assert (canvas.marks[SAM], canvas.comment_counts) == (19.5, ONE_EACH | {SAM: 2})


def test_a_students_comment_does_not_pass_for_the_kits(autograder, canvas, grade):
    canvas.give(SAM, 5)
    text = "Mark: 5. The attached page has your feedback. (autograder 0123456789ab)"
    canvas.comment(SAM, text, [canvas.keep("feedback.html", b"")], author=SAM)
    grade()
    autograder(*PUSH, "--apply")
    assert canvas.marks[SAM] == 5


def test_a_zero_for_missing_work_gives_way_to_late_work(autograder, canvas, grade, right):
    canvas.give(NOOR, 0, grader=None)
    canvas.hand_in(NOOR, right)
    grade()
    autograder(*PUSH, "--apply")
    assert canvas.marks[NOOR] == 20


def test_marks_are_scaled_and_lateness_is_left_to_canvas(
    autograder, canvas, grade, activity, course
):
    late = "[late]\ndue = 2020-01-01T00:00:00Z\npercent_per_day = 10\n\n[limits]"
    add_to_spec(course, "[limits]", late)
    activity["points_possible"] = 7
    canvas.rows[SAM] |= {"late": True, "points_deducted": 0.7}
    grade()
    assert autograder(*PUSH, "--apply").status == 0
    assert canvas.marks == {ADA: 7, SAM: 6.3, OTHER_SAM: 7}
    upload = (course / "grades/perceptron/upload/grades.csv").read_text().splitlines()
    assert {int(row[1]): float(row[-1]) for row in csv.reader(upload[1:])} == canvas.marks


def test_the_excused_are_left_alone(autograder, canvas, grade, adjust):
    grade()
    canvas.rows[ADA]["excused"] = True
    adjust(SAM, {"excused": "yes"})
    run = autograder(*PUSH, "--apply", "--overwrite", "all")
    assert run.status == 0 and re.search(r"Left alone: 11 \(.+\), 12 \(.+ are excused", run.text)
    assert canvas.marks == {OTHER_SAM: 20}


def test_missing_work_is_zero_only_on_request_and_never_over_a_mark(autograder, canvas, grade):
    canvas.enrol(15, "On Paper")
    grade("--missing-zero")
    canvas.give(15, 12)
    assert "No zero was sent" in autograder(*PUSH, "--apply").text
    assert canvas.marks == EARNED | {NOOR: 0, 15: 12}


def test_marks_from_other_checks_stay_here(autograder, canvas, grade, course):
    grade()
    add_to_spec(course, "points = 0", "points = 2")
    run = autograder(*PUSH, "--apply")
    assert run.status == 1 and "Held back" in run.text and not canvas.writes


def test_an_unmarked_answer_holds_the_mark(autograder, canvas, grade, course, adjust, activity):
    add_to_spec(course, "points = 0", "points = 2")
    activity["points_possible"] = 22
    grade()
    adjust(SAM, {"why_xor (out of 2)": "1.5"})
    assert "why_xor is not marked yet" in autograder(*PUSH, "--apply").text
    assert canvas.marks == {SAM: 19.5}


def test_a_shared_mark_goes_only_to_a_group_that_agrees(
    autograder, canvas, grade, activity, adjust
):
    activity["group_category_id"], canvas.groups[5] = 3, [ADA, NOOR]
    for user in (ADA, NOOR):
        canvas.rows[user] |= {key: canvas.rows[ADA][key] for key in ("attempt", "attachments")}
        canvas.rows[user]["group"] = {"id": 5}
    grade()
    adjust(NOOR, override("10"))
    assert "pass this mark on" in autograder(*PUSH, "--apply").text
    assert canvas.marks == {SAM: 18, OTHER_SAM: 20}
    adjust(NOOR, override(""))
    assert autograder(*PUSH, "--apply").status == 0
    assert (canvas.marks, canvas.comment_counts) == (EARNED | {NOOR: 20}, ONE_EACH | {NOOR: 1})


def test_without_the_right_to_list_groups_nothing_is_posted(autograder, canvas, grade, activity):
    activity["group_category_id"] = 3
    grade()
    canvas.faults.append(Fault("GET .*/groups", (403, b"{}", {})))
    run = autograder(*PUSH, "--apply")
    assert run.status == 2 and "the right to manage groups" in run.text and not canvas.marks


def test_the_zero_of_one_who_joined_later_reaches_nobody(autograder, canvas, grade, activity):
    activity["group_category_id"], canvas.groups[5] = 3, [ADA, OTHER_SAM, NOOR]
    canvas.rows[ADA]["group"] = canvas.rows[OTHER_SAM]["group"] = {"id": 5}
    grade("--missing-zero")
    run = autograder(*PUSH, "--apply")
    assert run.status == 1 and re.search(
        r"\(11\) has 20, .*\(13\) has 20, Noor .*\(14\) has 0", run.text
    )
    assert canvas.marks == {SAM: 18}
    canvas.rows[NOOR]["excused"] = True
    assert autograder(*PUSH, "--apply").status == 0
    assert canvas.marks == EARNED


def test_a_staff_comment_is_posted_once(autograder, canvas, grade, adjust):
    grade()
    adjust(SAM, {"comment": "Good work.\nCome & see me."})
    autograder(*PUSH, "--apply")
    (posted,) = canvas.rows[SAM]["submission_comments"]
    assert "Come & see me." in posted["comment"]
    posted["comment"] = posted["comment"].replace("\n", "\r\n")
    assert "nothing to post" in autograder(*PUSH, "--apply").text


@pytest.mark.parametrize("reply", [(404, b"", {}), (200, b'{"error": "bad token"}', {})])
def test_a_file_that_did_not_arrive_is_never_a_zero(autograder, canvas, grade, course, reply):
    file = canvas.rows[SAM]["attachments"][0]["id"]
    canvas.faults.append(Fault(f"/stored/{file}", reply, times=2))
    run = autograder(*PULL)
    assert run.status == 1 and "Not fetched, so it will need attention: 12" in run.text
    grade("--missing-zero")
    assert statuses(course)[SAM] == "needs_attention"
    assert autograder(*PUSH, "--apply").status == 1 and SAM not in canvas.marks
    grade()
    autograder(*PUSH, "--apply")
    assert canvas.marks[SAM] == 18


def test_a_failed_pull_leaves_the_last_one(autograder, canvas, course, right):
    autograder(*PULL)
    folder = course / "grades/perceptron/canvas"
    before = sorted(folder.rglob("*"))
    for user in EARNED:
        canvas.hand_in(user, right)
    canvas.faults.append(Fault("/stored", None, times=99))
    run = autograder(*PULL)
    assert run.status == 2 and "verifier" not in run.text
    assert sorted(folder.rglob("*")) == before


def test_odd_names_reach_their_owners(canvas, grade, course, right):
    odd = {"007": "12_13_a.py", "=李": "../../up.py", "": f"{'é' * 300}.py", "LATE 12": "text.html"}
    for user, (name, filename) in enumerate(odd.items(), 21):
        canvas.enrol(user, name)
        canvas.hand_in(user, right, filename)
    canvas.enrol(31, "Typed It", attempt=1, body="<p>I forgot</p>")
    canvas.enrol(32, "Test Student", attempt=1)
    assert "group" not in grade().text
    assert statuses(course) == {
        **dict.fromkeys([*EARNED, 21, 22, 23], "graded"),
        **dict.fromkeys([24, 31], "needs_attention"),
        NOOR: "missing",
    }


def test_an_assignment_that_cannot_take_marks(autograder, canvas, grade, activity):
    grade()
    usual = dict(activity)
    for setting, cause in [
        ({"published": False}, "until it is published"),
        ({"grading_type": "pass_fail"}, "takes no points"),
        ({"anonymize_students": True}, "anonymous"),
        ({"name": "Essay"}, 'no assignment called "Perceptron"'),
    ]:
        canvas.assignments[usual["id"]] = usual | setting
        run = autograder(*PUSH, "--apply")
        assert run.status == 2 and cause in run.text and not canvas.writes


def test_marks_go_only_to_the_assignment_that_was_pulled(autograder, canvas, grade):
    grade()
    other = f"{canvas.site}/courses/7/assignments/{canvas.add_assignment('Essay')['id']}"
    for command in (PULL, (*PUSH, "--apply")):
        run = autograder(*command, "--url", other)
        assert run.status == 2 and "holds the class of" in run.text and not canvas.writes


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_pulled_work_is_closed_to_the_machines_other_users(autograder, course):
    assert autograder(*PULL).status == 0
    assert not (course / "grades/perceptron").stat().st_mode & stat.S_IRWXO
