"""What to tell a student about one failed task, and in which order.

The terminal, the notebook, the feedback page and the web page all show an `Advice` field by field,
from the top. Its texts are ready to show, with places such as "line 3 of cell 12" filled in. They
are plain text with `code` between backticks. They may quote the student, so HTML must escape them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autograder.model.code import CellStart, line_in_words, with_places
from autograder.model.results import VERDICTS, CheckResult, Detail, Note, Table, TaskResult, Verdict
from autograder.model.text import clipped

Row = tuple[str, str]
"""A label and its text, such as `("called", "step(0.0)")`. The text may have several lines."""

# The first three limits count characters.
_LONGEST_SENTENCES = 1200
_LONGEST_CODE = 200
_LONGEST_EVIDENCE = 160
_MOST_EVIDENCE_LINES = 4
_MOST_FINDINGS = 3
_ARRAY_ARGUMENT = re.compile(r"np\.array\([^()]*\)")
_LINE_IN_A_WARNING = re.compile(r"\bline (\d{1,9})(?=: \w*Warning: )")


@dataclass(frozen=True)
class CodeLine:
    """One line of the student's code, quoted."""

    number: int
    """The line's number in the joined code, used to link to it or highlight it in an editor."""
    place: str
    """`line 17`, `line 3 of cell 12` or `line 3 of src/deck.py`."""
    text: str


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, and the student's line if there is evidence for one."""

    cause: str
    line: CodeLine | None = None
    pointer: str = ""
    """A sentence, shown beneath the line, on what to look at there. It never gives the fix."""

    def repeats(self, other: "Finding") -> bool:
        """Whether the two have the same cause, or quote the same line."""
        return self.cause == other.cause or (self.line is not None and self.line == other.line)


@dataclass(frozen=True)
class Advice:
    """All that a student reads about one task. Any field but `findings` may be empty."""

    findings: tuple[Finding, ...]
    """The main cause, and then any other faults that were found."""
    check: str = ""
    """A sentence that names the failed check. It introduces the evidence."""
    evidence: tuple[Row, ...] = ()
    """One short example of the failure."""
    general: str = ""
    """The author's hint for anyone who fails this check. Label it as general advice."""
    details: tuple[Row, ...] = ()
    """The whole call, its output and the variables at a crash. Shown only if the student asks."""
    tables: tuple[Table, ...] = ()
    """The student's variables on each pass of a loop. They are shown just below `details`."""


def advice_for(
    task: TaskResult, code: str, cells: Sequence[CellStart] = (), notes: Sequence[Note] = ()
) -> Advice | None:
    """Advise on a task. Returns None if no check failed, as for one that passed or is waiting.

    `code` is the submission's joined text, and `cells` says where its cells or files begin.
    The submission's `notes` may hold the real reason why a function is missing.
    """
    if (example := task.example) is None:
        return None
    # A hidden check's detail should already have been removed. Ignore it in case it was not.
    detail = example.detail if example.detail and not example.hidden else Detail()
    detail = replace(detail, problem=_ready_to_show(detail.problem, cells))
    findings = _findings(task, example, detail, code, cells)
    if example.verdict is Verdict.UNWRITTEN:
        # A note such as "`step` is in cell 4, which is a Markdown cell" says why step is missing.
        for note in notes:
            function, is_in_cell, _ = note.message.partition(" is in cell ")
            if is_in_cell and function.strip("`") in re.findall(r"\w+", detail.problem):
                return Advice(tuple(notes_for([note], code, cells)))
        return Advice(findings)
    kind = "hidden check, whose inputs we cannot show" if example.hidden else "check"
    evidence = _evidence(detail, findings, code, cells)
    details = _details(detail, findings[0].cause, cells)
    return Advice(
        findings,
        check=f"Failed {kind}: {clipped(example.title, 300)}",
        evidence=tuple(row for row in evidence if row[1]),
        general=task.hint if _needs_general_advice(task, example, detail) else "",
        details=tuple(row for row in details if row[1] and row not in evidence),
        tables=tuple(replace(t, caption=_ready_to_show(t.caption, cells)) for t in detail.tables),
    )


def notes_for(notes: Sequence[Note], code: str, cells: Sequence[CellStart] = ()) -> list[Finding]:
    """Turn notes on a submission, such as "this line was not run", into findings."""
    return [
        Finding(_ready_to_show(note.message, cells), quoted_line(note.line, code, cells))
        for note in notes
    ]


def quoted_line(line: int | None, code: str, cells: Sequence[CellStart]) -> CodeLine | None:
    """Quote this line of the joined code, if there is a line."""
    if line is None:
        return None
    lines = code.split("\n", line)
    text = lines[line - 1].strip() if 0 < line <= len(lines) else ""
    return CodeLine(line, line_in_words(cells, line), clipped(text, _LONGEST_CODE))


def _findings(
    task: TaskResult, example: CheckResult, detail: Detail, code: str, cells: Sequence[CellStart]
) -> tuple[Finding, ...]:
    """List the main cause first: a trap on the blamed line, a named mistake, or the check's error.

    A trap is a line that does not do what it seems to, such as `w == w + 1`. Other traps follow.
    """
    # If the mistake has a name, drop the traps that have no line, since its hint says more.
    traps = [trap for trap in detail.traps if trap.line or not task.mistake]
    trap = next((trap for trap in traps if trap.line == task.line), None)
    line, pointer = quoted_line(task.line, code, cells), ""
    is_crash = example.verdict is Verdict.ERROR and detail.chain
    if trap and line and is_crash and not _may_cause_the_crash(line, task, detail):
        cause, line = detail.problem, None
    elif trap:
        traps.remove(trap)
        cause = trap.message
        pointer = task.hint if task.mistake else ""
    elif task.mistake:
        cause = task.hint
    else:
        # After a crash or a limit, the hint is the kit's own advice, and can serve as the cause.
        advice = "" if example.verdict is Verdict.FAILED else example.hint
        cause = detail.problem or advice or f"{VERDICTS[example.verdict]}."
        pointer = _what_to_look_at(task, example, detail)
    main = Finding(_ready_to_show(cause, cells), line, _ready_to_show(pointer, cells))
    return (main, *notes_for(traps, code, cells))[:_MOST_FINDINGS]


