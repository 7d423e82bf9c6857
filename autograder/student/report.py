"""The report on one student's work, as a value and as a terminal's text.

It has a line for each task and the score, and then advice on the first unfinished task.
"""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autograder.model.assignment import Assignment, Question
from autograder.model.code import CellStart, Source
from autograder.model.results import Note, Table, TaskResult, Verdict, points
from autograder.model.text import clipped, printable
from autograder.student.advice import Advice, Finding, Row, advice_for, notes_for
from autograder.student.work import written_elsewhere

_WIDTH, _NARROWEST = 100, 72
_INDENT = " " * 6
_LABEL_WIDTH = 10
# With eight tasks, this leaves two lines of 30 for what make or the command adds.
_MOST_LINES, _USUAL_TASKS = 28, 8
_MOST_NOTES = 3
_CAUSE_LINES = 8
_PRINTED_LINES = 20
_COLOURS = {"PASS": "32", "FAIL": "31", "TODO": "33", "WAIT": "2"}
_QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_UP_TO_A_COMMA = re.compile(rf"(?:{_QUOTED}|[^,]|,(?! ))+,? ?")


@dataclass(frozen=True)
class Report:
    """What every front end shows of one run of the checks, in this order."""

    filename: str
    """What was checked."""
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
    code: str = ""
    cells: tuple[CellStart, ...] = ()
    finished: bool = True
    """False while the search is still running. Another report, with the advice, then follows."""


def report_of(
    source: Source,
    tasks: Sequence[TaskResult],
    notes: Sequence[Note],
    visible_only: bool = False,
    unchecked: Sequence[str] = (),
) -> Report:
    """Report on these results.

    `visible_only` says that there are hidden checks which were not run, and `unchecked` names the
    tasks that have no others.
    """
    focus = next((task for task in tasks if not task.passed and task.example), None)
    advice = advice_for(focus, source.text, source.cells, notes) if focus else None
    # A note on the very line that the advice quotes, such as a syntax error, says no more.
    quoted = [finding.line for finding in advice.findings] if advice else []
    causes = [finding.cause for finding in advice.findings] if advice else []
    other_notes = [
        note
        for note in notes_for(notes, source.text, source.cells)
        if note.cause not in causes and not (note.line and note.line in quoted)
    ]
    return Report(
        source.filename,
        tasks=tuple(tasks),
        score=_score(tasks, source.filename, visible_only, unchecked),
        focus=focus,
        advice=advice,
        notes=tuple(other_notes),
        code=source.text,
        cells=source.cells,
    )


def _score(
    tasks: Sequence[TaskResult], filename: str, visible_only: bool, unchecked: Sequence[str]
) -> str:
    score = f"{points(sum(t.score for t in tasks))}/{points(sum(t.max_score for t in tasks))}"
    filename = clipped(filename, 120)
    if visible_only:
        said = (
            f"Score: {score} on the visible checks only, for {filename}. Hidden checks count too."
        )
    elif any(check.hidden for task in tasks for check in task.checks):
        said = f"Score: {score} for {filename}, visible and hidden checks."
    else:
        said = f"Score: {score} for {filename}."
    if not unchecked:
        return said
    left_out = f"Not counted here, because all their checks are hidden: {', '.join(unchecked)}."
    return f"{said} {left_out}" if tasks else left_out


def with_other_file(
    report: Report, assignment: Assignment, folder: Path, remedy: str = ""
) -> Report:
    """If the next task is unwritten here but written in another file of `folder`, say that first.

    `remedy` takes the place of the advice to use `--file`.
    """
    focus = report.focus
    if not (focus and focus.example and focus.example.verdict is Verdict.UNWRITTEN):
        return report
    functions = assignment.task(focus.task).functions
    if not (other := written_elsewhere(assignment, folder, report.filename, functions)):
        return report
    remedy = remedy or f'To check that file, run:\n`python grade.py --file "{other}"`'
    cause = f"{focus.task} is not written in {report.filename}, but it is in {other}. {remedy}"
    return replace(report, advice=Advice((Finding(cause),)))


def left_to_do(assignment: Assignment, source: Source) -> tuple[str, ...]:
    """Ask for each written answer that may still be blank."""
    if any(not cell.path for cell in source.cells):
        # A notebook has its answers in text cells, which are no part of its code.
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
    start = rf"^{re.escape(question.variable)}\b[^=\n]*=[\s(]*[rf]?"
    answers = re.findall(start + r"""("{3}|'{3}|"|')(.*?)\1""", code, re.MULTILINE | re.DOTALL)
    return any(text.replace("YOUR ANSWER HERE", "").strip() for _, text in answers)


