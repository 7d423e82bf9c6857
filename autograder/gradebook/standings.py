"""Works out where each student stands, from their attempts, the markings and staff's decisions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import PurePosixPath

from autograder.gradebook import late
from autograder.gradebook.attempts import Attempt, is_order_in_doubt, latest_attempts
from autograder.gradebook.owners import Person
from autograder.gradebook.records import Decision, Field, Summary, maximum_in, scales_of
from autograder.gradebook.store import Gradebook
from autograder.model.assignment import Question
from autograder.model.marking import ConfinementPolicy
from autograder.model.results import points
from autograder.model.standing import Answer, Standing, Status
from autograder.model.text import clipped, some

_NOT_MARKED = "This has not been marked with the present checks. Run `autograder grade` again."
_MISMATCHED = "If the zip and the roster are of different days, download both again."
_PICK = "To choose, put the number of the attempt that counts under `attempt` in adjustments.csv."
_CONFIRM = "In adjustments.csv, replace the cell that says [check] with what is to count."


@dataclass(frozen=True)
class _Candidate:
    """Where a student would stand if one of their attempts counted."""

    standing: Standing
    mark: float
    """The attempt's mark, or the most that it could be once staff have settled it."""
    unadjusted: float
    """The same, without any adjustment."""


def standings(book: Gradebook) -> list[Standing]:
    gives_zeros = book.settings.missing_zero and not why_no_zeros(book)
    students = sorted(book.people.keys() - _leavers(book), key=natural_order)
    return [_standing(book, book.people[student], gives_zeros) for student in students]


def unmarked(book: Gradebook, confinement: ConfinementPolicy) -> Iterator[tuple[str, Attempt]]:
    """Yield each student and attempt that can count, and has no marking that still serves."""
    for student, person in book.people.items():
        attempts = {a.digest: a for a in _may_count(book, person) if not a.problem}
        for attempt in attempts.values():
            summary = book.current_summary(student, attempt)
            if summary is None or (summary.tasks and not confinement.accepts(summary.confinement)):
                yield student, attempt


def picked_attempt(person: Person, pick: Decision) -> Attempt | None:
    """Return the attempt that staff picked. They meant its files, whatever its number is now."""
    alike = [a for a in person.attempts if a.fingerprint == pick.picked and not pick.conflicts]
    return min(alike, key=lambda attempt: str(attempt.number) != pick.value, default=None)


def why_no_zeros(book: Gradebook) -> str:
    """Say why work that seems to be missing may be here after all. Empty if it cannot be."""
    for student, person in book.people.items():
        is_unmatched = any(attempt.origin.unmatched for attempt in person.attempts)
        if is_unmatched and not book.is_excused(student):
            return "a file with no known owner may be it"
        # We look at the LMS's last attempt, since a later e-mail says nothing about a group.
        last = max(person.attempts, key=lambda a: (a.origin.sequence or 0, a.number), default=None)
        if last and last.origin.unlisted_group:
            return f"the work of {student} may be a group's"
    return "work under a name that is on no roster may be it" if on_no_roster(book) else ""


def on_no_roster(book: Gradebook) -> list[str]:
    """Return the names, such as `ann`, of work that was graded before a roster and is on none.

    An excusal sets such work aside only if it was entered after the first roster.
    """
    first_roster = next((made.at for made in book.live_imports if made.roster), None)
    names = []
    for student, person in book.people.items():
        if first_roster and not (person.enrolment or person.is_unmatched):
            excusal = book.in_force(student, Field.EXCUSED) if book.is_excused(student) else None
            is_set_aside = excusal and excusal.at and excusal.at > first_roster
            if not is_set_aside and any(a.origin.filed_by_hand for a in person.attempts):
                names.append(student)
    return names


def natural_order(student: str) -> tuple[str, str]:
    """A sort key that puts `s9` before `s10`."""
    return re.sub("[0-9]+", lambda run: run[0].zfill(24), student.casefold()), student


