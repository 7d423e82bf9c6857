"""Writes marks into an nbgrader course's gradebook, through nbgrader's API.

It sets what `nbgrader autograde` sets. Manual scores, extra credit, comments, flags and extensions
are staff's, and are never changed.
"""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any

from autograder.authoring.notebook import (
    Json,
    code_cell,
    nbgrader_metadata,
    notebook_bytes,
    text_cell,
)
from autograder.files import write_whole
from autograder.gradebook import late
from autograder.lms import PLAIN, lms_named
from autograder.lms.nbgrader import TIMESTAMP_FILE, notebook_name, stamped_time
from autograder.lms.nbgrader.cell import cell_reports
from autograder.lms.nbgrader.package import course_directory, in_course
from autograder.lms.upload import staff_comments
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.marking import Feedback
from autograder.model.results import points
from autograder.model.standing import ClassMarks, Standing, Status
from autograder.model.text import some
from autograder.source.notebook import name_for

# `nbgrader release_feedback` finds the submission that a page belongs to by these.
_EXCHANGE_FILES = (TIMESTAMP_FILE, "submission_secret.txt")
_DEFINITION = re.compile(r"^(?:@.*\n)*(?:def|class) +(\w+)", re.MULTILINE)
_BY_HAND = "Staff changed this mark by hand. The last cells make up the difference."


@dataclass(frozen=True)
class _Course:
    """nbgrader's own objects, for one assignment."""

    directory: Any
    book: Any
    notebook: Any
    cells: dict[str, Any]
    """The graded cell of each task and question, by our name for it."""

    def folder(self, step: str, student: str) -> Path:
        return Path(self.directory.format_path(step, student, self.notebook.assignment.name))


def check_course(assignment: Assignment, folder: Path, lms: str) -> None:
    """Raise `KitError` unless the course in `folder` can take marks with ids from `lms`."""
    with _opened(assignment, folder, lms):
        pass


def write_marks(assignment: Assignment, folder: Path, marks: ClassMarks) -> list[str]:
    """Write each mark, and the notebook that shows it. Returns what to tell staff."""
    written = 0
    strangers, waiting, different = [], [], []
    with _opened(assignment, folder, marks.lms) as course:
        enrolled = {student.id for student in course.book.students}
        earlier = {s.student_id: s for s in course.notebook.assignment.submissions}
        for standing in marks.standings:
            student = standing.student
            if standing.excused or not (standing.attempts or standing.override_reason):
                continue
            if not _is_known(course, student, enrolled):
                strangers.append(student)
            elif standing.status is not Status.GRADED:
                waiting.append(student)
                _flag(course, earlier.get(student))
            else:
                total = _write(course, assignment, standing, marks)
                written += 1
                if total != standing.score:
                    different.append(f"{student} has {points(total)}")
    counted = "1 mark" if written == 1 else f"{written:,} marks"
    lines = [f"{counted} written to the nbgrader course in {folder}."]
    if different:
        lines.append(
            "That course's manual scores, extensions and late penalties also count there, so these "
            f"differ from grades.csv: {some(different)}."
        )
    if waiting:
        lines.append(
            f"No mark was written for {some(waiting)}. Settle them before you export. Any earlier "
            "mark stays, and is flagged for manual grading."
        )
    if strangers:
        lines.append(
            f"Left out, since that course has no such student: {some(strangers)}. Say whose the "
            "work is in mapping.csv, or add them with `nbgrader db student add`."
        )
    return lines


