"""The report on one student's work: the `Report` that every front end shows, and its plain text.

A report has a line for each task, then the score, and then advice on the first unfinished task.
"""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autograder.model.assignment import Assignment, Question
from autograder.model.code import CellStart, Source
from autograder.model.results import Note, Table, TaskResult, Verdict, points
from autograder.model.text import clipped, listed, printable
from autograder.student.advice import Advice, Finding, Row, advice_for, notes_for
from autograder.student.work import written_elsewhere

_WIDTH, _NARROWEST = 100, 72
_INDENT = " " * 6
# A report has to fit in 30 lines. The scores and advice get 26, and the closing lines the rest.
_MOST_LINES = 26
_FEWEST_ADVICE_LINES = 16
_MOST_CAUSE_LINES = 8
_MOST_ROW_LINES = 20
# These are ANSI codes: green, red, yellow and dim.
_COLOURS = {"PASS": "32", "FAIL": "31", "TODO": "33", "WAIT": "2"}
_BOLD = "1"


@dataclass(frozen=True)
class Report:
    """What every front end shows of one run of the checks, in this order."""

    filename: str
    """The name of the file or files that were checked."""
    unreadable: Finding | None = None
    """Why no check could run. All the fields below are then empty."""
    tasks: tuple[TaskResult, ...] = ()
    score: str = ""
    """A sentence that gives the score, and says what it covers."""
    focus: TaskResult | None = None
    """The task to work on next."""
    advice: Advice | None = None
    """The advice on `focus`."""
    notes: tuple[Finding, ...] = ()
    left_to_do: tuple[str, ...] | None = None
    """Once every task passes: the written answers that are still blank, a sentence for each."""
    hand_in: str = ""
    """Once every task passes: what to hand in."""
    in_kernel: bool = False
    """Whether the student reads this under a notebook's check cell."""
    finished: bool = True
    """False while the search is still running. Another report, with the advice, then follows."""


def report_of(
    source: Source,
    tasks: Sequence[TaskResult],
    notes: Sequence[Note],
    visible_only: bool = False,
    unchecked: Sequence[str] = (),
) -> Report:
    """Build the report on these results.

    `visible_only` is true if the assignment has hidden checks that were not run. `unchecked` names
    the tasks that have only hidden checks.
    """
    focus = next((task for task in tasks if not task.passed and task.example), None)
    advice = advice_for(focus, source.text, source.cells, notes) if focus else None
    other_notes = notes_for(notes, source.text, source.cells)
    # Drop each note that repeats the advice, such as one on the same syntax error.
    if advice:
        other_notes = [note for note in other_notes if not any(map(note.repeats, advice.findings))]
    score = _score_sentence(tasks, clipped(source.filename, 120), visible_only) if tasks else ""
    if unchecked:
        score += f" Not counted here, because all their checks are hidden: {', '.join(unchecked)}."
    return Report(
        source.filename,
        tasks=tuple(tasks),
        score=score.strip(),
        focus=focus,
        advice=advice,
        notes=tuple(other_notes),
        in_kernel=any(cell.in_kernel for cell in source.cells),
    )


def _score_sentence(tasks: Sequence[TaskResult], filename: str, visible_only: bool) -> str:
    earned, most = sum(task.score for task in tasks), sum(task.max_score for task in tasks)
    score = f"Score: {points(earned)}/{points(most)}"
    if visible_only:
        return f"{score} on the visible checks only, for {filename}. Hidden checks count too."
    if any(check.hidden for task in tasks for check in task.checks):
        return f"{score} for {filename}, visible and hidden checks."
    return f"{score} for {filename}."


def pointing_to_other_file(
    report: Report, assignment: Assignment, folder: Path, remedy: str = ""
) -> Report:
    """If the next task is unwritten here but written in another file of `folder`, say that first.

    `remedy` takes the place of the advice to use `--file`.
    """
    focus = report.focus
    if not (focus and focus.example and focus.example.verdict is Verdict.UNWRITTEN):
        return report
    functions = assignment.task(focus.task).functions
    other = written_elsewhere(assignment, folder, report.filename, functions)
    if other is None:
        return report
    remedy = remedy or f'To check that file, run:\n`python grade.py --file "{other}"`'
    cause = f"{focus.task} is not written in {report.filename}, but it is in {other}. {remedy}"
    return replace(report, advice=Advice((Finding(cause),)))


