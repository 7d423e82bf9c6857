import ast
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import html

from autograder import reports
from autograder.model.code import CellStart
from autograder.model.results import ChainLink, CheckResult, Detail, Note, Table, Verdict
from autograder.model.standing import Answer, Status
from autograder.model.text import printable
from autograder.reports.plain import feedback_text
from autograder.reports.student import (
    MAX_SVG_CHARACTERS,
    group_page,
    listing,
    safe_svg,
    student_page,
)
from tests.support.reports import (
    ADDED,
    ASSIGNMENT,
    DOUBTFUL,
    HINT,
    MISSING,
    RIGHT,
    SECRET,
    failing,
    marking,
    passing,
    standing,
)

both_views = pytest.mark.parametrize("view", [student_page, feedback_text])


def shown(marked, view=student_page, **changes):
    return view(ASSIGNMENT, standing("1", marked, **changes), marked.feedback)


def text_of(page, path="//main"):
    return " ".join(html.fromstring(page).xpath(f"string({path})").split())


def test_the_first_fix_gives_the_cause_then_the_line_then_the_evidence():
    page = shown(ADDED)
    first = text_of(page, "//*[@id='first']")
    places = [first.index(part) for part in (HINT, "Line 3 return w + h # hmm", "area(2, 3)")]
    assert places == sorted(places)
    assert text_of(page, "//*[@class='strip']") == "✗ area 0/2 ✓ volume 5.5/5.5 ✓ cubes 2.5/2.5"
    assert text_of(page, "//*[@id='line-3']") == "return w + h # hmmLook here for area"
    assert text_of(page, "//*[@class='score']") == "8 / 10"


def test_a_crash_has_its_values_behind_a_disclosure_and_marks_no_line_without_evidence():
    chain = (ChainLink("volume", 1, "return area(w, h) * d"), ChainLink("area", 3, "return w + h"))
    run = Table("Pass by pass", ("pass", "w"), (("1", "0.5"),))
    detail = Detail("It raised.", chain=chain, values=("h is None",), tables=(run,))
    raised = CheckResult("It runs.", Verdict.ERROR, detail=detail)
    page = shown(marking(failing("area", checks=(raised,), line=None)))
    assert text_of(page, "//*[@class='cause']") == "It raised."
    folded = text_of(page, "//*[@id='first']/details[not(@open)]")
    assert "return area(w, h) * d" in folded and folded.endswith("Pass by pass passw 10.5")
    assert not html.fromstring(page).xpath("//*[@class='marked' or @class='code-line']")


@both_views
@pytest.mark.parametrize(
    ("cells", "failed", "noted"),
    [
        ((CellStart(4, 1), CellStart(9, 3)), "cell 9", "cell 4"),
        ((CellStart(0, 1, "a.py"), CellStart(0, 3, "src/b.py")), "src/b.py", "a.py"),
    ],
)
def test_a_line_is_placed_in_its_cell_or_file(view, cells, failed, noted):
    text = shown(marking(failing("area"), cells=cells, notes=(Note(2, "Left out."),)), view).lower()
    assert f"line 1 of {failed}" in text and f"line 2 of {noted}" in text
    assert "w + h" in text and "line 3" not in text


def test_a_listing_is_numbered_file_by_file_and_cell_by_cell():
    code = listing("a\nb\nc", {}, [CellStart(0, 1, "<a>.py"), CellStart(9, 3)])
    items = html.fromstring(f"<ol>{code}</ol>")
    assert [item.text for item in items] == ["<a>.py", "a", "b", "Cell 9", "c"]
    assert items[-1].get("style") == "counter-set:line 1"


@both_views
def test_a_task_marked_with_an_earlier_slip_mended_says_so(view):
    text = shown(marking(failing("area"), passing("volume", mended=("area",))), view)
    assert "Marked with your slip in area mended" in text


@both_views
def test_comments_and_adjustments_reach_the_student_whole(view):
    comment = "Good idea.\n" + "Really. " * 200
    answers = (Answer("why", "So.", 0, comment="Say more."),)
    text = shown(RIGHT, view, score=8.5, adjustment=-1.5, comment=comment, answers=answers)
    assert comment in text and "took off 1.5 points" in text and "Say more." in text
    assert "added 1 point." in shown(ADDED, view, score=9, adjustment=1)
    assert "See me." in view(ASSIGNMENT, replace(DOUBTFUL, comment="See me."), None)


