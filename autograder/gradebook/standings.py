"""Works out where each student stands, from their attempts, the markings and staff's decisions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from autograder.gradebook import late
from autograder.gradebook.attempts import MISMATCHED, latest_attempts, why_no_latest
from autograder.gradebook.counted_attempt import Rules, candidates, current_summary, lateness_of
from autograder.gradebook.records import (
    Attempt,
    Decision,
    Field,
    Record,
    Summary,
    maximum_in,
    scale_of,
)
from autograder.gradebook.store import Gradebook
from autograder.model.assignment import Assignment, Question
from autograder.model.results import points
from autograder.model.standing import Answer, Standing, Status
from autograder.model.submission import Origin
from autograder.model.text import clipped, some

_NOT_MARKED = "This has not been marked with the present checks. Run `autograder grade` again."
_OTHER_ATTEMPT = " Or pick another of the attempts, under `attempt` in adjustments.csv."
_HOW_TO_MARK = "Mark it in answers.html or answers.csv."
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
    is_unmarkable: bool = False


def standings(book: Gradebook, rules: Rules) -> list[Standing]:
    if rules.missing_zero and why_no_zeros(book):
        rules = replace(rules, missing_zero=False)
    students = sorted(book.records.keys() - book.leavers(), key=natural_order)
    return [_standing(book, book.records[student], rules) for student in students]


def why_no_zeros(book: Gradebook) -> str:
    """Say why work that seems to be missing may be here after all. Empty if it cannot be."""
    for student, record in book.records.items():
        is_unmatched = any(attempt.origin.unmatched for attempt in record.attempts)
        if is_unmatched and not book.is_excused(student):
            return "a file with no known owner may be it"
        # We look at the LMS's last attempt, since a later e-mail says nothing about a group.
        last = max(record.attempts, key=lambda a: (a.origin.sequence or 0, a.number), default=None)
        if last and last.origin.unlisted_group:
            return (
                f"the work of {student} may be a group's. Give each of its members a row in "
                "mapping.csv"
            )
    return "work under a name that is on no roster may be it" if on_no_roster(book) else ""


def on_no_roster(book: Gradebook) -> list[str]:
    """Return the names, such as `ann`, of work that was graded before a roster and is on none.

    An excusal sets such work aside only if it was entered after the first roster.
    """
    first_roster = next((made.at for made in book.live_imports if made.roster), None)
    if first_roster is None:
        return []
    names = []
    for student, record in book.records.items():
        if record.enrolment or record.is_unmatched:
            continue
        excusal = book.in_force(student, Field.EXCUSED) if book.is_excused(student) else None
        is_set_aside = excusal and excusal.at and excusal.at > first_roster
        if not is_set_aside and any(attempt.origin.filed_by_hand for attempt in record.attempts):
            names.append(student)
    return names


def natural_order(student: str) -> tuple[str, str]:
    """A sort key that puts `s9` before `s10`."""
    return re.sub("[0-9]+", lambda run: run[0].zfill(24), student.casefold()), student


def counted_fingerprint(record: Record, standing: Standing) -> str:
    """Return the fingerprint of the attempt that counts. It is empty if none does."""
    attempt = record.attempt(standing.attempt)
    return attempt.fingerprint if attempt else ""


def why_in_doubt(decision: Decision, record: Record, assignment: Assignment) -> str:
    """Say why staff have to look at this decision again. Empty if they need not."""
    field, out_of = decision.field, decision.out_of
    if decision.conflicts:
        values = " and ".join(clipped(value, 40) for value in decision.choices)
        return f"Two entries are in conflict over `{decision.subject}`: {values}."
    if record.is_doubtful_excusal(decision) and record.is_unmatched:
        return (
            "This student was excused, but is not on the roster under this name. Say who they are "
            "in mapping.csv, or confirm `excused` to set the work aside."
        )
    if record.is_doubtful_excusal(decision):
        return f"{decision.student} was set aside, but is this student's work. Are they excused?"
    moves_points = field is Field.OVERRIDE or (field is Field.ADJUST and decision.value != "0")
    if moves_points and out_of != scale_of(assignment):
        return (
            f"`{field}` was entered when the maximum was {points(maximum_in(out_of))}, and the "
            f"maximum is now {points(assignment.max_score)}."
        )
    if field is Field.ATTEMPT and all(a.fingerprint != decision.picked for a in record.attempts):
        return "`attempt` picks files that this gradebook does not hold for the student."
    if field is not Field.ANSWER_MARK:
        return ""
    name = decision.question
    question = next((q for q in assignment.questions if q.name == name and q.points), None)
    if question is None:
        return (
            f"The answer to {name} has a mark, but no question of that name carries points now. "
            "Empty that mark, and enter it again if the question was renamed."
        )
    if maximum_in(out_of) != question.points:
        return (
            f"The answer to {name} was marked out of {points(maximum_in(out_of))}, and is now "
            f"worth {points(question.points)}."
        )
    if out_of != scale_of(question):
        return f"The question {name} was reworded after this answer was marked."
    return ""


def _standing(book: Gradebook, record: Record, rules: Rules) -> Standing:
    """Take the attempt that counts, then apply an override, an excusal or a zero for no work."""
    student, enrolment = record.student, record.enrolment
    standing = Standing(
        student,
        record.name,
        Status.NEEDS_ATTENTION if record.attempts else Status.MISSING,
        excused=bool(enrolment and enrolment.excused) or book.is_excused(student),
        attempts=len(record.attempts),
        # An LMS takes feedback back only on the latest attempt, whichever one was marked.
        origin=latest_attempts(record.attempts)[-1].origin if record.attempts else Origin(),
    )
    if record.attempts:
        standing = _counted(book, record, rules, standing)
        if doubt := _why_attempt_in_doubt(book, record, standing, rules.assignment):
            standing = _held(standing, f"{doubt} {_PICK}")
    elif rules.missing_zero and not standing.excused and (enrolment and enrolment.takes_zero):
        standing = replace(standing, status=Status.GRADED, score=0)
    if student in book.decisions:
        standing = _decided(book, record, rules, standing)
    if standing.excused and standing.status is not Status.GRADED:
        return replace(standing, status=Status.MISSING, reason="", awaits_marks=False)
    return standing


def _counted(book: Gradebook, record: Record, rules: Rules, standing: Standing) -> Standing:
    """Fill in the standing from the attempt that counts, or say why staff have to pick one."""
    attempts = candidates(book, record, rules)
    if not attempts:
        last = record.attempts[-1]
        if last.origin.unmatched and last.problem:
            return replace(standing, reason=last.problem)
        return replace(standing, reason=f"{why_no_latest(record.attempts)} {_PICK}".strip())
    *others, latest = (_candidate(book, record, attempt, rules, standing) for attempt in attempts)
    # An earlier attempt that cannot be marked holds nobody up, since its author has replaced it.
    others = [other for other in others if not other.is_unmarkable]
    if not others:
        return latest.standing
    if rules.counts_best:
        return _best([latest, *reversed(others)])
    for other in reversed(others):
        earlier_mark = _would_earn(other, latest)
        if earlier_mark <= latest.unadjusted:
            continue
        if not other.standing.tasks:
            return other.standing  # The grader has yet to mark it.
        reason = (
            f"Attempt {latest.standing.attempt} was imported after attempt "
            f"{other.standing.attempt} but earns less ({points(latest.unadjusted)} against "
            f"{points(earlier_mark)}), and no times show which is the later."
        )
        return _held(latest.standing, f"{reason} {_PICK}")
    return latest.standing


def _why_attempt_in_doubt(
    book: Gradebook, record: Record, standing: Standing, assignment: Assignment
) -> str:
    """Say why staff have to confirm the attempt that counts. Empty if they need not."""
    attempt = record.attempt(standing.attempt)
    if not (attempt and standing.tasks) or book.in_force(record.student, Field.ATTEMPT):
        return ""
    others = [a for a in record.attempts if a.digest != attempt.digest and not a.problem]
    origin, time = attempt.origin, attempt.submitted_at
    if assignment.late and origin.timed_by_roster and attempt.graded_alone_in is None:
        if time is None and not origin.needs_roster:
            return f"The roster has no time for this work, which may be late. {MISMATCHED}"
        if tied := [other for other in others if time and other.submitted_at == time]:
            return f"Attempt {attempt.number} has attempt {tied[0].number}'s time, so may be late."
    if not (others and origin.alone and len(assignment.files) > 1):
        return ""
    # Part of a project, sent by e-mail, may not be meant to replace the rest.
    names = {PurePosixPath(path).name for path in assignment.files}

    def project_files(of: Attempt) -> set[str]:
        return names.intersection(PurePosixPath(path).name for path in book.files(of.digest))

    if lacking := set().union(*map(project_files, others)) - project_files(attempt):
        return (
            f"Attempt {attempt.number} lacks {some(sorted(lacking))}, which another attempt has. "
            f"To mark them together, grade a folder named {record.student} with all the files."
        )
    return ""


def _held(standing: Standing, reason: str) -> Standing:
    """Take away the mark, but keep what the checks found."""
    unmarked = replace(standing, score=None, awaits_marks=False, adjustment=0, late_penalty=0)
    return replace(unmarked, status=Status.NEEDS_ATTENTION, reason=reason)


def _would_earn(earlier: _Candidate, latest: _Candidate) -> float:
    """Return the earlier attempt's mark, taking its unmarked answers to equal the latest's."""
    earns = earlier.unadjusted
    for old, new in zip(earlier.standing.answers, latest.standing.answers, strict=False):
        if old.score is None and new.text and new.score is not None:
            earns -= old.max_score - new.score
    return round(earns, 2)


def _best(newest_first: Sequence[_Candidate]) -> Standing:
    """Return the best attempt's standing. Points that staff took off never make older work best."""

    def is_settled(candidate: _Candidate) -> bool:
        return candidate.standing.score is not None

    best = max(newest_first, key=lambda c: (max(c.mark, c.unadjusted), is_settled(c)))
    for later in newest_first[: newest_first.index(best)]:
        if later.mark > best.mark:
            reason = (
                f"Attempt {best.standing.attempt} is the best, but its adjustment puts it below "
                f"the later attempt {later.standing.attempt}."
            )
            return _held(best.standing, f"{reason} {_PICK}")
    return best.standing