class Terminal:
    """Writes a report as text. Without `details`, eight tasks or fewer take under 30 lines."""

    def __init__(
        self, colour: bool = False, details: bool = False, offers_details: bool = True
    ) -> None:
        """`offers_details` ends a short report with the command that gives the rest."""
        self._colour = colour
        self._details = details
        self._offers_details = offers_details and not details
        self._has_begun = False
        columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH
        self._width = max(_NARROWEST, min(columns, _WIDTH))

    def next_part(self, report: Report) -> str:
        """Return as much of the report as is known, and has not been returned before."""
        if report.unreadable:
            lines = [*self._finding(report.unreadable), "", _cannot_run(report.filename)]
            return _text(lines)
        width = max((len(task.task) for task in report.tasks), default=0)
        top = [self._summary(task, width) for task in report.tasks]
        top += self._wrapped(report.score, "")
        room = _MOST_LINES + max(0, len(report.tasks) - _USUAL_TASKS) - len(top)
        lines = [] if self._has_begun else top
        self._has_begun = True
        return _text([*lines, *self._rest(report, room)] if report.finished else lines)

    def _rest(self, report: Report, room: int) -> list[str]:
        """Return the fullest version of the advice and the notes that fits in `room` lines."""
        for version in _ever_shorter(report):
            lines = self._advice_and_notes(version, len(report.notes) - len(version.notes))
            ending = self._ending(report, is_shortened=version != report)
            if self._details or len(lines) + len(ending) <= room or report.left_to_do is not None:
                return lines + ending
        return [*lines[: room - len(ending) - 1], f"{_INDENT}...", *ending]

    def _advice_and_notes(self, report: Report, notes_left_out: int) -> list[str]:
        lines = []
        if report.focus and report.advice:
            lines += ["", *self.advice(report.focus, report.advice)]
        if report.notes or notes_left_out:
            lines.append("")
        for note in report.notes:
            place = f"{note.line.place}: " if note.line else ""
            lines += self._wrapped(place + note.cause, "note  ")
        if notes_left_out:
            lines.append(f"note  Your file has {notes_left_out} more.")
        return lines

    def _ending(self, report: Report, is_shortened: bool) -> list[str]:
        if report.left_to_do is not None:
            hand_in = [f"Save {report.hand_in} and hand it in. No other file is needed."]
            return ["", *self.to_do([*report.left_to_do, *(hand_in if report.hand_in else [])])]
        advice = report.advice
        has_more = is_shortened or (advice and (advice.details or advice.tables))
        if not (self._offers_details and has_more):
            return []
        command = "python grade.py --details"
        if report.focus and any(cell.in_kernel for cell in report.cells):
            command = f'check("{report.focus.task}", details=True)'
        variables = ", and your variables pass by pass" if advice and advice.tables else ""
        return ["", f"To see the whole call{variables}: {command}"]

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
        rows = list(advice.evidence)
        if self._details:
            in_full = {label for label, _ in advice.details}
            rows = [*(row for row in rows if row[0] not in in_full), *advice.details]
            rows.sort(key=lambda row: row[0] != "called")
        if advice.check:
            lines += ["", *self._wrapped(advice.check, _INDENT)]
        lines += [line for row in rows for line in self._row(row)]
        if advice.general:
            lines += self._wrapped(f"General advice: {advice.general}", _INDENT)
        for table in advice.tables if self._details else ():
            lines += ["", *self._wrapped(table.caption, _INDENT), *self._grid(table)]
        return lines

    def _finding(self, finding: Finding, indent: str = "") -> list[str]:
        lines = self._wrapped(finding.cause, indent)
        # A test's own message can be a long diff, which must not crowd out the student's line.
        if len(lines) > _CAUSE_LINES and not self._details:
            lines = [*lines[: _CAUSE_LINES - 1], f"{indent}..."]
        if finding.line:
            quote = f"{indent}    {finding.line.place}:  {finding.line.text}"
            lines.append(f"\x1b[1m{quote}\x1b[0m" if self._colour else quote)
        return lines + self._wrapped(finding.pointer, indent)

    def _row(self, row: Row) -> list[str]:
        label, text = row
        opening = f"{_INDENT}{label:<{_LABEL_WIDTH - 1}} "
        lines = printable(text).splitlines()
        if label == "called":
            parts = [part for line in lines for part in _folded(line, self._width - len(opening))]
            margins = [opening] + [" " * len(opening)] * (len(parts) - 1)
            return [margin + part for margin, part in zip(margins, parts, strict=True)]
        if len(lines) > _PRINTED_LINES:
            lines = [*lines[:_PRINTED_LINES], "..."]
        return self._wrapped("\n".join(lines), opening)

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

    def _grid(self, table: Table) -> list[str]:
        """Set a table in columns. Those that do not fit the width go on in a table beneath."""
        columns = [list(map(printable, c)) for c in zip(table.columns, *table.rows, strict=True)]
        padded = [[cell.ljust(max(map(len, column)) + 2) for cell in column] for column in columns]
        blocks = padded[:1]
        for column in padded[1:]:
            is_full = len(_INDENT + blocks[-1][0] + column[0]) > self._width
            if is_full and blocks[-1] is not padded[0]:
                blocks.append(padded[0])
            blocks[-1] = [left + cell for left, cell in zip(blocks[-1], column, strict=True)]
        return [_INDENT + line for block in blocks for line in ["", *block]]

    def _summary(self, task: TaskResult, width: int) -> str:
        score = f"{points(task.score)}/{points(task.max_score)}"
        return f"{self._badge(task)}  {task.task:<{width}}  {score:>5}  {_remark(task)}"

    def _badge(self, task: TaskResult) -> str:
        if task.passed:
            word = "PASS"
        elif task.example is None:
            word = "WAIT"
        else:
            word = "TODO" if task.example.verdict is Verdict.UNWRITTEN else "FAIL"
        return f"\x1b[{_COLOURS[word]}m{word}\x1b[0m" if self._colour else word


