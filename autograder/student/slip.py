"""The search for a slip on the student's own machine. It finds the line that marking would."""

from collections.abc import Sequence

from autograder.model.results import TaskResult, Verdict
from autograder.runner.judging import Check
from autograder.runner.load_plan import LoadPlan
from autograder.runner.recording import PerformAll
from autograder.search.edits import Code
from autograder.search.slips import Case, find_slip
from autograder.student.advice import quoted_line


def line_to_look_at(
    result: TaskResult, plan: LoadPlan, checks: Sequence[Check], perform_all: PerformAll
) -> str:
    """The last rows of the report on a failed task, or "" where there is no evidence."""
    code, task = Code(plan.program.code), plan.assignment.task(result.task)
    hangs = any(check.verdict is Verdict.OVER_LIMIT for check in result.checks)
    case = Case(plan.assignment, task, code, code, checks, hangs)
    slip = find_slip(case, perform_all, pairs=not result.mistake)
    result = slip.shown_in(result) if slip else result
    line = quoted_line(result.line, code.text, ())
    return (
        f"Where to look, for {task.name}:\n{line.place}:  {line.text} {result.pointer}"
        if line
        else ""
    )
