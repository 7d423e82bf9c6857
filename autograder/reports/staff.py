"""The pages for staff: the whole class, one student in full, and the written answers to mark."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from autograder.gradebook.sheets.answers import AnswerSheet
from autograder.model.assignment import Assignment
from autograder.model.marking import Confinement, Feedback, Marking
from autograder.model.results import Verdict, points
from autograder.model.standing import Category, MarkingOf, Standing, TaskScore
from autograder.reports.rendering import asset, render
from autograder.reports.student import CodeFeedback, listing
from autograder.student.advice import Advice, advice_for

_MAX_BANDS = 10


@dataclass
class PassRate:
    """How the class did on one task."""

    passed: int = 0
    marked: int = 0
    helped: int = 0
    """How many passed only once an earlier task was corrected, or replaced by our version."""


@dataclass(frozen=True)
class FailureGroup:
    """The students who failed one task in one way."""

    result: TaskScore
    """The first student's result for the task, which says how they all failed."""
    students: list[Standing]


def class_page(
    assignment: Assignment,
    standings: Sequence[Standing],
    names: Mapping[str, str],
    marking_of: MarkingOf,
) -> str:
    """Return index.html. `names` gives the file name of each student's page."""
    by_category = {kind: [s for s in standings if s.category is kind] for kind in Category}
    # A student who is waiting for written answers to be marked already has marks for code.
    marked = [s for s in standings if s.category in (Category.GRADED, Category.AWAITING_MARKS)]
    if by_category[Category.AWAITING_MARKS]:
        # Totals may so far exist only for those who wrote no answers, so chart the marks for code.
        scores = [round(sum(result.score for result in s.tasks), 2) for s in marked if s.tasks]
        maximum = sum(task.points for task in assignment.tasks)
    else:
        scores, maximum = [s.score or 0 for s in marked], assignment.max_score
    groups = failure_groups(assignment, marked)
    # A failure with no named mistake is either an unwritten function or needs a new hint.
    unnamed: list[tuple[FailureGroup, Advice | None]] = []
    unwritten: dict[str, list[Standing]] = {task.name: [] for task in assignment.tasks}
    for group in groups:
        if group.result.mistake:
            continue
        # Everyone in the group failed alike, so the first student's advice stands for all.
        feedback = _feedback_of(group.students[0], marking_of)
        task = next((task for task in feedback.tasks if task.task == group.result.task), None)
        if task is None:
            unnamed.append((group, None))
        elif task.example and task.example.verdict is Verdict.UNWRITTEN:
            unwritten[task.task] += group.students
        else:
            unnamed.append((group, advice_for(task, feedback.text, feedback.cells, feedback.notes)))
    return render(
        "class.html",
        assignment=assignment,
        standings=standings,
        names=names,
        namesakes=_namesakes(standings),
        by_category=by_category,
        Category=Category,
        unconfined=sum(s.confinement is Confinement.NONE and bool(s.tasks) for s in standings),
        scores=scores,
        median=statistics.median(scores) if scores else None,
        mean=statistics.fmean(scores) if scores else None,
        bands=distribution(scores, round(maximum, 2)),
        maximum=maximum,
        rates=pass_rates(marked),
        named=[group for group in groups if group.result.mistake],
        unnamed=unnamed,
        unwritten={task: students for task, students in unwritten.items() if students},
        results_of=lambda standing: {result.task: result for result in standing.tasks},
        script=asset("table.js"),
    )


def _feedback_of(standing: Standing, marking_of: MarkingOf) -> Feedback:
    marking = marking_of(standing)
    return marking.feedback if marking and marking.feedback else Feedback("", "", ())


