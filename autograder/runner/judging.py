"""Turns tests into checks, runs them and scores tasks, alike at home and under the grader.

`checks_from` gives each test its task. `run_check` runs one check, either here with the `student`
fixture or beside the student's code. `task_result` turns the verdicts into a score.
"""

import inspect
import math
import re
import unittest
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import pytest
from _pytest.tmpdir import tmppath_result_key

from autograder.model.assignment import SPEC_FILE, Assignment, Task, matches_test
from autograder.model.results import CheckResult, Detail, TaskResult, Verdict
from autograder.model.text import clipped
from autograder.runner.failures import Failure, failure_for
from autograder.runner.limits import Interrupted, out_of_cpu
from autograder.runner.loader import RanOutOfTime
from autograder.runner.messages import Request, SandboxReport, SentRequest, read_detail, read_report
from autograder.runner.proxy import CURRENT, Sandbox, Session, Student
from autograder.runner.values import shown

MARKER = "task(name, hint='', weight=1): this check's task, advice if it fails, and its share"
LIST_TESTS = "::tests"
"""The target of the request for a sandbox's list of tests."""
PICTURES = "::pictures"
"""The target of the request for the plots of a notebook's hand-marked cells."""

_SKIP_FLAGS = ("__unittest_skip__", "__unittest_expecting_failure__")
_UNNEEDED_PLUGINS = (
    *("terminal", "cacheprovider", "faulthandler", "junitxml", "doctest", "unraisableexception"),
    *("threadexception", "stepwise", "pastebin", "debugging", "subtests", "setuponly", "setupplan"),
    "terminalprogress",
)
_HANGS_IN_A_SPLIT_TASK = 3


def quiet_options() -> list[str]:
    """Return the options for a pytest whose results we read ourselves."""
    unplugged = [f"-pno:{name}" for name in _UNNEEDED_PLUGINS]
    return ["--capture=no", "--disable-plugin-autoload", *unplugged]


class Fixtures:
    """The pytest plugin that every session of checks needs."""

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", MARKER)
        config.addinivalue_line("markers", "hidden: students do not get this test")
        # pytest reads these options of its terminal and its debugger, which may be switched off.
        for name in ("trace", "usepdb", "showlocals", "fulltrace", "verbose"):
            vars(config.option).setdefault(name, False)
        vars(config.option).setdefault("tbstyle", "short")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        owner = getattr(item, "cls", None)
        if owner and issubclass(owner, unittest.TestCase):
            owner.subTest = staticmethod(_sub_test)

    @pytest.fixture
    def student(self) -> Student:
        """The student's code."""
        return CURRENT.get().student

    @pytest.fixture
    def subtests(self) -> SimpleNamespace:
        return SimpleNamespace(test=_sub_test)


@contextmanager
def _sub_test(msg: object = None, **parameters: object) -> Iterator[None]:
    """Takes the place of `subTest`. A check has one verdict, so its first failure ends it."""
    try:
        yield
    except AssertionError as error:
        named = [f"{name}={shown(value)}" for name, value in parameters.items()]
        if case := ", ".join(named if msg is None else [str(msg), *named]):
            error.add_note(f"Case: {case}")
        raise


class ListedTest(NamedTuple):
    """What pytest has found out about one test, in plain data."""

    id: str
    docstring: str = ""
    task: str = ""
    """The first argument of its `task` mark."""
    hint: str = ""
    weight: Any = 1
    """The `weight` of its `task` mark."""
    points: float | None = None
    """What Gradescope's `@weight` or `@partial_credit` gives it."""
    is_excused: bool = False
    """Whether it is marked to be skipped or to fail."""


def describe_test(item: pytest.Item) -> ListedTest:
    function, owner = getattr(item, "function", None), getattr(item, "cls", None)
    flags = [getattr(part, flag, False) for part in (function, owner) for flag in _SKIP_FLAGS]
    marks = list(item.iter_markers("task"))
    tasks = [mark.args[0] for mark in marks if mark.args and isinstance(mark.args[0], str)]
    options = marks[0].kwargs if marks else {}
    return ListedTest(
        id=item.nodeid,
        docstring=(inspect.getdoc(function) or "") if function else "",
        task=tasks[0] if tasks else "",
        hint=options.get("hint", ""),
        weight=options.get("weight", 1),
        points=getattr(function, "__weight__", None),
        is_excused=any(flags) or any(map(item.get_closest_marker, ("skip", "xfail"))),
    )


