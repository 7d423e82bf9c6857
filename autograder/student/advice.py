"""What to tell a student about one failed task, and in which order.

The terminal, the notebook, the feedback page and the web page all show an `Advice` field by field,
from the top. Its texts are finished, with each place named as this student finds it. They are
plain text with `code` between backticks, and may quote the student, so a page must escape them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autograder.model.code import CellStart, line_in_words, with_places
from autograder.model.results import VERDICTS, CheckResult, Detail, Note, Table, TaskResult, Verdict
from autograder.model.text import clipped

Row = tuple[str, str]
"""A label and its text, such as `("called", "step(0.0)")`. The text may have several lines."""

_LONGEST_SENTENCES = 1200
_LONGEST_CODE = 200
_LONGEST_EVIDENCE = 160
_MOST_EVIDENCE_LINES = 4
_MOST_FINDINGS = 3
_ARRAY = re.compile(r"np\.array\([^()]*\)")
_WARNING = re.compile(r"\bline (\d{1,9})(?=: \w*Warning: )")


@dataclass(frozen=True)
class CodeLine:
    """One line of the student's code, quoted."""

    number: int
    """Its number in the joined code, for a link or an editor's mark."""
    place: str
    """`line 17`, `line 3 of cell 12` or `line 3 of src/deck.py`."""
    text: str


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, and the student's line if there is evidence for one."""

    cause: str
    line: CodeLine | None = None
    pointer: str = ""
    """What to look at on that line. It goes beneath the line, and never gives the fix."""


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
    """The whole call, its output and a crash's values, for `--details` or a disclosure."""
    tables: tuple[Table, ...] = ()
    """The student's variables, pass by pass. They go after `details`, in the same place."""


def advice_for(
    task: TaskResult, code: str, cells: Sequence[CellStart] = (), notes: Sequence[Note] = ()
) -> Advice | None:
    """Advise on a task. Returns None if no check failed, as for one that passed or is waiting.

    `code` is the submission's joined text, and `cells` says where its cells or files begin.
    Its `notes` may hold the real reason why a function is missing.
    """
    if task.example is None:
        return None
    if note := _note_on_missing_function(task.example, notes):
        return Advice(tuple(notes_for([note], code, cells)))
    return _Adviser(task, task.example, code, cells).advice()


def notes_for(notes: Sequence[Note], code: str, cells: Sequence[CellStart] = ()) -> list[Finding]:
    """Word the notes on a submission, such as that a demo was left out."""
    return [
        Finding(_worded(note.message, cells), quoted_line(note.line, code, cells)) for note in notes
    ]


def _note_on_missing_function(example: CheckResult, notes: Sequence[Note]) -> Note | None:
    """Find a note such as "step is in cell 4, which is a Markdown cell", if `step` is missing."""
    if example.verdict is not Verdict.UNWRITTEN or example.detail is None:
        return None
    words = re.findall(r"\w+", example.detail.problem)
    for note in notes:
        function, is_in, _ = note.message.partition(" is in cell ")
        if is_in and function.strip("`") in words:
            return note
    return None


