"""Says whose mark has moved since the last run, and what else staff should know about this one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from autograder.files import text_cell
from autograder.gradebook.attempts import latest_attempts
from autograder.gradebook.counted_attempt import Rules
from autograder.gradebook.migration import copy_name
from autograder.gradebook.records import Field, Import, Reported
from autograder.gradebook.sheets.adjustments import ADJUSTMENTS_FILE as SHEET
from autograder.gradebook.standings import counted_fingerprint, on_no_roster, why_no_zeros
from autograder.gradebook.store import Gradebook
from autograder.lms.download import Download
from autograder.lms.upload import named
from autograder.model.assignment import SPEC_FILE
from autograder.model.marking import Confinement
from autograder.model.results import points
from autograder.model.standing import Category, Standing, Status
from autograder.model.text import some
from autograder.tables import csv_bytes

_ALL = 50
"""How many students to name in a note, where no file lists them."""


@dataclass(frozen=True)
class Change:
    """A student as the last finished run left them, and as they stand now."""

    before: Reported
    now: Standing

    @property
    def earned_moved(self) -> bool:
        earned = self.before.earned, self.now.earned
        return None not in earned and earned[0] != earned[1]

    @property
    def cause(self) -> str:
        """Why the mark moved, or what moved beneath an override or an adjustment."""
        before, now = self.before, self.now
        if now.score is None:
            return "excused" if now.excused else ""
        causes = []
        if before.attempt and now.attempt and now.attempts > 1 and before.attempt != now.attempt:
            causes.append(f"attempt {now.attempt} counts in place of {before.attempt}")
        if self.earned_moved and (now.override_reason or now.adjustment or before.adjustment):
            earned = points(now.earned or 0), points(before.earned or 0)
            causes.append("the work earns {} in place of {}".format(*earned))
        if causes and now.override_reason:
            causes.append("the override stands")
        elif causes and (now.adjustment or before.adjustment):
            causes.append(f"adjusted by {now.adjustment:+g}" if now.adjustment else "no adjustment")
        return "; ".join(causes)

    @property
    def is_worth_listing(self) -> bool:
        if mark_text(self.before) != mark_text(self.now):
            return True
        return self.now.score is not None and bool(self.cause)


def changes(reported: Mapping[str, Reported], standings: Sequence[Standing]) -> list[Change]:
    pairs = (Change(reported[now.student], now) for now in standings if now.student in reported)
    return [change for change in pairs if change.is_worth_listing]


def mark_text(entry: Reported | Standing) -> str:
    return entry.status.replace("_", " ") if entry.score is None else points(entry.score)


def changes_csv(moved: Sequence[Change]) -> bytes:
    def row(change: Change) -> list[str]:
        who = text_cell(change.now.student), text_cell(change.now.name)
        return [*who, mark_text(change.before), mark_text(change.now), change.cause]

    return csv_bytes([["student", "name", "before", "now", "note"], *map(row, moved)])


def on_undoing(undone: Sequence[Import]) -> str:
    made, *again = undone
    what = f"{made.source or 'a download'}, {made.at.astimezone():%d %b %H:%M}"
    runs = f", with the later runs on it ({some([str(m.number) for m in again])})" if again else ""
    return f"Import {made.number} ({what}) was undone{runs}. To bring it back, grade it again."


def on_import(book: Gradebook, made: Import) -> Iterator[str]:
    """Say for whom this download holds only work that has been replaced."""
    held = {submission.name_and_contents for submission in made.submissions}
    behind = []
    for student, record in book.records.items():
        if len(record.attempts) > 1:
            copies = book.owners.people[student].copies
            here = {s.digest for _, s in copies if s.name_and_contents in held}
            if here and latest_attempts(record.attempts)[-1].digest not in here:
                behind.append(_name(book, student))
    yield from _note(
        behind,
        "This download has only earlier work, and later work is here already: {}. If the later "
        f"work is the mistake, use `autograder undo`, or `attempt` in {SHEET}.",
    )


def on_marks(
    book: Gradebook, rules: Rules, standings: Sequence[Standing], moved: Sequence[Change]
) -> Iterator[str]:
    if old_format := book.settings.upgraded_from:
        yield f"The gradebook has a new format. The old one is kept as {copy_name(old_format)}."
        yield from _note(
            (named(c.now, f"{mark_text(c.before)} -> {mark_text(c.now)}") for c in moved),
            "Check these marks, which differ from the earlier version's: {}.",
            _ALL,
        )
    yield from _note(
        (named(s) for s in standings if s.attempts > 1 and s.attempt),
        f"Students with several attempts: {{}}. {SHEET} lists them and says which was marked; its "
        "`attempt` column picks another.",
    )
    yield from _note(
        (_name(book, student) for student in sorted(book.leavers() & book.reported.keys())),
        "Taken off the list, having no work and no row in this roster: {}.",
    )
    yield from _on_decisions(book, [s for s in standings if s.student in book.decisions], moved)
    yield from _on_lateness(book, rules, standings)
    missing = any(s.category is Category.MISSING for s in standings)
    if rules.missing_zero and missing and (cause := why_no_zeros(book)):
        yield f"No zero was given for missing work, because {cause}."
    yield from _note(
        (s for s in book.decisions if not book.record(s).listed and book.all_in_force(s)),
        f"{SHEET} has entries for ids that are not in the class: {{}}. They are kept for a later "
        "batch. If an id is wrong, move that row's entries to the right one.",
    )


def on_class(book: Gradebook, download: Download, standings: Sequence[Standing]) -> Iterator[str]:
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
    # Renaming or deleting an unmatched file does not take it out of the gradebook.
    batch = {name for s in download.submissions for name in (s.student, *s.origin.keys[:1])}
    held = (s for s in standings if s.category is Category.NEEDS_ATTENTION and not s.tasks)
    yield from _note(
        (
            s.student
            for s in held
            if batch.isdisjoint([s.student, *s.origin.keys[:1]])
            if s.attempt and not book.records[s.student].enrolment
        ),
        "Kept from an earlier batch: {}. If that work has been renamed since, or is nobody's, set "
        f"it aside with yes under `excused` in {SHEET}.",
    )
    yield from _note(
        (named(s) for s in standings if s.confinement is Confinement.NONE),
        "Marked without confinement, as results.json records: {}.",
    )


def _on_decisions(
    book: Gradebook, standings: Sequence[Standing], moved: Sequence[Change]
) -> Iterator[str]:
    """Name the students whose id or work has changed since staff decided something for them."""

    def is_adjusted(standing: Standing) -> bool:
        files = counted_fingerprint(book.record(standing.student), standing)
        return bool(book.in_force(standing.student, Field.ADJUST, files))

    def has_lapsed(standing: Standing) -> bool:
        adjusted = (d for d in book.all_in_force(standing.student) if d.field is Field.ADJUST)
        return any(d.value != "0" for d in adjusted) and not is_adjusted(standing)

    def passes_over_later_work(standing: Standing) -> bool:
        pick = book.in_force(standing.student, Field.ATTEMPT)
        if pick is None or pick.at is None:
            return False
        later = (a for a in book.record(standing.student).attempts if a.number > standing.attempt)
        return any(a.imported_at and a.imported_at > pick.at for a in later)

    former_id = {
        student: former
        for former in book.reported.keys() - book.records.keys()
        for student in book.owners.present_ids(former, book.reported[former].identity)
    }
    yield from _note(
        (
            named(s, f"was {former_id[s.student]}")
            for s in standings
            if s.student in former_id and book.all_in_force(s.student)
        ),
        "These students have a new id, and your decisions have followed them: {}.",
    )
    yield from _note(
        (
            named(s, f"{mark_text(s)}, earns {points(s.earned)}")
            for s in standings
            if s.override_reason and s.earned is not None and s.earned > (s.score or 0)
        ),
        "These overrides are below what the work earns now: {}.",
        _ALL,
    )
    yield from _note(
        (
            named(c.now)
            for c in moved
            if c.earned_moved and c.before.attempt == c.now.attempt and is_adjusted(c.now)
        ),
        "What the work earns has moved under an adjustment, which still applies: {}.",
        _ALL,
    )
    yield from _note(
        (named(s) for s in standings if s.attempt and has_lapsed(s)),
        "An adjustment has lapsed, as it was for other files than count now: {}. Under `adjust`, "
        "enter it again, or enter 0.",
        _ALL,
    )
    yield from _note(
        (named(s) for s in standings if passes_over_later_work(s)),
        "More work has come since an `attempt` was picked, and does not count: {}. If it is to "
        f"count, change or empty that cell in {SHEET}.",
        _ALL,
    )


def _on_lateness(book: Gradebook, rules: Rules, standings: Sequence[Standing]) -> Iterator[str]:
    if rules.assignment.late is None:
        extended = (_name(book, s) for s in book.decisions if book.value(s, Field.EXTENSION))
        yield from _note(
            extended, f"{SPEC_FILE} has no [late] policy, so extensions do nothing: {{}}."
        )
        return
    late = [s for s in standings if s.late_penalty]
    yield from _note(
        (named(s, _lateness(s)) for s in late if not s.past_last_date),
        "Points deducted for lateness: {}.",
    )
    yield from _note(
        (named(s, _lateness(s)) for s in late if s.past_last_date),
        "Given 0, as past the last date: {}.",
    )
    marked = (s for s in standings if s.tasks and (s.score is not None or s.awaits_marks))
    untimed = [s for s in marked if s.submitted_at is None]
    left_to_lms = {s.student for s in untimed if _lms_deducts(book, s)}
    if left_to_lms:
        yield (
            "Nothing was deducted for lateness from work that was handed in to the LMS, because "
            "it applies its own late policy. Set the penalty, any last date and any extensions "
            "there."
        )
    yield from _note(
        (named(s) for s in untimed if s.student not in left_to_lms),
        "A late policy is set, but the download does not say when this work came in, so "
        f"nothing was deducted: {{}}. To deduct, use `adjust` in {SHEET}.",
    )


def _lms_deducts(book: Gradebook, standing: Standing) -> bool:
    attempt = book.record(standing.student).attempt(standing.attempt)
    return bool(attempt and attempt.origin.lms_deducts)


def _lateness(standing: Standing) -> str:
    """Say `18 -> 14, 2 days late`."""
    days = "1 day late" if standing.days_late == 1 else f"{standing.days_late} days late"
    if standing.score is None:
        return days
    return f"{points(standing.score + standing.late_penalty)} -> {points(standing.score)}, {days}"


def _name(book: Gradebook, student: str) -> str:
    return named(Standing(student, book.record(student).name, Status.MISSING))


def _note(students: Iterable[str], notice: str, most: int = 8) -> Iterator[str]:
    """Yield the notice with these names in its `{}`, unless there are none."""
    if names := list(students):
        yield notice.format(some(names, most))
