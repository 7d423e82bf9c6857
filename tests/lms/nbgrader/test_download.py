import pytest

from autograder.model.errors import KitError
from tests.support.lms import CANVAS_ROSTER, authors, problems

SUBMITTED = {
    "sokafor/perceptron/perceptron.ipynb": "sam1",
    "sokafor/perceptron/timestamp.txt": b"2026-03-04 21:07:55.123456 UTC\n",
    "sokafor/mlp/mlp.ipynb": "other",
    "znunez/perceptron/perceptron.py": "zoe",
    "dquill/mlp/mlp.ipynb": "other",
}
COURSE = {f"submitted/{name}": what for name, what in SUBMITTED.items()} | {
    "source/perceptron/perceptron.ipynb": "teacher",
    "autograded/ann/perceptron/timestamp.txt": b"",
}


@pytest.mark.parametrize(
    ("name", "files"),
    [("course", COURSE), ("course.zip", COURSE), ("submitted", SUBMITTED), ("copy", SUBMITTED)],
)
def test_only_this_assignment_is_read(read, name, files):
    download = read(files, name=name)
    assert (download.lms, authors(download)) == ("nbgrader", {"sokafor": "sam1", "znunez": "zoe"})
    assert [len(s.files) for s in download.submissions] == [1, 1]
    assert "dquill" in download.notes[0]


@pytest.mark.parametrize(
    ("stamp", "time"),
    [
        ("2026-07-04 21:07:55.123456 UTC", "21:07:55.123456+00:00"),
        ("2026-07-04 21:07:55 America/Los_Angeles", "21:07:55-07:00"),
        ("2026-07-04 21:07:55 +0530", "21:07:55+05:30"),
        ("2026-07-04 21:07:55 PDT", "21:07:55-07:00"),
        ("2026-07-04 21:07:55", "21:07:55+00:00"),
        ("\n", None),
    ],
)
def test_timestamps(read, stamp, time):
    files = {"a/perceptron/a.py": "a", "a/perceptron/timestamp.txt": stamp.encode()}
    (submission,) = read(files).submissions
    found = submission.submitted_at
    assert (submission.problem, found and found.isoformat()) == ("", time and f"2026-07-04T{time}")


@pytest.mark.parametrize("stamp", [b"yesterday", b"2026-07-04 21:07:55 Mars/Olympus"])
def test_a_timestamp_that_cannot_be_read_needs_attention(read, stamp):
    download = read(SUBMITTED | {"sokafor/perceptron/timestamp.txt": stamp})
    assert "timestamp.txt" in problems(download)["sokafor"]


def test_an_assignment_of_another_name_is_found_by_its_file(read):
    renamed = {name.replace("/perceptron/", "/ps1/"): what for name, what in SUBMITTED.items()}
    assert authors(read(renamed)) == {"sokafor": "sam1", "znunez": "zoe"}
    with pytest.raises(KitError, match="no assignment perceptron, only: mlp"):
        read({"a/mlp/mlp.ipynb": "a"}, name="submitted")


def test_logins_reach_an_lms_roster(read):
    download = read(SUBMITTED, CANVAS_ROSTER)
    assert authors(download) == {"4821": "sam1", "4823": "zoe"}
    assert download.submissions[0].origin.filed_by_hand