def list_tests(sandbox: Sandbox) -> tuple[list[ListedTest], dict[str, str]]:
    """Ask a sandbox for its tests, and for the error of each file that could not be collected."""
    reply = sandbox.perform(Request.for_test(LIST_TESTS))
    if reply.error:
        return [], {"": f"{reply.error.kinds[0]}: {reply.error.message}"}
    tests, problems = reply.value
    return [ListedTest(*fields) for fields in tests], problems


@dataclass(eq=False)
class Check:
    """A test, with its task and its title."""

    id: str
    """pytest's name for it, such as `test_visible.py::test_zero`."""
    task: str
    title: str
    hint: str
    hidden: bool
    weight: float = 1
    """Its share of the points of a `split` task, against the other checks' weights."""
    item: pytest.Item | None = None
    """The test itself, if this process has collected it."""
    runs_in_sandbox: bool = True
    """Whether it runs in a sandbox, beside the student's code. Otherwise it is judged here."""

    def result(self, failure: Failure | None, detail: Detail | None) -> CheckResult:
        if failure is None:
            return CheckResult(self.title, Verdict.PASSED, self.hidden, weight=self.weight)
        # An author's hint is about wrong answers. A limit's advice is in the detail, if any.
        advice = "" if detail else failure.advice
        hint = self.hint if failure.verdict is Verdict.FAILED else advice
        return CheckResult(
            self.title, failure.verdict, self.hidden, hint, detail, self.weight, failure.credit
        )

    # forward

    @property
    def beside(self) -> Any:
        return self.runs_in_sandbox

    # end forward

    def not_run(self) -> CheckResult:
        return CheckResult(self.title, Verdict.NOT_RUN, self.hidden, weight=self.weight)


def checks_from(
    tests: Sequence[ListedTest],
    assignment: Assignment,
    items: Mapping[str, pytest.Item],
    hidden: frozenset[str] = frozenset(),
) -> list[Check]:
    """Give each test its task, title and weight. Raises `UsageError` if one cannot be a check.

    `items` holds the tests that are judged in this process, and `hidden` the hidden ones, by id.
    """
    tests = [test for test in tests if not matches_test(assignment.left_out, test.id)]
    has_points = bool(assignment.tests) and any(test.points is not None for test in tests)
    checks = []
    for test in tests:
        if test.is_excused:
            raise _unusable(
                test,
                "is marked to be skipped or to fail, but every check has to run and pass. "
                "Remove the mark, or the check.",
            )
        task, is_hidden = _task_of(test, assignment), test.id in hidden
        weight = (test.points or 0) if has_points else _marked_weight(test, task)
        title, item = _title_of(test, is_hidden), items.get(test.id)
        checks.append(
            Check(test.id, task.name, title, test.hint, is_hidden, weight, item, item is None)
        )
    return checks


def _unusable(test: ListedTest, reason: str) -> pytest.UsageError:
    path, _, name = test.id.partition("::")
    return pytest.UsageError(f"{path}: {name} {reason}")


def _marked_weight(test: ListedTest, task: Task) -> float:
    if type(test.weight) not in (int, float) or not 0 < test.weight < math.inf:
        raise _unusable(test, "has a weight that is not a number above 0.")
    if test.weight != 1 and not task.split:
        raise _unusable(
            test,
            f"has a weight, but {task.name} is all or nothing. "
            f"Give that task `split = true` in {SPEC_FILE}, or remove the weight.",
        )
    weight: float = test.weight
    return weight


def _title_of(test: ListedTest, hidden: bool) -> str:
    name, bracket, parameters = test.id.partition("[")
    title = " ".join(test.docstring.partition("\n\n")[0].split())
    title = title or _in_words(name.rpartition("::")[2])
    # A hidden check's parameters are hidden inputs, so they stay out of its title.
    return f"{title} [{parameters}" if bracket and not hidden else title


