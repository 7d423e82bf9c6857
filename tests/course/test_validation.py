"""A mistake in either TOML file gets the file, the key, the cause and the remedy."""

import pytest

from autograder.course import Course, find_course
from autograder.course.validation import valid_assignment, valid_variants
from autograder.files import write_tree
from autograder.model.errors import KitError

SPEC = """\
name = "sums"
title = "Sums"
packages = ["yaml"]
data = ["table.csv"]

[limits]
cpu_seconds = 2
memory_mib = 256

[[tasks]]
name = "add"
points = 2

[[tasks]]
name = "total"
points = 3.5
builds_on = ["add"]
split = true

[[questions]]
name = "why"
prompt = "Why?"

[late]
due = 2027-03-04T23:59:00-05:00
percent_per_day = 10
"""
VARIANTS = """\
[[right]]
name = "swapped"
code = "def add(a, b): return b + a"

[[wrong]]
name = "minus"
task = "add"
hint = "Look at the sign."
code = "def add(a, b): return a - b"

[[wrong]]
name = "minus_again"
task = "add"
same_as = "minus"
code = "def add(a, b): return b - a"
"""
DUE = "due = 2027-03-04T23:59:00-05:00"

SPEC_MISTAKES = [
    ('title = "Sums"\n', "", "title is missing. Add it."),
    ('title = "Sums"', 'title = " "', "title is empty. Write"),
    ('name = "sums"', 'name = "sum"', "name is sum, but the folder is sums. Make them the same."),
    ("points = 2", "pionts = 2", "tasks[1].pionts is not a known key. Did you mean points?"),
    ("points = 2", 'points = "2"', "tasks[1].points is '2'. Write a number, without quotes."),
    ("points = 2", "points = true", "tasks[1].points is True. Write a number"),
    ("points = 2", "points = -1", "tasks[1].points is -1. Write 0 or more"),
    ("points = 2", "points = 0.333", "tasks[1].points is 0.333. Write 0 or more, to two decimals"),
    ("points = 2", "points = nan", "tasks[1].points is nan. Write"),
    ("points = 2", "points = inf", "tasks[1].points is inf. Write"),
    ("points = 3.5", "points = 3,5", "line 16"),
    ("split = true", 'split = "yes"', "tasks[2].split is 'yes'. Write true or false"),
    ('["add"]', '"add"', "tasks[2].builds_on is 'add'. Write a list in square brackets"),
    ('["add"]', '["ad"]', "builds_on names ad, which is not an earlier task. Did you mean add?"),
    ('["add"]', '["total"]', "names total, which is not an earlier task. Use one of: add."),
    (
        "split = true",
        'only_with = ["why"]',
        "tasks[2].only_with names why, which is not an earlier",
    ),
    ("split = true", 'functions = ["Sum.add"]', "tasks[2].functions holds 'Sum.add'. Name a top"),
    ('name = "total"', 'name = "add"', "tasks[2].name repeats add. Give each its own name."),
    ('name = "total"', 'name = "grand total"', "tasks[2].name is 'grand total'. Use only letters"),
    ('name = "why"', 'name = "add"', "questions[1].name repeats add."),
    ('prompt = "Why?"', "", "questions[1].prompt is missing. Add it."),
    ("[limits]", "[limit]", "limit is not a known key. Did you mean limits?"),
    ("cpu_seconds = 2", "cpu = 2", "limits.cpu is not a known key. Use one of: cpu_seconds, memo"),
    ("cpu_seconds = 2", "cpu_seconds = 0", "limits.cpu_seconds is out of range. Write a number"),
    ("memory_mib = 256", "memory_mib = 1.5", "limits.memory_mib is 1.5. Write a whole number"),
    ("memory_mib = 256", "memory_mib = 8", "limits.memory_mib is out of range."),
    ("split = true", 'data = ["x"]', "tasks[2].data belongs at the top of the file. Move it"),
    ('["yaml"]', '["scikit-learn"]', "packages holds 'scikit-learn'. Write the name that is imp"),
    ('["table.csv"]', '["../secret.csv"]', "data holds ../secret.csv. Write a path inside"),
    ('["table.csv"]', '["/table.csv"]', "data holds /table.csv. Write a path inside"),
    ('["table.csv"]', '["./table.csv"]', "data holds ./table.csv. Write a path inside"),
    ('["table.csv"]', '["sums.py"]', "data holds sums.py, which is built from the reference."),
    (DUE, "due = 2027-03-04T23:59:00", "late.due is 2027-03-04 23:59:00. Write a date and time"),
    (DUE, 'due = "Friday"', "late.due is 'Friday'. Write a date and time with its offset"),
    (DUE, 'due = "2027-03-04T23:59:00Z"', "and no quotes: 2027"),
    ("percent_per_day = 10", "percent_per_day = 110", "late.percent_per_day is out of range."),
    (DUE, f'{DUE}\nzone = "EST/Boston"', "late.zone is 'EST/Boston', which is no zone."),
    (DUE, f'{DUE}\nzone = "America"', "late.zone is 'America', which is no zone."),
    (DUE, f"{DUE}\nlast_date = 2027-03-01T00:00:00", "late.last_date is before the due date."),
    (DUE, f"{DUE}\nlast_date = 2027-03-11", "late.last_date is '2027-03-11'. Write"),
    (DUE, f"{DUE}\nmax_percent = 101", "late.max_percent is out of range."),
    (DUE, f'{DUE}\ncount = "top"', "late.count is 'top'. Write 'latest' or 'best'."),
]
VARIANT_MISTAKES = [
    ("[[right]]", "[[rigth]]", "rigth is not a known key. Did you mean right?"),
    ("[[right]]", "[right]", "each table under a heading in [[two]] brackets."),
    ("hint =", "hints =", "wrong[1].hints is not a known key. Did you mean hint?"),
    ('task = "add"\nhint', "hint", "wrong[1].task is missing. Add it."),
    ('task = "add"\nhint', 'task = "ad"\nhint', "names ad, which is not a task. Did you mean add?"),
    ("same_as =", 'also_loses = ["totl"]\nsame_as =', "names totl, which is not a task. Did you"),
    ('name = "swapped"', 'name = "minus"', "wrong.minus appears twice, or has no name. Give"),
    ("return b + a", "return b +", "right.swapped.code does not parse at its line 1"),
    ('same_as = "minus"', 'same_as = "mins"', "not a named mistake of add. Did you mean minus?"),
    ("same_as =", 'hint = "x"\nsame_as =', "has both hint and same_as. Keep one"),
]


