"""Writes marks into an nbgrader course's gradebook, through nbgrader's API.

This module sets only the fields that `nbgrader autograde` sets. Manual scores, extra credit,
comments, flags and extensions belong to staff, and are never changed.
"""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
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
from autograder.lms.nbgrader import TIMESTAMP_FILE, notebook_name
from autograder.lms.nbgrader.cell import cell_report
from autograder.lms.nbgrader.package import course_directory, in_course
from autograder.lms.times import stamped_time
from autograder.lms.upload import staff_comments
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.marking import Feedback
from autograder.model.results import points
from autograder.model.standing import ClassMarks, Standing, Status
from autograder.model.text import counted, first_few
from autograder.source.notebook import name_for

_CodeByTask = dict[str, list[tuple[str, str]]]
"""For each task, the cells of code to show above its report, as (nbgrader's id, text)."""

# `nbgrader release_feedback` finds the submission that a page belongs to by these files.
_EXCHANGE_FILES = (TIMESTAMP_FILE, "submission_secret.txt")
_DEFINITION = re.compile(r"^(?:@.*\n)*(?:def|class) +(\w+)", re.MULTILINE)
_CHANGED_BY_STAFF = "Staff changed this mark by hand. The last cells make up the difference."


def check_course(assignment: Assignment, folder: Path, lms: str) -> None:
    """Raise `KitError` unless the course in `folder` can take marks with ids from `lms`."""
    with _open_course(assignment, folder, lms):
        pass


def write_marks(assignment: Assignment, folder: Path, marks: ClassMarks) -> list[str]:
    """Write each mark, and the notebook that shows it. Return what to tell staff."""
    written = 0
    unknown, waiting, different = [], [], []
    with _open_course(assignment, folder, marks.lms) as course:
        for standing in marks.standings:
            if standing.excused or not (standing.attempts or standing.override_reason):
                continue
            if not course.has_student(standing.student):
                unknown.append(standing.student)
            elif standing.status is not Status.GRADED:
                waiting.append(standing.student)
                course.flag(standing.student)
            else:
                total = course.write_scores(standing)
                marking = marks.marking_of(standing)
                course.write_notebook(standing, marking.feedback if marking else None)
                written += 1
                if total != standing.score:
                    different.append(f"{standing.student} has {points(total)}")

    lines = [f"{counted(written, 'mark')} written to the nbgrader course in {folder}."]
    if different:
        lines.append(
            "That course's manual scores, extensions and late penalties also count there, so these "
            f"differ from grades.csv: {first_few(different)}."
        )
    if waiting:
        lines.append(
            f"No mark was written for {first_few(waiting)}. Settle them before you export. "
            "Any earlier mark stays, and is flagged for manual grading."
        )
    if unknown:
        lines.append(
            f"Left out, since that course has no such student: {first_few(unknown)}. Say whose the "
            "work is in mapping.csv, or add them with `nbgrader db student add`."
        )
    return lines


@contextmanager
def _open_course(assignment: Assignment, folder: Path, lms: str) -> Iterator["_Course"]:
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
    root = Path(directory.root)
    try:
        # nbgrader's own `add_submission` causes SQLAlchemy's warnings.
        with in_course(root), warnings.catch_warnings(action="ignore", category=SAWarning):
            address = make_url(directory.db_url)
            # Opening a gradebook that is not there would make an empty one.
            if address.drivername == "sqlite" and not Path(address.database or "").is_file():
                raise _not_generated_error(assignment, "has no gradebook")
            with Gradebook(directory.db_url, directory.course_id) as book:
                # Otherwise each of nbgrader's many commits makes it read every cell again.
                book.db().expire_on_commit = False
                yield _Course(assignment, directory, book)
    except (SQLAlchemyError, InvalidEntry) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise KitError(
            f"The gradebook of {folder} cannot be used: {cause}. Close other programs that use it "
            "or, if an older nbgrader made it, run `nbgrader db upgrade`. Then run this again."
        ) from None


def _not_generated_error(assignment: Assignment, fact: str) -> KitError:
    return KitError(
        f"The nbgrader course {fact}. Publish the assignment to it, or import the course's "
        f"notebook again with --replace. Then run `nbgrader generate_assignment {assignment.name} "
        "--force` in the course, with the name that the assignment has there."
    )


