"""A class with no LMS behind it: each subfolder, or each loose file, is one student."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from autograder.intake import kinds
from autograder.intake.archive import contents
from autograder.intake.listing import shown
from autograder.lms import PLAIN, Lms
from autograder.lms.reader import (
    DownloadReader,
    Files,
    by_top_name,
    filed_by_hand,
    inside,
    is_work,
    lone_folder,
)
from autograder.model.assignment import SPEC_FILE, Assignment
from autograder.model.errors import NeedsAttention
from autograder.model.submission import HandedInFile, IdKind

_ENDING = re.compile(r"(?<=.)((\.(py|ipynb|zip))+(\.txt)?|\.tar\.\w+|\.[^.]*)$", re.IGNORECASE)
_COPY_ENDING = r"( ?\(\d+\)|[ -]\d|[ -]+copy|-main|-master)*"


def read(reader: DownloadReader) -> None:
    """Read a class, or else one student's file, folder or zip, whose name is then their id."""
    files = reader.files
    assignment = reader.assignment
    zipped = reader.path.is_file()
    name = shown(reader.path.name if zipped else reader.folder)
    own_id = _stem(name) if zipped else name
    is_one_file = zipped and [file.name for file in files] == [name]

    # Step into lone folders until we reach one student's work or a class.
    while not (is_one_file or _is_one_students(files, assignment, zipped)):
        folder = lone_folder(files)
        within = inside(folder, files)
        is_one_students = _is_one_students(within, assignment, zipped)
        if not is_one_students and _wraps_a_class(folder, within, own_id, zipped):
            files = within
        elif zipped and _is_named_after(folder, assignment):
            files = within if is_one_students else files
            break
        else:
            _read_class(reader, files)
            return
    reader.add_by_id(filed_by_hand(own_id, files, alone=True), IdKind.ANY)


def _read_class(reader: DownloadReader, files: Files) -> None:
    students: dict[str, list[HandedInFile]] = defaultdict(list)
    left_out = []
    for top, theirs in by_top_name(files).items():
        # A student's PDF or RAR has to need attention, and not count as nothing handed in.
        is_on_roster = reader.roster and reader.roster.matches(IdKind.ANY, _stem(top))
        if top.endswith("/"):
            students[top[:-1]] += inside(top[:-1], theirs)
        elif (is_work(top) or is_on_roster) and not kinds.is_backup(top):
            students[_stem(top)] += theirs
        else:
            left_out.append(top)
    reader.note_left_out(left_out)
    for student, theirs in students.items():
        reader.add_by_id(filed_by_hand(student, theirs), IdKind.ANY)


def _stem(name: str) -> str:
    """Take the ending off a file's name, so that `ann.py` and `ann.py.txt` are both `ann`."""
    return _ENDING.sub("", name)


def _is_named_after(name: str, assignment: Assignment) -> bool:
    """Whether this is the name of the assignment or one of its files, such as `perceptron (1)`."""
    files = (*assignment.student_files, assignment.notebook)
    stems = [assignment.name, *(PurePosixPath(path).stem for path in files if path)]
    return any(re.fullmatch(re.escape(stem) + _COPY_ENDING, name, re.IGNORECASE) for stem in stems)


def _wraps_a_class(folder: str, within: Files, own_id: str, zipped: bool) -> bool:
    """Whether a lone folder is no student's, but was only made by zipping or unzipping a class."""
    tops = [top for top in by_top_name(within) if is_work(top)]
    if tops in ([], [f"{folder}/"]):
        return False
    return folder == own_id or (zipped and len(tops) > 1)


def _is_one_students(files: Files, assignment: Assignment, zipped: bool) -> bool:
    """Whether the assignment's own files lie at the top, without classmates' work beside them."""
    groups = by_top_name(files)
    is_release = SPEC_FILE in groups
    others = []
    for top, theirs in groups.items():
        is_code = kinds.is_named_as_work(top) and kinds.suffix(top) != "zip"
        is_own_file = is_code and (is_release or _is_named_after(_stem(top), assignment))
        if not is_own_file and not any(file.name in assignment.files for file in theirs):
            others.append(theirs)
    if len(others) == len(groups) and not is_release:
        return False
    # A student's zip or release may hold one more copy of their work, in src/ say.
    copies_allowed = 1 if zipped or is_release else 0
    return sum(_holds_answers(theirs, assignment) for theirs in others) <= copies_allowed


def _holds_answers(files: Files, assignment: Assignment) -> bool:
    """Whether these files may be a classmate's: one has a project file's name, or a task's code."""
    project = {PurePosixPath(path).name for path in assignment.files} - {"__init__.py"}
    names = "|".join(map(re.escape, assignment.functions))
    definition = re.compile(rf'(^|")(def|class) +({names})\b'.encode(), re.MULTILINE)
    try:
        readable = contents(files)
    except NeedsAttention:
        return False
    for path, content in readable.items():
        is_notebook = assignment.notebook and kinds.suffix(path) == "ipynb"
        defines_a_task = names and definition.search(content)
        if is_notebook or defines_a_task or PurePosixPath(path).name in project:
            return True
    return False


LMS = Lms(PLAIN, "a plain folder", lambda reader: True, read, has_own_ids=False)