def _decided(book: Gradebook, record: Record, rules: Rules, standing: Standing) -> Standing:
    """Apply the comment and any override, or hold the student while a decision is in doubt."""
    student, files = record.student, counted_fingerprint(record, standing)
    standing = replace(standing, comment=book.value(student, Field.COMMENT, files))
    cells = dict.fromkeys((d.field, d.question) for d in book.all_in_force(student))
    decisions = list(filter(None, (book.in_force(student, f, files, q) for f, q in cells)))
    if any(decision.field is Field.OVERRIDE for decision in decisions):
        # An override replaces the whole mark, so the parts of that no longer matter.
        whole = (Field.OVERRIDE, Field.EXCUSED)
        decisions = [d for d in decisions if d.conflicts or d.field in whole]
    causes = list(filter(None, (why_in_doubt(d, record, rules.assignment) for d in decisions)))
    if causes:
        return _held(standing, " ".join([*causes, _CONFIRM]))
    if override := book.value(student, Field.OVERRIDE):
        why = book.value(student, Field.REASON) or "No reason was given."
        graded = replace(_held(standing, ""), status=Status.GRADED, past_last_date=False)
        return replace(graded, score=float(override), override_reason=why)
    return standing


def _candidate(
    book: Gradebook, record: Record, attempt: Attempt, rules: Rules, standing: Standing
) -> _Candidate:
    """Add up the attempt's mark: the tasks, the written answers, any adjustment, then lateness."""
    student, assignment = record.student, rules.assignment
    most, policy = assignment.max_score, assignment.late
    lateness = lateness_of(book, record, attempt, rules)

    def penalty_on(earned: float) -> float:
        return late.penalty(policy, lateness, earned, most) if policy else 0

    def after_penalty(earned: float) -> float:
        return max(0.0, round(earned - penalty_on(earned), 2))

    def held(reason: str, summary: Summary | None = None) -> _Candidate:
        waiting = replace(
            standing,
            reason=reason,
            submitted_at=attempt.submitted_at,
            attempt=attempt.number,
            revision=summary.revision if summary else "",
        )
        return _Candidate(waiting, after_penalty(most), after_penalty(most), summary is not None)

    if attempt.problem:
        return held(attempt.problem)
    summary = current_summary(book, student, attempt, rules)
    if summary is None:
        return held(book.faults.get(student) or _NOT_MARKED)
    if summary.problem:
        return held(summary.problem + (_OTHER_ATTEMPT if standing.attempts > 1 else ""), summary)
    answers = tuple(_answer(book, student, attempt, summary, q) for q in assignment.questions)
    earned = sum(task.score for task in summary.tasks)
    earned += sum(a.max_score if a.score is None else a.score for a in answers)
    adjust = float(book.value(student, Field.ADJUST, attempt.fingerprint) or 0)
    adjusted = min(max(0, earned + adjust), most)
    to_mark = " ".join(_answers_to_mark(book, student, answers))
    standing = replace(
        standing,
        status=Status.NEEDS_ATTENTION if to_mark else Status.GRADED,
        score=None if to_mark else after_penalty(adjusted),
        earned=None if to_mark else round(earned, 2),
        reason=to_mark,
        awaits_marks=bool(to_mark),
        submitted_at=attempt.submitted_at,
        attempt=attempt.number,
        filename=summary.filename,
        tasks=summary.tasks,
        answers=answers,
        confinement=summary.confinement,
        revision=summary.revision,
        adjustment=round(adjusted - earned, 2),
        days_late=lateness.days,
        past_last_date=lateness.past_last_date,
        late_penalty=penalty_on(adjusted),
    )
    return _Candidate(standing, after_penalty(adjusted), after_penalty(earned))


