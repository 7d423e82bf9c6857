"""Remembers earlier uploads, to tell the kit's grades and comments from those that staff typed.

An upload replaces whatever grade and comment the LMS has, so the kit must know which ones are its
own. It knows only which files it wrote, and never whether staff really uploaded them.
"""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from autograder.lms.roster import Roster, RosterEntry
from autograder.model.assignment import Assignment
from autograder.model.results import points
from autograder.tables import number

END_OF_COMMENT = "(End of the automatic feedback.)"

_SCORE = r":\s+(?P<score>\d+(?:\.\d+)?)\s+/\s+(?P<full>\d+(?:\.\d+)?)"  # `: 18 / 20`
_LINE_BREAK = re.compile(r"<br\s*/?>|</p>")
_TAG = re.compile(r"<[^<>]*>")


@dataclass
class UploadHistory:
    """All that the kit has written for one class's LMS. It is stored as JSON."""

    lms: str = ""
    grades: dict[str, list[float]] = field(default_factory=dict)
    """Every grade written for each student, on the LMS's scale."""
    with_marks: dict[str, str] = field(default_factory=dict)
    """Each student's last mark, in words for a note: `Ada Byron (id 4, given 18)`."""
    comments: dict[str, list[str]] = field(default_factory=dict)
    """Every comment written, as plain text. The key is the comment's first line."""

    def add_grade(self, student: str, grade: float) -> None:
        if grade not in self.grades.setdefault(student, []):
            self.grades[student].append(grade)

    def add_comment(self, text: str) -> None:
        alike = self.comments.setdefault(_single_spaced(text.partition("\n")[0]), [])
        if text not in alike:
            alike.append(text)

    def add_comments_in(self, cells: Iterable[str], assignment: Assignment) -> None:
        """Add the kit's comments from the cells of an upload that was never recorded here."""
        for cell in cells:
            if found := _find_kit_comment(cell, assignment):
                self.add_comment(_without_tags(found[0]))

    def add_grades_in(self, table: Sequence[Sequence[str]], roster: Roster) -> None:
        """Add the grades of an upload that was never recorded here. Row 0 has the headings."""
        students = {entry.cells: entry.student for entry in roster.entries}
        for cells in table[1:]:
            row = dict(zip(table[0], cells, strict=False))
            student = students.get(tuple(row.get(heading, "") for heading in roster.headings))
            grade = number(row.get(roster.grade_heading, ""))
            if student and grade is not None:
                self.add_grade(student, grade)

    def has_written(self, entry: RosterEntry) -> bool:
        """Whether any earlier upload had the grade that the LMS shows for this student."""
        return any(_roster_shows(entry, grade) for grade in self.grades.get(entry.student, ()))

    def is_staff_grade(self, entry: RosterEntry, assignment: Assignment, roster: Roster) -> bool:
        """Whether the LMS holds a grade that is not the kit's.

        There are two kinds of evidence: this history, and the mark at the top of the kit's comment
        in the LMS. A grade is the kit's if there is some evidence, and all of it agrees.
        """
        evidence = []
        if entry.student in self.grades:
            evidence.append(self.has_written(entry))
        stated = grade_in_comment(entry, assignment, roster)
        if stated is not None:
            evidence.append(_roster_shows(entry, stated))
        return entry.grade is not None and not (evidence and all(evidence))

    def staff_words(self, comment: str, assignment: Assignment) -> str:
        """Return an LMS's comment, which is HTML, without the lines that the kit wrote."""
        if not (found := _find_kit_comment(comment, assignment)):
            return comment.strip()
        text = _single_spaced(_without_tags(found[0]))
        earlier = self.comments.get(_single_spaced(html.unescape(found["heading"])), [])
        # Several earlier comments may start alike. Remove the one that leaves the least text.
        rest = min((_without_lines(text, written) for written in earlier), key=len, default=text)
        # A line such as `step: 2 / 2` is the kit's, even if this history lacks the comment.
        for name in (assignment.title, *(task.name for task in assignment.tasks)):
            rest = re.sub(_with_any_spacing(name) + _SCORE, "\n", rest, count=1)
        lines = map(str.strip, rest.replace(END_OF_COMMENT, "\n").split("\n"))
        between = [html.escape(line, quote=False) for line in lines if line]
        parts = (comment[: found.start()].strip(), *between, comment[found.end() :].strip())
        return " <br>".join(filter(None, parts))


def grade_in_comment(entry: RosterEntry, assignment: Assignment, roster: Roster) -> float | None:
    """Return the mark at the top of the kit's comment in the LMS, on the LMS's scale."""
    found = _find_kit_comment(entry.comment, assignment)
    if found is None or not float(found["full"]):
        return None
    full = roster.maximum or assignment.max_score
    return float(points(float(found["score"]) * full / float(found["full"])))


def _roster_shows(entry: RosterEntry, grade: float) -> bool:
    """Whether the roster's cell is this grade. An LMS may show it with fewer decimals."""
    decimals = len(re.split("[.,]", f"{entry.grade_cell}.")[1])
    # Allow half of the last digit shown, and a little for our own rounding to two decimals.
    tolerance = 0.5 / 10**decimals + 0.006
    return entry.grade is not None and abs(entry.grade - grade) <= tolerance


def _find_kit_comment(comment: str, assignment: Assignment) -> re.Match[str] | None:
    """Find the kit's comment, from its line `Perceptron: 18 / 20` to its closing line."""
    title = _with_any_spacing(html.escape(assignment.title, quote=False))
    title = title.replace("'", "(?:'|&#x27;|&#0?39;)").replace('"', '(?:"|&quot;)')
    end = _with_any_spacing(END_OF_COMMENT)
    pattern = rf"(<p>)?(?P<heading>{title}{_SCORE})(.*{end}(</p>)?|.*)"
    return re.search(pattern, comment, re.DOTALL)


def _without_lines(text: str, written: str) -> str:
    """Replace each line of `written` in `text` by a line break. A line that staff changed stays."""
    lines = [_single_spaced(line) for line in written.split("\n") if line.strip()]
    for line in sorted(lines, key=len, reverse=True):
        text = text.replace(line, "\n", 1)
    return text


def _without_tags(markup: str) -> str:
    return html.unescape(_TAG.sub("", _LINE_BREAK.sub("\n", markup))).strip()


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _with_any_spacing(text: str) -> str:
    """Return a regular expression that matches `text` wherever an LMS has broken its lines."""
    return r"\s+".join(map(re.escape, text.split()))
