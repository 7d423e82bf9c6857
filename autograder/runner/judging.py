"""Turns tests into checks, runs them and scores tasks, alike at home and under the grader.

`checks_from` gives each test its task. `run_check` runs one check: in this process if it uses only
the `student` fixture, and otherwise in the sandbox. `task_result` turns the verdicts into a score.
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
"""A `Request` with this target asks the sandbox to list its tests."""
PICTURES = "::pictures"
"""A `Request` with this target asks for the plots of a notebook's hand-marked cells."""

# unittest's `@skip` and `@expectedFailure` set these attributes.
_SKIP_FLAGS = ("__unittest_skip__", "__unittest_expecting_failure__")
_UNNEEDED_PLUGINS = (
    *("terminal", "cacheprovider", "faulthandler", "junitxml", "doctest", "unraisableexception"),
    *("threadexception", "stepwise", "pastebin", "debugging", "subtests", "setuponly", "setupplan"),
    "terminalprogress",
)
_MOST_HANGS_IN_A_SPLIT_TASK = 3


def quiet_options() -> list[str]:
    """Return the options that keep pytest from printing, caching and loading other plugins."""
    disabled = [f"-pno:{name}" for name in _UNNEEDED_PLUGINS]
    return ["--capture=no", "--disable-plugin-autoload", *disabled]


def start_session(config: pytest.Config) -> pytest.Session:
    """Take the steps of `pytest.main` that come before it collects the tests."""
    session = pytest.Session.from_config(config)
    config._do_configure()
    config.hook.pytest_sessionstart(session=session)
    return session


class Fixtures:
    """The pytest plugin that adds the `task` and `hidden` markers and the `student` fixture."""

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", MARKER)
        config.addinivalue_line("markers", "hidden: students do not get this test")
        # pytest reads these options even when `quiet_options` disables the plugins that add them.
        for name in ("trace", "usepdb", "showlocals", "fulltrace", "verbose"):
            vars(config.option).setdefault(name, False)
        vars(config.option).setdefault("tbstyle", "short")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        test_class = getattr(item, "cls", None)
        if test_class and issubclass(test_class, unittest.TestCase):
            test_class.subTest = staticmethod(_sub_test)

    @pytest.fixture
    def student(self) -> Student:
        """The student's code."""
        return CURRENT.get().student

    @pytest.fixture
    def subtests(self) -> SimpleNamespace:
        return SimpleNamespace(test=_sub_test)


@contextmanager
def _sub_test(msg: object = None, **parameters: object) -> Iterator[None]:
    """Stand in for `subTest`. A check has one verdict, so its first failing case ends it."""
    try:
        yield
    except AssertionError as error:
        labels = [] if msg is None else [str(msg)]
        labels += [f"{name}={shown(value)}" for name, value in parameters.items()]
        if any(labels):
            error.add_note(f"Case: {', '.join(labels)}")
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
    function, test_class = getattr(item, "function", None), getattr(item, "cls", None)
    flags = [getattr(part, flag, False) for part in (function, test_class) for flag in _SKIP_FLAGS]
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
    """In a `split` task, the checks share the points in proportion to their weights."""
    item: pytest.Item | None = None
    """The test itself, if this process has collected it."""
    runs_in_sandbox: bool = True
    """Whether the whole test runs beside the student's code, and not just the calls it makes."""

    def result(self, failure: Failure | None, detail: Detail | None) -> CheckResult:
        """Return this check's result. `detail` is as much of the failure as may be shown."""
        if failure is None:
            return CheckResult(self.title, Verdict.PASSED, self.hidden, weight=self.weight)
        # The author's hint is about wrong answers, so a crash or a limit gets our advice instead.
        hint = self.hint
        if failure.verdict is not Verdict.FAILED:
            hint = "" if detail else failure.advice
        return CheckResult(
            self.title, failure.verdict, self.hidden, hint, detail, self.weight, failure.credit
        )

    def not_run(self) -> CheckResult:
        return CheckResult(self.title, Verdict.NOT_RUN, self.hidden, weight=self.weight)


def checks_from(
    tests: Sequence[ListedTest],
    assignment: Assignment,
    items: Mapping[str, pytest.Item],
    hidden: frozenset[str] = frozenset(),
) -> list[Check]:
    """Give each test its task, title and weight. Raises `UsageError` if one cannot be a check.

    `items` has the tests that this process collected, by id. `hidden` has the hidden tests' ids.
    """
    tests = [test for test in tests if not matches_test(assignment.left_out, test.id)]
    has_points = bool(assignment.tests) and any(test.points is not None for test in tests)
    checks = []
    for test in tests:
        if test.is_excused:
            raise _usage_error(
                test,
                "is marked to be skipped or to fail, but every check has to run and pass. "
                "Remove the mark, or the check.",
            )
        task, is_hidden = _task_of(test, assignment), test.id in hidden
        weight = (test.points or 0) if has_points else _marked_weight(test, task)
        title, item = _title_of(test, is_hidden), items.get(test.id)
        in_sandbox = item is None
        checks.append(
            Check(test.id, task.name, title, test.hint, is_hidden, weight, item, in_sandbox)
        )
    return checks


