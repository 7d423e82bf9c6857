"""Groups ordinary tests into tasks, each named after the function or class that it tests."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from autograder.course.regions import written_names
from autograder.importing.suite_files import SuiteFiles
from autograder.importing.trial_run import CollectedTest
from autograder.model.assignment import Task, matches_test
from autograder.source.statements import DEFINITIONS, FUNCTIONS, Names, names_needed_for, reachable


def tasks_for(
    reference: str, tested: set[str], tests: Sequence[CollectedTest], suite: SuiteFiles
) -> list[Task]:
    """Make a task for each subject: the function, class or value that some test is about.

    If a test uses none of the `tested` names, as when it runs a program, its subject is its file.
    """
    nodes = ast.parse(reference).body
    names = [Names(node) for node in nodes]
    definitions = {node.name for node in nodes if isinstance(node, DEFINITIONS)}
    functions = {node.name for node in nodes if isinstance(node, FUNCTIONS)}
    written = [name for name in written_names(reference) if name in tested]
    calls = {call for test in tests for call in test.calls}
    needs = {name: _needed_by(name, names, calls) for name in written}
    uses = {test.id: _used_by(test, suite, tested, functions) for test in tests}
    subjects = {test.id: _subject(test, uses[test.id], needs, definitions) for test in tests}
    for test_id, subject in subjects.items():
        needs[subject] = needs.get(subject, set()) | uses[test_id]
    # Where any test has a weight, Gradescope gives the others no points.
    default_weight = 1 if all(test.weight is None for test in tests) else 0
    taken = {name for each in names for name in each.binds}
    unclaimed = [name for name in written if name not in subjects.values()]
    tasks: list[Task] = []
    for subject in _dependencies_first(needs):
        own = [test for test in tests if subjects[test.id] == subject]
        if not own:
            continue
        others = [test_id for test_id in subjects if subjects[test_id] != subject]
        used = set().union(*(uses[test.id] for test in own))
        depended_on = used.union(*(needs.get(name, ()) for name in used))
        # A name that is no test's subject goes to the first task that uses it.
        claimed = [name for name in unclaimed if name in used]
        unclaimed = [name for name in unclaimed if name not in used]
        weights = (default_weight if test.weight is None else test.weight for test in own)
        task = Task(
            name=_task_name(subject, taken),
            points=round(sum(weights), 2),
            title=subject if subject in written else "",
            functions=(subject, *claimed) if subject in written else (),
            builds_on=tuple(t.name for t in tasks if depended_on.intersection(t.functions)),
            split=True,
            checks=tuple(dict.fromkeys(_checks_pattern(test.id, others) for test in own)),
        )
        tasks.append(task)
        taken.add(task.name)
    # Names that tests import but never use go to the last task, so that the stub has them.
    for index, task in reversed(list(enumerate(tasks))):
        if task.functions[0] in written:
            tasks[index] = replace(task, functions=(*task.functions, *unclaimed))
            break
    return tasks


def _needed_by(name: str, names: list[Names], calls: Collection[tuple[str, str]]) -> set[str]:
    """Find what a name depends on, from the answer's code and from the trial run's `calls`."""

    def needed_directly_by(user: str) -> set[str]:
        return names_needed_for([user], names) | {
            callee for caller, callee in calls if caller == user
        }

    return reachable([name], needed_directly_by)


def _used_by(
    test: CollectedTest, suite: SuiteFiles, tested: set[str], functions: set[str]
) -> set[str]:
    """Find the `tested` names that a test uses. A function counts only if it is really called."""
    # Skip a `try` around imports: it mentions every imported name, and not just this test's.
    parts = [part for part in suite.used_by([test.id]) if not isinstance(part.node, ast.Try)]
    mentioned = {name for part in parts for name in part.names | part.attributes}
    called = {callee for caller, callee in test.calls if not caller}
    reached = {callee for _, callee in test.calls}
    if reached & tested:
        mentioned -= functions - reached
    return (called | mentioned) & tested


def _subject(
    test: CollectedTest, used: set[str], needs: Mapping[str, set[str]], definitions: set[str]
) -> str:
    """Choose the name that a test is about, or the path of its file if it uses none."""
    candidates = [name for name in needs if name in used]
    file, _, title = test.id.lower().replace("_", "").partition("::")
    # A test prepares its inputs first, and calls its subject last.
    called = [callee for caller, callee in test.calls if not caller]

    def rank(name: str) -> tuple[int, ...]:
        """List the signs that the test is about this name, the strongest first."""
        is_helper = any(name in needs[other] for other in candidates if other not in needs[name])
        spelling = name.lower().replace("_", "")
        return (
            not is_helper,
            name in definitions,
            len(spelling) if spelling in title else 0,
            spelling in file,
            called.index(name) if name in called else -1,
            candidates.index(name),
        )

    return max(candidates, key=rank, default=test.path)


def _dependencies_first(needs: Mapping[str, set[str]]) -> list[str]:
    """Sort the names so that each follows those that it needs. Otherwise keep their order."""
    ordered: list[str] = []
    entered: set[str] = set()

    def visit(name: str) -> None:
        if name not in entered:
            entered.add(name)
            for needed in needs:
                if needed in needs[name]:
                    visit(needed)
            ordered.append(name)

    for name in needs:
        visit(name)
    return ordered


def _task_name(subject: str, taken: Collection[str]) -> str:
    """Name a task. A function gives its own name, and `tests/test_temp.py` gives `temp`."""
    if subject.isascii() and subject.isidentifier():
        return subject
    name = re.sub(r"^tests?_|_tests?$", "", PurePosixPath(subject).stem)
    if not (name.isascii() and name.isidentifier()):
        name = "task"
    options = [name, f"{name}_tests", *(f"{name}_{number}" for number in range(2, len(taken) + 3))]
    return next(option for option in options if option not in taken)


def _checks_pattern(test_id: str, others: Sequence[str]) -> str:
    """Return the widest pattern, such as a class's name, that fits a test but not the `others`."""
    path, *inside = test_id.partition("[")[0].split("::")
    for option in [*inside, "::".join(inside), "::".join([path, *inside])]:
        # Most ids can be ruled out without matching, which matters for thousands of cases.
        if not any(matches_test([option], other) for other in others if option in other):
            return option
    return test_id
