from tests.support.lms import (
    BRIGHTSPACE_FILES,
    BRIGHTSPACE_ROSTER,
    WITH_DUE_DATE,
    authors,
    problems,
)

FILES = {
    "51234-80077 - Sam Okafor - Mar 4, 2026 907 PM - perceptron.py": "sam1",
    "104-80077 - Okafor Sam - Mar 4, 2026 907 PM - perceptron.py": "sam2",
    "51236-80077 - Núñez, Zoë - Mar 4, 2026 907 PM/perceptron.py": "zoe",
    "51236-80077 - Núñez, Zoë - Mar 4, 2026 1107 AM/perceptron.py": "zoe",
}


def test_a_name_only_proposes_and_the_leading_number_means_nothing(read):
    download = read(FILES, BRIGHTSPACE_ROSTER)
    assert (authors(download), len(problems(download))) == ({}, 3)


def test_the_upload_repeats_both_keys(read, upload):
    sent = upload(read(BRIGHTSPACE_FILES, BRIGHTSPACE_ROSTER))
    assert sent.headings == [
        "OrgDefinedId",
        "Username",
        "Perceptron Points Grade <Numeric MaxPoints:50 Weight:10>",
        "End-of-Line Indicator",
    ]
    assert sent.rows[1] == ["#00103", "#sokafor2", "17.5", "#"]


def test_a_class_in_doubt_has_one_reason_between_them(read):
    files = {f"{n}-80077 - Al Vale{'s' * n} - Mar 4, 2026 907 PM - a.py": "zoe" for n in (1, 2)}
    reasons = problems(read(files, BRIGHTSPACE_ROSTER))
    assert reasons["1"] == reasons["2"]


def test_a_groups_number_is_not_a_students(read):
    files = {"9-80077 - Group 104 - Mar 4, 2026 907 PM - x.py": "zoe"}
    assert authors(read(files, BRIGHTSPACE_ROSTER)) == {}


def test_a_time_that_cannot_be_read_holds_work_that_may_be_late(read):
    files = {"51234-80077 - Sam Okafor 00102 - 03-04-2026 2107 - a.py": "sam1"}
    assert (
        "cannot be read" in problems(read(files, BRIGHTSPACE_ROSTER, of=WITH_DUE_DATE))["sokafor"]
    )
    assert authors(read(files, BRIGHTSPACE_ROSTER)) == {"sokafor": "sam1"}


def test_an_id_that_may_have_lost_its_zeros_is_not_uploaded(read, upload):
    sent = upload(read(BRIGHTSPACE_FILES, BRIGHTSPACE_ROSTER.replace("#00", "")))
    assert (sent.headings[0], sent.rows[0]) == ("Username", ["#sokafor", "50", "#"])


def test_the_only_id_gets_its_zeros_back_from_the_download(read, upload):
    roster = "OrgDefinedId,Last Name,First Name,Perceptron Points Grade\n102,Okafor,Sam,\n"
    files = {"51234-80077 - Sam Okafor 00102 - Mar 4, 2026 907 PM - a.py": "sam1"}
    assert upload(read(files, roster)).rows == [["00102", "20", "#"]]