def _in_words(name: str) -> str:
    """`test_adds_minutes` and `testAddsMinutes` both become "Adds minutes"."""
    rest = name.removeprefix("test")
    if "_" not in rest:
        rest = re.sub("[A-Z][a-z]", lambda start: f" {start[0].lower()}", rest)
    words = " ".join(rest.replace("_", " ").split())
    return words[0].upper() + words[1:] if words[:1].isalpha() else f"Test {words}".strip()


def _task_of(test: ListedTest, assignment: Assignment) -> Task:
    """Return the task that the test's mark names, or the first whose pattern fits it."""
    tasks = assignment.tasks
    if test.task:
        found = [task for task in tasks if task.name == test.task]
    else:
        found = [task for task in tasks if len(tasks) == 1 or matches_test(task.checks, test.id)]
    if not found:
        raise _unusable(
            test,
            'belongs to no task. Put @pytest.mark.task("...") above it, with one of: '
            f"{', '.join(task.name for task in tasks)}. "
            f"Or list it under that task's `checks` in {SPEC_FILE}.",
        )
    return found[0]


def run_check(check: Check, session: Session) -> Failure | None:
    """Run a check wherever it has to run, and return its failure, if it fails."""
    if check.item and not check.runs_in_sandbox:
        failure = _run_here(check.item, session)
        if not session.must_run_in_sandbox:
            return failure
        check.runs_in_sandbox = True
    return _run_beside(check.id, session)


def _run_beside(test_id: str, session: Session) -> Failure | None:
    """Have the sandbox run one of its tests."""
    session.start_check()
    session.latest_report, request = SandboxReport(), Request.for_test(test_id)
    session.sent_requests.append(SentRequest(request))
    try:
        reply = session.sandbox.perform(request)
    except Interrupted as stop:
        return session.stopped("Your code", stop)
    session.latest_report, limits = read_report(reply.extra), session.assignment.limits
    score, printed = session.latest_report.score, clipped(reply.printed, 1000)
    # As on Gradescope, a score that the test has set stands however the test then ends.
    if score == 1 or (score is None and reply.value is True):
        return None
    if reply.error and RanOutOfTime.__name__ in reply.error.kinds:
        # A limit is told in our words alone, so it may be shown from beside hidden tests too.
        failure, printed = session.stopped("Your code", out_of_cpu(limits)), ""
    elif reply.error:
        failure = failure_for(reply.error, "Your code", Detail(""), limits)
    elif reply.value is True:
        failure = Failure(Verdict.FAILED, Detail(f"The test gave {score:.0%} of its points."))
    else:
        failure = Failure(Verdict.FAILED, read_detail(reply.value))
    failure.detail = replace(failure.detail, printed=printed)
    failure.sent_requests, failure.credit = tuple(session.sent_requests), score or 0
    return failure


def _run_here(item: Any, session: Session) -> Failure | None:
    """Run a check as pytest does, but build no reports."""
    error = None
    with session.check(session.known_hang):
        try:
            _run_with_fixtures(item)
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            # Its frames would keep the student's results alive, however large.
            error = raised.with_traceback(None)
        if session.grader_error:
            raise session.grader_error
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
        # `tmp_path` reads how its test went, which only a report would have recorded.
        item.stash.setdefault(tmppath_result_key, {})
        item.session._setupstate.teardown_exact(None)


def failure_of(error: BaseException | None, session: Session) -> Failure | None:
    """Judge a check by how it ended. Anything short of a clean end is a failure."""
    if session.final_failure or error is None:
        return session.final_failure
    if not isinstance(error, Failure):
        said = clipped(str(error).partition("\n +")[0], 400)
        if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
            said = f"The check was skipped, and a skip is not a pass. {said}"
        elif not isinstance(error, AssertionError | pytest.fail.Exception):
            said = f"The check could not use this result ({type(error).__name__}: {said})."
        notes = [clipped(str(note), 400) for note in getattr(error, "__notes__", ())]
        error = Failure(Verdict.FAILED, session.detail("\n".join([said.rstrip(), *notes])))
    error.sent_requests = error.sent_requests or tuple(session.sent_requests)
    return error


