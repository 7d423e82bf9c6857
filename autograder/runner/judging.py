"""From pytest's items to verdicts and scores, in the same way locally and under the grader."""

import inspect
import math
import re
import unittest
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import combinations
from typing import Any

import pytest

from autograder.model.assignment import HIDDEN_FILES, SPEC_FILE, Assignment, Task
from autograder.model.results import CheckResult, Detail, TaskResult, Verdict
from autograder.model.text import clipped
from autograder.runner.failures import Failure
from autograder.runner.fixtures import sub_test
from autograder.runner.proxy import Session

MARKER = "task(name, hint='', weight=1): this check's task, advice if it fails, and its share"
_EXCUSES = ("__unittest_skip__", "__unittest_expecting_failure__")


@dataclass(frozen=True)
class Check:
    """A test that pytest has collected, with its task and its title."""

    item: pytest.Item
    task: str
    title: str
    hint: str
    hidden: bool
    weight: float = 1
    """Its share of the points of a `split` task, against the other checks' weights."""
    function: Callable[..., object] | None = None
    """The test itself, if pytest would do nothing but call it with `student`."""

    def result(self, failure: Failure | None, detail: Detail | None) -> CheckResult:
        if failure is None:
            return CheckResult(self.title, Verdict.PASSED, self.hidden, weight=self.weight)
        # An author's hint is about wrong answers, not a missing return, an error or a loop.
        advice = "" if detail else failure.advice
        answered = failure.verdict is Verdict.FAILED and not (detail and detail.returned == "None")
        hint = self.hint if answered else advice
        return CheckResult(self.title, failure.verdict, self.hidden, hint, detail, self.weight)

    def not_run(self) -> CheckResult:
        return CheckResult(self.title, Verdict.NOT_RUN, self.hidden, weight=self.weight)


def check_of(item: pytest.Item, assignment: Assignment) -> Check:
    """Find a collected test's task and title. Raises `UsageError` if it cannot be a check."""
    function, owner = getattr(item, "function", None), getattr(item, "cls", None)
    excused = any(getattr(part, flag, False) for part in (function, owner) for flag in _EXCUSES)
    if excused or any(map(item.get_closest_marker, ("skip", "skipif", "xfail"))):
        raise pytest.UsageError(
            f"{item.path.name}: {item.name} is marked to be skipped or to fail, but every check "
            "has to run and pass. Remove the mark, or the check."
        )
    if owner and issubclass(owner, unittest.TestCase):
        owner.subTest = staticmethod(sub_test)
    hidden = fnmatchcase(item.path.name, HIDDEN_FILES)
    title = " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())
    title = title or _in_words(_name_of(item))
    # A hidden check's parameters are hidden inputs, so they stay out of its title.
    if not hidden and (parameters := getattr(item, "callspec", None)):
        title += f" [{parameters.id}]"
    options = next((mark.kwargs for mark in item.iter_markers("task")), {})
    task, weight = assignment.task(_task_of(item, assignment)), options.get("weight", 1)
    if type(weight) not in (int, float) or not 0 < weight < math.inf:
        raise pytest.UsageError(f"{item.path.name}: the weight of {item.name} has to be above 0.")
    if weight != 1 and not task.split:
        raise pytest.UsageError(
            f"{item.path.name}: {item.name} has a weight, but {task.name} is all or nothing. "
            f"Give that task `split = true` in {SPEC_FILE}, or remove the weight."
        )
    return Check(item, task.name, title, options.get("hint", ""), hidden, weight, _plain_test(item))


def _plain_test(item: Any) -> Callable[..., object] | None:
    """Setting up a test takes pytest longer than most checks take to run."""
    if type(item) is not pytest.Function or item.cls or hasattr(item, "callspec"):
        return None
    needs = item._fixtureinfo
    is_plain = needs.argnames == tuple(needs.names_closure) == ("student",)
    # An author can replace our fixture, or add a hook to ours and pytest's own.
    is_plain = is_plain and len(needs.name2fixturedefs.get("student", ())) == 1
    is_plain = is_plain and len(item.ihook.pytest_pyfunc_call.get_hookimpls()) == 2
    return item.obj if is_plain and not inspect.isasyncgenfunction(item.obj) else None