@contextmanager
def _opened(assignment: Assignment, folder: Path, lms: str) -> Iterator[_Course]:
    from nbgrader.api import Gradebook, InvalidEntry
    from sqlalchemy import make_url
    from sqlalchemy.exc import SAWarning, SQLAlchemyError

    if lms not in ("nbgrader", PLAIN):
        raise KitError(
            f"These students' ids come from {lms_named(lms).label}, and could be other people's in "
            "nbgrader. Grade the course's submitted/ folder, or leave out --nbgrader."
        )
    if not folder.is_dir():
        raise KitError(f"{folder} is not a folder. Give --nbgrader the folder of the course.")
    directory = course_directory(folder)
    try:
        # nbgrader's own `add_submission` sets these warnings off.
        with (
            in_course(Path(directory.root)),
            warnings.catch_warnings(action="ignore", category=SAWarning),
        ):
            address = make_url(directory.db_url)
            # Opening a gradebook that is not there would make an empty one.
            if address.drivername == "sqlite" and not Path(address.database or "").is_file():
                raise _not_generated(assignment, folder, "has no nbgrader gradebook")
            with Gradebook(directory.db_url, directory.course_id) as book:
                # Otherwise each of nbgrader's many commits makes it read every cell again.
                book.db().expire_on_commit = False
                notebook = _notebook(book, assignment, folder)
                yield _Course(directory, book, notebook, _cells(notebook, assignment, folder))
    except (SQLAlchemyError, InvalidEntry) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise KitError(
            f"The gradebook of {folder} cannot be used: {cause}. Close other programs that use it "
            "or, if an older nbgrader made it, run `nbgrader db upgrade`. Then run this again."
        ) from None


def _not_generated(assignment: Assignment, folder: Path, fact: str) -> KitError:
    if assignment.notebook:
        return KitError(
            f"{folder} {fact}. In it, run `nbgrader generate_assignment` on the notebook that you "
            "imported or, if that has changed since, import it again with --replace."
        )
    return KitError(
        f"{folder} {fact}. Run `autograder publish {assignment.name} --lms nbgrader --course` "
        f"with that folder, then in it `nbgrader generate_assignment {assignment.name} --force`."
    )


def _notebook(book: Any, assignment: Assignment, folder: Path) -> Any:
    """Find our notebook by its name. Of several, take the one in the assignment of our name."""
    name = notebook_name(assignment)
    found = [n for entry in book.assignments for n in entry.notebooks if n.name == name]
    found = [n for n in found if n.assignment.name == assignment.name] or found
    if len(found) != 1:
        raise _not_generated(
            assignment, folder, f"has no assignment {assignment.name} in its gradebook"
        )
    return found[0]


def _cells(notebook: Any, assignment: Assignment, folder: Path) -> dict[str, Any]:
    """Find each task's and question's cell in nbgrader's gradebook, with the same points."""
    wanted = {task.name: (f"check-{task.name}", task.points) for task in assignment.tasks}
    for task in assignment.tasks if assignment.notebook else ():
        # The last check of the cell `q1` is `test_q1` or `test_q1_hidden`.
        label = task.checks[-1].removeprefix("test_")
        is_whole = any(name_for(cell.name) == label for cell in notebook.grade_cells)
        wanted[task.name] = label if is_whole else label.removesuffix("_hidden"), task.points
    wanted |= {q.name: (q.cell or q.name, q.points) for q in assignment.questions}
    theirs = {name_for(cell.name): cell for cell in (*notebook.grade_cells, *notebook.task_cells)}
    for label, worth in wanted.values():
        if name_for(label) not in theirs or theirs[name_for(label)].max_score != worth:
            fact = f"has no cell {label} worth {points(worth)} in {notebook.name}.ipynb"
            raise _not_generated(assignment, folder, fact)
    return {name: theirs[name_for(label)] for name, (label, _) in wanted.items()}


def _is_known(course: _Course, student: str, enrolled: set[str]) -> bool:
    # The id will be used as a folder's name, so it must not lead to another folder.
    if Path(student).name != student or student == "..":
        return False
    submitted = course.folder(course.directory.submitted_directory, student)
    return student in enrolled or submitted.is_dir()


def _flag(course: _Course, submission: Any) -> None:
    """Leave an earlier mark, but have the formgrader show that it needs looking at."""
    if submission is None:
        return
    ours = {cell.name for cell in course.cells.values()}
    for notebook in submission.notebooks:
        if notebook.name != course.notebook.name:
            continue
        for grade in notebook.grades:
            if grade.name in ours and grade.manual_score is None:
                grade.needs_manual_grade = True
    course.book.db.commit()


