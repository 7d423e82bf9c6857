"""Rules and sentences that the pages, the plain-text feedback and the result files share."""

from collections.abc import Sequence

from autograder.model.assignment import Assignment
from autograder.model.results import CheckResult, TaskResult, Verdict, points
from autograder.model.standing import Answer, Category, Standing
from autograder.model.text import counted, listed

_NO_WORK = "We have no work from you for this assignment."


def percent(part: int, whole: int) -> int:
    """Round to the nearest percent, except that 0 always means none, and 100 all."""
    rounded = int(100 * part / whole + 0.5)
    return min(max(rounded, 1), 99) if 0 < part < whole else rounded


def earned(task: TaskResult) -> bool:
    """Whether the task got its points. With `only_with`, passing its checks may not be enough."""
    return task.passed and task.score >= task.max_score


def task_state(task: TaskResult) -> tuple[str, str, str]:
    """Return a symbol for how the task stands, a CSS class, and words for a screen reader."""
    if earned(task):
        return "✓", "passed", "Passed"
    if task.example is None:
        return "…", "waiting", "Waiting on an earlier task"
    if task.example.verdict is Verdict.UNWRITTEN:
        return "○", "unwritten", "Not written yet"
    return "✗", "failed", "Not passed"


def first_to_fix(tasks: Sequence[TaskResult]) -> TaskResult | None:
    """Return the first task that lost points, preferring one that waits on no other."""
    unearned = [task for task in tasks if not earned(task)]
    if not unearned:
        return None
    return next((task for task in unearned if not task.waiting_on), unearned[0])


def fix_that_first(assignment: Assignment, tasks: Sequence[TaskResult]) -> dict[str, str]:
    """Return "fix that first" for each failed task whose functions all failed in earlier tasks.

    This sentence replaces the task's advice, which would only repeat the earlier advice.
    """
    functions = {task.name: task.functions for task in assignment.tasks}
    broken: set[str] = set()
    sentences = {}
    for task in tasks:
        tested = functions.get(task.task)
        if task.example and tested:
            if not task.mistake and broken.issuperset(tested):
                sentences[task.task] = f"This task tests {listed(tested)} too, so fix that first."
            broken.update(tested)
    return sentences


def mistakes(standing: Standing) -> list[str]:
    return list(dict.fromkeys(task.mistake for task in standing.tasks if task.mistake))


def further_hint(task: TaskResult, check: CheckResult) -> str:
    """Return a failed check's own hint, unless the task's advice makes it needless."""
    if task.mistake or check.hint == task.hint or check.verdict is not Verdict.FAILED:
        return ""
    return check.hint


def has_mark(standing: Standing) -> bool:
    return standing.score is not None and not standing.excused


def shows_work(standing: Standing) -> bool:
    """Whether a student may see the work. Work that needs attention may be someone else's."""
    return standing.score is not None or standing.awaits_marks


def _why_no_mark(standing: Standing) -> str:
    """Tell a student why they have no mark. Avoid `standing.reason`: it may name other students."""
    if standing.excused:
        return "You are excused from this assignment."
    if standing.category is Category.MISSING:
        return _NO_WORK
    if standing.awaits_marks:
        return "Your total will follow when the course staff have marked your written work."
    return (
        "Your work has no mark yet. This is not a zero: "
        "the course staff need to look at it first. Ask them if you hear nothing."
    )


def adjustments(standing: Standing) -> list[str]:
    """Say why the mark is not simply the sum of the tasks."""
    if not has_mark(standing):
        return [_why_no_mark(standing)]
    sentences = []
    if standing.override_reason:
        # The reason is not shown, since staff may have written it only for other staff.
        sentences.append(
            "The course staff set this mark by hand. Ask them if you want to know why."
        )
    elif not (standing.attempts or standing.tasks or standing.score):
        sentences.append(_NO_WORK)
    if change := standing.adjustment:
        size = counted(abs(change), "point")
        did = f"added {size}" if change > 0 else f"took off {size}"
        sentences.append(f"The course staff {did}. The mark includes that.")
    if standing.late_penalty:
        late, cost = counted(standing.days_late, "day"), counted(standing.late_penalty, "point")
        when = "after the last date" if standing.past_last_date else f"{late} late"
        sentences.append(f"Handed in {when}, which cost {cost}. The mark includes that.")
    return sentences


def progress(tasks: Sequence[TaskResult], full_marks: bool) -> str:
    """Return the sentence that opens a student's page."""
    done = sum(map(earned, tasks))
    if done == len(tasks):
        return "Every task is right. Well done!" if full_marks else "Your code passes every check."
    if not done:
        return "No task is right yet. Take them one at a time, and start with the one below."
    return f"You have {done} of the {len(tasks)} tasks right."


def assistance(task: TaskResult) -> str:
    """Say what was put in place of the student's earlier code to mark this task, if anything."""
    helps = []
    if task.mended:
        helps.append(f"your slip in {listed(task.mended)} mended")
    if task.assisted_by:
        helps.append(f"our version of {listed(task.assisted_by)} in place of yours")
    return f"Marked with {', and with '.join(helps)}." if helps else ""


def waiting(task: TaskResult) -> str:
    """Say which earlier tasks keep this one from earning its points, if any."""
    if not task.waiting_on or earned(task):
        return ""
    return f"This task can earn its points only after {listed(task.waiting_on)}."


def answer_mark(answer: Answer) -> str:
    if not answer.max_score:
        return "Carries no points"
    if answer.score is None:
        return "Not marked yet"
    return f"{points(answer.score)} / {points(answer.max_score)}"