class _Adviser:
    def __init__(
        self, task: TaskResult, example: CheckResult, code: str, cells: Sequence[CellStart]
    ) -> None:
        self._task = task
        self._example = example
        # The grader gives a hidden check no detail. Should one ever slip through, it stops here.
        self._detail = Detail() if example.hidden else example.detail or Detail()
        self._code = code
        self._cells = cells

    def advice(self) -> Advice:
        findings = self._findings()
        if self._example.verdict is Verdict.UNWRITTEN:
            return Advice(findings)
        evidence = self._evidence(findings)
        return Advice(
            findings,
            self._check(),
            evidence,
            self._general_advice(),
            self._details(findings[0].cause, evidence),
            tuple(replace(t, caption=self._worded(t.caption)) for t in self._detail.tables),
        )

    def _findings(self) -> tuple[Finding, ...]:
        """A trap on the student's line says most, then a named mistake, then what the check saw."""
        task, detail = self._task, self._detail
        # A named mistake says more than a trap with no line does.
        traps = [trap for trap in detail.traps if trap.line or not task.mistake]
        trap = next((trap for trap in traps if trap.line == task.line), None)
        line, pointer = task.line, ""
        if trap and self._crashed_elsewhere():
            cause, line = detail.problem, None
        elif trap:
            traps.remove(trap)
            cause, pointer = trap.message, task.hint if task.mistake else ""
        elif task.mistake:
            cause = task.hint
        else:
            cause, pointer = self._what_happened(), self._next_step()
        main = Finding(self._worded(cause), self._quoted(line), self._worded(pointer))
        return (main, *notes_for(traps, self._code, self._cells))[:_MOST_FINDINGS]

    def _crashed_elsewhere(self) -> bool:
        """Whether the example is a crash that nothing ties to the task's line."""
        task, chain, line = self._task, self._detail.chain, self._quoted(self._task.line)
        if self._example.verdict is not Verdict.ERROR or not chain or not line:
            return False
        if task.pointer or task.mistake or any(link.line == task.line for link in chain):
            return False
        targets, equals, _ = line.text.partition("=")
        used_in_crash = {name for link in chain for name in re.findall(r"\w+", link.text)}
        return not equals or used_in_crash.isdisjoint(re.findall(r"\w+", targets))

    def _next_step(self) -> str:
        """Say what to look at, unless the words for an error have already explained the line."""
        task, detail = self._task, self._detail
        if task.line is None:
            return detail.source_of_part
        is_error = self._example.verdict is not Verdict.FAILED
        # A syntax error has no chain, and a second sentence only if the kit could explain it.
        is_explained = is_error and (detail.chain or ". " in detail.problem)
        return "" if is_explained and detail.line == task.line else task.pointer

    def _what_happened(self) -> str:
        example, detail = self._example, self._detail
        if detail.problem:
            return detail.problem
        if example.verdict is not Verdict.FAILED and example.hint:
            return example.hint
        return f"{VERDICTS[example.verdict]}."

    def _check(self) -> str:
        title = clipped(self._example.title, 300)
        if self._example.hidden:
            return f"Failed hidden check, whose inputs we cannot show: {title}"
        return f"Failed check: {title}"

    def _evidence(self, findings: Sequence[Finding]) -> tuple[Row, ...]:
        """Give the call and what was wrong with it, without saying anything a second time."""
        detail, cause = self._detail, findings[0].cause
        problem = self._worded(detail.problem)
        values = [*detail.parts[:1]]
        if not (values or detail.chain):
            values = _returned_and_expected(detail)
        if detail.parts and " ".join(values[0]) in cause:
            values = []
        if detail.chain and not detail.called:
            values = [("values", "\n".join(detail.values[:_MOST_EVIDENCE_LINES]))]
        rows = [(label, _short_value(text)) for label, text in values]
        rows.insert(0, ("called", _short_call(detail.called)))
        # Beneath a cause, the wrong value says all that the check's own sentences would.
        if problem != cause and not (detail.parts or (detail.returned and detail.expected)):
            rows.insert(1, ("problem", problem))
        stopped = self._quoted(detail.chain[-1].line) if detail.chain else None
        is_blamed = problem == cause and detail.line is not None and len(detail.chain) > 1
        if stopped and not is_blamed and all(finding.line != stopped for finding in findings):
            rows.append(("stopped", f"on {stopped.place}:  {stopped.text}"))
        return tuple(row for row in rows if row[1])

    def _general_advice(self) -> str:
        """An author's hint is a guess about wrong values, so it gives way to anything surer."""
        task, detail = self._task, self._detail
        has_wrong_values = self._example.verdict is Verdict.FAILED and not detail.wrong_form
        has_cause = task.mistake or any(trap.line for trap in detail.traps)
        return task.hint if has_wrong_values and not has_cause and detail.returned != "None" else ""

    def _details(self, cause: str, evidence: Sequence[Row]) -> tuple[Row, ...]:
        detail, cells = self._detail, self._cells
        chain = [
            f"{link.function}, {line_in_words(cells, link.line)}:  {link.text}"
            for link in detail.chain
        ]
        values = detail.parts or _returned_and_expected(detail)
        is_said = len(values) == 1 and " ".join(values[0]) in detail.problem
        problem = self._worded(detail.problem)
        rows = [
            ("called", detail.called),
            ("problem", "" if problem == cause else problem),
            *([] if is_said else values),
            ("printed", _with_warnings_placed(detail.printed, cells)),
            ("where", "\n".join(chain) if len(chain) > 1 else ""),
            ("values", "\n".join(detail.values)),
        ]
        return tuple(row for row in rows if row[1] and row not in evidence)

    def _worded(self, text: str) -> str:
        return _worded(text, self._cells)

    def _quoted(self, line: int | None) -> CodeLine | None:
        return quoted_line(line, self._code, self._cells)


def _returned_and_expected(detail: Detail) -> list[Row]:
    """Write 1.0 as 1 in two values that are to be compared, unless either holds text."""
    rows = [("returned", detail.returned), ("expected", detail.expected)]
    if not detail.expected or "'" in detail.returned + detail.expected:
        return rows
    return [(label, re.sub(r"\.0\b", "", text)) for label, text in rows]


def _short_value(text: str) -> str:
    yours, but, right = text.partition(", but should be ")
    room = _LONGEST_EVIDENCE // 2 if but else _LONGEST_EVIDENCE
    return clipped(yours, room) + but + clipped(right, room)


def _short_call(called: str) -> str:
    """Keep the last few calls that built up an object, and of a long call its shorter arguments."""
    lines = called.split("\n")
    if len(lines) > _MOST_EVIDENCE_LINES:
        lines = ["...", *lines[1 - _MOST_EVIDENCE_LINES :]]
    for index, line in enumerate(lines):
        for argument in sorted(_ARRAY.findall(line), key=len, reverse=True):
            if len(line) > _LONGEST_EVIDENCE:
                line = line.replace(argument, "...")
        lines[index] = clipped(line, _LONGEST_EVIDENCE)
    return "\n".join(lines)


def _with_warnings_placed(printed: str, cells: Sequence[CellStart]) -> str:
    """Name the place of each of Python's warnings. What the student printed stays as it is."""
    return _WARNING.sub(lambda match: line_in_words(cells, int(match[1])), printed)


def _worded(text: str, cells: Sequence[CellStart]) -> str:
    return clipped(with_places(text, cells), _LONGEST_SENTENCES)


def quoted_line(line: int | None, code: str, cells: Sequence[CellStart]) -> CodeLine | None:
    """Quote this line of the joined code, if there is a line."""
    if line is None:
        return None
    text = "".join(code.split("\n", line)[line - 1 : line]).strip()
    return CodeLine(line, line_in_words(cells, line), clipped(text, _LONGEST_CODE))
