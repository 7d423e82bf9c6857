"""Finds a project's files in a submission, wherever they lie, and joins them.

A handed-in file is matched to the assignment's file of the same name. A tie is settled by the
folders, and then by the functions that the file defines. So `hw1/src/deck.py` and `deck (1).py`
both match `src/deck.py`. Here `name` is the student's file name, and `path` is the assignment's.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from autograder.course import Materials
from autograder.intake import compare, kinds
from autograder.intake.parsed_file import (
    ParsedFile,
    ParsingBudget,
    hold_if_encoding_is_in_doubt,
    plain_file,
)
from autograder.intake.text import code_text
from autograder.model.code import joined_files
from autograder.model.errors import NeedsAttention
from autograder.model.results import Note
from autograder.model.text import first_few
from autograder.source.added_modules import added_modules
from autograder.source.notebook import CELL_BREAK, JoinedCells

# This matches the end of `deck.py`, and of copies such as `deck (1).py` and `deck copy.py.txt`.
_PYTHON_ENDING = re.compile(r"( ?\(\d+\)|[ -]\d+|[ -]+copy)*(\.py)+(\.txt)?$", re.IGNORECASE)
_DEFINED_NAME = re.compile(r"^(?:async +)?(?:def|class) +(\w+)", re.MULTILINE)


def project_files(
    found: Mapping[str, bytes], materials: Materials
) -> tuple[dict[str, str], list[Note]]:
    """Return the text of each file by its path, and notes on the missing and renamed files."""
    files = _python_files(found, materials)
    chosen, notes = {}, []
    for path, candidates in _candidates(files, materials).items():
        if not candidates:
            _hold_if_in_unread_archive(found, path)
            notes.append(Note(None, f"{path} was not handed in, so the tests that need it fail."))
            continue
        chosen[path] = file = _choose(path, candidates, materials)
        hold_if_encoding_is_in_doubt(file, found[file.name])
        if _module_name(file.name) != _module_name(path):
            notes.append(Note(None, f"{file.name} was graded as {path}."))
    texts = {path: file.joined.text for path, file in chosen.items()}
    unknown = [file for file in files if not _best_paths(file, materials)]
    others = _texts_by_our_path(unknown, chosen)
    return texts | added_modules(materials.assignment, texts, others, others.__getitem__), notes


def joined_project(texts: Mapping[str, str], notebook: ParsedFile | None = None) -> ParsedFile:
    """Join a project's files as a notebook's cells are joined, and put any notebook below them."""
    text, starts = joined_files(texts)
    text = text.removesuffix("\n")
    pieces = tuple(each.removesuffix("\n") for each in texts.values())
    if notebook is None:
        return ParsedFile(first_few(list(texts), 5), JoinedCells(text, starts, pieces))
    above, below = text + CELL_BREAK, notebook.joined
    moved = [replace(cell, first_line=cell.first_line + above.count("\n")) for cell in below.starts]
    joined = JoinedCells(above + below.text, (*starts, *moved), pieces + below.pieces)
    return ParsedFile(notebook.name, joined, notebook.cells)


def hold_another_project(texts: Mapping[str, str], materials: Materials) -> None:
    """Hold work that defines none of the reference's names: any project may have a main.py."""
    expected = {name for path in texts for name in _names_in_our_file(path, materials)}
    defined = _defined_names("\n".join(texts.values()))
    has_tasks = not expected.isdisjoint(materials.assignment.functions)
    if has_tasks and defined and defined.isdisjoint(materials.definitions):
        raise compare.other_assignment_error(joined_project(texts), materials)


def as_staff_chose(
    found: Mapping[str, bytes], chosen: str, materials: Materials
) -> dict[str, bytes]:
    """Return the files to grade once staff have chosen one, in adjustments.csv's `file` column.

    If a project's other files have several copies, keep those nearest to the chosen file's folder.
    """
    if not materials.assignment.files:
        return {chosen: found[chosen]}
    passed_over = set()
    if kinds.suffix(chosen) == "ipynb":
        passed_over = {name for name in found if kinds.suffix(name) == "ipynb" and name != chosen}
    # Ignore problems here, because marking reads these files again and then holds this student.
    with suppress(NeedsAttention):
        for files in _candidates(_python_files(found, materials), materials).values():
            nearness = {f.name: _common_start(f.name.split("/"), chosen.split("/")) for f in files}
            passed_over |= {name for name in nearness if nearness[name] < max(nearness.values())}
    return {name: content for name, content in found.items() if name not in passed_over}


def _python_files(found: Mapping[str, bytes], materials: Materials) -> list[ParsedFile]:
    files, budget = [], ParsingBudget()
    given = set(materials.public.values())
    for name, content in found.items():
        if not _PYTHON_ENDING.search(name) or kinds.is_backup(name) or kinds.KIT_FILE.search(name):
            continue
        if kind := kinds.kind_by_content(content):
            raise NeedsAttention(f"{name} is {kind}. Ask for it as plain text.")
        files.append(plain_file(name, code_text(content)))
        if content not in given:
            budget.spend(files[-1].joined.text)
    return files


