"""Makes `results.json` for scripts, and `grades.csv` for spreadsheets."""

import json
from collections.abc import Mapping, Sequence

from autograder.files import text_cell
from autograder.model.assignment import Assignment
from autograder.model.results import points
from autograder.model.standing import Standing
from autograder.reports.wording import mistakes
from autograder.tables import csv_bytes


def results_json(
    assignment: Assignment, standings: Sequence[Standing], feedback_names: Mapping[str, str]
) -> str:
    """Each submission gets one line, for `grep` and `diff`."""
    name, max_score = json.dumps(assignment.name), points(assignment.max_score)
    entries = (_entry(standing, feedback_names.get(standing.student)) for standing in standings)
    lines = ",".join(f"\n {json.dumps(entry)}" for entry in entries)
    return f'{{"assignment": {name}, "max_score": {max_score}, "submissions": [{lines}\n]}}\n'


def grades_csv(assignment: Assignment, standings: Sequence[Standing]) -> bytes:
    parts = [task.name for task in assignment.tasks]
    parts += [question.name for question in assignment.questions if question.points]
    remarks = ["mistakes", "file", "confinement", "note", "counted_as", "adjust", "comment"]
    headings = ["student", "name", "status", "score", *parts, "late_penalty", *remarks, "days_late"]

    def row(standing: Standing) -> list[object]:
        scores: dict[str, float | None] = {mark.task: mark.score for mark in standing.tasks}
        scores |= {answer.question: answer.score for answer in standing.answers}
        numbers = [standing.score, *map(scores.get, parts), standing.late_penalty or None]
        notes = [standing.reason, "Excused." if standing.excused else ""]
        if standing.override_reason:
            notes.append(f"Set by hand: {standing.override_reason}")
        return [
            text_cell(standing.student),
            text_cell(standing.name),
            standing.status,
            *("" if number is None else points(number) for number in numbers),
            text_cell(" ".join(mistakes(standing))),
            text_cell(standing.filename),
            standing.confinement,
            text_cell(" ".join(filter(None, notes))),
            standing.category,
            points(standing.adjustment) if standing.adjustment else "",
            text_cell(standing.comment),
            standing.days_late or "",
        ]

    return csv_bytes([headings, *map(row, standings)])


def _entry(standing: Standing, feedback_name: str | None) -> dict[str, object]:
    return {
        "student": standing.student,
        "name": standing.name,
        "status": standing.status,
        "score": _number(standing.score),
        "counted_as": standing.category,
        "reason": standing.reason or None,
        "file": standing.filename or None,
        "feedback": f"feedback/{feedback_name}" if feedback_name else None,
        "submitted_at": standing.submitted_at.isoformat() if standing.submitted_at else None,
        "attempts": standing.attempts,
        "attempt": standing.attempt or None,
        "days_late": standing.days_late,
        "late_penalty": _number(standing.late_penalty),
        "adjust": _number(standing.adjustment),
        "comment": standing.comment or None,
        "override_reason": standing.override_reason or None,
        "excused": standing.excused,
        "confinement": standing.confinement,
        "tasks": [
            {
                "task": mark.task,
                "score": _number(mark.score),
                "max_score": _number(mark.max_score),
                "mistake": mark.mistake,
                "line": mark.line,
                "mend": mark.mend,
                "hint": mark.hint or None,
                "assisted_by": mark.assisted_by,
                "mended": mark.mended,
                "path": mark.path or None,
            }
            for mark in standing.tasks
        ],
        "answers": [
            {
                "question": answer.question,
                "text": answer.text,
                "score": _number(answer.score),
                "max_score": _number(answer.max_score),
                "comment": answer.comment or None,
            }
            for answer in standing.answers
        ],
    }


def _number(score: float | None) -> float | None:
    """Round a score as the pages do, so that JSON has 8 for 8.0 and 6.67 for 20/3."""
    if score is None:
        return None
    spelt = points(score)
    return float(spelt) if "." in spelt else int(spelt)
