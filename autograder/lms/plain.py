"""A class with no LMS behind it: each subfolder, or each loose file, is one student."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from autograder.intake import kinds
from autograder.intake.archive import contents
from autograder.intake.listing import shown
from autograder.lms import PLAIN
from autograder.lms.bundle import (
    Bundle,
    Context,
    assign_owner,
    by_top_name,
    inside,
    may_be_work,
    note_left_out,
)
from autograder.lms.description import Lms
from autograder.model.assignment import SPEC_FILE, Assignment
from autograder.model.errors import NeedsAttention
from autograder.model.submission import HandedInFile, Origin

_ENDING = re.compile(r"(?<=.)((\.(py|ipynb|zip))+(\.txt)?|\.tar\.\w+|\.[^.]*)$", re.IGNORECASE)


def bundles(files: Sequence[HandedInFile], context: Context) -> list[Bundle]:
    """Read a class, or else one student's file, folder or zip, whose name is then their id."""
    path = context.path
    name, zipped = shown(path.resolve().name if path.is_dir() else path.name), path.is_file()
    own_id = _stem(name) if zipped else name
    if zipped and [file.name for file in files] == [name]:
        return [bundle_for(own_id, files, context, alone=True)]
    assignment = context.assignment
    # Step into lone folders until we reach one student's work or a class.
    while not _is_one_work(files, assignment, zipped):
        tops = [top for top in by_top_name(files) if may_be_work(top)]
        if len(tops) != 1 or not tops[0].endswith("/"):
            return _class(files, context)
        folder, within = tops[0][:-1], inside(tops[0], files)
        if _is_one_work(within, assignment, zipped):
            if not (zipped and _is_named_after(folder, assignment)):
                return _class(files, context)
        elif not _is_wrapper(folder, within, own_id, zipped):
            if zipped and _is_named_after(folder, assignment):
                break
            return _class(files, context)
        files = within
    return [bundle_for(own_id, files, context, alone=True)]


def bundle_for(
    student: str, files: Sequence[HandedInFile], context: Context, alone: bool = False
) -> Bundle:
    """Make a bundle of work whose name people chose, so that it may be any kind of id."""
    bundle = Bundle(student, tuple(files), student, origin=Origin(filed_by_hand=True, alone=alone))
    return assign_owner(bundle, context, context.roster.find_any(student) if context.roster else [])


def _class(files: Sequence[HandedInFile], context: Context) -> list[Bundle]:
    work: dict[str, list[HandedInFile]] = defaultdict(list)
    left_out = []
    for top, theirs in by_top_name(files).items():
        if top.endswith("/"):
            work[top[:-1]] += inside(top, theirs)
        elif kinds.is_backup(top):
            left_out.append(top)
        # A student's PDF or RAR needs attention, rather than count as nothing handed in.
        elif may_be_work(top) or (context.roster and context.roster.find_any(_stem(top))):
            work[_stem(top)] += theirs
        else:
            left_out.append(top)
    note_left_out(left_out, context)
    return [bundle_for(student, theirs, context) for student, theirs in work.items()]


def _stem(name: str) -> str:
    return _ENDING.sub("", name)


def _is_named_after(name: str, assignment: Assignment) -> bool:
    """Whether this is the name of the assignment or one of its files, such as `perceptron (1)`."""
    files = (*assignment.student_files, assignment.notebook)
    stems = [assignment.name, *(PurePosixPath(path).stem for path in files if path)]
    pattern = rf"({'|'.join(map(re.escape, stems))})( ?\(\d+\)|[ -]\d|[ -]+copy|-main|-master)*"
    return bool(re.fullmatch(pattern, name, re.IGNORECASE))


def _is_wrapper(folder: str, within: Sequence[HandedInFile], own_id: str, zipped: bool) -> bool:
    """Whether a lone folder is no student's, but was only made by zipping or unzipping a class."""
    tops = [top for top in by_top_name(within) if may_be_work(top)]
    return tops not in ([], [f"{folder}/"]) and (folder == own_id or (zipped and len(tops) > 1))


def _is_one_work(files: Sequence[HandedInFile], assignment: Assignment, zipped: bool) -> bool:
    """Whether the assignment's own files lie at the top, without classmates beside them."""
    groups = by_top_name(files)
    own = {
        top
        for top in groups
        if kinds.suffix(top) != "zip" and kinds.is_named_as_work(top)
        if _is_named_after(_stem(top), assignment)
    }
    own |= {top for top in groups for file in groups[top] if file.name in assignment.files}
    if not own and SPEC_FILE not in groups:
        return False
    if SPEC_FILE in groups:
        own |= {top for top in groups if kinds.suffix(top) in ("py", "ipynb")}
    # A student may keep one more copy, in src/ say. In a folder, the documented layout wins.
    copies = 1 if zipped or SPEC_FILE in groups else 0
    others = (top for top in groups if top not in own and _holds_answers(groups[top], assignment))
    return len(list(islice(others, copies + 1))) <= copies


def _holds_answers(files: Sequence[HandedInFile], assignment: Assignment) -> bool:
    """Whether these files may be a classmate's: one has a project file's name, or a task's code."""
    project = {PurePosixPath(path).name for path in assignment.files} - {"__init__.py"}
    names = "|".join(map(re.escape, assignment.functions))
    definition = re.compile(rf'(^|")(def|class) +({names})\b'.encode(), re.MULTILINE)
    with suppress(NeedsAttention):
        for path, content in contents(files).items():
            is_notebook = assignment.notebook and kinds.suffix(path) == "ipynb"
            defines_a_task = names and definition.search(content)
            if is_notebook or defines_a_task or PurePosixPath(path).name in project:
                return True
    return False


LMS = Lms(PLAIN, "a plain folder", lambda name, files, roster: files, bundles, has_own_ids=False)
