"""The page that one student reads, with their code as a listing and the assignment's picture.

Nothing here may receive a `Marking` or a `StaffCheck`, because those hold hidden inputs.
"""

import html
import keyword
import re
from collections.abc import Collection, Mapping, Sequence
from xml.etree import ElementTree

from markupsafe import Markup

from autograder.model.assignment import Assignment
from autograder.model.code import CellStart, place_of
from autograder.model.marking import Feedback
from autograder.model.standing import Standing
from autograder.model.text import clipped, counted, listed, printable
from autograder.reports import wording
from autograder.reports.rendering import render
from autograder.student.advice import Advice, advice_for, notes_for

MAX_LISTING_BYTES = 56_000
MAX_SVG_CHARACTERS = 60_000
_MAX_NOTES = 20
_BYTES_PER_LINE = 8  # About what the tags around a line add.
_MAX_LINE_LENGTH = 300
_CONTEXT_LINES = 12
# This finds comments (c), strings (s) and keywords (k). The groups' names are CSS classes.
_TOKEN = re.compile(
    r"""(?P<c>#.*)"""
    r"""|(?P<s>(?P<long>"{3}|'{3})(?s:[^\\"']++|\\.|.)*?(?:(?P=long)|\Z)"""
    r"""|(?P<short>["'])(?:\\.|.)*?(?:(?P=short)|$))"""
    rf"|\b(?P<k>{'|'.join(keyword.kwlist)})\b",
    re.M,
)

_MAX_SVG_DEPTH = 20
_NAMESPACE = "{http://www.w3.org/2000/svg}"
_SAFE_TAG = re.compile("svg|g|title|desc|path|line|polyline|polygon|rect|circle|ellipse|text|tspan")
_SAFE_ATTRIBUTE = re.compile(
    "viewBox|preserveAspectRatio|width|height|transform|d|points|r|[cdr]?[xy]|[xy][12]|role"
    "|aria-(label|hidden)|opacity|fill(-opacity|-rule)?|font-(size|weight|style|family)"
    "|stroke(-width|-opacity|-dasharray|-linecap|-linejoin)?|text-anchor|dominant-baseline"
    "|paint-order|shape-rendering|vector-effect"
)
# A `fill` or `stroke` can load something with url(...), which a backslash can disguise.
_URL_OR_BACKSLASH = re.compile(r"url\s*\(|\\", re.I)


def student_page(assignment: Assignment, standing: Standing, feedback: Feedback | None) -> str:
    """Return one self-contained HTML file."""
    shown = feedback if wording.shows_work(standing) else None
    return _page(assignment, standing.name or standing.student, standing, shown)


def group_page(assignment: Assignment, group: str, feedback: Feedback | None) -> str:
    """Return the page that a whole group gets. It omits what staff decide for one member."""
    return _page(assignment, group, None, feedback)


def _page(
    assignment: Assignment, reader: str, standing: Standing | None, feedback: Feedback | None
) -> str:
    return render(
        "student.html",
        assignment=assignment,
        reader=reader,
        standing=standing,
        feedback=feedback,
        work=CodeFeedback(assignment, feedback) if feedback else None,
        picture=safe_svg(feedback.picture) if feedback else None,
    )


class CodeFeedback:
    """What a student is told about their code. Their page and the staff's page both show it."""

    def __init__(self, assignment: Assignment, feedback: Feedback) -> None:
        self._feedback = feedback
        self.first = wording.first_to_fix(feedback.tasks)
        self.repeats = wording.fix_that_first(assignment, feedback.tasks)
        self.notes = notes_for(feedback.notes[:_MAX_NOTES], feedback.text, feedback.cells)
        self.more_notes = len(feedback.notes) - len(self.notes)
        self.advice: dict[str, Advice] = {}
        for task in feedback.tasks:
            if advice := advice_for(task, feedback.text, feedback.cells, feedback.notes):
                self.advice[task.task] = advice

    def listing(self, other_remarks: Mapping[int, str] | None = None) -> Markup:
        """Return the code, with a remark under each line that the advice or a note points to."""
        tasks_by_line: dict[int, list[str]] = {}
        for task, advice in self.advice.items():
            for number in {finding.line.number for finding in advice.findings if finding.line}:
                tasks_by_line.setdefault(number, []).append(task)
        remarks = dict(other_remarks or {})
        for note in self.notes:
            if note.line:
                remarks[note.line.number] = "There is a note about this line"
        for number, tasks in tasks_by_line.items():
            remarks[number] = f"Look here for {listed(tasks)}"
        return listing(self._feedback.text, remarks, self._feedback.cells)