def _answer(
    book: Gradebook, student: str, attempt: Attempt, summary: Summary, question: Question
) -> Answer:
    name, files = question.name, attempt.fingerprint
    mark = book.value(student, Field.ANSWER_MARK, files, name)
    is_blank = book.answer(student, files, name) == ""
    score = None
    if question.points and mark:
        score = min(float(mark), question.points)
    elif question.points and is_blank and not _last_mark(book, student, name):
        # A blank earns 0 unseen. But if staff chose one file, the answer may be in another.
        score = None if book.value(student, Field.FILE, files) else 0
    comment = book.value(student, Field.ANSWER_COMMENT, files, name)
    return Answer(name, summary.answers.get(name, ""), question.points, score, comment)


def _last_mark(book: Gradebook, student: str, question: str) -> float:
    """Return the mark that the student was last given for this question, whatever the answer."""
    marks = (d for d in reversed(book.all_in_force(student)) if d.field is Field.ANSWER_MARK)
    return next((float(d.value or 0) for d in marks if d.question == question), 0)


def _answers_to_mark(book: Gradebook, student: str, answers: tuple[Answer, ...]) -> Iterator[str]:
    for answer in answers:
        name = answer.question
        if not answer.max_score or answer.score is not None:
            continue
        if not answer.text:
            yield (
                f"No answer to {name} was found, but there may be one. Look in the student's "
                "files, and mark it in answers.html."
            )
        elif mark := _last_mark(book, student, name):
            yield f"The answer to {name} changed after it was given {points(mark)}. {_HOW_TO_MARK}"
        else:
            yield f"The answer to {name} is not marked yet. {_HOW_TO_MARK}"
