"""Works out where each student stands, from their attempts, the markings and staff's decisions."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import PurePosixPath

from autograder.gradebook import late
from autograder.gradebook.attempts import Attempt, is_order_in_doubt, latest_attempts
from autograder.gradebook.records import Decision, Field, Summary, maximum_in, scales_of
from autograder.gradebook.store import Gradebook, Record
from autograder.model.assignment import Question
from autograder.model.marking import ConfinementPolicy
from autograder.model.results import points
from autograder.model.standing import Answer, Standing, Status
from autograder.model.submission import Origin
from autograder.model.text import clipped, first_few

_MOVE_A_MARK = (Field.OVERRIDE, Field.ADJUST, Field.EXTENSION, Field.EXCUSED)
_NOT_MARKED = "This has not been marked with the present checks. Run `autograder grade` again."
_MISMATCHED = "If the zip and the roster are of different days, download both again."
_PICK = "To choose, put the number of the attempt that counts under `attempt` in adjustments.csv."
_CONFIRM = "In adjustments.csv, replace the cell that says [check] with what is to count."


@dataclass(frozen=True)
class _Candidate:
    """Where a student would stand if one of their attempts counted."""

    standing: Standing
    mark: float
    """The attempt's mark. Anything that is not marked yet is counted at full points."""
    unadjusted: float
    """`mark` without any adjustment by staff."""

    @property
    def is_unmarkable(self) -> bool:
        """Whether the grader has read the files, and found nothing that it could mark."""
        return bool(self.standing.revision) and not self.standing.tasks


def standings(book: Gradebook) -> list[Standing]:
    """Return the mark, or the reason for none, of everyone in the class."""
    gives_zeros = book.settings.missing_zero and not why_no_zeros(book)
    students = sorted(book.records.keys() - _dropped_students(book), key=natural_order)
    return [_standing(book.records[student], gives_zeros) for student in students]


def attempts_to_mark(
    book: Gradebook, confinement: ConfinementPolicy
) -> Iterator[tuple[Record, Attempt]]:
    """Yield each attempt that can count but has no up-to-date marking, with its student."""
    for record in book.records.values():
        attempts = {a.digest: a for a in _may_count(record) if not a.problem}
        for attempt in attempts.values():
            summary = record.current_summary(attempt)
            if summary is None or (summary.tasks and not confinement.accepts(summary.confinement)):
                yield record, attempt


def picked_attempt(record: Record, pick: Decision) -> Attempt | None:
    """Return the attempt that staff picked. We find it by its files, as its number may differ."""
    alike = [a for a in record.attempts if a.fingerprint == pick.picked and not pick.conflicts]
    return min(alike, key=lambda attempt: str(attempt.number) != pick.value, default=None)


def why_no_zeros(book: Gradebook) -> str:
    """Say why `--missing-zero` cannot be sure that any work is missing. Empty if it can."""
    for student, record in book.records.items():
        is_unmatched = any(attempt.origin.unmatched for attempt in record.attempts)
        if is_unmatched and not record.is_excused:
            return "a file with no known owner may be it"
        if record.is_on_no_roster:
            return "work under a name that is on no roster may be it"
        # We look at the LMS's last attempt, since a later e-mail says nothing about a group.
        last = max(record.attempts, key=lambda a: (a.origin.sequence or 0, a.number), default=None)
        if last and last.origin.unlisted_group:
            return f"the work of {student} may be a group's"
    return ""


def natural_order(student: str) -> tuple[str, str]:
    """A sort key that puts `s9` before `s10`."""
    return re.sub("[0-9]+", lambda run: run[0].zfill(24), student.casefold()), student