class CheckRunner:
    """Runs each check at most once. Tests may share state, so they run in pytest's order."""

    def __init__(self, checks: Sequence[Check], session: Session) -> None:
        self.hung_tasks: set[str] = set()
        """The names of the tasks in which a check has met a limit."""
        self.avoided_tasks: set[str] = set()
        """The names of other tasks whose tests would probably meet a limit too."""
        self.reports: dict[Check, SandboxReport] = {}
        """What the sandbox said about each test that has run."""
        self._session = session
        self._tests = [check for check in checks if check.item is None]
        self._failures: dict[Check, Failure | None] = {}
        self._next = 0
        """The position of the first ordinary test that the sandbox has not run or skipped."""

    # forward

    @property
    def remarks(self) -> Any:
        return self.reports

    @property
    def hung(self) -> Any:
        return self.hung_tasks

    @hung.setter
    def hung(self, value: Any) -> None:
        self.hung_tasks = value

    @property
    def avoided(self) -> Any:
        return self.avoided_tasks

    @avoided.setter
    def avoided(self, value: Any) -> None:
        self.avoided_tasks = value

    # end forward

    def failure(self, check: Check) -> Failure | None:
        """Return this check's failure, if any. The tests before it run first, unless they hang."""
        if check not in self._failures and check.item is None:
            self.run_tests(before=self._tests.index(check))
            self._next = max(self._next, self._tests.index(check) + 1)
        if check not in self._failures:
            self._run(check)
        return self._failures[check]

    def run_tests(self, before: int | None = None) -> None:
        """Run the remaining tests, up to this position, except those that would probably hang."""
        for check in self._tests[self._next : before]:
            self._next += 1
            if not self._may_hang(check):
                self._run(check)

    def start_again(self) -> None:
        """The sandbox has been ended, so a later test needs the earlier ones to run again."""
        if len(self._failures.keys() & self._tests) < len(self._tests):
            self._next = 0

    def _may_hang(self, check: Check) -> bool:
        if not (self.hung_tasks or self.avoided_tasks):
            return False
        assignment = self._session.assignment
        foundations = {task.name for task in assignment.foundations(assignment.task(check.task))}
        return check.task in self.hung_tasks | self.avoided_tasks or not foundations.isdisjoint(
            self.hung_tasks
        )

    def _run(self, check: Check) -> None:
        failure = run_check(check, self._session)
        if check.runs_in_sandbox:
            self.reports.setdefault(check, self._session.latest_report)
        if failure and failure.verdict is Verdict.OVER_LIMIT:
            self.hung_tasks.add(check.task)
        self._failures.setdefault(check, failure)


def add_last_call(failure: Failure, task: Task, session: Session) -> None:
    """Run a failed test again, to add which call of the student's it failed on, and the result."""
    tests = [exchange.request for exchange in failure.sent_requests if exchange.request.is_test]
    if not tests or failure.verdict is not Verdict.FAILED or failure.detail.called:
        return
    # A notebook would run again from the top, which is wasted on a task that has no function.
    if session.assignment.notebook and session.parameters.keys().isdisjoint(task.functions):
        return
    with suppress(Interrupted):
        match session.sandbox.perform(tests[0]._replace(arguments=[True])).value:
            case [str(called), str(returned)]:
                called, returned = clipped(called, 2000), clipped(returned, 600)
                failure.detail = replace(failure.detail, called=called, returned=returned)


def too_many_hangs(task: Task, check: Check, hangs: int) -> bool:
    """Whether this check is not run, after so many of its task's checks have met a limit."""
    # Each of an imported suite's tests has its own points, so one slow test must not cost them all.
    return hangs >= (_HANGS_IN_A_SPLIT_TASK if task.split and check.runs_in_sandbox else 1)


def task_result(task: Task, checks: Sequence[CheckResult]) -> TaskResult:
    """Score a task: all or nothing or, if it is `split`, by the weights of its checks."""
    total = sum(check.weight for check in checks)
    if task.split and total:
        share = sum(c.weight * (1 if c.passed else c.credit) for c in checks) / total
    else:
        share = 1 if checks and all(check.passed for check in checks) else 0
    score = round(task.points * share, 2)
    result = TaskResult(task.name, task.title, score, task.points, tuple(checks))
    if (example := result.example) is None:
        return result
    return replace(result, hint=example.hint, line=example.detail.line if example.detail else None)


# forward
stops_task = too_many_hangs
# end forward