def left_to_do(assignment: Assignment, source: Source) -> tuple[str, ...]:
    """Ask for each written answer that may still be blank."""
    if any(not cell.path for cell in source.cells):
        # A notebook's answers are in text cells, which we may not have been able to read.
        return tuple(
            f"If you have not yet, answer in its cell: {question.prompt}"
            for question in assignment.questions
            if not source.answers.get(question.name)
        )
    return tuple(
        f"Answer this in {question.variable}, between its triple quotes: {question.prompt}"
        for question in assignment.questions
        if not _is_answered(question, source.text)
    )


def _is_answered(question: Question, code: str) -> bool:
    """Whether the string that holds the answer, such as `WHY = "..."`, has the student's words."""
    start = rf"^{re.escape(question.variable)}\b[^=\n]*=[\s(]*[rf]?"
    answers = re.findall(start + r"""("{3}|'{3}|"|')(.*?)\1""", code, re.MULTILINE | re.DOTALL)
    return any(text.replace("YOUR ANSWER HERE", "").strip() for _, text in answers)


class Terminal:
    """Writes a report as text. Without `details`, eight tasks or fewer take under 30 lines."""

    def __init__(
        self, *, details: bool = False, offers_details: bool = True, plain: bool = False
    ) -> None:
        """With `offers_details`, a shortened report ends by saying how to see the details.

        `plain` gives no colour and a fixed width, even if standard output is a terminal.
        """
        self._details = details
        self._offers_details = offers_details and not details
        self._has_shown_scores = False
        is_screen = not plain and sys.stdout.isatty()
        self._has_colour = is_screen and os.name != "nt" and not os.environ.get("NO_COLOR")
        columns = shutil.get_terminal_size().columns if is_screen else _WIDTH
        self._width = max(_NARROWEST, min(columns, _WIDTH))

    def show(self, report: Report) -> None:
        print(self.next_part(report), end="", flush=True)

    def next_part(self, report: Report) -> str:
        """Return the report's text, without the scores if an earlier call has returned them."""
        if report.unreadable:
            where = f" on {report.filename}" if report.filename else ""
            ending = f"No check can run{where} until this is put right."
            return _text([*self._finding(report.unreadable, ""), "", ending])
        lines = [] if self._has_shown_scores else self._scores(report)
        self._has_shown_scores = True
        if report.finished:
            lines += self._advice_and_notes(report)
        return _text(lines)

    def _scores(self, report: Report) -> list[str]:
        lines = []
        for task in report.tasks:
            name = task.task.ljust(max(len(other.task) for other in report.tasks))
            score = f"{points(task.score)}/{points(task.max_score)}"
            lines.append(f"{self._badge(task)}  {name}  {score:>5}  {_remark(task)}")
        return lines + self._wrapped(report.score, "")

    def _advice_and_notes(self, report: Report) -> list[str]:
        """Write all that follows the score. Long text is cut at the end, which matters least."""
        advice, lines = report.advice, []
        if report.focus and advice:
            lines += ["", *self.advice(report.focus, advice)]
        if report.notes:
            lines.append("")
        for note in report.notes:
            place = f"{note.line.place}: " if note.line else ""
            lines += self._wrapped(place + note.cause, "note  ")
        room = max(_FEWEST_ADVICE_LINES, _MOST_LINES - len(self._scores(report)))
        is_cut = len(lines) > room and not self._details
        if is_cut:
            lines = _cut(lines, room, _INDENT)
        if report.left_to_do is not None:
            steps = list(report.left_to_do)
            if report.hand_in:
                steps.append(f"Save {report.hand_in} and hand it in. No other file is needed.")
            lines += ["", *self.to_do(steps)]
        elif self._offers_details and (is_cut or (advice and (advice.details or advice.tables))):
            lines += ["", _how_to_see_details(report)]
        return lines

    def to_do(self, steps: Sequence[str]) -> list[str]:
        if not steps:
            return ["Nothing is left to do."]
        return ["Left to do:", *(line for step in steps for line in self._wrapped(step, "- "))]

    def advice(self, task: TaskResult, advice: Advice) -> list[str]:
        """Write the advice on one task, from its heading on."""
        first, *others = advice.findings
        lines = [f"{self._badge(task)}  {task.task}", *self._finding(first, _INDENT)]
        for finding in others:
            lines += self._finding(replace(finding, cause=f"Also: {finding.cause}"), _INDENT)
        if advice.check:
            lines += ["", *self._wrapped(advice.check, _INDENT)]
        # A row of the details replaces the shorter row of evidence that has the same label.
        rows = dict(advice.evidence)
        if self._details:
            rows.update(advice.details)
        for row in rows.items():
            lines += self._row(row)
        if advice.general:
            lines += self._wrapped(f"General advice: {advice.general}", _INDENT)
        for table in advice.tables if self._details else ():
            lines += ["", *self._wrapped(table.caption, _INDENT), *self._table(table)]
        return lines

    def _finding(self, finding: Finding, indent: str) -> list[str]:
        lines = self._wrapped(finding.cause, indent)
        if not self._details:
            # A test's own message can be a long diff, which must not crowd out the student's line.
            lines = _cut(lines, _MOST_CAUSE_LINES, indent)
        if finding.line:
            quote = f"{indent}    {finding.line.place}:  {finding.line.text}"
            lines.append(self._styled(quote, _BOLD))
        return lines + self._wrapped(finding.pointer, indent)

    def _row(self, row: Row) -> list[str]:
        label, text = row
        opening = f"{_INDENT}{label:<9} "
        margin = " " * len(opening)
        if label != "called":
            return _cut(self._wrapped(text, opening), _MOST_ROW_LINES, margin)
        # Students paste the call into Python, and wrapping inside a string would break it.
        if "'" in text or '"' in text:
            return (opening + printable(text).replace("\n", f"\n{margin}")).split("\n")
        return self._wrapped(text, opening)

    def _wrapped(self, text: str, opening: str) -> list[str]:
        """Wrap `text` after `opening`, with its later lines indented to match."""
        lines: list[str] = []
        margin = " " * len(opening)
        for paragraph in printable(text).splitlines():
            lines += textwrap.wrap(
                paragraph,
                self._width,
                initial_indent=margin if lines else opening,
                subsequent_indent=margin,
                break_on_hyphens=False,
            ) or [""]
        return lines

    def _table(self, table: Table) -> list[str]:
        """Lay a table out. A wide one is cut into blocks, and each repeats the first column."""
        columns = []
        for cells in zip(table.columns, *table.rows, strict=True):
            texts = [printable(cell) for cell in cells]
            columns.append([text.ljust(max(map(len, texts)) + 2) for text in texts])
        blocks = columns[:1]
        for column in columns[1:]:
            is_full = len(_INDENT + blocks[-1][0] + column[0]) > self._width
            if is_full and blocks[-1] is not columns[0]:
                blocks.append(columns[0])
            blocks[-1] = [left + cell for left, cell in zip(blocks[-1], column, strict=True)]
        return [_INDENT + line for block in blocks for line in ["", *block]]

    def _badge(self, task: TaskResult) -> str:
        if task.passed:
            word = "PASS"
        elif task.example is None:
            word = "WAIT"
        else:
            word = "TODO" if task.example.verdict is Verdict.UNWRITTEN else "FAIL"
        return self._styled(word, _COLOURS[word])

    def _styled(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._has_colour else text


def task_report(task: TaskResult, code: str = "", cells: Sequence[CellStart] = ()) -> str:
    """Write the advice on one failed task in full, for a reader who cannot ask for details."""
    advice = advice_for(task, code, cells)
    return _text(Terminal(details=True, plain=True).advice(task, advice)).rstrip() if advice else ""


def _how_to_see_details(report: Report) -> str:
    command = "python grade.py --details"
    if report.focus and report.in_kernel:
        command = f'check("{report.focus.task}", details=True)'
    has_tables = report.advice and report.advice.tables
    variables = ", and your variables pass by pass" if has_tables else ""
    return f"To see the whole call{variables}: {command}"


def _cut(lines: list[str], most: int, indent: str) -> list[str]:
    return lines if len(lines) <= most else [*lines[: most - 1], f"{indent}..."]


def _text(lines: Sequence[str]) -> str:
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _remark(task: TaskResult) -> str:
    """Write what follows a task's score on its line."""
    if task.waiting_on:
        return f"waiting on {listed(task.waiting_on)}"
    if task.example and task.example.verdict is Verdict.UNWRITTEN:
        return "not written yet"
    passes = sum(check.passed for check in task.checks)
    remarks = [] if task.passed else [f"{passes} of {len(task.checks)} checks passed"]
    if task.assisted_by:
        remarks.append(f"marked with our version of {listed(task.assisted_by)}")
    if task.mended:
        remarks.append(f"marked with your slip in {listed(task.mended)} mended")
    return ", ".join(remarks)