def listing(text: str, remarks: Mapping[int, str], cells: Sequence[CellStart] = ()) -> Markup:
    """Return the code as `<li>` elements, one for each line.

    `remarks` maps a line's number to a remark that is written under it. An empty remark only
    highlights its line. Each cell or file is numbered from its own top.
    If the code is very long, show the lines near a remark, and then as many opening lines as fit.
    """
    text = text.rstrip("\n")
    lines = _coloured(text) or _excerpt(text.split("\n"), remarks)
    starts = {cell.first_line for cell in cells}
    items, previous = [], 0
    for number, code in sorted(lines.items()):
        opening = "<li"
        follows_gap = number > previous + 1
        if follows_gap:
            items.append(_gap_item(number - previous - 1))
        if follows_gap or number in starts:
            place = place_of(cells, number)
            opening += f' style="counter-set:line {place.line}"'
            if place.path or place.cell:
                heading = html.escape(printable(place.path)) or f"Cell {place.cell}"
                items.append(f'<li class="cell">{heading}</li>')
        if remark := remarks.get(number):
            opening += f' id="line-{number}" class="marked"'
            code = f"<mark>{code}</mark><strong>{html.escape(printable(remark))}</strong>"
        elif number in remarks:
            opening += ' class="marked"'
        items.append(f"{opening}>{code}</li>")
        previous = number
    if left_out := text.count("\n") + 1 - previous:
        items.append(_gap_item(left_out))
    return Markup("".join(items))


def _coloured(text: str) -> dict[int, str]:
    """Return every line as HTML, by its number, or an empty dict if they would not all fit."""
    if len(text) > MAX_LISTING_BYTES:
        return {}
    coloured = _TOKEN.sub(_coloured_token, html.escape(printable(text), quote=False))
    if len(coloured.encode()) + _BYTES_PER_LINE * text.count("\n") > MAX_LISTING_BYTES:
        return {}
    return dict(enumerate(coloured.split("\n"), 1))


def _coloured_token(token: re.Match[str]) -> str:
    """Put a `<span>` around each line of a token, since every line becomes its own `<li>`."""
    parts = token[0].split("\n")
    return "\n".join(f'<span class="{token.lastgroup}">{part}</span>' for part in parts)


def _excerpt(lines: list[str], marked: Collection[int]) -> dict[int, str]:
    """Return as many lines as fit, without colour. Lines near the marked ones come first."""
    chosen: dict[int, str] = {}
    room = MAX_LISTING_BYTES
    nearest_first = sorted(range(-_CONTEXT_LINES, _CONTEXT_LINES + 1), key=abs)
    near_marks = [number + distance for distance in nearest_first for number in marked]
    for number in [*near_marks, *range(1, len(lines) + 1)]:
        if 1 <= number <= len(lines) and number not in chosen:
            code = html.escape(clipped(lines[number - 1], _MAX_LINE_LENGTH), quote=False)
            room -= len(code.encode()) + _BYTES_PER_LINE
            if room < 0:
                break
            chosen[number] = code
    return chosen


def _gap_item(count: int) -> str:
    lines = counted(count, "line")
    return f'<li class="gap">The code is very long, so we leave out {lines} here.</li>'


def safe_svg(picture: str) -> Markup:
    """Keep only the shapes and text of a picture, since it may hold values from student code.

    Returns nothing unless the picture is one well-formed `<svg>` element.
    """
    if len(picture) > MAX_SVG_CHARACTERS or "<!DOCTYPE" in picture:
        return Markup()
    try:
        root = ElementTree.fromstring(printable(picture))
    except ElementTree.ParseError:
        return Markup()
    return Markup(_safe_element(root, 0) if root.tag.removeprefix(_NAMESPACE) == "svg" else "")


def _safe_element(element: ElementTree.Element, depth: int) -> str:
    """Write the element out again, with only the tags and attributes that are allowed."""
    tag = element.tag.removeprefix(_NAMESPACE)
    if depth > _MAX_SVG_DEPTH or not _SAFE_TAG.fullmatch(tag):
        return ""
    attributes = "".join(
        f' {name}="{html.escape(value)}"'
        for name, value in element.items()
        if _SAFE_ATTRIBUTE.fullmatch(name) and not _URL_OR_BACKSLASH.search(value)
    )
    # A browser reads the inside of <title> and <desc> as HTML, so drop their child elements.
    children = () if tag in ("title", "desc") else element
    inside = "".join(_safe_element(c, depth + 1) + html.escape(c.tail or "") for c in children)
    return f"<{tag}{attributes}>{html.escape(element.text or '')}{inside}</{tag}>"