def _usage_error(test: ListedTest, reason: str) -> pytest.UsageError:
    path, _, name = test.id.partition("::")
    return pytest.UsageError(f"{path}: {name} {reason}")


def _marked_weight(test: ListedTest, task: Task) -> float:
    if type(test.weight) not in (int, float) or not 0 < test.weight < math.inf:
        raise _usage_error(test, "has a weight that is not a number above 0.")
    if test.weight != 1 and not task.split:
        raise _usage_error(
            test,
            f"has a weight, but {task.name} is all or nothing. "
            f"Give that task `split = true` in {SPEC_FILE}, or remove the weight.",
        )
    weight: float = test.weight
    return weight


def _title_of(test: ListedTest, hidden: bool) -> str:
    """Make a title from the first paragraph of the test's docstring, or else from its name."""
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
    elif len(tasks) == 1:
        return tasks[0]
    else:
        found = [task for task in tasks if matches_test(task.checks, test.id)]
    if not found:
        raise _usage_error(
            test,
            'belongs to no task. Put @pytest.mark.task("...") above it, with one of: '
            f"{', '.join(task.name for task in tasks)}. "
            f"Or list it under that task's `checks` in {SPEC_FILE}.",
        )
    return found[0]


def run_check(check: Check, session: Session) -> Failure | None:
    """Run a check wherever it has to run, and return its failure, if it fails."""
    if check.item and not check.runs_in_sandbox:
        failure = _run_in_this_process(check.item, session)
        if not session.must_run_in_sandbox:
            return failure
        check.runs_in_sandbox = True
    return _run_in_sandbox(check.id, session)


def _run_in_sandbox(test_id: str, session: Session) -> Failure | None:
    """Have the sandbox run one of its tests."""
    session.start_check()
    session.latest_report = SandboxReport()
    request, limits = Request.for_test(test_id), session.assignment.limits
    session.sent_requests.append(SentRequest(request))
    try:
        reply = session.sandbox.perform(request)
    except Interrupted as stop:
        return session.failure_from("Your code", stop)
    session.latest_report = read_report(reply.extra)
    score, printed = session.latest_report.score, clipped(reply.printed, 1000)
    has_passed = reply.value is True
    # As on Gradescope, a score from `set_score` counts whether or not the test then passes.
    if score == 1 or (score is None and has_passed):
        return None
    if reply.error and RanOutOfTime.__name__ in reply.error.kinds:
        # This failure's text is shown even for a hidden test, so drop what the code printed.
        failure, printed = session.failure_from("Your code", out_of_cpu(limits)), ""
    elif reply.error:
        failure = failure_for(reply.error, "Your code", Detail(""), limits)
    elif has_passed:
        failure = Failure(Verdict.FAILED, Detail(f"The test gave {score:.0%} of its points."))
    else:
        failure = Failure(Verdict.FAILED, read_detail(reply.value))
    failure.detail = replace(failure.detail, printed=printed)
    failure.sent_requests, failure.credit = tuple(session.sent_requests), score or 0
    return failure


def _run_in_this_process(item: Any, session: Session) -> Failure | None:
    """Run a check's test function here, with `student` sending its calls to the sandbox."""
    error = None
    with session.check(session.known_hang):
        try:
            _run_with_fixtures(item)
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            # The traceback's frames would keep the student's results alive, however large.
            error = raised.with_traceback(None)
        if session.grader_error:
            raise session.grader_error
        return failure_of(error, session)


def _run_with_fixtures(item: Any) -> None:
    """Set up, call and tear down a test as pytest does, without pytest's slow reports."""
    item._initrequest()
    vars(item).pop("_excinfo", None)
    try:
        item.session._setupstate.setup(item)
        item.runtest()
        # A TestCase does not raise what went wrong, but hands it to the item.
        for caught in vars(item).pop("_excinfo", None) or ():
            raise caught.value
    finally:
        # The teardown of `tmp_path` expects this entry, which pytest's reports would have made.
        item.stash.setdefault(tmppath_result_key, {})
        item.session._setupstate.teardown_exact(None)


