"""Groups ordinary tests into tasks, each named after the function or class that it tests."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from autograder.course.regions import written_names
from autograder.importing.trial_run import SeenTest
from autograder.model.assignment import Task, names_test
from autograder.source.statements import DEFINITIONS, Names, names_behind


def tasks_for(
    reference: str,
    tested: Collection[str],
    tests: Sequence[SeenTest],
    uses: Mapping[str, set[str]],
) -> list[Task]:
    """Make a task of each function, class or value that is the most advanced one of some test.

    `uses` gives the answer's names that each test uses, by its id. Tests that use none, such as
    those which run a program, make one task for each file.
    """
    nodes = ast.parse(reference).body
    definitions = {node.name for node in nodes if isinstance(node, DEFINITIONS)}
    written = [name for name in written_names(reference) if name in tested]
    defined = {name for node in nodes for name in Names(node).binds}
    needs = _needs(written, nodes, tests)
    subjects = {test.id: _subject(test, uses[test.id], needs, definitions) for test in tests}
    for test_id, subject in subjects.items():
        needs[subject] = needs.get(subject, set()) | uses[test_id]
    # Where any test has a weight, Gradescope gives the others no points.
    default_weight = 1 if all(test.weight is None for test in tests) else 0
    unclaimed = [name for name in written if name not in subjects.values()]
    tasks: list[Task] = []
    for subject in _in_order(needs):
        own = [test for test in tests if subjects[test.id] == subject]
        if not own:
            continue
        others = [test_id for test_id in subjects if subjects[test_id] != subject]
        used = set().union(*(uses[test.id] for test in own))
        behind = used.union(*(needs.get(name, ()) for name in used))
        functions = [subject, *(name for name in unclaimed if name in used)]
        unclaimed = [name for name in unclaimed if name not in used]
        weights = (default_weight if test.weight is None else test.weight for test in own)
        tasks.append(
            Task(
                _task_name(subject, tasks, defined),
                round(sum(weights), 2),
                title=subject if subject in written else "",
                functions=tuple(functions) if subject in written else (),
                builds_on=tuple(task.name for task in tasks if behind.intersection(task.functions)),
                split=True,
                checks=tuple(dict.fromkeys(_pattern(test.id, others) for test in own)),
            )
        )
    # The tests import these names without using them, so the stub has to have them.
    for index, task in reversed(list(enumerate(tasks))):
        if task.functions[0] in written:
            tasks[index] = replace(task, functions=(*task.functions, *unclaimed))
            break
    return tasks


def _needs(
    written: Sequence[str], nodes: Sequence[ast.stmt], tests: Iterable[SeenTest]
) -> dict[str, set[str]]:
    """What each name depends on: by the text of the answer, and by the calls that it made."""
    names = [Names(node) for node in nodes]
    calls = {(caller, callee) for test in tests for caller, callee in test.calls}
    needs = {}
    for name in written:
        found: set[str] = set()
        more = {name}
        while more:
            found |= more | names_behind(more, names)
            more = {callee for caller, callee in calls if caller in found} - found
        needs[name] = found
    return needs


def _subject(
    test: SeenTest, used: set[str], needs: Mapping[str, set[str]], definitions: set[str]
) -> str:
    """The name that a test is about, or the path of its file if it uses none."""
    candidates = [name for name in needs if name in used]
    file, _, title = test.id.lower().replace("_", "").partition("::")
    # A test prepares its inputs first, and calls its subject last.
    called = [callee for caller, callee in test.calls if not caller]

    def rank(name: str) -> tuple[int, ...]:
        """The earlier of these signs count for more."""
        is_needed = any(name in needs[other] for other in candidates if other not in needs[name])
        spelling = name.lower().replace("_", "")
        return (
            not is_needed,
            name in definitions,
            len(spelling) if spelling in title else 0,
            spelling in file,
            called.index(name) if name in called else -1,
            candidates.index(name),
        )

    return max(candidates, key=rank, default=test.path)


def _in_order(needs: Mapping[str, set[str]]) -> list[str]:
    """Whatever a name needs comes before it. Otherwise the answer's own order stands."""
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


def _task_name(subject: str, earlier: Sequence[Task], defined: Collection[str]) -> str:
    """A name of the answer's stands as it is, and `tests/test_temp.py` becomes `temp`."""
    name, taken = subject, {task.name for task in earlier}
    if subject.endswith(".py"):
        # A task stands for the function of its name, and this one tests none.
        taken.update(defined)
        name = re.sub(r"^tests?_|_tests?$", "", PurePosixPath(subject).stem)
    if not (name.isascii() and name.isidentifier()):
        name = "task"
    options = [name, f"{name}_tests", *(f"{name}_{number}" for number in range(2, len(taken) + 3))]
    return next(option for option in options if option not in taken)


def _pattern(test_id: str, others: Sequence[str]) -> str:
    """The widest name for this test that takes in none of the `others`."""
    path, *inside = test_id.partition("[")[0].split("::")
    options = [*inside, "::".join(inside), "::".join([path, *inside])]
    for option in options:
        # Most ids can be ruled out without matching, which matters for thousands of cases.
        if not any(names_test([option], other) for other in others if option in other):
            return option
    return test_id
