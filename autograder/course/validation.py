"""Checks assignment.toml and variants.toml. Each error gives the key, the cause and the remedy."""

import ast
import keyword
import math
import sys
import tomllib
import typing
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from difflib import get_close_matches
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import pydantic
from pydantic_core import ErrorDetails, to_json

from autograder.course.variants import VARIANTS_FILE, Variants
from autograder.model.assignment import (
    ANY_PACKAGE,
    SPEC_FILE,
    Assignment,
    LatePolicy,
    Question,
    Task,
    assignment_from,
)
from autograder.model.errors import KitError

T = TypeVar("T")
Fault = tuple[str, str]
"""A key, and the rest of a message about it, as in `("title", "is empty. Write...")`."""

_RELEASE_MODULES = ("conftest", "grade", "plots", "probes", "examples", "explore", "picture")
_TAKEN_NAMES = {*_RELEASE_MODULES, "autograder", "numpy", "pytest", *sys.stdlib_module_names}
# The keys of assignment.toml that hold paths, and the suffix that each key's paths must have.
_PATH_SUFFIXES = {
    "files": ".py",
    "notebook": ".ipynb",
    "tests": ".py",
    "data": "",
    "python_path": "",
}
# For each of pydantic's type errors, what the author should have written.
_EXPECTED = {
    "float_type": "a number, without quotes",
    "int_type": "a whole number, without quotes",
    "string_type": "text in quotes",
    "bool_type": "true or false, without quotes",
    "tuple_type": "a list in square brackets, or each table under a heading in [[two]] brackets",
    "dataclass_type": "a table of keys",
}
_A_DATE = "a date and time with its offset from UTC, and no quotes: 2027-03-04T23:59:00-05:00"


def name_problem(name: str) -> str | None:
    """Say why `<name>.py` cannot be an assignment's or a helper's file, or return None."""
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        return f"{name} cannot name a Python file. Use letters, digits and _, with a letter first."
    if name in _TAKEN_NAMES or name.startswith(("test_visible", "test_hidden")):
        return f"{name}.py would hide a module that the checks need. Choose another name."
    return None


def valid_assignment(name: str, content: bytes) -> Assignment:
    place = f"assignments/{name}/{SPEC_FILE}"
    table = _parse_toml(place, content)
    # This only checks the types. `assignment_from` builds the value, as it does in a release.
    _as_dataclass(place, Assignment, table)
    assignment = assignment_from(table["name"], table)
    _raise_faults(place, _assignment_faults(name, assignment))
    return assignment


def valid_variants(assignment: Assignment, content: bytes) -> Variants:
    place = f"solutions/{assignment.name}/{VARIANTS_FILE}"
    variants = _as_dataclass(place, Variants, _parse_toml(place, content))
    _raise_faults(place, _variant_faults(assignment, variants))
    return variants


