"""Lists the marks that have changed since the last run, and writes this run's notes for staff."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from autograder.files import spreadsheet_text
from autograder.gradebook.attempts import latest_attempts
from autograder.gradebook.imports import work_in
from autograder.gradebook.records import Field, Import, Reported
from autograder.gradebook.standings import why_no_zeros
from autograder.gradebook.store import Gradebook
from autograder.lms.upload import named
from autograder.model.marking import Confinement
from autograder.model.results import points
from autograder.model.standing import Category, Standing, Status
from autograder.model.text import counted, first_few
from autograder.tables import csv_bytes


@dataclass(frozen=True)
class Change:
    """A student's mark as the last finished run reported it, and their standing now."""

    before: Reported
    now: Standing

    @property
    def cause(self) -> str:
        """A note if another attempt counts now, or overridden or adjusted work has a new score."""
        before, now = self.before, self.now
        if now.score is None:
            return ""
        ending = "; the override stands" if now.override_reason else ""
        if before.attempt and now.attempts > 1 and now.attempt not in (0, before.attempt):
            return f"attempt {now.attempt} counts in place of {before.attempt}{ending}"
        is_decided = now.override_reason or now.adjustment or before.adjustment
        if not is_decided or before.earned is None or now.earned is None:
            return ""
        if now.earned == before.earned:
            return ""
        return f"the work earns {points(now.earned)} in place of {points(before.earned)}{ending}"


def changes(book: Gradebook, standings: Sequence[Standing]) -> Iterator[Change]:
    """Yield a `Change` for each student with a new mark or a `cause` to note since the last run."""
    for now in standings:
        ids = book.record(now.student).ids
        known = [book.reported[student] for student in ids if student in book.reported]
        # Two ids may have turned out to be one student, who had a mark under each.
        other_marks = [before for before in known[1:] if before.score is not None]
        for before in known[:1] + other_marks:
            change = Change(before, now)
            if mark_text(before) != mark_text(now) or change.cause:
                yield change
                break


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
        who = spreadsheet_text(change.now.student), spreadsheet_text(change.now.name)
        rows.append([*who, mark_text(change.before), mark_text(change.now), change.cause])
    return csv_bytes(rows)


def import_notes(book: Gradebook, imported: Import) -> Iterator[str]:
    """Name the students for whom the gradebook already has later work than this download does."""
    in_download, behind = work_in([imported]), []
    for student, record in book.records.items():
        if len(record.attempts) > 1:
            copies = (copy.submission for copy in record.person.copies)
            digests = {work.digest for work in copies if work.name_and_contents in in_download}
            if digests and latest_attempts(record.attempts)[-1].digest not in digests:
                behind.append(named(Standing(student, record.person.name, Status.MISSING)))
    yield from _note(
        behind,
        "This download has only earlier work, and later work is here already: {}. If the later "
        "work is the mistake, use `autograder undo`, or `attempt` in adjustments.csv.",
    )


def class_notes(book: Gradebook, standings: Sequence[Standing]) -> Iterator[str]:
    """Yield the notes for staff on the class's marks and decisions."""
    if book.settings.old_copy:
        yield (
            f"The gradebook has a new format, and the old one is kept as {book.settings.old_copy}. "
            "Check any marks that this run lists as changed."
        )
    missing = any(s.category is Category.MISSING for s in standings)
    if book.settings.missing_zero and missing and why_no_zeros(book):
        yield f"No zero was given for missing work, because {why_no_zeros(book)}."
    yield from _note(
        (named(s) for s in standings if _has_lapsed_adjustment(book, s)),
        "An adjustment has lapsed, as it was for other files than count now: {}. Under `adjust`, "
        "enter it again, or enter 0.",
        most=len(standings),
    )
    yield from _note(
        (named(s) for s in standings if _has_work_since_pick(book, s)),
        "More work has come since an `attempt` was picked, and does not count: {}. If it is to "
        "count, change or empty that cell in adjustments.csv.",
        most=len(standings),
    )
    yield from _note(
        (s for s in book.decisions if s not in book.records and book.record(s).all_in_force()),
        "adjustments.csv has entries for ids that are not in the class: {}. They are kept for a "
        "later batch. If an id is wrong, move that row's entries to the right one.",
    )
    yield from _note(
        (student for student, record in book.records.items() if record.is_on_no_roster),
        "Graded under a name that is on no roster, so left out of the upload: {}. Grade with "
        "their roster, or give each its student's id in mapping.csv. Your decisions will follow.",
    )
    yield from _lateness_notes(book, standings)
    yield from _note(
        (s.origin.keys[0] for s in standings if s.origin.unlisted_group),
        "Not under the student's own name, so perhaps a group's: {}. Canvas passes the mark on "
        "unless members are graded individually. Then, or to see them here, give every member a "
        "row in mapping.csv, with that name under `file`.",
    )
    yield from _note(
        (named(s) for s in standings if s.confinement is Confinement.NONE),
        "Marked without confinement, as results.json records: {}.",
    )


def _has_lapsed_adjustment(book: Gradebook, standing: Standing) -> bool:
    """Whether staff adjusted another attempt of this student, but not the attempt that counts."""
    record = book.record(standing.student)
    if not any(d.field is Field.ADJUST and d.value != "0" for d in record.all_in_force()):
        return False
    fingerprint = record.fingerprint_of(standing.attempt)
    return bool(fingerprint) and not record.in_force(Field.ADJUST, fingerprint)


def _has_work_since_pick(book: Gradebook, standing: Standing) -> bool:
    record = book.record(standing.student)
    pick = record.in_force(Field.ATTEMPT)
    if not (pick and pick.at):
        return False
    later = (attempt for attempt in record.attempts if attempt.number > standing.attempt)
    return any(book.imports[attempt.first_import].at > pick.at for attempt in later)


def _lateness_notes(book: Gradebook, standings: Sequence[Standing]) -> Iterator[str]:
    if book.assignment.late is None:
        return
    deducted = []
    for standing in (s for s in standings if s.late_penalty):
        detail = f"{counted(standing.days_late, 'day')} late"
        if standing.score is not None:
            on_time = standing.score + standing.late_penalty
            detail = f"{points(on_time)} -> {points(standing.score)}, {detail}"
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
        yield notice.format(first_few(names, most))