def refusal(validate, *arguments):
    with pytest.raises(KitError) as caught:
        validate(*arguments)
    return str(caught.value)


@pytest.fixture(scope="module")
def sums():
    return valid_assignment("sums", SPEC.encode())


def test_a_sound_file_is_read_with_its_defaults(sums):
    assert sums.max_score == 5.5
    assert sums.packages == ("numpy", "yaml")
    assert [task.functions for task in sums.tasks] == [("add",), ("total",)]
    mistakes = [wrong.mistake for wrong in valid_variants(sums, VARIANTS.encode()).wrong]
    assert mistakes == ["minus", "minus"]


def test_a_file_from_windows_reads_the_same(sums):
    assert valid_assignment("sums", SPEC.replace("\n", "\r\n").encode("utf-8-sig")) == sums


def test_another_encoding_is_named_as_the_cause():
    assert "Save it as UTF-8" in refusal(valid_assignment, "sums", SPEC.encode("utf-16"))


@pytest.mark.parametrize(("old", "new", "said"), SPEC_MISTAKES)
def test_a_mistake_in_the_assignment(old, new, said):
    assert SPEC.count(old) == 1
    message = refusal(valid_assignment, "sums", SPEC.replace(old, new).encode())
    assert message.startswith("assignments/sums/assignment.toml")
    assert said in message


@pytest.mark.parametrize(("old", "new", "said"), VARIANT_MISTAKES)
def test_a_mistake_in_the_variants(sums, old, new, said):
    assert VARIANTS.count(old) == 1
    message = refusal(valid_variants, sums, VARIANTS.replace(old, new).encode())
    assert message.startswith("solutions/sums/variants.toml")
    assert said in message


def test_every_mistake_is_listed_at_once():
    spec = SPEC.replace("points = 2", "points = -2").replace("cpu_seconds = 2", "cpu_seconds = 0")
    assert len(refusal(valid_assignment, "sums", spec.encode()).splitlines()) == 2


@pytest.fixture
def course(tmp_path):
    public = {"assignment.toml": SPEC, "README.md": "", "test_visible.py": "", "table.csv": "1"}
    public |= {"sums.py": "filled in", "notes.txt": "not for students"}
    write_tree(tmp_path / "assignments/sums", {n: text.encode() for n, text in public.items()})
    write_tree(tmp_path / "solutions/sums", {"sums.py": b"", "test_hidden.py": b""})
    return Course(tmp_path)


def test_only_listed_files_are_public(course):
    public = set(course.materials("sums").public)
    assert public == {"assignment.toml", "README.md", "test_visible.py", "table.csv"}


def test_a_missing_data_file_is_named(course):
    (course.public_folder("sums") / "table.csv").unlink()
    assert "assignments/sums/table.csv is missing. Add it, or correct its name" in refusal(
        course.materials, "sums"
    )


def test_an_unknown_assignment_gets_the_list(course):
    assert "It has: sums." in refusal(course.materials, "sum")


def test_the_course_is_found_from_inside_it(course):
    assert find_course(course.public_folder("sums")).root == course.root.resolve()
