"""Several uploads in a row, with staff at work in the LMS between them."""

import html
import re
from dataclasses import replace

import pytest

from autograder.classrun.upload import _learn_last_upload
from autograder.lms.upload import withdrawn_marks
from autograder.lms.upload_history import UploadHistory
from autograder.model.standing import Standing, Status
from autograder.model.submission import Origin
from tests.support.lms import ASSIGNMENT, CLASSES, MOODLE_FILES, MOODLE_ROSTER, standings_of

GRADED_AT = "Friday, 6 March 2026, 9:30 AM"


def flattened(comment):
    """As Moodle's worksheet gives a comment."""
    return html.unescape(re.sub("<[^>]*>", "", comment.replace("</p>", "   ")))


@pytest.fixture
def send(read, upload):
    """Upload for Sam Okafor, participant 4, given what Moodle has. Its maximum is 50."""

    def send(grade="", held="", **changes):
        quoted = held.replace('"', '""')
        roster = MOODLE_ROSTER
        if grade or held:
            roster = roster.replace(",,50.00", f",{grade},50.00", 1)
            roster = roster.replace(",-,\n", f',"{GRADED_AT}","{quoted}"\n', 1)
        download = read(MOODLE_FILES, roster)
        first, *others = standings_of(download)
        sent = upload(download, [replace(first, **changes), *others], send.history)
        sent.row = next((row for row in sent.rows if row[0] == "Participant 4"), None)
        return sent

    send.history = UploadHistory()
    return send


def test_a_regrade_replaces_the_kits_grade_and_comment(send):
    held = flattened(send(score=10, comment="It's a < b & c").row[3])
    sent = send("25.00", held)
    assert sent.row[1] == "50"
    assert sent.row[3] == send().row[3]
    assert "the kit's earlier grades for: Sam Okafor (id 4, 25 -> 50)" in sent.steps


def test_a_regrade_from_another_folder_knows_the_kits_grade_by_its_comment(send):
    held = flattened(send(score=10).row[3])
    send.history = UploadHistory()
    assert [send("25.00", held).row[1] for _ in range(2)] == ["50", "50"]


@pytest.mark.parametrize(
    "edit", [str, lambda text: text.replace("20 / 20", "16 / 20"), lambda _: ""]
)
def test_a_grade_typed_in_moodle_stays(send, edit):
    held = edit(flattened(send().row[3]))
    for _ in range(2):
        sent = send("40.00", held)
        assert sent.row is None
        assert "leaves them alone: Sam Okafor (id 4, 40 there, 50 here)" in sent.steps
        assert not any("_4_" in name for name in sent.feedback)


def test_of_an_override_and_a_grade_typed_in_moodle_the_later_counts(send):
    override = {"score": 12, "override_reason": "Agreed"}
    sent = send("40.00", flattened(send().row[3]), **override)
    assert sent.row[1] == "30"
    assert "REPLACES grades in Moodle that did not come from the kit: Sam Okafor" in sent.steps
    assert send("45.00", flattened(sent.row[3]), **override).row is None


def test_words_typed_anywhere_in_the_kits_comment_stay_once(send):
    comment = send(score=10, comment="An old remark").row[3]
    for place in [tag.end() for tag in re.finditer("<br>|<span[^>]*>|</p>", comment)]:
        held = flattened(f"{comment[:place]}See me: a &lt; b.{comment[place:]}")
        for _ in range(2):
            held = flattened(send("", held).row[3])
            assert " ".join(held.split()).startswith("See me: a < b. Perceptron: 20 / 20")
            assert "old remark" not in held


def test_a_line_that_staff_reworded_stays(send):
    held = flattened(send(comment="Come on Monday").row[3]).replace("Monday", "Friday")
    assert "Come on Friday" in send("50.00", held).row[3]


def test_an_upload_with_no_record_is_learnt_from_its_file(send):
    cell = send(score=10, comment="An old remark").row[3]
    send.history = UploadHistory()
    send.history.add_comments_in(["Participant 4", cell], ASSIGNMENT)
    assert "old remark" not in send("25.00", flattened(cell)).row[3]


def test_a_zero_arrives_beside_a_comment_with_no_grade(send):
    assert send("", "See me", score=0).row[1] == "0.000001"
    assert send(score=0).row[1] == send("0.00", "See me", score=0).row[1] == "0"


