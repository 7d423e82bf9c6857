"""Finds a project's files in a submission, wherever they lie, and joins them into one `Source`.

A handed-in file stands for the assignment's file of the same name. If several could, the folders
decide, and then the functions that it defines. So `hw1/src/deck.py` and a loose `deck (1).py`
both serve as `src/deck.py`.
"""

import ast
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from autograder.course import Materials
from autograder.intake import kinds
from autograder.intake.answers import answers_in
from autograder.intake.parsed_file import Allowance, ParsedFile, notes_on
from autograder.intake.syntax_errors import hold_newer_syntax, isolate_errors
from autograder.intake.text import guessed_text, python_text
from autograder.model.code import Source, joined_files
from autograder.model.errors import DifferentWork, NeedsAttention, OtherAssignment
from autograder.model.results import Note
from autograder.source.notebook import JoinedCells, as_source
from autograder.source.statements import DEFINITIONS, counting_definitions

# Browsers, file managers and Canvas rename a second copy of deck.py in these ways.
_COPY_ENDING = re.compile(r"( ?\(\d+\)|[ -]\d+|[ -]+copy)*(\.py)+(\.txt)?$", re.IGNORECASE)
_DEFINED_NAME = re.compile(r"^(?:async +)?(?:def|class) +(\w+)", re.MULTILINE)
_GAP = re.compile(r"raise NotImplementedError|= \.\.\.$", re.MULTILINE)
_IMPORT_LINE = re.compile(r"^[ \t]*(?:import|from) .*", re.MULTILINE)


@dataclass(frozen=True)
class ProjectFiles:
    """The student's version of each of the assignment's files that they handed in."""

    texts: dict[str, str]
    """By the path in the assignment. Modules that the student added and imports come last."""
    notes: list[Note]
    """For the student: files that are missing, or were found under another name."""


def project_source(found: Mapping[str, bytes], materials: Materials, accept: bool) -> Source:
    """Join a project's files. Raises `NeedsAttention` if there is doubt about which they are."""
    assignment = materials.assignment
    files = project_files(found, materials)
    if not files.texts:
        raise NeedsAttention(
            f"None of {kinds.listed(assignment.files)} was handed in. "
            f"Handed in: {kinds.listed(found) or 'nothing'}. Ask for the files under those names."
        )
    joined = join_files(files.texts)
    text, starts = joined.text, joined.starts
    valid = isolate_errors(joined.pieces, joined.first_lines)
    name = kinds.listed(files.texts)
    hold_newer_syntax(name, text, valid.faults)
    if not accept:
        _hold_another_project(files.texts, materials)
    definitions = counting_definitions(
        [(node.name, node) for node in valid.tree.body if isinstance(node, DEFINITIONS)]
    )
    work = ParsedFile(name, text, valid, definitions, {}, [], starts)
    answers = {}
    for question in assignment.questions:
        if written := list(answers_in(question, materials, [], text, valid)):
            answers[question.name] = "\n\n".join(filter(None, written))
    notes = (*files.notes, *notes_on(work, assignment))
    return Source(name, text, valid.code, notes, answers, starts)


def join_files(texts: Mapping[str, str]) -> JoinedCells:
    """Join files, given by their paths, as a notebook's cells are joined."""
    text, starts = joined_files(texts)
    pieces = tuple(each.removesuffix("\n") for each in texts.values())
    return JoinedCells(text.removesuffix("\n"), starts, pieces)


def project_files(found: Mapping[str, bytes], materials: Materials) -> ProjectFiles:
    """Choose a handed-in file for each of `assignment.files`, where there is one."""
    texts = _python_files(found, materials)
    names: dict[str, str] = {}
    notes = []
    for path, candidates in _candidates(texts, materials).items():
        if not candidates:
            _hold_closed_archive(found, path)
            notes.append(Note(None, f"{path} was not handed in, so the tests that need it fail."))
            continue
        names[path] = _choose(path, {name: texts[name] for name in candidates}, materials)
        if _module_name(names[path]) != _module_name(path):
            notes.append(Note(None, f"{names[path]} was graded as {path}."))
    names |= _added_modules(names, texts, materials)
    return ProjectFiles({path: texts[name] for path, name in names.items()}, notes)


