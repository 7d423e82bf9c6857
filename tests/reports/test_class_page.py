from dataclasses import replace

import pytest
from lxml import html

from autograder.model.assignment import Question
from autograder.model.marking import Confinement
from autograder.model.results import CheckResult, Verdict
from autograder.model.standing import Answer, Status
from autograder.reports.staff import distribution, failure_groups, pass_rates
from autograder.reports.wording import percent
from tests.support.reports import (
    ADDED,
    ASSIGNMENT,
    DOUBTFUL,
    HINT,
    MISSING,
    RIGHT,
    failing,
    marking,
    standing,
)

FLAT = marking(failing("volume"), failing("cubes"), behaviour="flat")
TALL = marking(failing("volume"), failing("cubes"), behaviour="tall")
CUBES = marking(failing("cubes"), behaviour="flat")
SILENT = marking(answers={})
MARKINGS = dict(
    zip("abcdefgh", [TALL, FLAT, FLAT, ADDED, ADDED, ADDED, CUBES, SILENT], strict=True)
)
CLASS = [*(standing(student, marked) for student, marked in MARKINGS.items()), MISSING, DOUBTFUL]


def test_failures_are_grouped_commonest_first_and_a_broken_function_counts_once():
    groups = failure_groups(ASSIGNMENT, CLASS)
    assert [(g.result.task, g.result.mistake, [s.student for s in g.students]) for g in groups] == [
        ("area", "sides_added", ["d", "e", "f"]),
        ("volume", None, ["b", "c"]),
        ("volume", None, ["a"]),
        ("cubes", None, ["g"]),
    ]


def test_failures_with_no_digest_are_not_said_to_be_alike():
    unknown = marking(failing("area"))
    assert len(failure_groups(ASSIGNMENT, [standing("a", unknown), standing("b", unknown)])) == 2


def test_pass_rates_count_only_those_who_were_marked():
    rates = [(task, r.passed, r.marked, r.helped) for task, r in pass_rates(CLASS).items()]
    assert rates == [("area", 5, 8, 0), ("volume", 5, 8, 3), ("cubes", 4, 8, 0)]


def test_a_task_without_points_can_still_be_failed():
    marked = marking(failing("cubes", max_score=0))
    assert pass_rates([standing("a", marked)])["cubes"].passed == 0


@pytest.mark.parametrize(
    ("scores", "maximum", "expected"),
    [
        ([0, 1.99, 2, 19.99, 20, 20], 20, {"0+": 2, "2+": 1, "18+": 1, "20": 2}),
        ([2.25, 2.5], 2.5, {"2+": 1, "2.5": 1}),
        ([0], 0, {"0": 1}),
    ],
)
def test_distribution(scores, maximum, expected):
    assert {label: n for label, n in distribution(scores, maximum).items() if n} == expected


def test_the_page_starts_with_who_needs_attention_and_names_who_made_each_mistake(write, tmp_path):
    write(CLASS, MARKINGS)
    page = html.parse(tmp_path / "index.html")
    top = page.xpath("//section")[0]
    assert DOUBTFUL.reason in top.text_content()
    assert top.xpath(".//a/@href") == ["staff/doubt.html", "staff/absent.html"]
    assert HINT in page.xpath("string(//*[@id='named'])")
    assert page.xpath("//*[@id='named']//a/@href") == [f"staff/{s}.html" for s in "def"]
    assert page.xpath("//*[@id='unnamed']//a/@href") == [f"staff/{s}.html" for s in "bcag"]
    assert not page.xpath("//*[@id='unconfined']")


def test_every_student_is_counted_once_and_only_marks_are_averaged(write, tmp_path):
    waits = {"status": Status.NEEDS_ATTENTION, "score": None, "awaits_marks": True}
    students = [
        standing("a", RIGHT, score=12, answers=(Answer("why", "So.", 4, 2),)),
        standing("b", ADDED, **waits, reason="Not marked yet."),
        standing("c", ADDED, score=0, excused=True),
        replace(MISSING, student="d", excused=True),
        replace(MISSING, student="e", status=Status.GRADED, score=0),
        MISSING,
        DOUBTFUL,
    ]
    assignment = replace(ASSIGNMENT, questions=(Question("why", "Why?", 4),))
    write(students, {}, assignment)
    page = html.parse(tmp_path / "index.html")
    assert page.xpath("string(//*[@id='counts'])").startswith(
        "7 students: 1 graded, 1 given 0 for missing work, 1 waiting for written marks, "
        "1 needing attention, 1 missing, 2 excused."
    )
    assert "mean 9, out of 10, over 2 students" in page.xpath("string(//*[@id='scores'])")
    assert "50%1 of 2" in page.xpath("string(//*[@id='rates'])")
    assert page.xpath("//*[@id='named']//a/@href") == ["staff/b.html"]
    assert "Not marked yet." not in page.xpath("string(//*[@id='attention'])")
    headings, *rows = (
        [cell.text_content() for cell in row] for row in page.xpath("//*[@id='table']//tr")
    )
    assert (headings[-1], rows[0][-1]) == ("why", "2")
    assert [rows[2][2:4], rows[4][2:4]] == [["", "Excused"], ["0", "Given 0 for missing work"]]

    write([students[0], *students[2:]], {}, assignment)
    assert "mean 12, out of 14, over 1 student." in (tmp_path / "index.html").read_text("utf-8")


def test_a_percentage_is_rounded_but_never_to_all_or_none():
    cases = [(26, 30), (1, 8), (299, 300), (1, 300), (0, 3), (3, 3)]
    assert [percent(*case) for case in cases] == [87, 13, 99, 1, 0, 100]


def test_a_group_shows_its_failure_and_unwritten_code_asks_for_no_hint(write, tmp_path):
    blank = marking(failing("area", checks=(CheckResult("It runs.", Verdict.UNWRITTEN),)))
    markings = {"a": blank, "b": FLAT, "c": blank}
    write([standing(*entry) for entry in markings.items()], markings)
    page = html.parse(tmp_path / "index.html")
    assert page.xpath("//*[@id='unnamed']//a/@href") == ["staff/b.html"]
    assert "volume(2, 3)" in page.xpath("string(//*[@id='unnamed'])")
    assert page.xpath("//*[@id='unwritten']//a/@href") == ["staff/a.html", "staff/c.html"]


def test_students_who_share_a_name_are_told_apart(write, tmp_path):
    write([standing("1", ADDED, name=MISSING.name), standing("2", ADDED), MISSING], {})
    links = html.parse(tmp_path / "index.html").xpath("//*[@class='people']/a")
    assert [link.text_content() for link in links] == [
        "Student Absent (absent)",
        "Student Absent (1)",
        "Student 2",
    ]


def test_unconfined_grading_is_flagged(write, tmp_path):
    write([standing("a", replace(RIGHT, confinement=Confinement.NONE)), MISSING], {})
    assert "1 submission ran unconfined" in (tmp_path / "index.html").read_text("utf-8")