@both_views
def test_the_code_has_its_feedback_while_a_written_answer_waits(view):
    text = shown(ADDED, view, status=Status.NEEDS_ATTENTION, score=None, awaits_marks=True)
    assert HINT in text and "Your total will follow" in text and " / 10" not in text


@both_views
def test_an_excused_student_is_shown_no_mark(view):
    text = shown(ADDED, view, score=0, excused=True, late_penalty=8, days_late=9)
    assert "You are excused" in text and " / 10" not in text and "late," not in text


def test_a_groups_page_has_no_total():
    text = text_of(group_page(ASSIGNMENT, "Team A", ADDED.feedback))
    assert "Team A" in text and HINT in text and " / 10" not in text


def test_a_named_mistake_silences_the_guesses_of_other_checks():
    assert "Try long sides." in shown(marking(failing("area")))
    assert "Try long sides." not in shown(ADDED)


def test_backticks_in_a_hint_become_code():
    page = shown(marking(failing("area", hint="Is `w <b> h` <i>so</i>?")))
    assert text_of(page, "//*[@class='general']/code") == "w <b> h"
    assert text_of(page, "//*[@class='general']") == "General advice. Is w <b> h <i>so</i>?"


@both_views
def test_a_broken_function_is_explained_once(view):
    text = shown(marking(failing("volume"), failing("cubes", hint="Misleading.")), view)
    assert "This task tests volume too" in text
    assert "Misleading." not in text
    assert "Apt." in shown(marking(failing("area"), failing("cubes", hint="Apt.")), view)


def test_an_answer_is_shown_as_typed():
    answer = "The first row needs the neuron to stay off, and so it must be that b < 0\nw1 + b >= 0"
    assert (
        html.fromstring(shown(marking(answers={"why": answer}))).findtext(".//blockquote") == answer
    )


@pytest.mark.parametrize("changes", [{"override_reason": "Copied"}, {"adjustment": -10}, {}])
def test_right_code_with_a_low_mark_is_not_congratulated(changes):
    text = shown(RIGHT, score=0, **changes)
    assert "Your code passes every check." in text and "Well done" not in text


def test_full_marks_leave_nothing_to_fix():
    text = text_of(shown(RIGHT))
    assert "Every task is right" in text
    assert "fix" not in text


@both_views
def test_every_mistake_has_its_hint_and_help_is_declared(view):
    second = failing("volume", mistake="flat", hint="Depth counts.", assisted_by=("area",))
    text = shown(marking(ADDED.feedback.tasks[0], second), view)
    for expected in (HINT, "Depth counts.", "our version of area", "shapes.py", "2.5 / 2.5"):
        assert expected in text


def test_a_task_that_waits_is_not_the_first_to_fix_and_is_not_shown_as_earned():
    page = shown(marking(passing("area", score=0, waiting_on=("volume",)), failing("volume")))
    assert text_of(page, "//*[@id='first']/h2") == "What to fix first: volume"
    assert text_of(page, "//*[@class='task'][1]").startswith(
        "✗ The area area 0 / 2 This task can earn its points only after volume."
    )


@both_views
def test_a_hidden_check_shows_no_detail_even_if_it_has_one(view):
    leaky = CheckResult("Long sides.", Verdict.FAILED, True, detail=Detail(*[SECRET] * 5))
    text = shown(marking(failing("area", checks=(leaky,), hint="Try long sides.")), view)
    assert "hidden check" in text and "Long sides." in text
    assert "Try long sides." in text
    assert "7919" not in text


