import re

import pytest

from tests.support.fake_canvas import Fault

pytestmark = pytest.mark.usefixtures("built_once")

PUBLISH = ("canvas", "publish", "perceptron")


def linked(canvas):
    [assignment] = [a for a in canvas.assignments.values() if "description" in a]
    numbers = re.findall(r'"/courses/7/files/(\d+)/', assignment["description"])
    return {canvas.files[int(n)]["name"]: canvas.files[int(n)]["content"] for n in numbers}


@pytest.mark.parametrize("upload_status", [302, 201])
def test_shown_first_then_created_then_left_alone(autograder, canvas, release, upload_status):
    canvas.upload_status = upload_status
    run = autograder(*PUBLISH)
    for change in ("create the assignment", 'points possible to "20"', "published to false"):
        assert change in run.text
    assert "add --apply" in run.text and not canvas.writes

    assert autograder(*PUBLISH, "--apply").status == 0
    [created] = canvas.assignments.values()
    assert (created["name"], created["points_possible"]) == ("Perceptron", 20)
    assert created["published"] is False and "ipynb" in created["allowed_extensions"]
    assert linked(canvas)["perceptron.zip"] == release and len(linked(canvas)) == 3

    canvas.requests.clear()
    assert "already has this version" in autograder(*PUBLISH, "--apply").text
    assert not canvas.writes


def test_an_update_keeps_what_the_instructor_set(autograder, canvas):
    for number in range(4):
        canvas.add_assignment(f"Essay {number}")
    canvas.add_assignment("PERCEPTRON", points_possible=100, graded_submissions_exist=True)
    assert "replace the description" in autograder(*PUBLISH, "--apply").text
    assert len(canvas.assignments) == 5
    assert list(canvas.writes[-1].fields) == ["assignment[description]"]


def test_points_follow_the_assignment_until_there_are_marks(autograder, canvas):
    existing = canvas.add_assignment(points_possible=10, submission_types=["none"])
    assert 'set points possible to "20"' in autograder(*PUBLISH, "--apply").text
    assert (existing["points_possible"], existing["submission_types"]) == (20, ["online_upload"])


def test_a_deleted_file_is_put_back(autograder, canvas, release):
    autograder(*PUBLISH, "--apply")
    del canvas.files[min(canvas.files)]
    autograder(*PUBLISH, "--apply")
    assert linked(canvas)["perceptron.zip"] == release


@pytest.mark.parametrize("status", [403, 503])
def test_a_file_that_cannot_be_checked_does_not_cost_staff_their_edits(autograder, canvas, status):
    autograder(*PUBLISH, "--apply")
    [assignment] = canvas.assignments.values()
    assignment["description"] += "<p>Bring a pencil.</p>"
    canvas.faults.append(Fault(r"GET .*/courses/7/files/\d+", (status, b"", {}), times=3))
    assert autograder(*PUBLISH, "--apply").status == 2
    assert "Bring a pencil" in assignment["description"]


@pytest.mark.parametrize("step", ["POST /upload", "POST .*/assignments"])
def test_a_rerun_after_a_lost_reply_makes_one_assignment(autograder, canvas, step):
    canvas.faults.append(Fault(step, None, after=True))
    assert autograder(*PUBLISH, "--apply").status == 2
    assert autograder(*PUBLISH, "--apply").status == 0
    assert len(canvas.assignments) == 1 and len(linked(canvas)) == 3


def test_of_two_with_one_name_the_address_chooses(autograder, canvas):
    first, second = canvas.add_assignment(), canvas.add_assignment()
    run = autograder(*PUBLISH, "--apply")
    address = f"{canvas.site}/courses/7/assignments/{second['id']}"
    assert run.status == 2 and address in run.text and not canvas.writes
    autograder(*PUBLISH, "--apply", "--url", address)
    assert "description" in second and "description" not in first


def test_files_that_canvas_locks_are_named_until_rights_are_declared(autograder, canvas):
    canvas.needs_usage_rights = True
    for _ in range(2):
        run = autograder(*PUBLISH, "--apply")
        assert run.status == 1 and "Students cannot open the files" in run.text
    assert autograder(*PUBLISH, "--apply", "--usage-rights", "own_copyright").status == 0
    assert [file["locked"] for file in canvas.files.values()] == [False] * 3


@pytest.mark.parametrize("command", ["publish", "pull"])
def test_another_due_date_in_canvas_stops_the_command(autograder, canvas, course, command):
    with (course / "assignments/perceptron/assignment.toml").open("a") as spec:
        spec.write("\n[late]\ndue = 2027-03-04T12:00:00Z\npercent_per_day = 10\n")
    canvas.add_assignment(due_at="2027-03-06T12:00:00Z")
    run = autograder("canvas", command, "perceptron")
    assert run.status == 2 and "Canvas's due date is Sat 06 Mar 2027 12:00, but" in run.text
