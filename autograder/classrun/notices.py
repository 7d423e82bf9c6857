"""What the instructor should know about a run, beyond the marks."""

from collections.abc import Iterator, Sequence

from autograder.gradebook.records import Decisions
from autograder.gradebook.sheet import SHEET_FILE
from autograder.gradebook.standings import Rules, open_doubts
from autograder.gradebook.store import Gradebook
from autograder.model import Confinement, Standing, Status
from autograder.student.spec import SPEC_FILE
from autograder.student.text import clipped

_NAMED = 5


def notices(book: Gradebook, rules: Rules, standings: Sequence[Standing]) -> Iterator[str]:
    if several := [s.student for s in standings if s.attempts > 1]:
        yield (
            f"Several attempts: {some(several)}. {SHEET_FILE} lists them and says which was "
            "marked; its `attempt` column picks another."
        )
    yield from _lateness(book, rules, standings)
    missing = any(s.status is Status.MISSING and not s.excused for s in standings)
    if rules.missing_zero and missing and open_doubts(book):
        yield "No zero was given for missing work, because a file with no known owner may be it."
    unknown = [s for s, r in book.records.items() if not r.listed and r.decisions != Decisions()]
    if unknown:
        yield (
            f"{SHEET_FILE} has entries for ids that are not in the class: {some(unknown)}. They "
            "are kept for a later batch. If an id is wrong, empty that row's other cells."
        )


def unconfined_notice(standings: Sequence[Standing]) -> Iterator[str]:
    if unconfined := [s.student for s in standings if s.confinement is Confinement.NONE]:
        yield f"Marked without confinement, as results.json records: {some(unconfined)}."


def some(students: Sequence[str]) -> str:
    named = ", ".join(clipped(student, 60) for student in students[:_NAMED])
    return named if len(students) <= _NAMED else f"{named} and {len(students) - _NAMED:,} more"


def _lateness(book: Gradebook, rules: Rules, standings: Sequence[Standing]) -> Iterator[str]:
    if rules.assignment.late is None:
        if extended := [s for s, record in book.records.items() if record.decisions.extension]:
            yield f"{SPEC_FILE} has no [late] policy, so extensions do nothing: {some(extended)}."
        return
    if not rules.deduct_lateness:
        yield (
            "Nothing was deducted for lateness, because this LMS applies its own late policy to "
            "the marks that it is given. Set the penalty and any extensions there."
        )
        return
    if late := [s.student for s in standings if s.late_penalty]:
        yield f"Points deducted for lateness: {some(late)}."
    if untimed := [s.student for s in standings if s.tasks and s.submitted_at is None]:
        yield (
            "A late policy is set, but the download does not say when this work came in, so "
            f"nothing was deducted: {some(untimed)}. To deduct, give an override in {SHEET_FILE}."
        )
