"""Groups ordinary tests into tasks."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import replace

from autograder.course.regions import written_names
from autograder.importing.suite_files import WrittenTest
from autograder.model.assignment import Task
from autograder.model.errors import KitError
from autograder.source.statements import DEFINITIONS, Names, names_behind


def only_of_given_code(reference: str, uses: Mapping[WrittenTest, set[str]]) -> list[WrittenTest]:
    """The tests that the stub would pass. One whose uses cannot be read is not among them."""
    names, written = [Names(node) for node in ast.parse(reference).body], written_names(reference)
    behind = {test: names_behind(used, names) for test, used in uses.items()}
    return [test for test, found in behind.items() if found and found.isdisjoint(written)]


def tasks_for(
    reference: str,
    tested: Collection[str],
    uses: Mapping[WrittenTest, set[str]],
    places: Mapping[WrittenTest, str],
) -> list[Task]:
    """A test belongs to the most advanced thing that it uses, and each such thing is a task."""
    nodes = ast.parse(reference).body
    names = [Names(node) for node in nodes]
    kinds = {node.name: type(node) for node in nodes if isinstance(node, DEFINITIONS)}
    needs = {n: names_behind([n], names) for n in written_names(reference) if n in tested}
    if not needs or not uses:
        raise KitError("No test that counts uses anything that students would have to write.")
    subjects = {test: _subject(test, used, needs, kinds) for test, used in uses.items()}
    for test, subject in subjects.items():
        needs[subject] = needs[subject] | uses[test]
    written = _in_order(needs)
    tasks: list[Task] = []
    unclaimed = [name for name in written if name not in subjects.values()]
    for subject in (name for name in written if name in subjects.values()):
        tests = [test for test in uses if subjects[test] == subject]
        used = set().union(*(uses[test] for test in tests))
        functions = [subject, *(name for name in unclaimed if name in used)]
        unclaimed = [name for name in unclaimed if name not in used]
        behind = names_behind(used, names)
        tasks.append(
            Task(
                subject if subject.isascii() else f"task_{len(tasks) + 1}",
                len(tests),
                functions=tuple(functions),
                builds_on=tuple(task.name for task in tasks if behind.intersection(task.functions)),
                split=True,
                checks=tuple(dict.fromkeys(_pattern(test, subjects, places) for test in tests)),
            )
        )
    last = tasks.pop()
    # Tests that are made while the file runs have no name that could be listed here.
    return [*tasks, replace(last, functions=(*last.functions, *unclaimed), checks=("*",))]


def _subject(
    test: WrittenTest, used: set[str], needs: Mapping[str, set[str]], kinds: Mapping[str, type]
) -> str:
    """Of what nothing else in the test needs: the one that its name says, or a function first."""
    candidates = [name for name in needs if name in used] or list(needs)
    title = test.name.lower().replace("_", "")

    def rank(name: str) -> tuple[bool, bool, bool, bool, int]:
        is_top = not any(name in needs[other] for other in candidates if other not in needs[name])
        is_named = name.lower().replace("_", "") in title
        is_function = kinds.get(name, ast.ClassDef) is not ast.ClassDef
        return is_top, name in kinds, is_named, is_function, candidates.index(name)

    return max(candidates, key=rank)


def _in_order(needs: Mapping[str, set[str]]) -> list[str]:
    """Whatever a name needs comes before it. Otherwise the answer's own order stands."""
    ordered: list[str] = []
    entered: set[str] = set()

    def visit(name: str) -> None:
        if name not in entered:
            entered.add(name)
            for needed in filter(needs[name].__contains__, needs):
                visit(needed)
            ordered.append(name)

    for name in needs:
        visit(name)
    return ordered


def _pattern(
    test: WrittenTest, subjects: Mapping[WrittenTest, str], places: Mapping[WrittenTest, str]
) -> str:
    """The widest name for this test that takes in none of another task's."""
    foreign = [other for other, subject in subjects.items() if subject != subjects[test]]
    whole_class = [test.owner.name] if test.owner and test.owner.name not in test.file.bases else []
    options = [*whole_class, test.node.name, test.name, f"{places[test]}::{test.name}"]
    fitting = (p for p in options if not any(other.matches(p, places[other]) for other in foreign))
    return next(fitting, options[-1])