def _write(course: _Course, assignment: Assignment, standing: Standing, marks: ClassMarks) -> float:
    """Write one student's scores and notebook. Returns the mark that nbgrader now has."""
    book, student, name = course.book, standing.student, course.notebook.assignment.name
    submitted = course.folder(course.directory.submitted_directory, student)
    time = standing.submitted_at
    book.update_or_create_student(student)
    dated = {"timestamp": _timestamp(assignment, time, submitted / TIMESTAMP_FILE)} if time else {}
    submission = book.update_or_create_submission(name, student, **dated)
    notebook = book.find_submission_notebook(course.notebook.name, name, student)
    scores = _scores(course, standing)
    for grade in notebook.grades:
        # A cell with no points is no task of ours, and must not wait for a marker.
        score = scores.get(grade.name, None if grade.max_score else 0)
        if score is None:
            continue
        if grade.manual_score is None:
            grade.needs_manual_grade = False
        elif grade.auto_score not in (None, score):
            grade.needs_manual_grade = True
        grade.auto_score = score
    book.db.flush()
    book.db.expire(notebook)
    earned = notebook.score
    penalty = min(earned, max(0.0, _penalty(course, assignment, standing, submission, earned)))
    notebook.late_submission_penalty = penalty or None
    book.db.commit()

    marking = marks.marking_of(standing)
    feedback = marking.feedback if marking else None
    page = _autograded_notebook(assignment, course, standing, feedback)
    folder = course.folder(course.directory.autograded_directory, student)
    write_whole(folder / f"{course.notebook.name}.ipynb", page)
    for path in (submitted / file for file in _EXCHANGE_FILES):
        if path.is_file() and not path.is_symlink():
            write_whole(folder / path.name, path.read_bytes())
    return round(float(earned - penalty), 2)


def _timestamp(assignment: Assignment, time: datetime, file: Path) -> datetime:
    """Return the time of submission as nbgrader itself reads it from timestamp.txt.

    The formgrader hides a mark with any other time. nbgrader's reading differs from ours for a
    zone such as -0500, which it takes for seconds.
    """
    from nbgrader.utils import parse_utc

    with suppress(OSError, ValueError, LookupError, OverflowError):
        if stamped_time(stamp := file.read_text("utf-8").strip(), assignment) == time:
            time = parse_utc(stamp).replace(tzinfo=UTC)
    return time.astimezone(UTC)


def _scores(course: _Course, standing: Standing) -> dict[str, float]:
    """Share the student's mark among nbgrader's cells, by their ids."""
    worth = {name: cell.max_score for name, cell in course.cells.items()}
    scores = dict.fromkeys(worth, 0.0)
    scores |= {mark.task: mark.score for mark in standing.tasks}
    scores |= {answer.question: answer.score or 0.0 for answer in standing.answers}
    total = sum(scores.values()) + standing.adjustment
    if standing.override_reason and standing.score is not None:
        total = standing.score
    # nbgrader's mark is always the sum of the cells, so the last cells make up any difference.
    for cell in reversed(scores):
        if difference := round(total - sum(scores.values()), 6):
            scores[cell] = round(min(worth[cell], max(0.0, scores[cell] + difference)), 2)
    return {course.cells[name].name: score for name, score in scores.items()}


def _penalty(
    course: _Course, assignment: Assignment, standing: Standing, submission: Any, earned: float
) -> float:
    """Apply the assignment's late policy or, where it has none, the course's. Never both."""
    if standing.override_reason:
        return 0
    if policy := assignment.late:
        if not (standing.days_late and standing.submitted_at):
            return 0
        if submission.extension:
            policy = replace(policy, due=policy.due + submission.extension)
        ours = late.Lateness(standing.past_last_date, standing.days_late)
        lateness = min(ours, late.lateness(policy, standing.submitted_at))
        return late.penalty(policy, lateness, earned, assignment.max_score)
    if submission.assignment.duedate is None or not submission.total_seconds_late:
        return 0
    from nbgrader.preprocessors import AssignLatePenalties

    penalties = AssignLatePenalties(config=course.directory.config)
    penalties.init_plugin()
    rule = penalties.plugin_inst.late_submission_penalty
    return float(rule(standing.student, earned, submission.total_seconds_late) or 0)


