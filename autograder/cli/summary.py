"""Writes the summary that a run over a class prints when it ends."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from autograder.classrun import RunResult
from autograder.classrun.folder import CHANGES_FILE
from autograder.classrun.notices import mark_text
from autograder.cli.terminal import wrapped
from autograder.gradebook.sheets.adjustments import ADJUSTMENTS_FILE
from autograder.lms.upload import named
from autograder.model.assignment import Assignment
from autograder.model.results import points
from autograder.model.standing import Category, Standing
from autograder.model.text import clipped, first_few, printable

_MAX_LISTED = 10


def summary(result: RunResult, assignment: Assignment, after_undo: bool = False) -> str:
    blocks = [
        _headline(result, assignment),
        _changed_marks(result),
        _needing_attention(result.needing_attention),
        _missing(result.standings),
        (wrapped(note, "Note: ", "      ") for note in result.notes),
        _files_written(result, assignment),
        _next_steps(result, assignment, after_undo),
    ]
    paragraphs = ["\n".join(lines) for lines in blocks]
    return printable("\n\n".join(paragraph for paragraph in paragraphs if paragraph))


def _headline(result: RunResult, assignment: Assignment) -> Iterator[str]:
    scores = [s.score or 0 for s in result.standings if s.category is Category.GRADED]
    mean = f" (mean {points(fmean(scores))}/{points(assignment.max_score)})" if scores else ""
    counts = Counter(standing.category for standing in result.standings)
    parts = [f"{len(scores):,} graded{mean}"]
    for category in Category:
        if counts[category] and category is not Category.GRADED:
            label = category.replace("needs", "need") if counts[category] > 1 else category
            parts.append(f"{counts[category]:,} {label}")
    yield f"{assignment.title}: {', '.join(parts)}."
    if result.unchanged:
        yield f"{result.marked:,} marked in this run, {result.unchanged:,} unchanged."


def _changed_marks(result: RunResult) -> Iterator[str]:
    if result.changes:
        yield "Changed since the last run:"
    for change in result.changes[:_MAX_LISTED]:
        cause = f" ({change.cause})" if change.cause else ""
        yield f"  {named(change.now)}: {mark_text(change.before)} -> {mark_text(change.now)}{cause}"
    if (rest := len(result.changes) - _MAX_LISTED) > 0:
        yield f"  ... and {rest:,} more, in {CHANGES_FILE}."


def _needing_attention(standings: Sequence[Standing]) -> Iterator[str]:
    by_reason: dict[str, list[Standing]] = defaultdict(list)
    for standing in standings:
        by_reason[standing.reason].append(standing)
    if by_reason:
        yield "No mark yet:"
    # Students who only wait for their written answers to be marked are listed last.
    groups = sorted(by_reason.items(), key=lambda group: group[1][0].awaits_marks)
    for reason, alike in groups[:_MAX_LISTED]:
        who = first_few([named(standing) for standing in alike])
        yield wrapped(f"{who}: {clipped(reason, 600)}", "  ", "      ")
    if rest := sum(len(alike) for _, alike in groups[_MAX_LISTED:]):
        yield f"  ... and {rest:,} more, at the top of index.html."


def _missing(standings: Sequence[Standing]) -> Iterator[str]:
    if missing := [named(s) for s in standings if s.category is Category.MISSING]:
        remark = "--missing-zero gives 0 where the LMS holds no work and no grade."
        if any(standing.origin.unmatched and standing.reason for standing in standings):
            remark = "Files above may be theirs."
        yield wrapped(f"No work found: {first_few(missing)}. {remark}", "", "      ")


def _files_written(result: RunResult, assignment: Assignment) -> Iterator[str]:
    files = {
        "index.html": "the class: scores, common mistakes, each student in detail",
        "feedback/": "a page for each student",
        "grades.csv": "the marks, also in results.json",
        "answers.html": "the written answers, to read and mark" if assignment.questions else "",
        ADJUSTMENTS_FILE: "for your comments, adjustments, overrides, extensions and excusals",
        "upload/": "the files for the LMS" if result.upload_steps else "",
    }
    yield f"Written to {result.out}:"
    yield from (f"  {name:<17}{holds}" for name, holds in files.items() if holds)


def _next_steps(result: RunResult, assignment: Assignment, after_undo: bool) -> Iterator[str]:
    steps = [f"Open {result.out / 'index.html'}."]
    again = "run the same command again"
    if after_undo:
        again = "grade again"
        steps.append(
            f"To grade again, run `autograder grade {assignment.name}` on a right download, new or "
            "old. Do not repeat `undo`, which would take out another."
        )
    if result.needing_attention:
        steps.append(f"Settle the work that has no mark, then {again}.")
    steps += result.upload_steps or [
        f"To get files for your LMS, {again}, and add --roster with its export."
    ]
    yield "Next:"
    for number, step in enumerate(steps, 1):
        yield wrapped(step, f"  {number}. ", "     ")
