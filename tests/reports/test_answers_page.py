"""Marking on answers.html, from the page in Chromium to the marks in the gradebook."""

import base64
import itertools
import shutil
from dataclasses import replace
from datetime import timedelta

import pytest
from lxml import html

from autograder.classrun import grade_class
from autograder.grading import pool
from autograder.lms.download import Download
from autograder.model.assignment import Question
from autograder.model.text import printable
from tests.support.classrun import MATERIALS, stand_in_for_marking
from tests.support.gradebook import DUE, LATE, WRITTEN, edit_sheet, read_rows, work, write_rows
from tests.support.reports import (
    BLOCK_STORAGE,
    COME_BACK,
    EARLY_STORAGE_IS_EMPTY,
    FILL_STORAGE,
    HOSTILE,
)

COMMENT = '- Say "why",\nnot <b>what</b>.'
in_browser = pytest.mark.slow


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def grade(out, monkeypatch):
    """Grades `student="their answer"`. A `?` is not found, and what follows a `|` is a picture."""
    stand_in_for_marking(monkeypatch)
    mark_plainly = pool.mark_all

    def mark_all(*arguments, **options):
        for key, marking in mark_plainly(*arguments, **options):
            text, _, picture = marking.feedback.answers["why"].partition("|")
            feedback = replace(
                marking.feedback,
                answers={} if text.startswith("?") else {"why": text},
                answer_pictures={"why": (picture,)} if picture else {},
            )
            yield key, replace(marking, feedback=feedback)

    def grade(assignment=WRITTEN.assignment, submitted_at=None, **answers):
        batch = [work(s, f"20 {text}", submitted_at=submitted_at) for s, text in answers.items()]
        result = grade_class(
            replace(MATERIALS, assignment=assignment), Download("plain", batch), out
        )
        return {standing.student: standing for standing in result.standings}

    monkeypatch.setattr(pool, "mark_all", mark_all)
    return grade


@pytest.fixture
def marker(visit, out):
    """Opens answers.html in a browser of its own."""
    return lambda **options: visit(out / "answers.html", **options)


def save(page, folder):
    with page.expect_download() as download:
        page.click("button")
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def marks(standings):
    return {student: standing.answers[0].score for student, standing in standings.items()}


def typed(page, fields=".mark:visible"):
    return [field.input_value() for field in page.locator(fields).all()]


def saved_row(out, name, editor, number, **cells):
    """Writes the first answer's row as the page would, and returns a way to write it again."""
    row = read_rows(out / "answers.csv")[0]
    version = f"{row['version']} editor={editor} save={number}"
    return lambda: write_rows(out / name, [row | cells | {"version": version}])


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("run_between", [False, True])
@pytest.mark.parametrize(("later", "expected"), [("2", 2), ("", 2), ("1", None)])
def test_a_markers_later_save_counts_in_any_order(grade, out, order, run_between, later, expected):
    grade(a="x")
    saves = [
        saved_row(out, "answers-1.csv", "ada", 1, mark="3"),
        saved_row(out, "answers-2.csv", "ada", 2, mark=later),
        saved_row(out, "answers-3.csv", "bo", 1, mark="2"),
    ]
    for index in order:
        saves[index]()
        if run_between:
            grade()
    assert marks(grade()) == {"a": expected}
    if expected is None:
        assert read_rows(out / "answers.csv")[0]["mark"] in ("[check] 1 or 2", "[check] 2 or 1")


def test_an_answer_stays_with_its_marker_when_more_work_comes(grade, out):
    def halves():
        return {row["answer"]: row["half"] for row in read_rows(out / "answers.csv")}

    grade(b="one", d="two", f="three", h="four")
    assert list(halves().values()) == ["1", "2", "1", "2"]
    grade(a="five", b="six", e="four")
    assert halves() == {"two": "2", "three": "1", "four": "2", "five": "1", "six": "2"}


def test_equal_code_with_different_pictures_is_marked_apart(grade, out):
    plotted = replace(WRITTEN.assignment, questions=(Question("why", "Plot it.", 3, code=True),))
    one, two = (base64.b64encode(content).decode() for content in (b"\x89PNG", b"\xff\xd8\xff2"))
    grade(plotted, a=f"plot()|{one}", b=f"plot()|{two}", c=f"plot()|{one}")
    sources = [f"data:image/png;base64,{one}", f"data:image/jpeg;base64,{two}"]
    assert html.parse(out / "answers.html").xpath("//article//img/@src") == sources
    for page in ("staff/b.html", "feedback/b.html"):
        assert html.parse(out / page).xpath("//img/@src") == sources[1:]
    saved_row(out, "answers-1.csv", "ada", 1, mark="3")()
    assert marks(grade(plotted)) == {"a": 3, "b": None, "c": 3}