def why_in_doubt(record: Record, decision: Decision) -> str:
    """Say why staff have to look at a student's decision again. Empty if they need not."""
    subject = decision.subject
    if decision.conflicts:
        return f"Two entries are in conflict over `{subject}`: {clipped(decision.choices, 100)}."
    if record.is_doubtful_excusal(decision) and record.is_unmatched:
        return (
            "This student was excused, but is not on the roster under this name. Say who they are "
            "in mapping.csv, or confirm `excused` to set the work aside."
        )
    if record.is_doubtful_excusal(decision):
        return f"{decision.student} was set aside, but is this student's work. Are they excused?"
    if decision.field is Field.ATTEMPT and not picked_attempt(record, decision):
        return "`attempt` picks files that this gradebook does not hold for the student."
    scale = scales_of(record.book.assignment).get(decision.question)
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


def _dropped_students(book: Gradebook) -> set[str]:
    """Return the students who have no work or decision, and are not on a later full roster.

    A roster that lacks a student who has work may be one section's, so it does not count as full.
    """
    enrolled = [record for record in book.records.values() if record.enrolment]
    of_whole_class = {position for record in enrolled for position in record.person.rows}
    for record in enrolled:
        if record.attempts and not record.is_excused:
            first, listed_in = min(record.person.rows), record.person.rows
            of_whole_class = {p for p in of_whole_class if p < first or p in listed_in}
    idle = (record for record in enrolled if not (record.attempts or record.all_in_force()))
    return {record.student for record in idle if max(record.person.rows) < max(of_whole_class)}


def _standing(record: Record, gives_zeros: bool) -> Standing:
    """Take the attempt that counts, then apply an override, an excusal or a zero for no work."""
    enrolment = record.enrolment
    excused = bool(enrolment and enrolment.excused) or record.is_excused
    standing = Standing(
        record.student,
        record.person.name,
        Status.MISSING,
        excused=excused,
        attempts=len(record.attempts),
        # An LMS takes feedback back only on the latest attempt, whichever one was marked.
        origin=latest_attempts(record.attempts)[-1].origin if record.attempts else Origin(),
    )
    if record.attempts:
        standing = _with_counted_attempt(record, standing)
        if doubt := _why_decisions_may_be_elsewhere(record):
            standing = _held(standing, doubt)
    elif gives_zeros and not excused and enrolment and enrolment.takes_zero:
        standing = replace(standing, status=Status.GRADED, score=0)
    if record.decisions:
        standing = _with_decisions(record, standing)
    if excused and standing.status is not Status.GRADED:
        return replace(standing, status=Status.MISSING, reason="", awaits_marks=False)
    return standing


def _why_decisions_may_be_elsewhere(record: Record) -> str:
    """Return a reason to hold ann@example.edu if unmatched work `ann` has, say, an override."""
    public_ids = record.enrolment.public_ids if record.enrolment else ()
    for login in (known.partition("@")[0] for known in public_ids):
        other = record.book.records.get(login)
        if other is None or not any(d.field in _MOVE_A_MARK for d in other.all_in_force()):
            continue
        if other.is_on_no_roster or (other.is_unmatched and not other.is_excused):
            return f"The decisions for {login} may be theirs. Say who {login} is in mapping.csv."
    return ""


def _may_count(record: Record) -> list[Attempt]:
    """Return the attempts that could count, ending with the latest. Usually there is one.

    If there are several, their marks decide. If there are none, staff have to pick one.
    """
    if pick := record.in_force(Field.ATTEMPT):
        picked = picked_attempt(record, pick)
        if picked and picked.digest and not picked.origin.unmatched:
            # Picking a draft, or what looks like another assignment's file, accepts it.
            return [replace(picked, problem="", confirmed=True)]
        return [picked] if picked else []
    if len(record.attempts) < 2:
        return record.attempts
    if is_order_in_doubt(record.attempts):
        return []
    latest = latest_attempts(record.attempts)
    others = [a for a in record.attempts if a is not latest[-1] and not a.problem]
    if _counts_best(record):
        return [*others, latest[-1]]
    if _lateness(record, latest[-1]).past_last_date:
        in_time = [a for a in others if not _lateness(record, a).past_last_date]
        latest = latest_attempts(in_time) or latest
    return [*(attempt for attempt in latest[:-1] if not attempt.problem), latest[-1]]


