"""The pages as Chromium shows them."""

from dataclasses import replace

import pytest

from autograder.model.text import printable
from autograder.reports.staff import class_page
from autograder.reports.student import student_page
from autograder.reports.write import page_name
from tests.support.reports import (
    ADDED,
    ASSIGNMENT,
    DOUBTFUL,
    HOSTILE,
    MISSING,
    RIGHT,
    hostile,
    marking,
    standing,
)

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 320, "height": 640}}
TOO_WIDE = "document.documentElement.scrollWidth > innerWidth"
LOWEST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
    .map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("main *:not(.bar)")].map((element) => {
    const ratio = light(getComputedStyle(element).color) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


def ids(page):
    return page.locator("#table tbody td:nth-child(2)").all_text_contents()


def test_hostile_text_stays_text_on_every_page(write, visit, tmp_path):
    nasty, marked = hostile()
    write([nasty, replace(DOUBTFUL, reason=HOSTILE)], {nasty.student: marked})
    name = page_name(nasty.student)
    # With the pages' own policy switched off, escaping alone has to hold.
    page = visit(tmp_path / "index.html", bypass_csp=True, **PHONE)
    for path in ("index.html", f"staff/{name}", f"feedback/{name}"):
        page.goto((tmp_path / path).as_uri())
        assert printable(HOSTILE) in page.inner_text("main")
        assert page.locator("img, [onload], [onerror]").count() == 0
        assert page.locator("script").count() == ("/" not in path)
        assert not page.evaluate(TOO_WIDE)


def test_links_lead_to_the_right_pages_whatever_the_id(write, visit, tmp_path):
    student = "Zoë #1 50% & co"
    write([standing(student, ADDED)], {student: ADDED})
    page = visit(tmp_path / "index.html")
    page.click("#table tbody a")
    assert page.inner_text("h1") == f"Student {student}"
    page.get_by_text("What this student sees").click()
    page.click("#first .code-line")
    assert "return w + h" in page.inner_text(":target")


def test_pages_are_legible_on_a_phone_in_the_dark_and_in_print(write, visit, tmp_path):
    marked = marking(*ADDED.feedback.tasks, text="# one\nif 'two':\n" + "three" * 200)
    write([standing("1", marked, name="N" * 150), MISSING, DOUBTFUL], {"1": marked})
    page = visit(tmp_path / "index.html", **PHONE)
    for path in ("index.html", "feedback/1.html"):
        page.goto((tmp_path / path).as_uri())
        backgrounds = []
        for media, scheme in [("screen", "light"), ("screen", "dark"), ("print", "dark")]:
            page.emulate_media(media=media, color_scheme=scheme)
            assert page.evaluate(LOWEST_CONTRAST) >= 4.5
            assert media == "print" or not page.evaluate(TOO_WIDE)
            backgrounds.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(set(backgrounds)) == 3
        assert backgrounds[-1] == "rgb(255, 255, 255)"


def test_a_screen_reader_is_told_verdicts_and_the_marked_line(visit, tmp_path):
    path = tmp_path / "page.html"
    path.write_text(student_page(ASSIGNMENT, standing("1", ADDED), ADDED.feedback), "utf-8")
    spoken = visit(path).locator("main").aria_snapshot()
    assert 'heading "Not passed: The area area 0 / 2"' in spoken
    assert 'heading "Passed: The volume volume 5.5 / 5.5"' in spoken
    assert "Look here for area" in spoken


def test_the_table_sorts_and_filters(write, visit, tmp_path):
    write([standing("10", RIGHT, name="Zoë"), MISSING, standing("9", ADDED)], {})
    page = visit(tmp_path / "index.html")
    for heading, expected in [
        ("Score", ["9", "10", "absent"]),
        ("Score", ["10", "9", "absent"]),
        ("Id", ["9", "10", "absent"]),
    ]:
        page.get_by_role("button", name=heading).press("Enter")
        assert ids(page) == expected
    for words, expected in [("zoe", ["10"]), ("graded SIDES_", ["9"]), ("missing", ["absent"])]:
        page.get_by_label("Filter").fill(words)
        assert ids(page) == expected
    assert page.inner_text("#showing") == "1 of 3"


def test_a_large_class_is_shown_in_parts_but_sorted_and_filtered_whole(visit, tmp_path):
    standings = [standing(str(n), RIGHT, score=10 - n / 100) for n in range(620)]
    path = tmp_path / "index.html"
    names = {entry.student: page_name(entry.student) for entry in standings}
    path.write_text(class_page(ASSIGNMENT, standings, names, lambda _: RIGHT), "utf-8")
    page = visit(path)
    assert len(ids(page)) == 500
    page.click("th:has-text('Score') button")
    assert ids(page)[0] == "619"
    page.click("#more")
    assert len(ids(page)) == 620
    page.fill("#filter", "617")
    assert ids(page) == ["617"]
    assert visit(path, java_script_enabled=False).locator("#table tbody tr").last.is_visible()


def test_the_filter_finds_words_however_they_are_accented(write, visit, tmp_path):
    names = ["Ivo Slater", "Mina Øberg", "Dara O’Quill (x)", "李小龙", "Pia Latella", "Łucja Groß"]
    students = [standing(str(n), RIGHT, name=name) for n, name in enumerate(names)]
    write([*students, standing("tardy", RIGHT, days_late=1)], {})
    page = visit(tmp_path / "index.html")
    found = {"late": "tardy", "slat": "0", "oberg": "1", "o'quill": "2", "oquill (x": "2"}
    for words, expected in (found | {"龙": "3", "latel": "4", "lucja gross": "5"}).items():
        page.fill("#filter", words)
        assert ids(page) == [expected]


def test_back_returns_to_the_same_rows_order_and_place(write, visit, tmp_path):
    write([standing(str(n), ADDED if n % 2 else RIGHT, score=n % 7) for n in range(90)], {})
    page = visit(tmp_path / "index.html")
    page.click("#named summary")
    page.fill("#filter", "sides")
    for heading in ("Id", "Id", "Score"):
        page.get_by_role("button", name=heading).click()
    link = page.locator("#table tbody a").nth(38)
    link.scroll_into_view_if_needed()
    before = ids(page), link.bounding_box()
    link.click()
    page.go_back()
    assert (ids(page), link.bounding_box()) == before and len(before[0]) == 45
    # The row just above the first one in view lies under the heading until it is focused.
    assert page.evaluate("""() => {
      const edge = () => document.querySelector("thead").getBoundingClientRect().bottom;
      const links = [...document.querySelectorAll("#table tbody a")];
      const covered = links.findLast((link) => link.getBoundingClientRect().bottom < edge());
      covered.focus();
      return covered.getBoundingClientRect().top >= edge();
    }""")
