"""Checks the two TOML files. Each error gives the key, the cause and the remedy."""

import ast
import dataclasses
import difflib
import keyword
import math
import re
import sys
import tomllib
import typing
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from fnmatch import fnmatchcase
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import pydantic
from pydantic_core import ErrorDetails, to_json

from autograder.course.variants import VARIANTS_FILE, Variants
from autograder.model.assignment import (
    ANY_PACKAGE,
    HIDDEN_FILES,
    SPEC_FILE,
    VISIBLE_FILES,
    Assignment,
    Question,
    Task,
    assignment_from,
)
from autograder.model.errors import KitError

T = TypeVar("T")
Fault = tuple[str, str]
"""A key, and what is wrong with its value, with the remedy."""

_RESERVED_NAMES = {"autograder", "numpy", "pytest", "conftest", "grade", "plots", "probes"}
_RESERVED_NAMES |= {"examples", "explore", "picture"}
_EXPECTED = {
    "float_type": "a number, without quotes",
    "int_type": "a whole number, without quotes",
    "string_type": "text in quotes",
    "bool_type": "true or false, without quotes",
    "tuple_type": "a list in square brackets",
    "dataclass_type": "a table of keys",
}
_DUE_EXAMPLE = "a date and time with its offset from UTC, such as 2027-03-04T23:59:00-05:00"


def name_problem(name: str) -> str | None:
    """Say why `name` cannot name an assignment, whose stub is the module `<name>.py`."""
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        return f"{name} cannot name a Python file. Use letters, digits and _, with a letter first."
    if name in sys.stdlib_module_names or name in _RESERVED_NAMES or _holds_checks(f"{name}.py"):
        return f"{name}.py would hide a module that the checks need. Choose another name."
    return None


def _holds_checks(file: str) -> bool:
    return fnmatchcase(file, VISIBLE_FILES) or fnmatchcase(file, HIDDEN_FILES)


def valid_assignment(name: str, content: bytes) -> Assignment:
    place = f"assignments/{name}/{SPEC_FILE}"
    table = _table(place, content)
    _typed(place, Assignment, table)
    assignment = assignment_from(table["name"], table)
    _refuse(place, _assignment_faults(name, assignment))
    return assignment


def valid_variants(assignment: Assignment, content: bytes) -> Variants:
    place = f"solutions/{assignment.name}/{VARIANTS_FILE}"
    variants = _typed(place, Variants, _table(place, content))
    _refuse(place, _variant_faults(assignment, variants))
    return variants


