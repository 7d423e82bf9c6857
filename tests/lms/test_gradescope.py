import pytest

from autograder.intake.limits import FILE_BYTES
from autograder.model.errors import KitError
from tests.support.lms import CANVAS_ROSTER, GRADESCOPE_FILES, authors, problems

METADATA = "submission_metadata.yml"


def test_times_keep_their_zone(read):
    assert [s.submitted_at.isoformat() for s in read(GRADESCOPE_FILES).submissions] == [
        "2026-03-04T21:07:55.120000+00:00",
        "2026-03-04T21:07:55.120000+00:00",
        "2026-03-04T21:07:55-08:00",
    ]


def test_a_group_goes_to_another_lms_by_student_number(read, upload):
    metadata = b"""
submission_11:
  :submitters:
  - {":name": Sam, ":sid": 00102}
  - {":name": Zoe, ":sid": 00104}
  - {":name": Not Dara, ":sid": 4824}
"""
    download = read({"submission_11/a.py": "sam1", METADATA: metadata}, CANVAS_ROSTER)
    assert authors(download) == {"4821": "sam1", "4823": "sam1"}
    assert list(problems(download)) == ["submission_11 (4824)"]
    assert [row[1] for row in upload(download).rows] == ["4821", "4823"]


def test_files_and_metadata_that_disagree_need_attention(read):
    files = {name.replace("_13", "_14"): what for name, what in GRADESCOPE_FILES.items()}
    assert set(problems(read(files))) == {"zoe@example.com", "submission_14"}


@pytest.mark.parametrize("metadata", [b"", b"a: [1", b"- 1", b"\xff\x00", b"[" * 5000])
def test_damaged_metadata(read, metadata):
    with pytest.raises(KitError, match=METADATA):
        read(GRADESCOPE_FILES | {METADATA: metadata})


def test_the_results_of_every_attempt_may_be_past_the_limit_for_a_file(read):
    output = b"          " + b"submission_13: " * 4000 + b"\n"
    history = b"  :history:\n  - :results:\n      output: |\n" + output * 1200
    metadata = GRADESCOPE_FILES[METADATA].replace(b"submission_12:", history + b"submission_12:")
    assert len(metadata) > FILE_BYTES
    files = {f"export/{name}": what for name, what in GRADESCOPE_FILES.items()}
    download = read(files | {f"export/{METADATA}": metadata}, name="folder")
    assert authors(download) == authors(read(GRADESCOPE_FILES))