def as_staff_chose(
    found: Mapping[str, bytes], chosen: str, materials: Materials
) -> dict[str, bytes]:
    """The files to grade once staff have named one of them under `file`.

    Of a project's other files, the copy that lies nearest to the chosen one counts.
    """
    if not materials.assignment.files:
        return {chosen: found[chosen]}
    passed_over = set()
    if kinds.suffix(chosen) == "ipynb":
        passed_over = {name for name in found if kinds.suffix(name) == "ipynb" and name != chosen}
    for candidates in _candidates(_python_files(found, materials), materials).values():
        nearness = {name: _agreeing(name.split("/"), chosen.split("/")) for name in candidates}
        passed_over |= {name for name in candidates if nearness[name] < max(nearness.values())}
    return {name: content for name, content in found.items() if name not in passed_over}


def _python_files(found: Mapping[str, bytes], materials: Materials) -> dict[str, str]:
    texts = {}
    allowance, given = Allowance(), set(materials.public.values())
    for name, content in found.items():
        if _COPY_ENDING.search(name) and not (kinds.is_backup(name) or kinds.is_kit_file(name)):
            if kind := kinds.kind_by_content(content):
                raise NeedsAttention(f"{name} is {kind}. Ask for it as plain text.")
            text = python_text(content)
            texts[name] = as_source(guessed_text(content) if text is None else text)
            if content not in given:
                allowance.spend(texts[name])
    return texts


def _candidates(texts: Mapping[str, str], materials: Materials) -> dict[str, list[str]]:
    """For each of the assignment's files, the handed-in files that may be it."""
    references = materials.reference_files
    others = {*materials.public, *materials.private} - set(references)
    # A student's copy of a test or of a given module must not be taken for their own work.
    known = [*references, *sorted(path for path in others if path.endswith(".py"))]
    candidates: dict[str, list[str]] = {path: [] for path in references}
    unknown = []
    for name, text in texts.items():
        fits = {
            path: (_shared_ending(name, path), len(_defined(text) & _defined_in(path, materials)))
            for path in known
            if _module_name(path) == _module_name(name)
        }
        best = [path for path, fit in fits.items() if fit == max(fits.values())]
        wanted = [path for path in best if path in references]
        if len(best) > 1 and wanted and _code_of(text):
            raise NeedsAttention(
                f"{name} could be any of {kinds.listed(best)}. Ask for a zip with the folders."
            )
        if wanted:
            candidates[wanted[0]].append(name)
        elif not best and not kinds.is_beside_the_work(name):
            unknown.append(name)
    for path, names in candidates.items():
        if all(_is_untouched(texts[name], path, materials) for name in names):
            ours = _defined_in(path, materials)
            renamed = [
                name for name in unknown if 2 * len(ours & _defined(texts[name])) > len(ours)
            ]
            only_file = len(references) == 1 and len(unknown) == 1 and not ours
            names += unknown if only_file else renamed
    return candidates


def _choose(path: str, candidates: Mapping[str, str], materials: Materials) -> str:
    """Edited work wins over a stub, and then the file that lies in the right folders."""
    edited = [name for name, text in candidates.items() if not _is_untouched(text, path, materials)]
    if not edited:
        # Work that matches ours line for line looks untouched too, but it has fewer gaps.
        return min(candidates, key=lambda name: len(_GAP.findall(candidates[name])) or math.inf)
    best = max(_shared_ending(name, path) for name in edited)
    different = {
        _code_of(candidates[name]): name
        for name in sorted(edited, key=len, reverse=True)
        if _shared_ending(name, path) == best
    }
    if len(different) > 1:
        names = sorted(different.values())
        raise DifferentWork(
            f"These files hold different work on {path}: {kinds.listed(names)}. "
            "Ask which one counts, and put its name under `file` in adjustments.csv.",
            {name: candidates[name] for name in names},
        )
    return next(iter(different.values()))


