"""Writes every report of a class, and redoes only the pages that changed."""

import hashlib
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from autograder.files import spreadsheet_text, write_whole
from autograder.gradebook.sheets.answers import AnswerSheet
from autograder.layout import REPORTING, source_digest
from autograder.model.assignment import Assignment
from autograder.model.results import points
from autograder.model.standing import MarkingOf, Standing, Status
from autograder.reports.staff import answers_page, class_page, staff_page
from autograder.reports.student import student_page
from autograder.reports.wording import mistakes
from autograder.tables import csv_bytes

# A page ends with a stamp: a digest of what it was made from. If the stamp is still right, the page
# is not made again. A file with no stamp is the instructor's, and is never deleted.
_STAMP = "\n<!-- autograder {} -->\n"
_STAMPED = re.compile(_STAMP.format("[0-9a-f]{32}").encode())
_STAMP_BYTES = len(_STAMP.format("0" * 32))

# Windows forbids these characters in a file name, except "~", which marks our names with a digest.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*~]')
_WINDOWS_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$)", re.I)
_MAX_NAME_BYTES = 200

PageOf = Callable[[Standing], bytes]
"""A function that reads a student's written page, so that an upload need not make it again."""


def write_reports(
    out: Path,
    assignment: Assignment,
    standings: Sequence[Standing],
    marking_of: MarkingOf,
    sheet: AnswerSheet | None = None,
) -> PageOf:
    """Bring `out` up to date with `standings`, with only one marking in memory at a time."""
    feedback, staff = out / "feedback", out / "staff"
    for folder in (feedback, staff):
        folder.mkdir(parents=True, exist_ok=True)
    names = page_names((s.student for s in standings), disk_ignores_case=_ignores_case(staff))
    feedback_names = {s.student: names[s.student] for s in standings if _gets_feedback(s)}
    common = hashlib.sha256(repr(assignment).encode() + source_digest(REPORTING)).digest()
    stamps = {names[s.student]: _stamp(common, s) for s in standings}

    # Outdated pages are deleted first, so that an interruption leaves no old mark on show.
    feedback_stamps = {name: stamps[name] for name in feedback_names.values()}
    to_write = _delete_stale(feedback, feedback_stamps) | _delete_stale(staff, stamps)

    write_whole(out / "results.json", _results_json(assignment, standings, feedback_names))
    index, class_stamp = out / "index.html", _stamp(common, stamps)
    if _read_stamp(index) != class_stamp.encode():
        write_whole(index, class_page(assignment, standings, names, marking_of) + class_stamp)
    sheet = sheet or AnswerSheet()
    rows = [(group.version, group.turn) for group in sheet.groups]
    sheet_state = [rows, sheet.model_answers, sheet.gradebook, sheet.saves]
    answers, answers_stamp = out / "answers.html", _stamp(common, [class_stamp, sheet_state])
    if not assignment.questions:
        answers.unlink(missing_ok=True)
    elif _read_stamp(answers) != answers_stamp.encode():
        page = answers_page(assignment, standings, sheet, names, marking_of)
        write_whole(answers, page + answers_stamp)

    for standing in standings:
        name, feedback_name = names[standing.student], feedback_names.get(standing.student)
        if name not in to_write:
            continue
        marking = marking_of(standing)
        if feedback_name:
            page = student_page(assignment, standing, marking.feedback if marking else None)
            write_whole(feedback / name, page + stamps[name])
        page = staff_page(assignment, standing, marking, feedback_name)
        write_whole(staff / name, page + stamps[name])

    # This comes last, because Windows cannot replace grades.csv while a spreadsheet has it open.
    write_whole(out / "grades.csv", _grades_csv(assignment, standings))
    return lambda standing: (feedback / names[standing.student]).read_bytes()[:-_STAMP_BYTES]


def page_name(student: str) -> str:
    """Return `<id>.html`. An unsafe id, such as `a/b`, becomes `a_b~<digest>`."""
    is_safe = (
        student[:1] not in ("", ".", " ")
        and student.isprintable()
        and len(student.encode()) <= _MAX_NAME_BYTES
        and not _FORBIDDEN.search(student)
        and not _WINDOWS_DEVICE.match(student)
    )
    return f"{student}.html" if is_safe else _name_with_digest(student)