def _may_cause_the_crash(line: CodeLine, task: TaskResult, detail: Detail) -> bool:
    """Whether the line was blamed by the search, is in the traceback, or sets a name used there."""
    if task.pointer or task.mistake or any(link.line == line.number for link in detail.chain):
        return True
    targets, equals, _ = line.text.partition("=")
    used_in_crash = {name for link in detail.chain for name in re.findall(r"\w+", link.text)}
    return bool(equals) and not used_in_crash.isdisjoint(re.findall(r"\w+", targets))


def _what_to_look_at(task: TaskResult, example: CheckResult, detail: Detail) -> str:
    """Return the search's advice on the blamed line, unless the error's text already covers it."""
    if task.line is None:
        return detail.source_of_part
    is_error = example.verdict is not Verdict.FAILED
    # A crash is explained by its chain of calls, and a syntax error by a second sentence, if any.
    is_explained = is_error and (detail.chain or ". " in detail.problem)
    return "" if is_explained and detail.line == task.line else task.pointer


def _needs_general_advice(task: TaskResult, example: CheckResult, detail: Detail) -> bool:
    """Whether to show the check's hint: only for wrong values whose cause is unknown."""
    has_wrong_values = example.verdict is Verdict.FAILED and not detail.wrong_form
    has_cause = task.mistake or any(trap.line for trap in detail.traps)
    return has_wrong_values and not has_cause and detail.returned != "None"


def _evidence(
    detail: Detail, findings: Sequence[Finding], code: str, cells: Sequence[CellStart]
) -> list[Row]:
    """Return rows for the call and its wrong result, not repeating the cause. Some may be empty."""
    cause = findings[0].cause
    rows = [("called", _short_call(detail.called))]
    # Show the check's own message only if there is no wrong value to show.
    if detail.problem != cause and not (detail.parts or (detail.returned and detail.expected)):
        rows.append(("problem", detail.problem))
    if detail.chain:
        if not detail.called:
            rows.append(("values", _short_value("\n".join(detail.values[:_MOST_EVIDENCE_LINES]))))
        stopped = quoted_line(detail.chain[-1].line, code, cells)
        cause_says_where = detail.problem == cause and detail.line and len(detail.chain) > 1
        if stopped and not cause_says_where and all(each.line != stopped for each in findings):
            rows.append(("stopped", f"on {stopped.place}:  {stopped.text}"))
    elif not (detail.parts and " ".join(detail.parts[0]) in cause):
        values = detail.parts[:1] or _returned_and_expected(detail)
        rows += [(label, _short_value(text)) for label, text in values]
    return rows


def _details(detail: Detail, cause: str, cells: Sequence[CellStart]) -> list[Row]:
    """Give all that is known of the failure. A row may be empty."""
    chain = [
        f"{link.function}, {line_in_words(cells, link.line)}:  {link.text}" for link in detail.chain
    ]
    values = detail.parts or _returned_and_expected(detail)
    is_said = len(values) == 1 and " ".join(values[0]) in detail.problem
    # Python's warnings count the lines of the joined code, which the student has never seen.
    printed = _LINE_IN_A_WARNING.sub(
        lambda match: line_in_words(cells, int(match[1])), detail.printed
    )
    return [
        ("called", detail.called),
        ("problem", "" if detail.problem == cause else detail.problem),
        *([] if is_said else values),
        ("printed", printed),
        ("where", "\n".join(chain) if len(chain) > 1 else ""),
        ("values", "\n".join(detail.values)),
    ]


def _returned_and_expected(detail: Detail) -> list[Row]:
    """Give the two values as rows, with 1.0 written as 1 so that equal numbers look equal."""
    rows = [("returned", detail.returned), ("expected", detail.expected)]
    if not detail.expected or "'" in detail.returned + detail.expected:
        return rows
    return [(label, re.sub(r"\.0\b", "", text)) for label, text in rows]


def _short_value(text: str) -> str:
    """Shorten both halves of a text such as `is [1, 2], but should be [3, 4]`."""
    yours, but, right = text.partition(", but should be ")
    room = _LONGEST_EVIDENCE // 2 if but else _LONGEST_EVIDENCE
    return clipped(yours, room) + but + clipped(right, room)


def _short_call(called: str) -> str:
    """Keep only the last few calls, and replace the longest arrays in a long call by `...`."""
    lines = called.split("\n")
    if len(lines) > _MOST_EVIDENCE_LINES:
        lines = ["...", *lines[1 - _MOST_EVIDENCE_LINES :]]
    for index, line in enumerate(lines):
        for argument in sorted(_ARRAY_ARGUMENT.findall(line), key=len, reverse=True):
            if len(line) > _LONGEST_EVIDENCE:
                line = line.replace(argument, "...")
        lines[index] = clipped(line, _LONGEST_EVIDENCE)
    return "\n".join(lines)


def _ready_to_show(text: str, cells: Sequence[CellStart]) -> str:
    """Replace each `{line 17}` in a text by the place in words, and cut the text to length."""
    return clipped(with_places(text, cells), _LONGEST_SENTENCES)