def _is_untouched(text: str, path: str, materials: Materials) -> bool:
    """Whether a file is empty, or has gaps and no line that the instructor's version lacks."""
    code = _code_of(text).splitlines()
    gaps = [line for line in code if _GAP.search(line)]
    if not gaps:
        return not code
    if len(gaps) < sum(name in materials.assignment.functions for name in _defined(text)):
        return False
    return set(code) <= {*gaps, *_code_of(materials.reference_files[path]).splitlines()}


def _added_modules(
    names: Mapping[str, str], texts: Mapping[str, str], materials: Materials
) -> dict[str, str]:
    """The modules of the student's own that their files import, by the path that each takes."""
    taken = {_module_name(path) for path in (*materials.public, *materials.private)}
    taken |= {*sys.stdlib_module_names, *materials.assignment.packages, "pytest", "conftest"}
    added: dict[str, str] = {}
    waiting = list(names.items())
    while waiting:
        path, name = waiting.pop()
        imported = set(re.findall(r"\w+", " ".join(_IMPORT_LINE.findall(texts[name])))) - taken
        shared = _shared_ending(name, path)
        their_root, our_root = name.split("/")[:-shared], path.split("/")[:-shared]
        for other in texts:
            parts = other.split("/")
            inside = parts[len(their_root) :]
            is_module = all(part.isidentifier() for part in [*inside[:-1], parts[-1][:-3]])
            if parts[: len(their_root)] == their_root and is_module and parts[-1][:-3] in imported:
                place = "/".join([*our_root, *inside])
                if other not in names.values() and place not in added:
                    added[place] = other
                    waiting.append((place, other))
    return added


def _hold_closed_archive(found: Mapping[str, bytes], path: str) -> None:
    for name, content in found.items():
        kind = kinds.kind_by_content(content) or kinds.kind_by_name(name)
        if kinds.is_archive(kind):
            raise NeedsAttention(
                f"{path} is missing, and may be in {name}, which is {kind}. Ask for a zip."
            )


def _hold_another_project(texts: Mapping[str, str], materials: Materials) -> None:
    """Two assignments may both have a main.py, so one of the tasks' names must be there."""
    asked_for = [
        name
        for name in materials.assignment.functions
        if any(name in _defined_in(path, materials) for path in texts if path in materials.private)
    ]
    defined = {name for text in texts.values() for name in _defined(text)}
    if asked_for and defined and defined.isdisjoint(materials.definitions):
        raise OtherAssignment(
            f"{kinds.listed(texts)} does not look like work on {materials.assignment.name}: it "
            f"has none of {kinds.listed(asked_for)}. Ask for the right files or, to mark these, "
            "put the attempt's number under `attempt` in adjustments.csv."
        )


def _module_name(path: str) -> str:
    """`deck` for `src/deck.py`, and also for `Deck (1).py` and `deck.py.txt`."""
    return _COPY_ENDING.sub("", kinds.basename(path)).lower()


def _shared_ending(name: str, path: str) -> int:
    """How many parts at the end of two paths agree. The file itself always counts as one."""
    return 1 + _agreeing(_folders_upward(name), _folders_upward(path))


def _agreeing(first: Sequence[str], second: Sequence[str]) -> int:
    """How many items at the start of two sequences are equal."""
    pairs = zip(first, second, strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _folders_upward(path: str) -> Sequence[str]:
    return path.lower().split("/")[-2::-1]


def _defined(text: str) -> set[str]:
    """The top-level functions and classes. This goes by the text, which may not parse."""
    return set(_DEFINED_NAME.findall(text))


def _defined_in(path: str, materials: Materials) -> set[str]:
    content = materials.private.get(path) or materials.public.get(path, b"")
    return _defined(content.decode(errors="replace"))


def _code_of(text: str) -> str:
    """The code without comments, docstrings or layout. Text that does not parse stays as it is."""
    try:
        tree = ast.parse(text)
        for node in ast.walk(tree):
            if isinstance(node, (ast.Module, *DEFINITIONS)):
                node.body = list(_statements(node.body))
        return ast.unparse(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text


def _statements(body: Iterable[ast.stmt]) -> Iterable[ast.stmt]:
    for node in body:
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            yield node