def test_lateness_and_adjustments_show_while_marks_are_awaited(grade, out):
    assignment = replace(WRITTEN.assignment, late=LATE.assignment.late)
    grade(assignment, DUE + timedelta(hours=30), a="x")
    edit_sheet(out, "a", {"adjust": "-1"})
    assert grade(assignment)["a"].awaits_marks
    (row,) = read_rows(out / "grades.csv")
    assert (row["days_late"], row["late_penalty"], row["adjust"]) == ("2", "4.6", "-1")
    (status,) = html.parse(out / "index.html").xpath("//td[@class='status']/text()")
    assert status == "Waiting for written marks, late, adjusted"
    facts = html.parse(out / "staff/a.html").xpath("string(//dl)")
    assert "2 days" in facts and "Adjusted by-1" in facts


@in_browser
def test_two_markers_take_half_each_and_one_corrects_a_mark(grade, marker, out):
    grade(a="x", b="x", c="y", d="z")
    first, second = marker(), marker()
    first.select_option("#share", "0/2")
    first.locator(".mark:visible").first.focus()
    first.keyboard.type("3\n9")
    first.click("button")
    assert first.inner_text("#progress") == "1 of 2 marked, not saved yet"
    first.locator(".mark:invalid").fill("1,5")
    first.locator("textarea:visible").first.fill(COMMENT)
    save(first, out)
    second.select_option("#share", "1/2")
    second.fill(".mark:visible", "2")
    save(second, out)
    assert marks(grade()) == {"a": 3, "b": 3, "c": 2, "d": 1.5}

    second.fill(".mark:visible", "0")
    save(second, out)
    now = grade()
    assert marks(now) == {"a": 3, "b": 3, "c": 0, "d": 1.5}
    assert now["b"].answers[0].comment == COMMENT
    first.reload()
    assert first.locator("textarea").first.input_value() == COMMENT
    assert first.inner_text("#progress") == "2 of 2 marked"


@in_browser
def test_entries_outlast_a_reload_going_back_a_late_batch_and_a_closed_tab(grade, marker, out):
    grade(b="one", d="two", f="three")
    page = marker()
    page.select_option("#share", "0/2")
    page.locator(".mark:visible").first.focus()
    page.keyboard.type("3\n1")
    page.locator("textarea:visible").first.fill("[check] your sums")
    page.reload()
    page.locator(".people a").first.click()
    page.go_back()
    assert typed(page) == ["3", "1"]

    grade(a="four", c="five", e="one")
    context, address = page.context, page.url
    page.close()
    page = context.new_page()
    page.goto(address)
    assert typed(page) == ["3", "1", ""]
    assert page.inner_text("#progress") == "2 of 3 marked, not saved yet"
    save(page, out)
    page.reload()
    assert page.inner_text("#progress") == "2 of 3 marked, saved, to be graded"
    now = grade()
    assert marks(now) == {"a": None, "b": 3, "c": None, "d": None, "e": 3, "f": 1}
    assert now["e"].answers[0].comment == "[check] your sums"


@in_browser
def test_the_later_save_counts_though_the_older_is_copied_in_last(grade, marker, out, tmp_path):
    grade(a="x", b="y")
    page = marker()
    page.locator(".mark").first.focus()
    page.keyboard.type("3\n2")
    older = save(page, tmp_path)
    page.reload()
    page.locator(".mark").first.fill("1")
    page.locator(".mark").last.fill("")
    shutil.copy(save(page, tmp_path), out)
    assert marks(grade()) == {"a": 1, "b": None}
    shutil.copy(older, out)
    assert marks(grade()) == {"a": 1, "b": None}


@in_browser
def test_the_page_waits_for_the_browser_before_it_reads_its_draft(grade, marker):
    grade(a="x")
    page = marker()
    page.fill(".mark", "3")
    page.add_init_script(EARLY_STORAGE_IS_EMPTY)
    page.reload()
    assert typed(page) == ["3"]