def _with_counted_attempt(record: Record, standing: Standing) -> Standing:
    """Fill in the standing from the attempt that counts, or say why staff have to pick one."""
    attempts = _may_count(record)
    if not attempts and record.is_unmatched:
        return _held(standing, record.attempts[-1].problem)
    if not attempts:
        return _held(standing, f"Nothing shows which attempt is the latest. {_MISMATCHED} {_PICK}")
    *others, latest = (_candidate(record, attempt, standing) for attempt in attempts)
    # An earlier attempt that could not be marked is ignored, since the student has replaced it.
    others = [other for other in reversed(others) if not other.is_unmarkable]
    if _counts_best(record):
        standing, doubt = _best([latest, *others])
    else:
        standing, doubt = _latest(latest, others)
    if standing.tasks and not record.in_force(Field.ATTEMPT):
        counted = next(attempt for attempt in attempts if attempt.number == standing.attempt)
        doubt = _why_attempt_in_doubt(record, counted) or doubt
    return _held(standing, f"{doubt} {_PICK}") if doubt else standing


def _latest(latest: _Candidate, imported_before: Sequence[_Candidate]) -> tuple[Standing, str]:
    """Return the standing of the attempt that was imported last, and any doubt that it counts."""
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

    Points that staff took off are ignored in ranking. In a tie, a fully marked attempt wins.
    """

    def rank(candidate: _Candidate) -> tuple[float, bool]:
        is_settled = candidate.standing.score is not None
        return max(candidate.mark, candidate.unadjusted), is_settled

    best = max(newest_first, key=rank)
    for later in newest_first[: newest_first.index(best)]:
        if later.mark > best.mark:
            return best.standing, (
                f"Attempt {best.standing.attempt} is the best, but its adjustment puts it below "
                f"the later attempt {later.standing.attempt}."
            )
    return best.standing, ""


def _why_attempt_in_doubt(record: Record, attempt: Attempt) -> str:
    """Say why staff have to confirm the attempt that counts. Empty if they need not."""
    others = [a for a in record.attempts if a.digest != attempt.digest and not a.problem]
    book, origin, time = record.book, attempt.origin, attempt.submitted_at
    if book.assignment.late and origin.timed_by_roster and attempt.graded_alone_in is None:
        lacks_time = time is None and not origin.needs_roster
        if lacks_time or (time and any(other.submitted_at == time for other in others)):
            return f"This work has no time of its own, so it may be late. {_MISMATCHED}"
    if not (origin.alone and len(book.assignment.files) > 1):
        return ""
    # Part of a project, sent by e-mail, may not be meant to replace the rest.
    elsewhere = _names(path for other in others for path in book.files(other.digest))
    expected = elsewhere & _names(book.assignment.files)
    if lacking := expected - _names(book.files(attempt.digest)):
        return (
            f"Attempt {attempt.number} lacks {first_few(sorted(lacking))}, which another attempt "
            f"has. To mark them together, grade a folder named {record.student} with all the files."
        )
    return ""


def _names(paths: Iterable[str]) -> set[str]:
    return {PurePosixPath(path).name for path in paths}


def _held(standing: Standing, reason: str) -> Standing:
    """Return the standing with no mark and `needs_attention`, but with the checks' results."""
    standing = replace(standing, status=Status.NEEDS_ATTENTION, reason=reason)
    return replace(standing, score=None, awaits_marks=False, adjustment=0, late_penalty=0)


def _with_decisions(record: Record, standing: Standing) -> Standing:
    """Apply the comment and any override, or hold the student while a decision is in doubt."""
    fingerprint = record.fingerprint_of(standing.attempt)
    standing = replace(standing, comment=record.value(Field.COMMENT, fingerprint))
    cells = dict.fromkeys((decision.field, decision.question) for decision in record.decisions)
    in_cells = (record.in_force(field, fingerprint, question) for field, question in cells)
    decisions = [decision for decision in in_cells if decision]
    if record.in_force(Field.OVERRIDE):
        # An override replaces the whole mark, so doubts about its parts no longer matter.
        whole = (Field.OVERRIDE, Field.EXCUSED)
        decisions = [d for d in decisions if d.conflicts or d.field in whole]
    doubts = [why_in_doubt(record, decision) for decision in decisions]
    if any(doubts):
        return _held(standing, " ".join([*filter(None, doubts), _CONFIRM]))
    if override := record.value(Field.OVERRIDE):
        why = record.value(Field.REASON) or "No reason was given."
        graded = replace(_held(standing, ""), status=Status.GRADED, past_last_date=False)
        return replace(graded, score=float(override), override_reason=why)
    return standing