def task_report(
    task: TaskResult, colour: bool = False, code: str = "", cells: Sequence[CellStart] = ()
) -> str:
    """Write the advice on one failed task in full, for a reader who cannot ask for details."""
    advice = advice_for(task, code, cells)
    return _text(Terminal(colour, details=True).advice(task, advice)).rstrip() if advice else ""


def report(
    tasks: Sequence[TaskResult],
    notes: Sequence[Note],
    *,
    filename: str,
    visible_only: bool,
    code: str = "",
    cells: Sequence[CellStart] = (),
    colour: bool = False,
) -> str:
    """Write a whole report in full, for a reader who cannot ask for details."""
    value = report_of(Source(filename, code, code, cells=tuple(cells)), tasks, notes, visible_only)
    return Terminal(colour, details=True).next_part(value).rstrip()


def _ever_shorter(report: Report) -> Iterator[Report]:
    """Yield the report, and then leave out more and more of it, the least useful part first."""
    yield report
    for most_notes in (_MOST_NOTES, 1):
        yield (report := replace(report, notes=report.notes[:most_notes]))
    if (advice := report.advice) is None:
        return
    advice = replace(advice, general="")
    yield replace(report, advice=advice)
    yield (report := replace(report, advice=advice, notes=()))
    advice = replace(advice, evidence=advice.evidence[:2])
    yield replace(report, advice=advice)
    advice = replace(advice, evidence=(), check="")
    for count in range(len(advice.findings), 0, -1):
        yield replace(report, advice=replace(advice, findings=advice.findings[:count]))


def _text(lines: Sequence[str]) -> str:
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _cannot_run(filename: str) -> str:
    return f"No check can run{f' on {filename}' if filename else ''} until this is put right."


def _folded(call: str, room: int) -> list[str]:
    """Break a call only after a comma, and never inside quotes, so that it can still be pasted."""
    depth = 0
    arguments: list[list[str]] = []
    for piece in _UP_TO_A_COMMA.findall(call):
        if depth <= 1:
            arguments.append([])
        arguments[-1].append(piece)
        bare = re.sub(_QUOTED, "", piece)
        depth += sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
    lines = [""]
    for pieces in arguments:
        for word in ["".join(pieces)] if sum(map(len, pieces)) <= room - 4 else pieces:
            if lines[-1] and len(lines[-1] + word) > room:
                lines.append("    ")
            lines[-1] += word
    return lines


def _remark(task: TaskResult) -> str:
    if task.waiting_on:
        return f"waiting on {' and '.join(task.waiting_on)}"
    if task.example and task.example.verdict is Verdict.UNWRITTEN:
        return "not written yet"
    passes = sum(check.passed for check in task.checks)
    remarks = [] if task.passed else [f"{passes} of {len(task.checks)} checks passed"]
    if task.assisted_by:
        remarks.append(f"marked with our version of {' and '.join(task.assisted_by)}")
    if task.mended:
        remarks.append(f"marked with your slip in {' and '.join(task.mended)} mended")
    return ", ".join(remarks)