@in_browser
def test_with_storage_blocked_a_marker_who_reloads_is_still_one_marker(grade, marker, out):
    grade(a="x", b="y")
    page = marker()
    page.add_init_script(BLOCK_STORAGE)
    page.reload()
    page.locator(".mark").first.focus()
    page.keyboard.type("3\n2")
    save(page, out)
    page.reload()
    page.locator(".people a").first.click()
    page.go_back()
    assert typed(page) == ["3", "2"] and page.is_visible("#not-kept")
    page.locator(".mark").first.fill("1")
    save(page, out)
    assert marks(grade()) == {"a": 1, "b": 2}


@in_browser
def test_marks_saved_after_storage_filled_up_outlast_a_save_from_a_new_tab(grade, marker, out):
    grade(a="x", b="y", c="z")
    page = marker()
    page.locator(".mark").nth(0).fill("3")
    page.evaluate(FILL_STORAGE)
    page.locator(".mark").nth(1).fill("2")
    save(page, out)
    later = page.context.new_page()
    later.goto(page.url)
    later.evaluate("delete localStorage.filler")
    later.locator(".mark").nth(2).fill("1")
    save(later, out)
    assert marks(grade()) == {"a": 3, "b": 2, "c": 1}


@in_browser
def test_two_tabs_are_one_marker_even_if_one_was_away(grade, marker, out):
    grade(a="x")
    page = marker()
    other = page.context.new_page()
    other.goto(page.url)
    other.fill(".mark", "3")
    page.wait_for_function("() => document.querySelector('.mark').value === '3'")
    page.evaluate("""() => {
      const [key] = Object.keys(localStorage);
      localStorage[key] = localStorage[key].replace('"mark":"3"', '"mark":"1"');
    }""")
    page.evaluate(COME_BACK)
    page.fill("textarea", "Too short.")
    save(page, out)
    assert marks(grade()) == {"a": 1}


@in_browser
def test_a_draft_hides_no_later_decision_and_reaches_no_other_class(grade, marker, out):
    grade(a="x", b="y")
    page = marker()
    page.locator(".mark").first.fill("3")
    save(page, out)
    page.locator(".mark").last.fill("1")
    grade()
    write_rows(out / "answers.csv", [r | {"mark": "2"} for r in read_rows(out / "answers.csv")])
    grade()
    page.reload()
    assert typed(page) == ["2", "1"]
    assert "now has “2” as the mark" in page.inner_text(".overtaken:visible")
    page.locator(".mark").last.fill("1")
    save(page, out)
    assert marks(grade()) == {"a": 2, "b": 1}

    shutil.rmtree(out)
    grade(a="x", b="y")
    page.reload()
    assert typed(page) == ["", ""]


@in_browser
def test_what_is_left_to_mark(grade, marker, out):
    grade(lost="?1", also_lost="?2", blank="", excused="x", overridden="y", disputed="z")
    edit_sheet(out, "excused", {"excused": "yes"})
    edit_sheet(out, "overridden", {"override": "5", "override reason": "On paper"})
    for name in ("Ada", "Bo"):
        page = marker()
        page.fill("article:has-text('disputed') .mark", "2")
        page.fill("article:has-text('disputed') textarea", name)
        save(page, out)
    assert grade()["disputed"].score is None
    page.reload()
    assert page.inner_text("#progress") == "0 of 3 marked"
    assert "different comments" in page.inner_text("article:has-text('disputed') .doubt")
    page.fill("article:has-text('disputed') textarea", "Both.")
    page.fill("article:has-text('also_lost') .mark", "1")
    page.check("#unmarked")
    assert page.locator("article:visible .people").all_inner_texts() == ["lost"]
    save(page, out)
    now = grade()
    assert [now[s].score for s in ("lost", "also_lost", "blank", "disputed")] == [None, 21, 20, 22]
    page.reload()
    assert typed(page, "article:has-text('also_lost') .mark") == ["1"]


@in_browser
def test_an_answer_stays_text_and_fits_a_phone(grade, marker):
    grade(a=printable(HOSTILE))
    page = marker(bypass_csp=True, viewport={"width": 320, "height": 640})
    assert page.inner_text("blockquote") == printable(HOSTILE)
    assert page.locator("img, [onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    show, button = (page.locator(part).bounding_box() for part in ("#share", "button"))
    assert button["y"] < show["y"] + show["height"], "Save takes a row of its own"
