"""A student's feedback as a few lines of text, for an LMS's comment column."""

from collections.abc import Iterator

from autograder.model.assignment import Assignment
from autograder.model.marking import Feedback
from autograder.model.results import TaskResult, points
from autograder.model.standing import Standing
from autograder.model.text import clipped, printable
from autograder.reports import wording
from autograder.student.advice import advice_for, notes_for

_MAX_LINE_LENGTH = 500
_MAX_NOTES = 3


def feedback_text(assignment: Assignment, standing: Standing, feedback: Feedback | None) -> str:
    """Return plain text. The caller escapes it for wherever it goes."""
    mark = f"{points(standing.score or 0)} / {points(assignment.max_score)}"
    lines = [f"{assignment.title}: {mark}" if wording.has_mark(standing) else assignment.title]
    lines += wording.adjustments(standing)
    lines += _comment(standing.comment)
    if not wording.shows_work(standing):
        return "\n".join(lines)
    if feedback:
        lines += [clipped(line, _MAX_LINE_LENGTH) for line in _code_feedback(assignment, feedback)]
    for answer in standing.answers:
        if answer.max_score or answer.comment:
            lines.append(f"{answer.question}: {wording.answer_mark(answer)}")
            lines += [f"  {line}" for line in _comment(answer.comment)]
    return "\n".join(lines)


def _comment(comment: str) -> list[str]:
    """Return the line for a comment from staff, if there is one. It is never shortened."""
    return [printable(f"From the course staff: {comment}")] if comment else []


def _code_feedback(assignment: Assignment, feedback: Feedback) -> Iterator[str]:
    yield from (f"Graded file: {feedback.filename}", "")
    first = wording.first_to_fix(feedback.tasks)
    repeats = wording.fix_that_first(assignment, feedback.tasks)
    for task in feedback.tasks:
        yield f"{task.task}: {points(task.score)} / {points(task.max_score)}"
        repeat = repeats.get(task.task)
        remarks = [repeat] if repeat else _remarks(task, feedback, in_full=task is first)
        yield from (f"  {remark}" for remark in remarks if remark)
    for note in notes_for(feedback.notes[:_MAX_NOTES], feedback.text, feedback.cells):
        yield f"{note.line.place}: {note.cause}" if note.line else note.cause


def _remarks(task: TaskResult, feedback: Feedback, in_full: bool) -> Iterator[str]:
    """Yield the advice on a task. With `in_full`, add an example of the failure."""
    yield from (wording.assistance(task), wording.waiting(task))
    if not (advice := advice_for(task, feedback.text, feedback.cells, feedback.notes)):
        return
    for finding in advice.findings:
        yield finding.cause
        if finding.line:
            yield f"Go to {finding.line.place}: {finding.line.text}"
        yield finding.pointer
    yield advice.check
    if in_full:
        yield from (f"{label}: {text}" for label, text in advice.evidence)
    if advice.general:
        yield f"General advice: {advice.general}"