def _table(place: str, content: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise KitError(f"{place} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        # A space pasted from a web page looks like any other, so the line is spelt out.
        lines = content.decode("utf-8-sig").split("\n")
        shown = "."
        if found := re.search(r"at line (\d+)", str(error)):
            line = lines[int(found[1]) - 1][:200].removesuffix("\r")
            shown = f": {line!r}"
        raise KitError(f"{place} is not valid TOML: {error}. Correct that line{shown}") from None


def _typed(place: str, kind: type[T], table: dict[str, Any]) -> T:
    """Build the dataclass `kind` from a table, or raise `KitError` for each wrong type or key."""
    # Given JSON, pydantic's strict mode takes a list for a tuple, but still refuses "5" for 5.
    try:
        return pydantic.TypeAdapter(kind).validate_json(to_json(table), strict=True, extra="forbid")
    except pydantic.ValidationError as error:
        raise _error(place, (_explained(kind, entry) for entry in error.errors())) from None


def _explained(kind: type, error: ErrorDetails) -> Fault:
    path = error["loc"]
    key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")
    if error["type"] == "missing":
        return key, "is missing. Add it."
    if error["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
        if len(path) > 1 and path[-1] in _keys_at(kind, ()):
            return key, "belongs at the top of the file. Move it above the first [table]."
        return key, "is not a known key. " + _choices(str(path[-1]), _keys_at(kind, path[:-1]))
    if error["type"] == "tuple_type" and isinstance(error["input"], dict):
        return key, f"is one table. Write each one under [[{key}]], with two brackets."
    expected = _EXPECTED.get(error["type"], error.get("ctx", {}).get("expected", error["msg"]))
    if path[-1] in ("due", "last_date"):
        expected = _DUE_EXAMPLE
    return key, f"is {error['input']!r}. Write {expected}."


def _keys_at(kind: Any, path: Iterable[int | str]) -> list[str]:
    """The keys that the table at `path` may have."""
    for part in path:
        if isinstance(part, str):
            kind = typing.get_type_hints(kind)[part]
            kind = next(iter(typing.get_args(kind)), kind)
    return [field.name for field in dataclasses.fields(kind)]


def _choices(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown word: the nearest known one, or else all of them."""
    options = list(known)
    if close := difflib.get_close_matches(word, options, n=1):
        return f"Did you mean {close[0]}?"
    return f"Use one of: {', '.join(options)}." if options else "Remove it."


def _error(place: str, faults: Iterable[Fault]) -> KitError:
    return KitError("\n".join(f"{place}: {key} {cause}" for key, cause in faults))


def _refuse(place: str, faults: Iterator[Fault]) -> None:
    if found := list(faults):
        raise _error(place, found)


def _assignment_faults(folder: str, assignment: Assignment) -> Iterator[Fault]:
    if assignment.name != folder:
        yield "name", f"is {assignment.name}, but the folder is {folder}. Make them the same."
    elif problem := name_problem(folder):
        yield "name", f"is not usable: {problem}"
    if not assignment.title.strip():
        yield "title", "is empty. Write the name that students will see."
    if not assignment.tasks:
        yield "tasks", "is empty. Add a [[tasks]] table with a name and points."
    earlier: list[str] = []
    groups: dict[str, Sequence[Task | Question]]
    groups = {"tasks": assignment.tasks, "questions": assignment.questions}
    for group, entries in groups.items():
        for number, entry in enumerate(entries, 1):
            key = f"{group}[{number}]"
            if not (entry.name.isascii() and entry.name.isidentifier()):
                yield f"{key}.name", f"is {entry.name!r}. Use only letters, digits and _."
            if entry.name in earlier:
                yield f"{key}.name", f"repeats {entry.name}. Give each its own name."
            if not 0 <= entry.points < math.inf or round(entry.points, 2) != entry.points:
                yield f"{key}.points", f"is {entry.points}. Write 0 or more, to two decimals."
            for name in getattr(entry, "functions", ()):
                if name != entry.name and not name.isidentifier():
                    remedy = "Name a top-level function or, for a method, its class."
                    yield f"{key}.functions", f"holds {name!r}. {remedy}"
            for name in getattr(entry, "forbidden", ()):
                if not all(part.isidentifier() for part in name.removeprefix(".").split(".")):
                    yield f"{key}.forbidden", f"holds {name!r}. Write a name, as in numpy.dot."
            for link in ("builds_on", "only_with"):
                for name in getattr(entry, link, ()):
                    if name not in earlier:
                        remedy = _choices(name, earlier)
                        yield f"{key}.{link}", f"names {name}, which is no earlier task. {remedy}"
            earlier.append(entry.name)
    if assignment.tasks and assignment.max_score == 0:
        yield "tasks", "are all worth 0 points. Give at least one some points."
    if not 0 < assignment.limits.cpu_seconds <= 600:
        yield "limits.cpu_seconds", "is out of range. Write a number above 0, up to 600."
    if not 64 <= assignment.limits.memory_mib <= 2**20:
        yield "limits.memory_mib", "is out of range. Write a whole number, 64 or more."
    for package in assignment.packages:
        if package != ANY_PACKAGE and not package.isidentifier():
            yield "packages", f"holds {package!r}. Write the name that is imported, as in sklearn."
    yield from _path_faults(assignment)
    for name in assignment.helpers:
        if not name.endswith(".py") or "/" in name:
            yield "helpers", f"holds {name}. Write the name of a .py file beside {SPEC_FILE}."
        elif problem := name_problem(name.removesuffix(".py")):
            yield "helpers", f"holds a name that is not usable: {problem}"
    if assignment.module != assignment.name and (problem := name_problem(assignment.module)):
        yield "module", f"is not usable: {problem}"
    yield from _late_faults(assignment)


def _path_faults(assignment: Assignment) -> Iterator[Fault]:
    notebooks = [assignment.notebook] if assignment.notebook else []
    paths = {
        "files": assignment.files,
        "notebook": notebooks,
        "tests": assignment.tests,
        "data": assignment.data,
        "python_path": assignment.python_path,
    }
    suffixes = {"files": ".py", "notebook": ".ipynb", "tests": ".py"}
    built = {*assignment.student_files, assignment.notebook or f"{assignment.name}.ipynb"}
    for key, names in paths.items():
        for name in names:
            if any(part[:1] in ("", ".") for part in name.split("/")) or set(name) & set("\\:"):
                yield key, f"holds {name}. Write a path inside the assignment's folder, with /."
            elif not name.endswith(suffixes.get(key, "")):
                yield key, f"holds {name}. Write the path of a {suffixes[key]} file."
            elif key in ("tests", "data") and name in built:
                yield key, f"holds {name}, which is built from the reference. Remove it."


def _late_faults(assignment: Assignment) -> Iterator[Fault]:
    if (late := assignment.late) is None:
        return
    due: date | time | str = late.due
    last: date | time | str | None = late.last_date
    if not isinstance(due, datetime) or not (due.tzinfo or late.zone):
        yield "late.due", f"is {due}. Write, without quotes, {_DUE_EXAMPLE}."
    elif late.zone and not isinstance(due.tzinfo, ZoneInfo):
        yield "late.zone", f"is {late.zone!r}, which is no zone. Write one like America/New_York."
    elif last is not None and not isinstance(last, datetime):
        yield "late.last_date", f"is {last}. Write, without quotes, {_DUE_EXAMPLE}."
    elif late.closes_at and late.closes_at < due:
        yield "late.last_date", "is before the due date. Write that date or a later one."
    for key in ("percent_per_day", "max_percent"):
        if not 0 <= getattr(late, key) <= 100:
            yield f"late.{key}", "is out of range. Write a number from 0 to 100."
    if not 0 <= late.grace_minutes <= 525_600:
        yield "late.grace_minutes", "is out of range. Write 0 or more, up to a year's worth."


def _variant_faults(assignment: Assignment, variants: Variants) -> Iterator[Fault]:
    tasks = [task.name for task in assignment.tasks]
    seen: set[str] = set()
    for group, entries in (("right", variants.right), ("wrong", variants.wrong)):
        for entry in entries:
            if not entry.name.strip():
                yield group, "has a variant with an empty name. Give it one."
            elif entry.name in seen:
                yield f"{group}.{entry.name}", "appears twice. Give each variant its own name."
            seen.add(entry.name)
            try:
                ast.parse(entry.code)
            except SyntaxError as error:
                cause = f"does not parse at its line {error.lineno}: {error.msg}. Correct it."
                yield f"{group}.{entry.name}.code", cause
    for wrong in variants.wrong:
        key = f"wrong.{wrong.name}"
        for name in (wrong.task, *wrong.also_loses):
            if name not in tasks:
                yield key, f"names {name}, which is not a task. {_choices(name, tasks)}"
        named = [other.name for other in variants.wrong if other.hint and other.task == wrong.task]
        if wrong.same_as and wrong.hint:
            yield key, "has both hint and same_as. Keep one: same_as borrows the other's hint."
        elif wrong.same_as and wrong.same_as not in named:
            remedy = _choices(wrong.same_as, named)
            yield f"{key}.same_as", f"is not a named mistake of {wrong.task}. {remedy}"
        if wrong.earns and wrong.task in tasks:
            points = assignment.task(wrong.task).points
            forms = [other for other in variants.wrong if other.mistake == wrong.name]
            if not wrong.hint:
                yield f"{key}.earns", "belongs on the variant with the hint. Move it."
            elif any(form.judged_by for form in forms):
                remedy = "No hidden input can confirm it. Remove earns, or judged_by."
                yield f"{key}.earns", f"is for a mistake that is judged_by probes. {remedy}"
            elif not 0 < wrong.earns < points or round(wrong.earns, 2) != wrong.earns:
                yield f"{key}.earns", f"is {wrong.earns}. Write more than 0 and less than {points}."
