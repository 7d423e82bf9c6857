"""The functions that a worker process runs. `grading.workers.Worker` requests each by its name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from autograder.grading.marker import Marker
from autograder.grading.named_mistakes import signatures
from autograder.grading.suite import Suite
from autograder.grading.versions import Versions
from autograder.intake.choose import choose_source
from autograder.model.errors import DifferentWork, NeedsAttention
from autograder.model.marking import Marking
from autograder.model.results import Verdict
from autograder.runner.judging import Check, CheckRunner, run_check, too_many_hangs
from autograder.sandbox import ON_LINUX


def mark(suite: Suite, contents: Mapping[str, bytes], accept: bool, search: bool) -> Marking:
    """Choose the code among one submission's files, and mark it."""
    confinement = suite.spawner.confinement
    # Forget why WebAssembly might have marked an earlier submission lower than Linux would.
    suite.spawner.take_doubt()
    try:
        source = choose_source(contents, suite.materials, accept)
        with Versions(suite, source) as versions:
            marking = Marker(versions, search=search).marking()
    except NeedsAttention as error:
        candidates = error.candidates if isinstance(error, DifferentWork) else {}
        return Marking(problem=str(error), confinement=confinement, candidates=candidates)
    assert marking.feedback is not None
    doubt = suite.spawner.take_doubt(source.code)
    if doubt and not all(task.passed for task in marking.feedback.tasks):
        problem = f"WebAssembly cannot mark this code fairly: it {doubt}. {ON_LINUX}"
        return Marking(problem=problem, grader_fault=True, confinement=confinement)
    return marking


def hints(suite: Suite) -> list[dict[str, Any]]:
    """Return the signatures of all the named mistakes, as a release's `hints.json` holds them."""
    return [vars(signature) for task in suite.probes for signature in signatures(suite, task)]


def checks(suite: Suite) -> list[Check]:
    """List the checks, with `Check.runs_in_sandbox` saying where each of them runs."""
    # A `student` check that passes a function as an argument has to run beside the student's code.
    # That is only found out by running the check.
    session = suite.unconfined_session(suite.materials.reference)
    for check in suite.checks:
        if check.item:
            run_check(check, session)
    return [replace(check, item=None) for check in suite.checks]


def direct_verdicts(suite: Suite, code: str, tasks: Sequence[str]) -> list[list[Verdict | None]]:
    """Return each task's verdicts on trusted `code`. None means "passed, but called nothing"."""
    tests = CheckRunner(suite.checks, suite.unconfined_session(code))
    by_task = []
    for task in map(suite.assignment.task, tasks):
        session = suite.unconfined_session(code)
        verdicts: list[Verdict | None] = []
        for check in suite.checks_of(task):
            if too_many_hangs(task, check, verdicts.count(Verdict.OVER_LIMIT)):
                verdicts.append(Verdict.NOT_RUN)
                continue
            failure = run_check(check, session) if check.item else tests.failure(check)
            if failure:
                verdicts.append(failure.verdict)
            elif check.item and not session.sent_requests:
                verdicts.append(None)
            else:
                verdicts.append(Verdict.PASSED)
        by_task.append(verdicts)
    return by_task