def page_names(students: Iterable[str], *, disk_ignores_case: bool) -> dict[str, str]:
    """Name every page. Student ids that clash on disk, as `Al` and `al` may, get a digest."""

    def on_disk(name: str) -> str:
        return unicodedata.normalize("NFD", name.upper().casefold() if disk_ignores_case else name)

    names = {student: page_name(student) for student in students}
    uses = Counter(map(on_disk, names.values()))
    return names | {s: _name_with_digest(s) for s in names if uses[on_disk(names[s])] > 1}


def _name_with_digest(student: str) -> str:
    readable = re.sub(r"\W+", "_", student[:40]).strip("_") or "student"
    digest = hashlib.sha256(student.encode(errors="surrogatepass")).hexdigest()
    return f"{readable}~{digest[:20]}.html"


def _gets_feedback(standing: Standing) -> bool:
    return standing.status is not Status.MISSING or bool(standing.comment)


def _ignores_case(folder: Path) -> bool:
    """Whether file names in this folder ignore case, as is usual on macOS and Windows."""
    return folder.with_name(folder.name.upper()).exists()


def _stamp(common: bytes, content: object) -> str:
    """Return a page's stamp. `common` is a digest of the assignment and of the reports' code."""
    return _STAMP.format(hashlib.sha256(common + repr(content).encode()).hexdigest()[:32])


def _delete_stale(folder: Path, stamps: Mapping[str, str]) -> set[str]:
    """Delete the stamped pages that are outdated or have no student. Return the names to write."""
    to_write = set(stamps)
    for path in list(folder.glob("*.html")):
        ending = _read_stamp(path)
        if path.name in stamps and ending == stamps[path.name].encode():
            to_write.remove(path.name)
        elif _STAMPED.fullmatch(ending):
            path.unlink()
    return to_write


def _read_stamp(path: Path) -> bytes:
    """Return the last bytes of a file, which are its stamp if it has one."""
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _STAMP_BYTES))
            return file.read()
    except FileNotFoundError:
        return b""


def _results_json(
    assignment: Assignment, standings: Sequence[Standing], feedback_names: Mapping[str, str]
) -> str:
    """Return results.json with one submission on each line, which suits `grep` and `diff`."""
    name, max_score = json.dumps(assignment.name), points(assignment.max_score)
    entries = (_json_entry(s, feedback_names.get(s.student)) for s in standings)
    lines = ",".join(f"\n {json.dumps(entry)}" for entry in entries)
    return f'{{"assignment": {name}, "max_score": {max_score}, "submissions": [{lines}\n]}}\n'


def _grades_csv(assignment: Assignment, standings: Sequence[Standing]) -> bytes:
    parts = [task.name for task in assignment.tasks]
    parts += [question.name for question in assignment.questions if question.points]
    remarks = ["mistakes", "file", "confinement", "note", "counted_as", "adjust", "comment"]
    headings = ["student", "name", "status", "score", *parts, "late_penalty", *remarks, "days_late"]

    def row(standing: Standing) -> list[object]:
        scores: dict[str, float | None] = {task.task: task.score for task in standing.tasks}
        scores |= {answer.question: answer.score for answer in standing.answers}
        numbers = [standing.score, *map(scores.get, parts), standing.late_penalty or None]
        notes = [standing.reason, "Excused." if standing.excused else ""]
        if standing.override_reason:
            notes.append(f"Set by hand: {standing.override_reason}")
        return [
            spreadsheet_text(standing.student),
            spreadsheet_text(standing.name),
            standing.status,
            *("" if number is None else points(number) for number in numbers),
            spreadsheet_text(" ".join(mistakes(standing))),
            spreadsheet_text(standing.filename),
            standing.confinement,
            spreadsheet_text(" ".join(filter(None, notes))),
            standing.category,
            points(standing.adjustment) if standing.adjustment else "",
            spreadsheet_text(standing.comment),
            standing.days_late or "",
        ]

    return csv_bytes([headings, *map(row, standings)])


def _json_entry(standing: Standing, feedback_name: str | None) -> dict[str, object]:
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
                "task": task.task,
                "score": _number(task.score),
                "max_score": _number(task.max_score),
                "mistake": task.mistake,
                "line": task.line,
                "mend": task.mend,
                "hint": task.hint or None,
                "assisted_by": task.assisted_by,
                "mended": task.mended,
                "path": task.path or None,
            }
            for task in standing.tasks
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
    text = points(score)
    return float(text) if "." in text else int(text)