def _name_of(item: pytest.Item) -> str:
    return getattr(item, "originalname", item.name)


def _in_words(name: str) -> str:
    """`test_adds_minutes` and `testAddsMinutes` both become "Adds minutes"."""
    rest = name.removeprefix("test")
    if "_" not in rest:
        rest = re.sub("[A-Z][a-z]", lambda start: f" {start[0].lower()}", rest)
    words = " ".join(rest.replace("_", " ").split())
    return words[0].upper() + words[1:] if words[:1].isalpha() else f"Test {words}".strip()


def _task_of(item: pytest.Item, assignment: Assignment) -> str:
    """A mark decides, or else the first task with a pattern that fits, or else the only task."""
    names = [task.name for task in assignment.tasks]
    marked = [mark.args[0] for mark in item.iter_markers("task") if mark.args]
    if not (found := [name for name in marked if isinstance(name, str)]):
        path = [item.path.name, *(n.name for n in item.listchain() if isinstance(n, pytest.Class))]
        path.append(_name_of(item))
        ways = ["::".join(path[start:end]) for start, end in combinations(range(len(path) + 1), 2)]
        found = [
            task.name
            for task in assignment.tasks
            if any(fnmatchcase(way, pattern) for way in ways for pattern in task.checks)
        ]
        found = found or (names if len(names) == 1 else [])
    if not found or found[0] not in names:
        raise pytest.UsageError(
            f"{item.path.name}: {item.name} belongs to no task. "
            f'Put @pytest.mark.task("...") above it, with one of: {", ".join(names)}. '
            f"Or list it under that task's `checks` in {SPEC_FILE}."
        )
    return found[0]


def run_check(check: Check, session: Session) -> Failure | None:
    """Run a check as pytest does, but build no reports."""
    with session.check(session.known_hang):
        error = None
        try:
            # It is pytest that refuses an async test.
            if not check.function or inspect.isawaitable(check.function(student=session.student)):
                _run_with_fixtures(check.item)
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            # Its frames would keep the student's results alive, however large.
            error = raised.with_traceback(None)
        if session.fault:
            raise session.fault
        return failure_of(error, session)


def _run_with_fixtures(item: Any) -> None:
    item._initrequest()
    vars(item).pop("_excinfo", None)
    try:
        item.session._setupstate.setup(item)
        item.runtest()
        # A TestCase does not raise what went wrong, but hands it to the item.
        for caught in vars(item).pop("_excinfo", None) or ():
            raise caught.value
    finally:
        item.session._setupstate.teardown_exact(None)


def failure_of(error: BaseException | None, session: Session) -> Failure | None:
    """Judge a check by how it ended. Anything short of a clean end is a failure."""
    failure = session.fatal or (None if error is None else _as_failure(error, session))
    if failure:
        failure.exchanges = failure.exchanges or tuple(session.exchanges)
    return failure


def _as_failure(error: BaseException, session: Session) -> Failure:
    if isinstance(error, Failure):
        return error
    bridge = session.open_bridge
    if bridge and id(error) in bridge.raised:
        return bridge.raised[id(error)][1]
    said = clipped(str(error).partition("\n +")[0], 400)
    if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
        said = f"The check was skipped, and a skip is not a pass. {said}".strip()
    elif not isinstance(error, AssertionError | pytest.fail.Exception):
        said = f"The check could not use this result ({type(error).__name__}: {said})."
    notes = [clipped(str(note), 400) for note in getattr(error, "__notes__", ())]
    notes += [bridge.remark] if bridge and bridge.remark else []
    return Failure(Verdict.FAILED, session.detail("\n".join([said.rstrip(), *notes])))


def task_result(task: Task, checks: Sequence[CheckResult]) -> TaskResult:
    earned = sum(check.weight for check in checks if check.passed)
    share = earned / (sum(check.weight for check in checks) or 1)
    score = round(task.points * (share if task.split else share == 1), 2)
    result = TaskResult(task.name, task.title, score, task.points, tuple(checks))
    if (example := result.example) is None:
        return result
    return replace(result, hint=example.hint, line=example.detail.line if example.detail else None)