class _Course:
    """One assignment in an nbgrader course. `directory` and `book` are nbgrader's own objects."""

    def __init__(self, assignment: Assignment, directory: Any, book: Any) -> None:
        self._assignment = assignment
        self._directory = directory
        self._book = book
        # If several assignments have a notebook of this name, prefer the one with our name too.
        notebooks = [notebook for entry in book.assignments for notebook in entry.notebooks]
        found = [notebook for notebook in notebooks if notebook.name == notebook_name(assignment)]
        found = [each for each in found if each.assignment.name == assignment.name] or found
        if len(found) != 1:
            raise _not_generated_error(assignment, f"has no assignment {assignment.name}")
        self._notebook = found[0]
        self._name = found[0].assignment.name
        self._cells = _graded_cells(assignment, self._notebook)
        self._enrolled = {student.id for student in book.students}

    def has_student(self, student: str) -> bool:
        # The id will be used as a folder's name, so it must not lead to another folder.
        if Path(student).name != student or student == "..":
            return False
        return student in self._enrolled or self._submitted_folder(student).is_dir()

    def flag(self, student: str) -> None:
        """Flag the student's cells as needing a manual grade. Any earlier scores stay."""
        from nbgrader.api import MissingEntry

        with suppress(MissingEntry):
            for cell in self._cells.values():
                grade = self._book.find_grade(cell.name, self._notebook.name, self._name, student)
                if grade.manual_score is None:
                    grade.needs_manual_grade = True
        self._book.db.commit()

    def write_scores(self, standing: Standing) -> float:
        """Write one student's scores, and return the mark that nbgrader now has."""
        book = self._book
        student = standing.student
        book.update_or_create_student(student)
        time = standing.submitted_at
        dated = {"timestamp": self._timestamp(student, time)} if time else {}
        submission = book.update_or_create_submission(self._name, student, **dated)
        notebook = book.find_submission_notebook(self._notebook.name, self._name, student)
        scores = self._scores(standing)
        for grade in notebook.grades:
            # A cell that is worth no points gets 0, or nbgrader would wait for staff to mark it.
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
        penalty = min(earned, max(0.0, self._penalty(standing, submission, earned)))
        notebook.late_submission_penalty = penalty or None
        book.db.commit()
        return round(float(earned - penalty), 2)

    def write_notebook(self, standing: Standing, feedback: Feedback | None) -> None:
        """Write the notebook in `autograded/`, without which the formgrader shows nothing.

        It is made from the graded code, since a student's own file may be damaged, or a `.py` file.
        """
        cells = []
        if standing.override_reason or standing.adjustment:
            cells.append(text_cell(_CHANGED_BY_STAFF, ""))
        if comments := staff_comments(standing):
            cells.append(text_cell(f"From the course staff:\n\n{_as_code_block(comments)}", ""))
        if feedback:
            cells += [*self._task_cells(feedback), *self._question_cells(feedback)]
        for number, cell in enumerate(cells):
            cell["id"] = f"cell-{number}"
        kernel = json.loads(self._notebook.kernelspec)
        metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
        content = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}

        step = self._directory.autograded_directory
        folder = Path(self._directory.format_path(step, standing.student, self._name))
        write_whole(folder / f"{self._notebook.name}.ipynb", notebook_bytes(content))
        for name in _EXCHANGE_FILES:
            path = self._submitted_folder(standing.student) / name
            if path.is_file() and not path.is_symlink():
                write_whole(folder / name, path.read_bytes())

    def _submitted_folder(self, student: str) -> Path:
        step = self._directory.submitted_directory
        return Path(self._directory.format_path(step, student, self._name))

    def _timestamp(self, student: str, time: datetime) -> datetime:
        """Return the time of submission as nbgrader itself reads it from timestamp.txt.

        nbgrader misreads a zone such as -0500 as seconds. We copy that mistake, because the
        formgrader hides a mark whose time differs from its own reading.
        """
        from nbgrader.utils import parse_utc

        path = self._submitted_folder(student) / TIMESTAMP_FILE
        with suppress(OSError, ValueError, OverflowError):
            stamp = path.read_text("utf-8").strip()
            if stamped_time(stamp, self._assignment) == time:
                time = parse_utc(stamp).replace(tzinfo=UTC)
        return time.astimezone(UTC)

    def _scores(self, standing: Standing) -> dict[str, float]:
        """Return the score for each of nbgrader's cells, by its id. They add up to the mark."""
        scores = dict.fromkeys(self._cells, 0.0)
        scores |= {mark.task: mark.score for mark in standing.tasks}
        scores |= {answer.question: answer.score or 0.0 for answer in standing.answers}
        total = sum(scores.values()) + standing.adjustment
        if standing.override_reason and standing.score is not None:
            total = standing.score
        # nbgrader's mark is always the sum of the cells, so the last cells make up any difference.
        for name in reversed(scores):
            if difference := round(total - sum(scores.values()), 6):
                score = max(0.0, scores[name] + difference)
                scores[name] = round(min(score, self._cells[name].max_score), 2)
        return {self._cells[name].name: score for name, score in scores.items()}

    def _penalty(self, standing: Standing, submission: Any, earned: float) -> float:
        """Apply the assignment's late policy or, where it has none, the course's. Never both."""
        from nbgrader.preprocessors import AssignLatePenalties

        policy = self._assignment.late
        if standing.override_reason:
            return 0
        if policy and standing.days_late and standing.submitted_at:
            extended = replace(policy, due=policy.due + (submission.extension or timedelta()))
            in_kit = late.Lateness(standing.past_last_date, standing.days_late)
            lateness = min(in_kit, late.lateness(extended, standing.submitted_at))
            return late.penalty(policy, lateness, earned, self._assignment.max_score)
        if policy or submission.assignment.duedate is None or not submission.total_seconds_late:
            return 0
        penalties = AssignLatePenalties(config=self._directory.config)
        penalties.init_plugin()
        rule = penalties.plugin_inst.late_submission_penalty
        return float(rule(standing.student, earned, submission.total_seconds_late) or 0)

    def _task_cells(self, feedback: Feedback) -> Iterator[Json]:
        """Yield the student's code for each task, and then the report on it."""
        graded = {cell.name: name for name, cell in self._cells.items()}
        answers = [cell.name for cell in self._notebook.solution_cells if cell.name not in graded]
        if self._assignment.notebook:
            code = _code_by_cell(feedback, graded, answers)
        else:
            code = _code_by_function(feedback, self._assignment, answers)
        for task in feedback.tasks:
            for grade_id, text in code[task.task]:
                metadata = nbgrader_metadata(grade_id, solution=True) if grade_id else {}
                yield code_cell(text, "", metadata)
            report = cell_report(feedback, task)
            output = {"output_type": "stream", "name": "stdout", "text": report}
            worth = self._assignment.task(task.task).points
            metadata = nbgrader_metadata(self._cells[task.task].name, points=worth)
            yield code_cell(f"# The checks of {task.task}", "", metadata) | {"outputs": [output]}

    def _question_cells(self, feedback: Feedback) -> Iterator[Json]:
        """Yield each question, and then the answer in the kind of cell that nbgrader expects."""
        for question in self._assignment.questions:
            cell = self._cells[question.name]
            answer = feedback.answers.get(question.name, "")
            metadata = nbgrader_metadata(cell.name, solution=True, points=question.points)
            yield text_cell(question.prompt, "")
            if any(cell.name == other.name for other in self._notebook.solution_cells):
                yield text_cell(_as_code_block(answer), "", metadata)
            elif cell in self._notebook.task_cells:
                metadata["nbgrader"].update(task=True, grade=False, solution=False, locked=True)
                yield text_cell(_as_code_block(answer), "", metadata)
            else:
                yield code_cell(answer, "", nbgrader_metadata(cell.name, points=question.points))