def why_in_doubt(book: Gradebook, student: str, decision: Decision) -> str:
    """Say why staff have to look at a student's decision again. Empty if they need not."""
    person, subject = book.person(student), decision.subject
    if decision.conflicts:
        return f"Two entries are in conflict over `{subject}`: {clipped(decision.choices, 100)}."
    if book.is_doubtful_excusal(student, decision) and person.is_unmatched:
        return (
            "This student was excused, but is not on the roster under this name. Say who they are "
            "in mapping.csv, or confirm `excused` to set the work aside."
        )
    if book.is_doubtful_excusal(student, decision):
        return f"{decision.student} was set aside, but is this student's work. Are they excused?"
    if decision.field is Field.ATTEMPT and not picked_attempt(person, decision):
        return "`attempt` picks files that this gradebook does not hold for the student."
    scale = scales_of(book.assignment).get(decision.question)
    is_no_adjustment = decision.field is Field.ADJUST and decision.value == "0"
    if decision.out_of in ("", scale) or is_no_adjustment:
        return ""
    if scale is None:
        return (
            f"The answer to {subject} has a mark, but no question of that name carries points now. "
            "Empty that mark, and enter it again if the question was renamed."
        )
    before, now = points(maximum_in(decision.out_of)), points(maximum_in(scale))
    if before != now:
        return f"`{subject}` was entered when the maximum was {before}, and it is now {now}."
    return f"The question {subject} was reworded after this answer was marked."


def _leavers(book: Gradebook) -> set[str]:
    """Return those with no work and no decision whom a later roster of the whole class lacks.

    A roster that lacks anyone who has work may be of one section only.
    """
    enrolled = [person for person in book.people.values() if person.rows]
    with_work = [p for p in enrolled if p.attempts and not book.is_excused(p.student)]
    of_whole_class = {position for person in enrolled for position in person.rows}
    for listed_in in {tuple(person.rows) for person in with_work}:
        of_whole_class -= {p for p in of_whole_class if p > listed_in[0] and p not in listed_in}
    idle = (p for p in enrolled if not (p.attempts or book.all_in_force(p.student)))
    return {person.student for person in idle if max(person.rows) < max(of_whole_class)}


def _standing(book: Gradebook, person: Person, gives_zeros: bool) -> Standing:
    """Take the attempt that counts, then apply an override, an excusal or a zero for no work."""
    enrolment = person.enrolment
    excused = bool(enrolment and enrolment.excused) or book.is_excused(person.student)
    standing = Standing(person.student, person.name, Status.MISSING, excused=excused)
    if person.attempts:
        # An LMS takes feedback back only on the latest attempt, whichever one was marked.
        origin = latest_attempts(person.attempts)[-1].origin
        standing = replace(standing, attempts=len(person.attempts), origin=origin)
        standing = _counted(book, person, standing)
    elif gives_zeros and not excused and enrolment and enrolment.takes_zero:
        standing = replace(standing, status=Status.GRADED, score=0)
    if person.student in book.decisions:
        standing = _decided(book, person, standing)
    if excused and standing.status is not Status.GRADED:
        return replace(standing, status=Status.MISSING, reason="", awaits_marks=False)
    return standing


def _may_count(book: Gradebook, person: Person) -> list[Attempt]:
    """Return the attempts that could count, the latest last. Usually there is one.

    If there are several, their marks decide. If there are none, staff have to pick one.
    """
    if pick := book.in_force(person.student, Field.ATTEMPT):
        picked = picked_attempt(person, pick)
        if picked and picked.digest and not picked.origin.unmatched:
            # Picking a draft, or what looks like another assignment's file, accepts it.
            return [replace(picked, problem="", confirmed=True)]
        return [picked] if picked else []
    if len(person.attempts) < 2:
        return person.attempts
    if is_order_in_doubt(person.attempts):
        return []
    latest = latest_attempts(person.attempts)
    others = [a for a in person.attempts if a is not latest[-1] and not a.problem]
    if book.assignment.late and book.assignment.late.count == "best":
        return [*others, latest[-1]]
    if _lateness(book, person, latest[-1]).past_last_date:
        in_time = [a for a in others if not _lateness(book, person, a).past_last_date]
        latest = latest_attempts(in_time) or latest
    return [*(attempt for attempt in latest[:-1] if not attempt.problem), latest[-1]]


