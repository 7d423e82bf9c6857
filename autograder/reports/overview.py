"""The pages about the whole class: what it scored, what it misunderstood and what it wrote."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from autograder.model.assignment import Assignment, Task
from autograder.model.code import CellStart
from autograder.model.marking import Confinement
from autograder.model.results import CheckResult, Verdict, points
from autograder.model.standing import Category, MarkingOf, Standing, TaskMark
from autograder.reports.rendering import asset, render

_MAX_BANDS = 10


@dataclass(frozen=True)
class Band:
    """A bar of the distribution."""

    label: str
    count: int


@dataclass(frozen=True)
class PassRate:
    """How the class did on one task."""

    task: Task
    passed: int
    marked: int
    assisted: int
    """How many passed with an earlier slip mended, or with our version of an earlier task."""


@dataclass(frozen=True)
class Group:
    """The students who failed one task in one way."""

    mark: TaskMark
    students: list[Standing]


def class_page(
    assignment: Assignment,
    standings: Sequence[Standing],
    names: Mapping[str, str],
    marking_of: MarkingOf,
) -> str:
    counted = {kind: [s for s in standings if s.category is kind] for kind in Category}
    # Code is marked whether or not the written answers beside it are.
    marked = [s for s in standings if s.category in (Category.GRADED, Category.AWAITING_MARKS)]
    if counted[Category.AWAITING_MARKS]:
        # The totals so far would be mostly of those who left the questions blank.
        scores = [round(sum(mark.score for mark in s.tasks), 2) for s in marked if s.tasks]
        maximum = sum(task.points for task in assignment.tasks)
    else:
        scores, maximum = [s.score or 0 for s in marked], assignment.max_score
    groups = failure_groups(assignment, marked)
    unnamed = []
    unwritten: dict[str, list[Standing]] = {task.name: [] for task in assignment.tasks}
    for group in (group for group in groups if not group.mark.mistake):
        example, cells = _example(group, marking_of)
        if example and example.verdict is Verdict.UNWRITTEN:
            unwritten[group.mark.task] += group.students
        else:
            unnamed.append((group, example, cells))
    return render(
        "class.html",
        assignment=assignment,
        standings=standings,
        names=names,
        namesakes=namesakes(standings),
        counted=counted,
        Category=Category,
        unconfined=sum(s.confinement is Confinement.NONE and bool(s.tasks) for s in standings),
        scores=scores,
        median=scores and statistics.median(scores),
        mean=scores and statistics.fmean(scores),
        bands=distribution(scores, round(maximum, 2)),
        maximum=maximum,
        rates=pass_rates(assignment, marked),
        named=[group for group in groups if group.mark.mistake],
        unnamed=unnamed,
        unwritten={task: students for task, students in unwritten.items() if students},
        passed=_passed,
        marks_of=lambda standing: {mark.task: mark for mark in standing.tasks},
        script=asset("table.js"),
    )


def distribution(scores: Sequence[float], max_score: float) -> list[Band]:
    """Count scores in bands that start at whole numbers. Full marks have a band of their own."""
    width = max(1, math.ceil(max_score / _MAX_BANDS))
    starts = range(0, math.ceil(max_score), width)
    counts = Counter(int(score // width) * width for score in scores if score < max_score)
    bands = [Band(f"{start}+", counts[start]) for start in starts]
    return [*bands, Band(points(max_score), sum(score >= max_score for score in scores))]


def pass_rates(assignment: Assignment, standings: Sequence[Standing]) -> list[PassRate]:
    marked, passed, assisted = Counter[str](), Counter[str](), Counter[str]()
    for standing in standings:
        for mark in standing.tasks:
            marked[mark.task] += 1
            if _passed(mark):
                passed[mark.task] += 1
                assisted[mark.task] += bool(mark.assisted_by or mark.mended)
    tasks = [task for task in assignment.tasks if marked[task.name]]
    return [PassRate(t, passed[t.name], marked[t.name], assisted[t.name]) for t in tasks]


def failure_groups(assignment: Assignment, standings: Sequence[Standing]) -> list[Group]:
    """Group failures by their mistake or else their behaviour, the commonest first."""
    functions = {task.name: task.functions for task in assignment.tasks}
    groups: dict[tuple[str, str], Group] = {}
    for standing in standings:
        for mark in _own_failures(standing, functions):
            # With no digest, nothing shows that another student failed in the same way.
            key = mark.task, mark.mistake or mark.behaviour or f"only {standing.student}"
            groups.setdefault(key, Group(mark, [])).students.append(standing)
    order = {name: index for index, name in enumerate(functions)}
    return sorted(groups.values(), key=lambda g: (-len(g.students), order[g.mark.task]))


def namesakes(standings: Sequence[Standing]) -> set[str]:
    return {name for name, count in Counter(s.name for s in standings).items() if count > 1}


def _example(group: Group, marking_of: MarkingOf) -> tuple[CheckResult | None, Sequence[CellStart]]:
    """The failure that the group's first student was shown, and their notebook's cells."""
    marking = marking_of(group.students[0])
    if not (marking and (feedback := marking.feedback)):
        return None, ()
    examples = {task.task: task.example for task in feedback.tasks}
    return examples.get(group.mark.task), feedback.cells


def _own_failures(standing: Standing, functions: Mapping[str, Sequence[str]]) -> Iterator[TaskMark]:
    """Leave out unnamed failures of code that an earlier task has already found to be wrong."""
    broken: set[str] = set()
    for mark in standing.tasks:
        if mark.task in functions and not _passed(mark):
            if mark.mistake or not broken.issuperset(functions[mark.task]):
                yield mark
            broken.update(functions[mark.task])


def _passed(mark: TaskMark) -> bool:
    # A task that carries no points shows its failure only by its symptom.
    return mark.score >= mark.max_score if mark.max_score else not mark.symptom