def test_a_withdrawn_mark_is_named_while_the_lms_shows_it(send):
    held, gone = flattened(send().row[3]), {"status": Status.MISSING, "score": None, "attempts": 0}
    for _ in range(2):
        steps = send("50.00", held, **gone).steps
        assert "clear the grade and feedback in Moodle for: Sam Okafor (id 4, given 50)." in steps
        assert "unmatched" not in steps
    send("", held, **gone)
    assert "clear the grade" not in send("", held, **gone).steps


def test_a_withdrawn_zero_can_be_kept(send):
    send(score=0)
    steps = send(status=Status.MISSING, score=None, attempts=0).steps
    assert "grade with --missing-zero" in steps


def test_work_that_staff_named_and_no_roster_has_needs_a_mapping(send):
    steps = send(student="ann", origin=Origin(filed_by_hand=True)).steps
    assert "Say whose work it is in mapping.csv" in steps


def test_a_withdrawn_mark_is_named_without_a_roster(send):
    send()
    left = [Standing(student, "", Status.GRADED, 7, attempts=1) for student in ("5", "2")]
    (note,) = withdrawn_marks(send.history, left)
    assert "for: Sam Okafor (id 4, given 50)." in note


GRADE_CELLS = {
    "canvas": ("4.50,,", "4.50,{},"),
    "blackboard": ("Yes,,Needs Grading", "Yes,,{}"),
    "brightspace": ("Sam,,", "Sam,{},"),
}


@pytest.fixture(params=GRADE_CELLS)
def send_over(request, read, upload):
    """Upload 50 for Sam Okafor over a grade in another LMS. Returns his rows, and the upload."""
    files, roster, _ = CLASSES[request.param]
    empty, filled = GRADE_CELLS[request.param]

    def send_over(grade, history, **changes):
        download = read(files, roster.replace(empty, filled.format(grade), 1))
        first, *others = standings_of(download)
        sent = upload(download, [replace(first, **changes), *others], history)
        sent.roster = download.roster
        return [
            row for row in sent.rows if first.student in row or f"#{first.student}" in row
        ], sent

    return send_over


@pytest.mark.parametrize(
    ("grade", "changes", "is_sent", "note"),
    [
        (25, {}, True, r"the kit's earlier grades for: .*Okafor.*25 -> 50"),
        (40, {}, False, r"leaves them alone: .*Okafor.*40 there, 50 here"),
        (0, {}, True, r"not come from the kit: .*Okafor.*0 -> 50"),
        (40, {"override_reason": "Agreed"}, True, r"not come from the kit: .*Okafor.*40 -> 50"),
    ],
)
def test_other_lmss_keep_a_typed_grade(send_over, grade, changes, is_sent, note):
    history = UploadHistory()
    send_over("", history, score=10)
    for _ in range(2):
        rows, sent = send_over(grade, history, **changes)
        assert ["50" in row for row in rows] == ([True] if is_sent else [])
        assert re.search(note, sent.steps)


@pytest.mark.parametrize("missed_a_run", [False, True])
def test_a_zero_from_before_the_work_was_marked_is_replaced_and_named(send_over, missed_a_run):
    history = UploadHistory()
    if missed_a_run:
        send_over("", history, status=Status.MISSING, score=None, attempts=0)
    for _ in range(2):
        [row], sent = send_over(0, history)
        assert "50" in row
        assert re.search("did not come from the kit: .*Okafor.*0 -> 50", sent.steps)


def test_the_grades_of_an_upload_with_no_record_are_learnt_from_its_file(send_over):
    _, earlier = send_over("", UploadHistory(), score=10)
    history = UploadHistory()
    _learn_last_upload(history, earlier.folder, ASSIGNMENT, earlier.roster)
    [row], _ = send_over(25, history)
    assert "50" in row


def test_a_zero_typed_in_moodle_stays(send):
    assert send("0.00").row is None


def test_nobody_is_told_to_clear_a_grade_that_staff_typed(send):
    held, gone = flattened(send().row[3]), {"status": Status.MISSING, "score": None, "attempts": 0}
    assert "clear the grade and" not in send("40.00", held, **gone).steps