def _parse_toml(place: str, content: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise KitError(f"{place} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        # The cause may be an invisible character pasted from a web page, so we suggest retyping.
        raise KitError(f"{place} is not valid TOML: {error}. Type that line again.") from None


def _raise_faults(place: str, faults: Iterable[Fault]) -> None:
    if lines := [f"{place}: {key} {cause}" for key, cause in faults]:
        raise KitError("\n".join(lines)) from None


def _as_dataclass(place: str, kind: type[T], table: dict[str, Any]) -> T:
    """Build the dataclass `kind` from a table, or raise `KitError` for each wrong type or key."""
    # We go through JSON so that strict mode accepts a list as a tuple, but still refuses "5" for 5.
    try:
        return pydantic.TypeAdapter(kind).validate_json(to_json(table), strict=True, extra="forbid")
    except pydantic.ValidationError as error:
        _raise_faults(place, [_fault_from(kind, entry) for entry in error.errors()])
        raise


def _fault_from(kind: Any, error: ErrorDetails) -> Fault:
    """Reword one of pydantic's errors for the author of the TOML file."""
    path = error["loc"]
    # The path ("tasks", 0, "points") is written as `tasks[1].points`.
    key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")
    if error["type"] == "missing":
        return key, "is missing. Add it."
    if error["type"] == "unexpected_keyword_argument":
        if path[-1] in typing.get_type_hints(kind):
            return key, "belongs at the top of the file. Move it above the first [table]."
        if len(path) > 1:
            # The key is inside a table such as `tasks: tuple[Task, ...]` or `limits: Limits`.
            table = typing.get_type_hints(kind)[str(path[0])]
            item_types = typing.get_args(table)
            kind = item_types[0] if item_types else table
        return key, f"is not a known key. {_choices(str(path[-1]), typing.get_type_hints(kind))}"
    expected = _EXPECTED.get(error["type"], error.get("ctx", {}).get("expected", error["msg"]))
    if path[-1] in ("due", "last_date"):
        expected = _A_DATE
    return key, f"is {error['input']!r}. Write {expected}."


def _choices(word: str, known: Collection[str]) -> str:
    """Suggest the known word that is closest to `word`. If none is close, list them all."""
    if nearest := get_close_matches(word, list(known), n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Use one of: {', '.join(known)}." if known else "Remove it."


def _assignment_faults(folder: str, assignment: Assignment) -> Iterator[Fault]:
    if assignment.name != folder:
        yield "name", f"is {assignment.name}, but the folder is {folder}. Make them the same."
    if not assignment.title.strip():
        yield "title", "is empty. Write the name that students will see."
    if not assignment.tasks or assignment.max_score == 0:
        yield "tasks", "are worth no points. Add a [[tasks]] table with a name and points."
    if not 0 < assignment.limits.cpu_seconds <= 600:
        yield "limits.cpu_seconds", "is out of range. Write a number above 0, up to 600."
    if not 64 <= assignment.limits.memory_mib <= 2**20:
        yield "limits.memory_mib", "is out of range. Write a whole number, 64 or more."
    for package in assignment.packages:
        if package != ANY_PACKAGE and not package.isidentifier():
            yield "packages", f"holds {package!r}. Write the name that is imported, as in sklearn."
    yield from _task_faults(assignment)
    yield from _file_faults(assignment)
    if assignment.late:
        yield from _late_faults(assignment.late)


def _task_faults(assignment: Assignment) -> Iterator[Fault]:
    entries: dict[str, Task | Question]
    entries = {f"tasks[{n}]": task for n, task in enumerate(assignment.tasks, 1)}
    entries |= {f"questions[{n}]": each for n, each in enumerate(assignment.questions, 1)}
    earlier: list[str] = []
    for key, entry in entries.items():
        if not (entry.name.isascii() and entry.name.isidentifier()):
            yield f"{key}.name", f"is {entry.name!r}. Use only letters, digits and _."
        if entry.name in earlier:
            yield f"{key}.name", f"repeats {entry.name}. Give each its own name."
        if not 0 <= entry.points < math.inf or round(entry.points, 2) != entry.points:
            yield f"{key}.points", f"is {entry.points}. Write 0 or more, to two decimals."
        if isinstance(entry, Task):
            for name in entry.functions:
                if name != entry.name and not name.isidentifier():
                    yield f"{key}.functions", f"holds {name!r}. Name a top-level function or class."
            for name in entry.forbidden:
                if not all(part.isidentifier() for part in name.removeprefix(".").split(".")):
                    yield f"{key}.forbidden", f"holds {name!r}. Write a name, as in numpy.dot."
            for link in ("builds_on", "only_with"):
                for name in sorted(set(getattr(entry, link)) - set(earlier)):
                    remedy = _choices(name, earlier)
                    yield f"{key}.{link}", f"names {name}, which is not an earlier task. {remedy}"
        earlier.append(entry.name)


def _file_faults(assignment: Assignment) -> Iterator[Fault]:
    modules = {assignment.module: "module", assignment.name: "name"}
    for name in assignment.helpers:
        modules[name.removesuffix(".py")] = "helpers"
        if not name.endswith(".py"):
            yield "helpers", f"holds {name}. Write the name of a .py file beside {SPEC_FILE}."
    for name, key in modules.items():
        if problem := name_problem(name):
            yield key, f"is not usable: {problem}"
    built = {*assignment.student_files, assignment.notebook or f"{assignment.name}.ipynb"}
    for key, suffix in _PATH_SUFFIXES.items():
        value = getattr(assignment, key)
        # `notebook` holds one path or none. The other keys hold lists.
        paths = [value] if key == "notebook" and value else value
        for name in paths:
            if any(part[:1] in ("", ".") for part in name.split("/")) or set(name) & set("\\:"):
                yield key, f"holds {name}. Write a path inside the assignment's folder, with /."
            elif not name.endswith(suffix):
                yield key, f"holds {name}. Write the path of a {suffix} file."
            elif key in ("tests", "data") and name in built:
                yield key, f"holds {name}, which is built from the reference. Remove it."


def _late_faults(late: LatePolicy) -> Iterator[Fault]:
    # pydantic also accepts a date in quotes, which `assignment_from` then leaves as text.
    if not isinstance(late.due, datetime) or not (late.due.tzinfo or late.zone):
        yield "late.due", f"is {late.due}. Write {_A_DATE}."
    elif late.zone and not isinstance(late.due.tzinfo, ZoneInfo):
        yield "late.zone", f"is {late.zone!r}, which is no zone. Write one like America/New_York."
    elif not isinstance(late.last_date, datetime | None):
        yield "late.last_date", f"is {late.last_date}. Write {_A_DATE}."
    elif late.closes_at and late.closes_at < late.due:
        yield "late.last_date", "is before the due date. Write that date or a later one."
    for key, most in {"percent_per_day": 100, "max_percent": 100, "grace_minutes": 525_600}.items():
        if not 0 <= getattr(late, key) <= most:
            yield f"late.{key}", f"is out of range. Write a number from 0 to {most}."


def _variant_faults(assignment: Assignment, variants: Variants) -> Iterator[Fault]:
    seen: set[str] = set()
    for group, entries in (("right", variants.right), ("wrong", variants.wrong)):
        for entry in entries:
            key = f"{group}.{entry.name}"
            if entry.name in seen or not entry.name.strip():
                yield key, "appears twice, or has no name. Give each variant its own."
            seen.add(entry.name)
            try:
                ast.parse(entry.code)
            except SyntaxError as error:
                yield f"{key}.code", f"does not parse at its line {error.lineno}: {error.msg}."
    points = {task.name: task.points for task in assignment.tasks}
    for wrong in variants.wrong:
        key = f"wrong.{wrong.name}"
        for name in sorted({wrong.task, *wrong.also_loses} - points.keys()):
            yield key, f"names {name}, which is not a task. {_choices(name, points)}"
        named = [other.name for other in variants.wrong if other.hint and other.task == wrong.task]
        if wrong.same_as and wrong.hint:
            yield key, "has both hint and same_as. Keep one: same_as borrows the other's hint."
        elif wrong.same_as and wrong.same_as not in named:
            remedy = _choices(wrong.same_as, named)
            yield f"{key}.same_as", f"is not a named mistake of {wrong.task}. {remedy}"
        if not wrong.earns or wrong.task not in points:
            continue
        most = points[wrong.task]
        if not wrong.hint:
            yield f"{key}.earns", "belongs on the variant with the hint. Move it."
        elif any(other.judged_by for other in variants.wrong if other.mistake == wrong.name):
            yield f"{key}.earns", "cannot be used together with judged_by. Remove either key."
        elif not 0 < wrong.earns < most or round(wrong.earns, 2) != wrong.earns:
            yield f"{key}.earns", f"is {wrong.earns}. Write more than 0 and less than {most}."