def distribution(scores: Sequence[float], max_score: float) -> dict[str, int]:
    """Count scores in bands with labels such as `4+`. Full marks have a band of their own."""
    width = max(1, math.ceil(max_score / _MAX_BANDS))
    counts = Counter(int(score // width) * width for score in scores if score < max_score)
    bands = {f"{start}+": counts[start] for start in range(0, math.ceil(max_score), width)}
    return bands | {points(max_score): sum(score >= max_score for score in scores)}


def pass_rates(standings: Sequence[Standing]) -> dict[str, PassRate]:
    rates: dict[str, PassRate] = defaultdict(PassRate)
    for standing in standings:
        for result in standing.tasks:
            rate = rates[result.task]
            rate.marked += 1
            if result.passed:
                rate.passed += 1
                if result.assisted_by or result.mended:
                    rate.helped += 1
    return rates


def failure_groups(assignment: Assignment, standings: Sequence[Standing]) -> list[FailureGroup]:
    """Group failures by their named mistake or else by what the code did, the commonest first."""
    functions = {task.name: task.functions for task in assignment.tasks}
    groups: dict[tuple[str, str], FailureGroup] = {}
    for standing in standings:
        broken: set[str] = set()
        for result in standing.tasks:
            if result.task not in functions or result.passed:
                continue
            # A task that only tests a broken function again is not a failure of its own.
            if result.mistake or not broken.issuperset(functions[result.task]):
                # A failure with no recorded behaviour cannot be compared, so it has its own group.
                key = result.task, result.mistake or result.behaviour or f"only {standing.student}"
                groups.setdefault(key, FailureGroup(result, [])).students.append(standing)
            broken.update(functions[result.task])
    order = {name: index for index, name in enumerate(functions)}
    return sorted(groups.values(), key=lambda g: (-len(g.students), order[g.result.task]))


def _namesakes(standings: Sequence[Standing]) -> set[str]:
    """Return the names that several students share. Pages show an id beside such a name."""
    return {name for name, count in Counter(s.name for s in standings).items() if count > 1}


def staff_page(
    assignment: Assignment, standing: Standing, marking: Marking | None, feedback_name: str | None
) -> str:
    """Show one student in full. `feedback_name` is their own page in `feedback/`, if any."""
    marking = marking or Marking()
    crashed = [check for check in marking.staff_checks if check.detail.line]
    return render(
        "staff.html",
        assignment=assignment,
        standing=standing,
        feedback=marking.feedback,
        work=CodeFeedback(assignment, marking.feedback) if marking.feedback else None,
        marking=marking,
        crashes={check.detail.line: f"A check of {check.task} stopped here" for check in crashed},
        feedback_name=feedback_name,
        candidates=_listings_with_differences(marking.candidates),
    )


def _listings_with_differences(candidates: Mapping[str, str]) -> dict[str, Markup]:
    """Return each file's listing, and highlight the lines that some other file lacks."""
    files_with = Counter(line for text in candidates.values() for line in set(text.split("\n")))
    listings = {}
    for name, text in candidates.items():
        lines = enumerate(text.split("\n"), 1)
        remarks = {n: "" for n, line in lines if line and files_with[line] < len(candidates)}
        listings[name] = listing(text, remarks)
    return listings


def answers_page(
    assignment: Assignment,
    standings: Sequence[Standing],
    sheet: AnswerSheet,
    names: Mapping[str, str],
    marking_of: MarkingOf,
) -> str:
    """Return answers.html. `names` gives the file name of each student's page."""
    questions = []
    for question in assignment.questions:
        groups = [group for group in sheet.groups if group.question == question]
        writers = {standing.student for group in groups for standing in group.students}
        left_blank = [s for s in standings if s.tasks and s.student not in writers]
        questions.append((question, groups, left_blank))
    return render(
        "answers.html",
        assignment=assignment,
        sheet=sheet,
        saves=json.dumps(dict(sheet.saves)),
        questions=questions,
        pictures_of=lambda standing: _feedback_of(standing, marking_of).answer_pictures,
        names=names,
        namesakes=_namesakes(standings),
        script=asset("answers.js"),
    )