def _candidates(files: Sequence[ParsedFile], materials: Materials) -> dict[str, list[ParsedFile]]:
    """Map the path of each file that students write to the handed-in files that may match it."""
    candidates: dict[str, list[ParsedFile]] = {path: [] for path in materials.assignment.files}
    unknown = []
    for file in files:
        paths = _best_paths(file, materials)
        wanted = [path for path in candidates if path in paths]
        # It does not matter where a file with no code belongs, such as an empty `__init__.py`.
        if wanted and len(paths) > 1 and compare.without_layout(file.valid.tree):
            cause = f"{file.name} could be any of {first_few(paths)}"
            raise NeedsAttention(f"{cause}. Ask for a zip with the folders.")
        if wanted:
            candidates[wanted[0]].append(file)
        elif not paths and not kinds.is_release_file_or_prose(file.name):
            unknown.append(file)
    for path, named in candidates.items():
        if not unknown or any(_is_edited(file, path, materials) for file in named):
            continue
        # Recognise a renamed file by its functions, or as the only script of a one-file project.
        ours = _names_in_our_file(path, materials)
        is_lone_program = len(candidates) == len(unknown) == 1 and not ours
        for file in unknown:
            if is_lone_program or 2 * len(ours & _defined_names(file.joined.text)) > len(ours):
                named.append(file)
    return candidates


def _best_paths(file: ParsedFile, materials: Materials) -> list[str]:
    """Return the assignment's files, tests included, that this file is most likely a copy of."""
    fits = {}
    for path in sorted({*materials.public, *materials.private}):
        if path.endswith(".py") and _module_name(path) == _module_name(file.name):
            in_common = _defined_names(file.joined.text) & _names_in_our_file(path, materials)
            fits[path] = _shared_ending(file.name, path), len(in_common)
    return [path for path, fit in fits.items() if fit == max(fits.values())]


def _choose(path: str, candidates: Sequence[ParsedFile], materials: Materials) -> ParsedFile:
    """Choose the file to grade as `path`. Prefer edited work, then the best match of folders."""
    if len(candidates) == 1:
        return candidates[0]
    edited = [file for file in candidates if _is_edited(file, path, materials)]
    if not edited:
        return candidates[0]
    best = max(_shared_ending(file.name, path) for file in edited)
    nearest = [file for file in edited if _shared_ending(file.name, path) == best]
    nearest.sort(key=lambda file: (len(file.name), file.name))
    return compare.first_if_same_work(nearest, lambda file: compare.without_layout(file.valid.tree))


def _is_edited(file: ParsedFile, path: str, materials: Materials) -> bool:
    is_untouched = compare.is_untouched(file.valid.tree.body, materials.reference_files[path])
    return bool(file.valid.faults) or not is_untouched


def _texts_by_our_path(
    files: Sequence[ParsedFile], chosen: Mapping[str, ParsedFile]
) -> dict[str, str]:
    """Return the text of each file that was not chosen, by the path it would have in our folders.

    If `hw/cards/deck.py` serves as `src/cards/deck.py`, then `hw/tools.py` is `src/tools.py`.
    """
    chosen_names = {file.name for file in chosen.values()}
    texts: dict[str, str] = {}
    for path, anchor in chosen.items():
        shared = _shared_ending(anchor.name, path)
        their_root, our_root = anchor.name.split("/")[:-shared], path.split("/")[:-shared]
        for file in files:
            parts = file.name.split("/")
            if parts[: len(their_root)] == their_root and file.name not in chosen_names:
                texts.setdefault("/".join(our_root + parts[len(their_root) :]), file.joined.text)
    return texts


def _hold_if_in_unread_archive(found: Mapping[str, bytes], path: str) -> None:
    for name, content in found.items():
        if kinds.unreadable_kind(name, content) == kinds.ARCHIVE:
            raise NeedsAttention(f"{path} is missing, and may be in {name}. Ask for a zip.")


def _module_name(path: str) -> str:
    """Return `deck` for `src/deck.py`, and also for `Deck (1).py` and `deck.py.txt`."""
    return _PYTHON_ENDING.sub("", kinds.basename(path)).lower()


def _shared_ending(name: str, path: str) -> int:
    """Count the parts that agree at the end of two paths. The file itself always counts as one."""
    their_folders, our_folders = name.lower().split("/")[:-1], path.lower().split("/")[:-1]
    return 1 + _common_start(their_folders[::-1], our_folders[::-1])


def _common_start(first: list[str], second: list[str]) -> int:
    """Count the items that are equal at the start of two lists."""
    for count, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return count
    return min(len(first), len(second))


def _defined_names(text: str) -> set[str]:
    """Find the top-level functions and classes by a search, since the text may not parse."""
    return set(_DEFINED_NAME.findall(text))


def _names_in_our_file(path: str, materials: Materials) -> set[str]:
    content = materials.private.get(path) or materials.public.get(path, b"")
    return _defined_names(content.decode(errors="replace"))
