"""Says whose mark has moved since the last run, and what else staff should know about this one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from autograder.files import text_cell
from autograder.gradebook.migration import copy_name
from autograder.gradebook.records import Field, Reported
from autograder.gradebook.standings import on_no_roster, why_no_zeros
from autograder.gradebook.store import Gradebook
from autograder.lms.upload import named
from autograder.model.marking import Confinement
from autograder.model.results import points
from autograder.model.standing import Category, Standing
from autograder.model.text import counted, some
from autograder.tables import csv_bytes


@dataclass(frozen=True)
class Change:
    """A student as the last finished run left them, and as they stand now."""

    before: Reported
    now: Standing

    @property
    def cause(self) -> str:
        """Why the mark moved, or what moved beneath an override or an adjustment."""
        before, now = self.before, self.now
        if now.score is None:
            return "excused" if now.excused else ""
        causes = []
        if before.attempt and now.attempt and now.attempts > 1 and before.attempt != now.attempt:
            causes.append(f"attempt {now.attempt} counts in place of {before.attempt}")
        is_adjusted = now.adjustment or before.adjustment
        earned_moved = now.earned is not None and before.earned not in (None, now.earned)
        if earned_moved and (now.override_reason or is_adjusted):
            earned = f"{points(now.earned or 0)} in place of {points(before.earned or 0)}"
            causes.append(f"the work earns {earned}")
        if causes and now.override_reason:
            causes.append("the override stands")
        elif causes and is_adjusted:
            causes.append(f"adjusted by {now.adjustment:+g}" if now.adjustment else "no adjustment")
        return "; ".join(causes)


def changes(book: Gradebook, standings: Sequence[Standing]) -> Iterator[Change]:
    for now in standings:
        if before := next(filter(None, map(book.reported.get, book.ids_of(now.student))), None):
            change = Change(before, now)
            if mark_text(before) != mark_text(now) or (now.score is not None and change.cause):
                yield change


def remember_reported(book: Gradebook, standings: Sequence[Standing]) -> None:
    """Keep what this run says of each student, for the next run to compare with."""
    book.reported.remove(book.reported.keys() - {standing.student for standing in standings})
    for s in standings:
        book.reported.put(s.student, Reported(s.status, s.score, s.attempt, s.earned, s.adjustment))


def mark_text(entry: Reported | Standing) -> str:
    return entry.status.replace("_", " ") if entry.score is None else points(entry.score)


def changes_csv(moved: Sequence[Change]) -> bytes:
    rows = [["student", "name", "before", "now", "note"]]
    for change in moved:
        who = text_cell(change.now.student), text_cell(change.now.name)
        rows.append([*who, mark_text(change.before), mark_text(change.now), change.cause])
    return csv_bytes(rows)


def on_class(book: Gradebook, standings: Sequence[Standing]) -> Iterator[str]:
    """Yield the notes on a class's marks, each of which names those whom it is about."""
    if old_format := book.settings.upgraded_from:
        yield (
            f"The gradebook has a new format, and the old one is kept as {copy_name(old_format)}. "
            "Check any marks that this run lists as changed."
        )
    missing = any(s.category is Category.MISSING for s in standings)
    if book.settings.missing_zero and missing and (cause := why_no_zeros(book)):
        yield f"No zero was given for missing work, because {cause}."
    yield from _on_decisions(book, standings)
    yield from _on_lateness(book, standings)
    yield from _note(
        (s.origin.keys[0] for s in standings if s.origin.unlisted_group),
        "Not under the student's own name, so perhaps a group's: {}. Canvas passes the mark on "
        "unless members are graded individually. Then, or to see them here, give every member a "
        "row in mapping.csv, with that name under `file`.",
    )
    yield from _note(
        on_no_roster(book),
        "Graded under a name that is on no roster, so left out of the upload: {}. Give each its "
        "student's id in mapping.csv, and your decisions will follow.",
    )
    yield from _note(
        (named(s) for s in standings if s.confinement is Confinement.NONE),
        "Marked without confinement, as results.json records: {}.",
    )


def _on_decisions(book: Gradebook, standings: Sequence[Standing]) -> Iterator[str]:
    """Name the students whose decisions may not do what staff meant."""
    lapsed, passed_over = [], []
    for standing in (s for s in standings if s.attempt and s.student in book.decisions):
        student, person = standing.student, book.person(standing.student)
        adjusted = (d.value != "0" for d in book.all_in_force(student) if d.field is Field.ADJUST)
        files = person.fingerprint_of(standing.attempt)
        if any(adjusted) and not book.in_force(student, Field.ADJUST, files):
            lapsed.append(named(standing))
        pick = book.in_force(student, Field.ATTEMPT)
        newest = person.attempts[-1]
        came_since = pick and pick.at and book.imports[newest.first_import].at > pick.at
        if came_since and newest.number != standing.attempt:
            passed_over.append(named(standing))
    yield from _note(
        lapsed,
        "An adjustment has lapsed, as it was for other files than count now: {}. Under `adjust`, "
        "enter it again, or enter 0.",
        most=len(lapsed),
    )
    yield from _note(
        passed_over,
        "More work has come since an `attempt` was picked, and does not count: {}. If it is to "
        "count, change or empty that cell in adjustments.csv.",
    )
    yield from _note(
        (s for s in book.decisions if s not in book.people and book.all_in_force(s)),
        "adjustments.csv has entries for ids that are not in the class: {}. They are kept for a "
        "later batch. If an id is wrong, move that row's entries to the right one.",
    )


def _on_lateness(book: Gradebook, standings: Sequence[Standing]) -> Iterator[str]:
    if book.assignment.late is None:
        return
    deducted = []
    for standing in (s for s in standings if s.late_penalty):
        detail = f"{counted(standing.days_late, 'day')} late"
        if (score := standing.score) is not None:
            detail = f"{points(score + standing.late_penalty)} -> {points(score)}, {detail}"
        deducted.append(named(standing, detail))
    yield from _note(deducted, "Points deducted for lateness: {}.")
    untimed = [s for s in standings if s.tasks and s.submitted_at is None]
    if any(standing.origin.lms_deducts for standing in untimed):
        yield (
            "Nothing was deducted for lateness from work that was handed in to the LMS, because "
            "it applies its own late policy. Set the penalty, any last date and any extensions "
            "there."
        )
    yield from _note(
        (named(standing) for standing in untimed if not standing.origin.lms_deducts),
        "A late policy is set, but the download does not say when this work came in, so "
        "nothing was deducted: {}. To deduct, use `adjust` in adjustments.csv.",
    )


def _note(students: Iterable[str], notice: str, most: int = 8) -> Iterator[str]:
    """Yield the notice with these names in its `{}`, unless there are none."""
    if names := list(students):
        yield notice.format(some(names, most))