def failure_of(error: BaseException | None, session: Session) -> Failure | None:
    """Return the failure of a check that raised `error`, or None if the check passed."""
    if session.final_failure or error is None:
        return session.final_failure
    if not isinstance(error, Failure):
        # pytest adds lines that begin with " +" to explain an assert. A beginner is spared those.
        problem = clipped(str(error).partition("\n +")[0], 400)
        if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
            problem = f"The check was skipped, and a skip is not a pass. {problem}"
        elif not isinstance(error, AssertionError | pytest.fail.Exception):
            problem = f"The check could not use this result ({type(error).__name__}: {problem})."
        notes = [clipped(str(note), 400) for note in getattr(error, "__notes__", ())]
        error = Failure(Verdict.FAILED, session.detail("\n".join([problem.rstrip(), *notes])))
    error.sent_requests = error.sent_requests or tuple(session.sent_requests)
    return error


class CheckRunner:
    """Runs each check at most once. Tests may share state, so they run in pytest's order."""

    def __init__(self, checks: Sequence[Check], session: Session) -> None:
        self.hung_tasks: set[str] = set()
        """The names of the tasks in which a check has exceeded a time or memory limit."""
        self.avoided_tasks: set[str] = set()
        """The names of the tasks that the caller expects to hang, from an earlier run."""
        self.reports: dict[Check, SandboxReport] = {}
        """What the sandbox reported about each test that has run."""
        self._session = session
        self._sandbox_tests = [check for check in checks if check.item is None]
        self._failures: dict[Check, Failure | None] = {}
        self._next_test = 0
        """The index in `_sandbox_tests` of the first test that has not been run or skipped."""

    def failure(self, check: Check) -> Failure | None:
        """Return this check's failure, if any. Before a sandbox test, the earlier tests are run."""
        if check not in self._failures and check.item is None:
            index = self._sandbox_tests.index(check)
            self.run_tests(before=index)
            self._next_test = max(self._next_test, index + 1)
        if check not in self._failures:
            self._run(check)
        return self._failures[check]

    def run_tests(self, before: int | None = None) -> None:
        """Run the sandbox's remaining tests, up to this index, unless they would probably hang."""
        for check in self._sandbox_tests[self._next_test : before]:
            self._next_test += 1
            if not self._would_probably_hang(check):
                self._run(check)

    def start_again(self) -> None:
        """Call this when the sandbox closes. If tests remain, the earlier ones will run again."""
        if any(test not in self._failures for test in self._sandbox_tests):
            self._next_test = 0

    def _would_probably_hang(self, check: Check) -> bool:
        if check.task in self.hung_tasks | self.avoided_tasks:
            return True
        assignment = self._session.assignment
        foundations = assignment.foundations(assignment.task(check.task))
        return any(task.name in self.hung_tasks for task in foundations)

    def _run(self, check: Check) -> None:
        failure = run_check(check, self._session)
        if check.runs_in_sandbox:
            self.reports.setdefault(check, self._session.latest_report)
        if failure and failure.verdict is Verdict.OVER_LIMIT:
            self.hung_tasks.add(check.task)
        self._failures.setdefault(check, failure)


def add_last_call(failure: Failure, task: Task, session: Session) -> None:
    """Run a failed test again, to learn its last call of the student's code and the result."""
    tests = [sent.request for sent in failure.sent_requests if sent.request.is_test]
    if not tests or failure.verdict is not Verdict.FAILED or failure.detail.called:
        return
    # A notebook would run again from the top, which is wasted on a task that has no function.
    if session.assignment.notebook and session.parameters.keys().isdisjoint(task.functions):
        return
    with suppress(Interrupted):
        # Passing True asks the sandbox to reply with the last call, in place of a verdict.
        match session.sandbox.perform(tests[0]._replace(arguments=[True])).value:
            case [str(called), str(returned)]:
                called, returned = clipped(called, 2000), clipped(returned, 600)
                failure.detail = replace(failure.detail, called=called, returned=returned)


def too_many_hangs(task: Task, check: Check, hangs: int) -> bool:
    """Whether to skip this check, given how many of its task's checks have already hung."""
    # Each of an imported suite's tests has its own points, so one slow test must not cost them all.
    most = _MOST_HANGS_IN_A_SPLIT_TASK if task.split and check.runs_in_sandbox else 1
    return hangs >= most


def task_result(task: Task, checks: Sequence[CheckResult]) -> TaskResult:
    """Score a task. A `split` task adds up its checks' weights. Any other is all or nothing."""
    total = sum(check.weight for check in checks)
    if task.split and total:
        share = (
            sum(check.weight * (1 if check.passed else check.credit) for check in checks) / total
        )
    else:
        share = 1 if checks and all(check.passed for check in checks) else 0
    score = round(task.points * share, 2)
    result = TaskResult(task.name, task.title, score, task.points, tuple(checks))
    if (example := result.example) is None:
        return result
    return replace(result, hint=example.hint, line=example.detail.line if example.detail else None)