def _graded_cells(assignment: Assignment, notebook: Any) -> dict[str, Any]:
    """Find each task's and question's cell in nbgrader's gradebook, with the same points."""
    by_label = {name_for(cell.name): cell for cell in (*notebook.grade_cells, *notebook.task_cells)}
    wanted = {}
    for task in assignment.tasks:
        # In an imported notebook, the last check of the cell `q1` is `test_q1` or `test_q1_hidden`.
        label = task.checks[-1].removeprefix("test_") if assignment.notebook else ""
        if label not in by_label:
            label = label.removesuffix("_hidden")
        wanted[task.name] = label or f"check-{task.name}", task.points
    wanted |= {q.name: (q.cell or q.name, q.points) for q in assignment.questions}
    for label, worth in wanted.values():
        if name_for(label) not in by_label or by_label[name_for(label)].max_score != worth:
            fact = f"has no cell {label} worth {points(worth)} in {notebook.name}.ipynb"
            raise _not_generated_error(assignment, fact)
    return {name: by_label[name_for(label)] for name, (label, _) in wanted.items()}


def _code_by_cell(feedback: Feedback, graded: dict[str, str], answers: list[str]) -> _CodeByTask:
    """Put each answer cell of an imported notebook with the first task below it.

    `graded` gives the task for each graded cell's id, and `answers` has the answer cells' ids.
    """
    lines = feedback.text.split("\n")
    code: _CodeByTask = {task.task: [] for task in feedback.tasks}
    task = feedback.tasks[-1].task
    end = len(lines)
    for cell in reversed(feedback.cells):
        if graded.get(cell.grade_id) in code:
            task = graded[cell.grade_id]
        if cell.grade_id in answers or not cell.grade_id:
            text = "\n".join(lines[cell.first_line - 1 : end]).strip("\n")
            code[task].insert(0, (cell.grade_id, text))
        end = cell.first_line - 1
    return code


def _code_by_function(
    feedback: Feedback, assignment: Assignment, answers: list[str]
) -> _CodeByTask:
    """Split the code into a piece for each task, cutting where one of its functions starts."""
    owners = {name: task.name for task in reversed(assignment.tasks) for name in task.functions}
    pieces = {task.name: "" for task in assignment.tasks}
    task = assignment.tasks[0].name
    done = 0
    text = feedback.text
    for found in _DEFINITION.finditer(text):
        if found[1] in owners:
            pieces[task] += text[done : found.start()]
            task = owners[found[1]]
            done = found.start()
    pieces[task] += text[done:]
    code = {}
    for task, piece in pieces.items():
        # Every answer cell has to be there, or staff's comments on it would not be shown.
        ids = sorted(name for name in answers if name.split("-")[:2] == ["code", task])
        texts = [piece.strip("\n")] if piece.strip("\n") else []
        code[task] = list(zip_longest(ids, texts, fillvalue=""))
    return code


def _as_code_block(text: str) -> str:
    """Indent the text as a code block, so that it is not read as Markdown or HTML."""
    return "\n".join(f"    {line}" for line in text.splitlines())