def _counted(book: Gradebook, person: Person, standing: Standing) -> Standing:
    """Fill in the standing from the attempt that counts, or say why staff have to pick one."""
    attempts = _may_count(book, person)
    if not attempts and person.is_unmatched:
        return _held(standing, person.attempts[-1].problem)
    if not attempts:
        return _held(standing, f"Nothing shows which attempt is the latest. {_MISMATCHED} {_PICK}")
    *others, latest = (_candidate(book, person, attempt, standing) for attempt in attempts)
    # An earlier attempt that proved unmarkable holds nobody up, since its author has replaced it.
    others = [c for c in reversed(others) if c.standing.tasks or not c.standing.revision]
    if book.assignment.late and book.assignment.late.count == "best":
        standing, doubt = _best([latest, *others])
    else:
        standing, doubt = _latest(latest, others)
    if standing.tasks and not book.in_force(person.student, Field.ATTEMPT):
        counted = next(attempt for attempt in attempts if attempt.number == standing.attempt)
        doubt = _why_attempt_in_doubt(book, person, counted) or doubt
    return _held(standing, f"{doubt} {_PICK}") if doubt else standing


def _latest(latest: _Candidate, imported_before: Sequence[_Candidate]) -> tuple[Standing, str]:
    """Return the standing of the attempt that was imported last, and any doubt about it."""
    for other in imported_before:
        # We take the earlier attempt's unmarked answers to be worth what the latest's are.
        earns = other.unadjusted
        for old, new in zip(other.standing.answers, latest.standing.answers, strict=False):
            if old.score is None and new.text and new.score is not None:
                earns = round(earns - old.max_score + new.score, 2)
        if earns > latest.unadjusted and not other.standing.tasks:
            return other.standing, ""  # The grader has yet to mark it.
        if earns > latest.unadjusted:
            return latest.standing, (
                f"Attempt {latest.standing.attempt} was imported after attempt "
                f"{other.standing.attempt} but earns less ({points(latest.unadjusted)} against "
                f"{points(earns)}), and no times show which is the later."
            )
    return latest.standing, ""


def _best(newest_first: Sequence[_Candidate]) -> tuple[Standing, str]:
    """Return the best attempt's standing, and any doubt about it.

    Points that staff took off never make older work the best. Of equals, a settled one wins.
    """
    best = max(
        newest_first, key=lambda c: (max(c.mark, c.unadjusted), c.standing.score is not None)
    )
    for later in newest_first[: newest_first.index(best)]:
        if later.mark > best.mark:
            return best.standing, (
                f"Attempt {best.standing.attempt} is the best, but its adjustment puts it below "
                f"the later attempt {later.standing.attempt}."
            )
    return best.standing, ""


def _why_attempt_in_doubt(book: Gradebook, person: Person, attempt: Attempt) -> str:
    """Say why staff have to confirm the attempt that counts. Empty if they need not."""
    others = [a for a in person.attempts if a.digest != attempt.digest and not a.problem]
    origin, time = attempt.origin, attempt.submitted_at
    if book.assignment.late and origin.timed_by_roster and attempt.graded_alone_in is None:
        lacks_time = time is None and not origin.needs_roster
        if lacks_time or (time and any(other.submitted_at == time for other in others)):
            return f"This work has no time of its own, so it may be late. {_MISMATCHED}"
    if not (origin.alone and len(book.assignment.files) > 1):
        return ""
    # Part of a project, sent by e-mail, may not be meant to replace the rest.
    lacking = {PurePosixPath(path).name for path in book.assignment.files}
    lacking &= {PurePosixPath(path).name for other in others for path in book.files(other.digest)}
    lacking -= {PurePosixPath(path).name for path in book.files(attempt.digest)}
    if lacking:
        return (
            f"Attempt {attempt.number} lacks {some(sorted(lacking))}, which another attempt has. "
            f"To mark them together, grade a folder named {person.student} with all the files."
        )
    return ""


def _held(standing: Standing, reason: str) -> Standing:
    """Take away the mark, but keep what the checks found."""
    unmarked = replace(standing, score=None, awaits_marks=False, adjustment=0, late_penalty=0)
    return replace(unmarked, status=Status.NEEDS_ATTENTION, reason=reason)


def _decided(book: Gradebook, person: Person, standing: Standing) -> Standing:
    """Apply the comment and any override, or hold the student while a decision is in doubt."""
    student, files = person.student, person.fingerprint_of(standing.attempt)
    standing = replace(standing, comment=book.value(student, Field.COMMENT, files))
    cells = dict.fromkeys((d.field, d.question) for d in book.decisions[student])
    decisions = list(filter(None, (book.in_force(student, f, files, q) for f, q in cells)))
    if book.in_force(student, Field.OVERRIDE):
        # An override replaces the whole mark, so the parts of that no longer matter.
        whole = (Field.OVERRIDE, Field.EXCUSED)
        decisions = [d for d in decisions if d.conflicts or d.field in whole]
    if causes := list(filter(None, (why_in_doubt(book, student, d) for d in decisions))):
        return _held(standing, " ".join([*causes, _CONFIRM]))
    if override := book.value(student, Field.OVERRIDE):
        why = book.value(student, Field.REASON) or "No reason was given."
        graded = replace(_held(standing, ""), status=Status.GRADED, past_last_date=False)
        return replace(graded, score=float(override), override_reason=why)
    return standing


