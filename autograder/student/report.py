"""The terminal report: a line per task, and the first unfinished task in detail."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from autograder.model.assignment import Assignment, Question
from autograder.model.code import (
    CellStart,
    cell_and_line,
    in_cells,
    line_in_words,
    warnings_in_cells,
)
from autograder.model.results import VERDICTS, Detail, Note, Table, TaskResult, Verdict, points
from autograder.model.text import clipped, printable

_WIDTH = 100
_MARGIN = 16
_PRINTED_LINES = 20
_COLOURS = {"PASS": "32", "FAIL": "31", "TODO": "33", "WAIT": "2"}
_QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_UP_TO_A_COMMA = re.compile(rf"(?:{_QUOTED}|[^,]|,(?! ))+,? ?")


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
    """`visible_only` says that there are hidden checks, and that they were not run.

    `code` is the student's file, and `cells` its cells if it is a notebook.
    """
    width = max((len(task.task) for task in tasks), default=0)
    blocks = ["\n".join(_summary(task, width, colour) for task in tasks)]
    unfinished = next((task for task in tasks if not task.passed and task.example), None)
    if unfinished:
        blocks.append(task_report(unfinished, colour, code, cells))
    if notes:
        lines = [f"note  {_place(note.line, filename, cells)}: {note.message}" for note in notes]
        blocks.append(printable("\n".join(lines)))
    score = f"{points(sum(t.score for t in tasks))}/{points(sum(t.max_score for t in tasks))}"
    if visible_only:
        blocks.append(
            f"Score: {score} on the visible checks only. "
            "Your mark also depends on hidden checks, which try other inputs."
        )
    else:
        hidden = any(check.hidden for task in tasks for check in task.checks)
        counted = ", visible and hidden checks" if hidden else ""
        blocks.append(f"Score: {score} for {printable(filename)}{counted}.")
    return "\n\n".join(blocks)


def task_report(
    task: TaskResult, colour: bool = False, code: str = "", cells: Sequence[CellStart] = ()
) -> str:
    """The failure to work on next, with its hint."""
    example = task.example
    if example is None:
        return f"{_badge(task, colour)}  {task.task}: {_remark(task) or task.title}"
    lines = [f"{_badge(task, colour)}  {task.task}: {example.title}"]
    if example.detail:
        lines += _detail_rows(example.detail, cells)
    elif example.hidden:
        problem = f"{VERDICTS[example.verdict]}. This check's inputs stay hidden."
        lines.append(_row("problem", problem))
    lines += [_row("hint", task.hint), line_report(task, code, cells)]
    return "\n".join(filter(None, lines)).rstrip()


def line_report(task: TaskResult, code: str, cells: Sequence[CellStart] = ()) -> str:
    """The line of `code` to look at and what to look for there, or "" if none is known."""
    if task.line is None or (task.example and task.example.verdict is Verdict.UNWRITTEN):
        return ""
    text = clipped("".join(code.split("\n")[task.line - 1 : task.line]).strip(), 200)
    place = line_in_words(cells, task.line) + f":  {text}" * bool(text)
    return _row("look at", f"{place}\n{in_cells(task.pointer, cells)}")


def what_is_left(assignment: Assignment, code: str, hand_in: str = "") -> str:
    """For work that passes every check: the written answers to give, and the file to hand in."""
    steps = [
        f"Answer this in {question.variable}, between its triple quotes: {question.prompt}"
        for question in assignment.questions
        if not _is_answered(question, code)
    ]
    if hand_in:
        steps.append(f"Save {hand_in} and hand it in. No other file is needed.")
    return to_do(steps)


def to_do(steps: Sequence[str]) -> str:
    bullets = (textwrap.fill(s, _WIDTH, initial_indent="- ", subsequent_indent="  ") for s in steps)
    return "\n".join(["Left to do:", *bullets]) if steps else "Nothing is left to do."


def _is_answered(question: Question, code: str) -> bool:
    start = rf"^{re.escape(question.variable)}\b[^=\n]*=[\s(]*[rf]?"
    answers = re.findall(start + r"""("{3}|'{3}|"|')(.*?)\1""", code, re.MULTILINE | re.DOTALL)
    return any(text.replace("YOUR ANSWER HERE", "").strip() for _, text in answers)


def _place(line: int | None, filename: str, cells: Sequence[CellStart]) -> str:
    if line and cell_and_line(cells, line):
        return line_in_words(cells, line)
    return f"{filename}:{line}" if line else filename


def _detail_rows(detail: Detail, cells: Sequence[CellStart]) -> Iterator[str]:
    printed = warnings_in_cells(detail.printed, cells).splitlines()
    chain = [
        f"{link.function}, {line_in_words(cells, link.line)}:  {link.text}" for link in detail.chain
    ]
    yield _aligned("called", [part for line in detail.called.split("\n") for part in _folded(line)])
    yield _row("returned", detail.returned)
    yield _row("expected", detail.expected)
    yield _row(
        "printed", "\n".join(printed[:_PRINTED_LINES] + ["..."] * bool(printed[_PRINTED_LINES:]))
    )
    yield _row("problem", in_cells(detail.problem, cells))
    yield _row("where", "\n".join(chain))
    yield _row("values", "\n".join(detail.values))
    for table in detail.tables:
        yield _aligned("run", [*_wrapped(in_cells(table.caption, cells)), *_grid(table)])


def _folded(call: str) -> list[str]:
    """Break a call only after a comma, and never inside quotes, so that it can still be pasted."""
    room, depth = _WIDTH - _MARGIN, 0
    arguments: list[list[str]] = []
    for piece in _UP_TO_A_COMMA.findall(call):
        arguments += [[]] * (depth <= 1)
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


def _grid(table: Table) -> list[str]:
    """The table in columns. Those that do not fit the width go on in a table beneath."""
    columns = list(zip(table.columns, *table.rows, strict=True))
    padded = [[cell.ljust(max(map(len, column)) + 2) for cell in column] for column in columns]
    blocks = padded[:1]
    for column in padded[1:]:
        is_full = len(blocks[-1][0] + column[0]) > _WIDTH - _MARGIN
        if is_full and blocks[-1] is not padded[0]:
            blocks.append(padded[0])
        blocks[-1] = [left + cell for left, cell in zip(blocks[-1], column, strict=True)]
    return [line for block in blocks for line in ["", *block]] + [""] * bool(blocks)


def _row(label: str, text: str) -> str:
    return _aligned(label, _wrapped(text))


def _wrapped(text: str) -> list[str]:
    # A line break inside "line 12" would keep a notebook from naming the cell.
    lines = re.sub(r"\b([Ll]ine) (?=\d)", "\\1\0", printable(text)).splitlines()
    return [
        wrapped.replace("\0", " ")
        for line in lines
        for wrapped in textwrap.wrap(line, _WIDTH - _MARGIN, break_on_hyphens=False) or [""]
    ]


def _aligned(label: str, lines: Sequence[str]) -> str:
    margins = [f"      {label}", *[""] * len(lines)]
    rows = (f"{a:<{_MARGIN}}{printable(b)}".rstrip() for a, b in zip(margins, lines, strict=False))
    return "\n".join(rows) if any(lines) else ""


def _summary(task: TaskResult, width: int, colour: bool) -> str:
    score = f"{points(task.score)}/{points(task.max_score)}"
    return f"{_badge(task, colour)}  {task.task:<{width}}  {score:>5}  {_remark(task)}".rstrip()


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


def _badge(task: TaskResult, colour: bool) -> str:
    if task.passed:
        word = "PASS"
    elif task.example is None:
        word = "WAIT"
    else:
        word = "TODO" if task.example.verdict is Verdict.UNWRITTEN else "FAIL"
    return f"\x1b[{_COLOURS[word]}m{word}\x1b[0m" if colour else word