def _counts_best(record: Record) -> bool:
    policy = record.book.assignment.late
    return policy is not None and policy.count == "best"


def _lateness(record: Record, attempt: Attempt) -> late.Lateness:
    """Say how late the attempt is. Work with no time, such as Canvas's, is never late here."""
    policy = record.book.assignment.late
    if not (policy and attempt.submitted_at):
        return late.Lateness()
    cell = record.value(Field.EXTENSION)
    from_sheet = datetime.fromisoformat(cell) if "T" in cell else float(cell or 0)
    from_roster = record.enrolment.extension if record.enrolment else None
    return late.lateness(policy, attempt.submitted_at, from_sheet, from_roster)


def _candidate(record: Record, attempt: Attempt, standing: Standing) -> _Candidate:
    """Add up the attempt's mark: the tasks, the written answers, any adjustment, then lateness."""
    assignment, fingerprint = record.book.assignment, attempt.fingerprint
    most, policy = assignment.max_score, assignment.late
    lateness = _lateness(record, attempt)

    def penalty_on(earned: float) -> float:
        return late.penalty(policy, lateness, earned, most) if policy else 0

    def after_penalty(earned: float) -> float:
        return max(0.0, round(earned - penalty_on(earned), 2))

    summary = None if attempt.problem else record.current_summary(attempt)
    if summary is None or summary.problem:
        reason = attempt.problem or record.fault or _NOT_MARKED
        if summary:
            reason = summary.problem
            if standing.attempts > 1:
                reason += " Or pick another of the attempts, under `attempt` in adjustments.csv."
        held = replace(
            _held(standing, reason),
            submitted_at=attempt.submitted_at,
            attempt=attempt.number,
            revision=summary.revision if summary else "",
        )
        return _Candidate(held, after_penalty(most), after_penalty(most))

    answers = tuple(_answer(record, fingerprint, summary, q) for q in assignment.questions)
    earned = sum(task.score for task in summary.tasks)
    earned += sum(a.max_score if a.score is None else a.score for a in answers)
    adjust = float(record.value(Field.ADJUST, fingerprint) or 0)
    adjusted = min(max(0, earned + adjust), most)
    to_mark = " ".join(_how_to_mark(a) for a in answers if a.max_score and a.score is None)
    standing = replace(
        standing,
        status=Status.NEEDS_ATTENTION if to_mark else Status.GRADED,
        score=None if to_mark else after_penalty(adjusted),
        earned=None if to_mark else round(earned, 2),
        reason=to_mark,
        awaits_marks=bool(to_mark),
        submitted_at=attempt.submitted_at,
        attempt=attempt.number,
        revision=summary.revision,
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


def _answer(record: Record, fingerprint: str, summary: Summary, asked: Question) -> Answer:
    name, score = asked.name, None
    if asked.points and (mark := record.value(Field.ANSWER_MARK, fingerprint, name)):
        score = min(float(mark), asked.points)
    elif asked.points and record.answer(fingerprint, name) == "":
        # A blank answer gets 0 at once, unless the answer may be in another attempt or file.
        marks = [d for d in record.all_in_force() if d.field is Field.ANSWER_MARK]
        had_points = any(d.question == name and d.value != "0" for d in marks)
        score = None if had_points or record.value(Field.FILE, fingerprint) else 0
    comment = record.value(Field.ANSWER_COMMENT, fingerprint, name)
    return Answer(name, summary.answers.get(name, ""), asked.points, score, comment)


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