@pytest.mark.parametrize("module", ["student", "plain", "wording"])
def test_student_renderers_do_not_import_staff_types(module):
    tree = ast.parse(Path(reports.__file__).with_name(f"{module}.py").read_text("utf-8"))
    imported = {node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    assert "Standing" in imported
    assert not imported & {"Marking", "MarkingOf", "StaffCheck"}


@both_views
def test_adjustments_are_explained_but_the_staff_reason_is_not_shown(view):
    late = shown(RIGHT, view, score=8.5, late_penalty=1.5, days_late=1)
    assert "1 day late, which cost 1.5 points" in late
    by_hand = shown(RIGHT, view, score=4, override_reason="Copied from Student Other")
    assert "set this mark by hand" in by_hand
    assert "Student Other" not in by_hand


@both_views
def test_work_without_a_mark_shows_neither_the_reason_nor_the_work(view):
    text = view(ASSIGNMENT, DOUBTFUL, ADDED.feedback)
    assert "This is not a zero" in text
    assert not re.search("Student Other|shapes.py|area", text)


@both_views
def test_a_zero_for_missing_work_says_so(view):
    zero = replace(MISSING, status=Status.GRADED, score=0)
    assert "no work from you" in view(ASSIGNMENT, zero, None)
    assert "no work from you" not in shown(
        marking(*(failing(t.name) for t in ASSIGNMENT.tasks)), view
    )


def test_notes_link_to_marked_lines_and_the_answer_is_shown():
    page = shown(marking(notes=(Note(2, "This demo was left out."),)))
    assert text_of(page, "//li[a/@href='#line-2']") == "Line 2: This demo was left out."
    assert "There is a note" in text_of(page, "//*[@id='line-2']")
    assert text_of(page, "//blockquote") == "No side is."


@pytest.mark.parametrize("filler", ["", "if 1: pass", "<" * 500, "'", "😀" * 40])
def test_a_huge_submission_gives_a_small_page_that_keeps_the_failing_line(filler):
    lines = [filler] * 20_000
    lines[14_999] = "the_culprit()"
    huge = "x" * 100_000
    loud = CheckResult("It runs.", Verdict.ERROR, detail=Detail(*[huge] * 5))
    page = shown(
        marking(
            failing("area", line=15_000, checks=(loud,)),
            text="\n".join(lines) + "\nend",
            notes=(Note(None, huge),) * 500,
            answers={"why": huge},
            filename=huge,
        )
    )
    assert len(page.encode()) < 100_000
    assert text_of(page, "//*[@id='line-15000']").startswith("the_culprit()")
    assert "we leave out 4989 lines" in page


@given(
    st.lists(st.sampled_from([*"'\"\\#<&\n \x0c\u2028", '"""', "'''", "if", "amp;"])).map("".join)
)
def test_colouring_changes_no_character_and_moves_no_line(text):
    code = f"start{text}end"
    items = html.fromstring(f"<ol>{listing(code, {})}</ol>")
    assert [item.text_content() for item in items] == printable(code).split("\n")


def test_a_picture_keeps_its_drawing():
    picture = '<svg viewBox="0 0 9 9"><g><text x="1">a &lt; b<tspan>c</tspan>d</text></g></svg>'
    assert safe_svg(picture) == picture
    assert safe_svg(picture.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"')) == picture
    assert picture in shown(marking(picture=picture))


@pytest.mark.parametrize(
    ("inside", "kept"),
    [
        ("<script>alert(1)</script><style>*{}</style>", ""),
        ("<foreignObject><p>hi</p></foreignObject>", ""),
        ('<a href="x"><rect/></a><image href="x"/><use href="x"/><set to="x"/>', ""),
        ('<rect id="first" class="score" style="position:fixed" onclick="x"/>', "<rect></rect>"),
        (r'<rect fill="URL(x)" stroke="\75rl(x)"/>', "<rect></rect>"),
        ("<title>a<title>b</title></title>", "<title>a</title>"),
        ("<text><![CDATA[<b>]]><!-- <i> --></text>", "<text>&lt;b&gt;</text>"),
        ("<g fill='\" onload=\"x'/>", '<g fill="&quot; onload=&quot;x"></g>'),
        ("<g>" * 2000 + "</g>" * 2000, "<g>" * 20 + "</g>" * 20),
    ],
    ids=range(9),
)
def test_a_picture_loses_all_but_drawing(inside, kept):
    assert safe_svg(f"<svg>{inside}</svg>") == f"<svg>{kept}</svg>"


@pytest.mark.parametrize(
    "picture",
    [
        "",
        "<svg>",
        "<g/>",
        "<svg/><script/>",
        '<!DOCTYPE svg [<!ENTITY a "b">]><svg>&a;</svg>',
        f"<svg>{' ' * MAX_SVG_CHARACTERS}</svg>",
    ],
    ids=range(6),
)
def test_anything_but_one_small_svg_is_left_out(picture):
    assert safe_svg(picture) == ""
