"""Adds a download to the gradebook as an import, and takes one out again."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from autograder.gradebook.records import Import, StoredSubmission
from autograder.gradebook.store import Gradebook, user_name
from autograder.intake.archive import read_submission
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.submission import Submission
from autograder.model.text import printable


def save_submission(book: Gradebook, submission: Submission) -> StoredSubmission:
    """Save a submission's files in the gradebook."""
    digest, unreadable = "", ""
    try:
        if files := read_submission(submission.files):
            digest = book.save_files(files)
        else:
            unreadable = "Nothing that could be marked was handed in. Ask for a .py or .ipynb file."
    except NeedsAttention as error:
        unreadable = str(error)
    matching = submission.matching
    if unreadable and not matching.problem_once_matched:
        matching = replace(matching, problem_once_matched=unreadable)
    return StoredSubmission(
        printable(submission.student),
        digest,
        submission.name,
        with_fixed_offset(submission.submitted_at),
        submission.problem or unreadable,
        submission.origin,
        matching,
    )


def with_fixed_offset(time: datetime | None) -> datetime | None:
    """Replace a named zone by its UTC offset, or Python misorders times as summer time ends."""
    return datetime.fromisoformat(time.isoformat()) if time else None


def work_in(imports: Iterable[Import]) -> set[tuple[str, str]]:
    """Return the name and the digest of each submission in these imports."""
    return {s.name_and_contents for imported in imports for s in imported.submissions}


def add_import(book: Gradebook, imported: Import) -> None:
    """Number an import and store it, unless it only repeats an earlier one."""
    live = book.live_imports
    new_attempts = len(work_in([imported]) - work_in(live))
    last_work = next((old for old in reversed(live) if old.submissions), imported)
    is_graded_alone = any(submission.origin.alone for submission in imported.submissions)
    if is_graded_alone and not _is_same_download(imported, last_work):
        new_attempts = 1  # Grading a file by itself makes it count, even if it was seen before.
    if new_attempts or not _is_repeat(imported, live):
        number = max((old.number for old in book.imports), default=0) + 1
        imported = replace(imported, number=number, by=user_name(), new_attempts=new_attempts)
        book.append_import(replace(imported, corrects_clock=_corrects_clock(imported, live)))


def undo_import(book: Gradebook, number: int | None) -> str:
    """Undo import `number`, or by default the last that brought work. Return a note for staff.

    Any later import of the same download is undone too.
    """
    live = {imported.number: imported for imported in book.live_imports if imported.number}
    if not live:
        raise KitError("There is no import to undo.")
    if number is None:
        number = max(live, key=lambda n: (live[n].new_attempts > 0, bool(live[n].submissions), n))
    if number not in live:
        raise KitError(
            f"Import {number} has been undone already, or never was. history.csv lists the imports."
        )
    chosen = live[number]
    book.mark_undone(chosen)
    for later in live.values():
        if later.number > number and later.submissions and _is_same_download(later, chosen):
            book.mark_undone(later)
    what = f"{chosen.source or 'a download'}, {chosen.at.astimezone():%d %b %H:%M}"
    return f"Import {number} ({what}) was undone. To bring it back, grade it again."


def _is_same_download(one: Import, other: Import) -> bool:
    """Whether both hold the same contents. A single file must have the same name too."""
    digests = {submission.digest for submission in one.submissions}
    if len(digests) == 1:
        return work_in([one]) == work_in([other])
    return digests == {submission.digest for submission in other.submissions}


def _is_repeat(imported: Import, live: Sequence[Import]) -> bool:
    """Whether the import only repeats the latest roster, and a download as it was last imported."""
    rosters = [old.roster for old in live if old.roster]
    if imported.roster and rosters[-1:] != [imported.roster]:
        return False
    if not imported.submissions:
        return True
    last = next((old for old in reversed(live) if _is_same_download(imported, old)), None)
    if last is None or (imported.confirmed and not last.confirmed):
        return False
    is_same_work = (last.submissions, last.title) == (imported.submissions, imported.title)
    return is_same_work and last.roster == imported.roster


def _corrects_clock(imported: Import, live: Sequence[Import]) -> bool:
    """Whether the time zone has changed: the times of all files seen before have shifted alike."""
    earlier = (submission for old in live for submission in old.submissions)
    before = {(s.key, s.digest): s.submitted_at for s in earlier if s.submitted_at}
    shifts = [
        s.submitted_at - before[s.key, s.digest]
        for s in imported.submissions
        if s.submitted_at and (s.key, s.digest) in before
    ]
    if len(shifts) < 2 or max(shifts) - min(shifts) > timedelta(hours=1):
        return False
    # Time zones differ by whole quarters of an hour, and by less than a day.
    quarters = [abs(shift) / timedelta(minutes=15) for shift in shifts]
    return all(count.is_integer() and 0 < count < 24 * 4 for count in quarters)