def _lateness(book: Gradebook, person: Person, attempt: Attempt) -> late.Lateness:
    """Work with no time is never late here. Canvas's downloads have none, and Canvas deducts."""
    if not (book.assignment.late and attempt.submitted_at):
        return late.Lateness()
    cell = book.value(person.student, Field.EXTENSION)
    ours = datetime.fromisoformat(cell) if "T" in cell else float(cell or 0)
    theirs = person.enrolment.extension if person.enrolment else None
    return late.lateness(book.assignment.late, attempt.submitted_at, ours, theirs)


def _candidate(book: Gradebook, person: Person, attempt: Attempt, standing: Standing) -> _Candidate:
    """Add up the attempt's mark: the tasks, the written answers, any adjustment, then lateness."""
    student, files = person.student, attempt.fingerprint
    most, policy = book.assignment.max_score, book.assignment.late
    lateness = _lateness(book, person, attempt)

    def penalty_on(earned: float) -> float:
        return late.penalty(policy, lateness, earned, most) if policy else 0

    def after_penalty(earned: float) -> float:
        return max(0.0, round(earned - penalty_on(earned), 2))

    if attempt.problem:
        summary = Summary(problem=attempt.problem)
    else:
        not_marked = Summary(problem=book.faults.get(student) or _NOT_MARKED)
        summary = book.current_summary(student, attempt) or not_marked
    standing = replace(
        standing,
        submitted_at=attempt.submitted_at,
        attempt=attempt.number,
        revision=summary.revision,
    )
    if summary.problem:
        return _Candidate(
            _held(standing, summary.problem), after_penalty(most), after_penalty(most)
        )
    answers = tuple(_answer(book, student, files, summary, q) for q in book.assignment.questions)
    earned = sum(task.score for task in summary.tasks)
    earned += sum(a.max_score if a.score is None else a.score for a in answers)
    adjusted = min(max(0, earned + float(book.value(student, Field.ADJUST, files) or 0)), most)
    to_mark = " ".join(_how_to_mark(a) for a in answers if a.max_score and a.score is None)
    standing = replace(
        standing,
        status=Status.NEEDS_ATTENTION if to_mark else Status.GRADED,
        score=None if to_mark else after_penalty(adjusted),
        earned=None if to_mark else round(earned, 2),
        reason=to_mark,
        awaits_marks=bool(to_mark),
        filename=summary.filename,
        tasks=summary.tasks,
        answers=answers,
        confinement=summary.confinement,
        adjustment=round(adjusted - earned, 2),
        days_late=lateness.days,
        past_last_date=lateness.past_last_date,
        late_penalty=penalty_on(adjusted),
    )
    return _Candidate(standing, after_penalty(adjusted), after_penalty(earned))


def _answer(book: Gradebook, student: str, files: str, found: Summary, asked: Question) -> Answer:
    name, score = asked.name, None
    if asked.points and (mark := book.value(student, Field.ANSWER_MARK, files, name)):
        score = min(float(mark), asked.points)
    elif asked.points and book.answer(student, files, name) == "":
        # A blank earns 0 unseen, unless the answer may be in an earlier attempt or another file.
        marks = [d for d in book.all_in_force(student) if d.field is Field.ANSWER_MARK]
        had_points = any(d.question == name and d.value != "0" for d in marks)
        score = None if had_points or book.value(student, Field.FILE, files) else 0
    comment = book.value(student, Field.ANSWER_COMMENT, files, name)
    return Answer(name, found.answers.get(name, ""), asked.points, score, comment)


def _how_to_mark(answer: Answer) -> str:
    if answer.text:
        return (
            f"The answer to {answer.question} is not marked yet. Mark it in answers.html or "
            "answers.csv."
        )
    return (
        f"No answer to {answer.question} was found, but there may be one. Look in the student's "
        "files, and mark it in answers.html."
    )
