"""Works out where each student stands from attempts, markings and staff decisions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from autograder.gradebook import late
from autograder.gradebook.counting import Rules, contenders, current_summary, lateness_of
from autograder.gradebook.decisions import Topic
from autograder.gradebook.holds import hold_on, why_no_attempt
from autograder.gradebook.records import Attempt, Record, Summary
from autograder.gradebook.store import Gradebook
from autograder.model.assignment import Question
from autograder.model.results import points
from autograder.model.standing import Answer, Standing, Status
from autograder.model.submission import Origin

_NOT_MARKED = "This has not been marked with the present checks. Run `autograder grade` again."
_OTHER_ATTEMPT = " Or pick another of the attempts, under `attempt` in adjustments.csv."
_HOW_TO_MARK = "Mark it in answers.html or answers.csv."


@dataclass(frozen=True)
class _Prospect:
    """Where a student would stand if one of their attempts counted."""

    standing: Standing
    at_best: float
    """Its mark, or the most that the mark could be once staff have settled it.

    Below 0 for replaced work that cannot be marked.
    """


def standings(book: Gradebook, rules: Rules) -> list[Standing]:
    if rules.missing_zero and why_no_zeros(book):
        rules = replace(rules, missing_zero=False)
    students = sorted((s for s, record in book.records.items() if record.listed), key=natural_order)
    return [standing_of(book, book.records[student], rules) for student in students]


def why_no_zeros(book: Gradebook) -> str:
    """Why work that seems to be missing may be here after all. Empty if it cannot be."""
    for student, record in book.records.items():
        is_unmatched = any(attempt.unmatched_key for attempt in record.attempts)
        if is_unmatched and not (book.is_excused(student) or book.value(student, Topic.OVERRIDE)):
            return "a file with no known owner may be it"
        # An e-mail from one member does not undo what the group handed in to the LMS.
        last = max(record.attempts, key=lambda a: (a.origin.sequence or 0, a.number), default=None)
        if last and last.origin.unlisted_group:
            return (
                f"the work of {student} may be a group's. Give each of its members a row in "
                "mapping.csv"
            )
    return ""


def natural_order(student: str) -> tuple[str, str]:
    return re.sub("[0-9]+", lambda run: run[0].zfill(24), student.casefold()), student


def standing_of(book: Gradebook, record: Record, rules: Rules) -> Standing:
    """Take the attempt that counts, then apply an override, an excusal or a zero for no work."""
    student, enrolment = record.student, record.enrolment
    standing = Standing(
        student,
        record.name,
        Status.NEEDS_ATTENTION if record.attempts else Status.MISSING,
        excused=bool(enrolment and enrolment.excused) or book.is_excused(student),
        attempts=len(record.attempts),
        # An LMS takes feedback back only on the latest attempt, whichever one was marked.
        origin=record.latest_attempts[-1].origin if record.latest else Origin(),
    )
    if reason := book.dispute(student):
        standing = replace(standing, status=Status.NEEDS_ATTENTION, reason=reason)
    elif counted := _counted(book, record, rules, standing):
        standing = counted.standing
    elif reason := why_no_attempt(book, record):
        standing = replace(standing, status=Status.NEEDS_ATTENTION, reason=reason)
    elif rules.missing_zero and not standing.excused and (enrolment and enrolment.takes_zero):
        standing = replace(standing, status=Status.GRADED, score=0)
    if student in book.decisions:
        standing = _decided(book, record, rules, standing)
    if standing.excused and standing.status is not Status.GRADED:
        return replace(standing, status=Status.MISSING, reason="", awaits_marks=False)
    return standing


def files_of(record: Record, standing: Standing) -> str:
    """The fingerprint of the attempt that counts. Empty if none does."""
    attempt = record.attempt(standing.attempt)
    return attempt.fingerprint if attempt else ""


def _counted(book: Gradebook, record: Record, rules: Rules, standing: Standing) -> _Prospect | None:
    """The attempt that counts, if any does.

    Of several in doubtful order the last to be imported counts, but never at a cost to the student.
    A class's first download is so likely to be older than an e-mail that the marks must agree.
    """
    attempts = contenders(book, record, rules)
    prospects = [_prospect(book, record, a, rules, standing) for a in reversed(attempts)]
    if len(prospects) < 2 or rules.counts_best:
        return max(prospects, key=lambda p: (p.at_best, p.standing.score is not None), default=None)
    last, *others = prospects
    is_first_download = attempts[-1].seems_older and attempts[0].route < attempts[-1].route
    if is_first_download and (marked := [p for p in others if p.at_best >= 0]):
        return marked[0] if all(p.at_best == last.at_best for p in marked) else None
    return last if all(p.at_best <= last.at_best for p in others) else None


def _decided(book: Gradebook, record: Record, rules: Rules, standing: Standing) -> Standing:
    student, files = record.student, files_of(record, standing)
    standing = replace(standing, comment=book.value(student, Topic.COMMENT, files))
    unearned = replace(standing, awaits_marks=False, adjustment=0, late_penalty=0)
    if reason := hold_on(book, record, files, rules.assignment):
        return replace(unearned, status=Status.NEEDS_ATTENTION, score=None, reason=reason)
    if override := book.value(student, Topic.OVERRIDE):
        why = book.value(student, Topic.REASON) or "No reason was given."
        graded = replace(unearned, status=Status.GRADED, reason="", past_last_date=False)
        return replace(graded, score=float(override), override_reason=why)
    return standing


def _prospect(
    book: Gradebook, record: Record, attempt: Attempt, rules: Rules, standing: Standing
) -> _Prospect:
    student, assignment = record.student, rules.assignment
    standing = replace(standing, submitted_at=attempt.submitted_at, attempt=attempt.number)
    lateness = lateness_of(book, record, attempt, rules)

    def final(earned: float) -> tuple[float, float, float]:
        """The score, and the adjustment and the penalty that are in it."""
        adjust = float(book.value(student, Topic.ADJUST, attempt.fingerprint) or 0)
        adjusted = min(max(0, earned + adjust), assignment.max_score)
        policy = assignment.late
        penalty = late.penalty(policy, lateness, adjusted, assignment.max_score) if policy else 0
        return max(0.0, round(adjusted - penalty, 2)), round(adjusted - earned, 2), penalty

    def held(reason: str, revision: str = "") -> _Prospect:
        waiting = replace(standing, reason=reason, revision=revision)
        return _Prospect(waiting, final(assignment.max_score)[0])

    if problem := book.dispute(student, attempt.fingerprint) or attempt.problem:
        return held(problem)
    summary = current_summary(book, student, attempt, rules)
    if summary is None:
        return held(book.faults.get(student) or _NOT_MARKED)
    if summary.problem:
        remedy = _OTHER_ATTEMPT if standing.attempts > 1 else ""
        waiting = held(summary.problem + remedy, summary.revision)
        # Work that its own author has replaced does not hold up the work that replaced it.
        return waiting if attempt.number == max(record.latest) else replace(waiting, at_best=-1)
    answers = tuple(_answer(book, student, attempt, summary, q) for q in assignment.questions)
    standing = replace(
        standing,
        filename=summary.filename,
        tasks=summary.tasks,
        answers=answers,
        confinement=summary.confinement,
        revision=summary.revision,
    )
    earned = sum(task.score for task in summary.tasks)
    earned += sum(a.max_score if a.score is None else a.score for a in answers)
    score, adjustment, penalty = final(earned)
    standing = replace(
        standing,
        adjustment=adjustment,
        days_late=lateness.days,
        past_last_date=lateness.past_last_date,
        late_penalty=penalty,
    )
    if reason := " ".join(_answers_to_mark(book, student, answers)):
        return _Prospect(replace(standing, reason=reason, awaits_marks=True), score)
    graded = replace(standing, status=Status.GRADED, score=score, earned=round(earned, 2))
    return _Prospect(graded, score)


def _answer(
    book: Gradebook, student: str, attempt: Attempt, summary: Summary, question: Question
) -> Answer:
    text = summary.answers.get(question.name)
    about = attempt.fingerprint, question.name
    score = None
    if question.points and (mark := book.value(student, Topic.ANSWER_MARK, *about)):
        score = min(float(mark), question.points)
    elif question.points and text == "" and not _last_mark(book, student, question.name):
        # A blank earns 0 with nobody having looked, unless a file that was set aside may hold more.
        score = None if book.value(student, Topic.FILE, attempt.fingerprint) else 0
    comment = book.value(student, Topic.ANSWER_COMMENT, *about)
    return Answer(question.name, text or "", question.points, score, comment)


def _last_mark(book: Gradebook, student: str, question: str) -> float:
    """What the question was last given, for any answer."""
    marks = (d for d in reversed(book.all_in_force(student)) if d.topic is Topic.ANSWER_MARK)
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
