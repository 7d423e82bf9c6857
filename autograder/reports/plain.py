"""A student's feedback as a few lines of text, for an LMS's comment column."""

from collections.abc import Iterator

from autograder.model.assignment import Assignment
from autograder.model.code import in_cells, line_in_words
from autograder.model.marking import Feedback
from autograder.model.results import Detail, TaskResult, points
from autograder.model.standing import Standing
from autograder.model.text import clipped, printable
from autograder.reports import wording

_MAX_LINE = 500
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
        lines += [clipped(line, _MAX_LINE) for line in _on_the_code(assignment, feedback)]
    for answer in standing.answers:
        if answer.max_score or answer.comment:
            lines.append(f"{answer.question}: {wording.answer_mark(answer)}")
            lines += [f"  {line}" for line in _comment(answer.comment)]
    return "\n".join(lines)


def _comment(comment: str) -> list[str]:
    """Never shortened: someone wrote it for this student."""
    return [printable(f"From the course staff: {comment}")] if comment else []


def _on_the_code(assignment: Assignment, feedback: Feedback) -> Iterator[str]:
    yield from (f"Graded file: {feedback.filename}", "")
    first = wording.first_to_fix(feedback.tasks)
    repeats = wording.repeats(assignment, feedback.tasks)
    for task in feedback.tasks:
        yield f"{task.task}: {points(task.score)} / {points(task.max_score)}"
        repeat = repeats.get(task.task)
        remarks = [repeat] if repeat else _remarks(task, feedback, in_full=task is first)
        yield from (f"  {remark}" for remark in remarks if remark)
    for note in feedback.notes[:_MAX_NOTES]:
        place = f"Line {note.line}: " if note.line else ""
        yield in_cells(place + note.message, feedback.cells)


def _remarks(task: TaskResult, feedback: Feedback, in_full: bool) -> Iterator[str]:
    yield from (wording.assistance(task, with_reason=False), wording.waiting(task))
    if example := task.example:
        yield wording.failure(example)
        detail = (wording.shown_detail(example) if in_full else None) or Detail()
        yield in_cells(detail.problem, feedback.cells)
        facts = {"Called": detail.called, "Returned": detail.returned, "Expected": detail.expected}
        yield from (f"{label}: {value}" for label, value in facts.items() if value)
    if wording.earned(task):
        return
    if task.line:
        place = line_in_words(feedback.cells, task.line)
        yield f"Go to {place}: {wording.line_text(feedback, task.line)}"
        yield in_cells(task.pointer, feedback.cells)
    if task.hint:
        yield f"Hint: {task.hint}"