def _autograded_notebook(
    assignment: Assignment, course: _Course, standing: Standing, feedback: Feedback | None
) -> bytes:
    """Build the notebook in `autograded/`, without which the formgrader shows nothing.

    It is made from the graded code, since a student's own file may be damaged, or a `.py` file.
    """
    cells = []
    if standing.override_reason or standing.adjustment:
        cells.append(text_cell(_BY_HAND, ""))
    if comments := staff_comments(standing):
        cells.append(text_cell(f"From the course staff:\n\n{_as_text(comments)}", ""))
    if feedback:
        cells += _marked_cells(assignment, course, feedback)
    for number, cell in enumerate(cells):
        cell["id"] = f"cell-{number}"
    kernel = json.loads(course.notebook.kernelspec)
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    return notebook_bytes(
        {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    )


def _marked_cells(assignment: Assignment, course: _Course, feedback: Feedback) -> Iterator[Json]:
    """Yield the student's code and the report for each task, and the answer to each question."""
    reports = cell_reports(feedback)
    graded = {cell.name for cell in course.cells.values()}
    written = [cell.name for cell in course.notebook.solution_cells if cell.name not in graded]
    if assignment.notebook:
        code = _code_by_cell(assignment, course, feedback, written)
    else:
        code = _code_by_function(assignment, feedback, written)
    for task in assignment.tasks:
        for grade_id, text in code.get(task.name, ()):
            yield code_cell(
                text, "", nbgrader_metadata(grade_id, solution=True) if grade_id else {}
            )
        output = {"output_type": "stream", "name": "stdout", "text": reports[task.name]}
        metadata = nbgrader_metadata(course.cells[task.name].name, points=task.points)
        yield code_cell(f"# The checks of {task.name}", "", metadata) | {"outputs": [output]}
    task_cells = {cell.name for cell in course.notebook.task_cells}
    solution_cells = {cell.name for cell in course.notebook.solution_cells}
    for question in assignment.questions:
        grade_id, answer = course.cells[question.name].name, feedback.answers.get(question.name, "")
        metadata = nbgrader_metadata(grade_id, solution=True, points=question.points)
        yield text_cell(question.prompt, "")
        if grade_id in solution_cells:
            yield text_cell(_as_text(answer), "", metadata)
        elif grade_id in task_cells:
            metadata["nbgrader"].update(task=True, grade=False, solution=False, locked=True)
            yield text_cell(_as_text(answer), "", metadata)
        else:
            yield code_cell(answer, "", nbgrader_metadata(grade_id, points=question.points))


def _code_by_cell(
    assignment: Assignment, course: _Course, feedback: Feedback, written: list[str]
) -> dict[str, list[tuple[str, str]]]:
    """Put each answer cell of an imported notebook with the first task below it."""
    tasks = {course.cells[task.name].name: task.name for task in assignment.tasks}
    lines, starts = feedback.text.split("\n"), feedback.cells
    stops = [*(start.first_line for start in starts[1:]), len(lines) + 1]
    code: dict[str, list[tuple[str, str]]] = {}
    task = assignment.tasks[-1].name
    for start, stop in reversed(list(zip(starts, stops, strict=False))):
        task = tasks.get(start.grade_id, task)
        if start.grade_id in written or not start.grade_id:
            text = "\n".join(lines[start.first_line - 1 : stop - 1]).strip("\n")
            code.setdefault(task, []).insert(0, (start.grade_id, text))
    return code


def _code_by_function(
    assignment: Assignment, feedback: Feedback, written: list[str]
) -> dict[str, list[tuple[str, str]]]:
    """Cut the code where each task's function starts. No line is left out."""
    owners = {name: task.name for task in reversed(assignment.tasks) for name in task.functions}
    pieces = {task.name: "" for task in assignment.tasks}
    task, done, text = assignment.tasks[0].name, 0, feedback.text
    for found in _DEFINITION.finditer(text):
        if found[1] in owners:
            pieces[task] += text[done : found.start()]
            task, done = owners[found[1]], found.start()
    pieces[task] += text[done:]
    code = {}
    for task, piece in pieces.items():
        # Every answer cell has to be there, or staff's comments on it would not be shown.
        ids = sorted(name for name in written if name.split("-")[:2] == ["code", task])
        code[task] = list(zip_longest(ids, filter(None, [piece.strip("\n")]), fillvalue=""))
    return code


def _as_text(text: str) -> str:
    """Indent the text as a code block, so that it is not read as Markdown or HTML."""
    return "\n".join(f"    {line}" for line in text.splitlines())
