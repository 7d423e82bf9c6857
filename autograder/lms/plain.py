"""A class with no LMS behind it: each subfolder, or each loose file, is one student."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from autograder.intake import kinds
from autograder.intake.archive import read_submission, storable_name
from autograder.lms import PLAIN, Lms
from autograder.lms.reader import (
    DownloadReader,
    Files,
    by_top_name,
    filed_by_hand,
    inside,
    lone_folder,
    may_be_work,
)
from autograder.model.assignment import SPEC_FILE, Assignment
from autograder.model.errors import NeedsAttention
from autograder.model.submission import HandedInFile, IdKind

_SUFFIXES = re.compile(r"(?<=.)((\.(py|ipynb|zip))+(\.txt)?|\.tar\.\w+|\.[^.]*)$", re.IGNORECASE)
_COPY_SUFFIX = r"( ?\(\d+\)|[ -]\d|[ -]+copy|-main|-master)*"  # GitHub adds the last two.


def read_download(reader: DownloadReader) -> None:
    """Read a class, or one submission, whose file or folder name is then the student's id."""
    files = reader.files
    assignment = reader.assignment
    is_zip = reader.path.is_file()
    name = storable_name(reader.path.name if is_zip else reader.folder)
    download_name = _stem(name) if is_zip else name
    is_one_file = is_zip and [file.name for file in files] == [name]

    # While one folder wraps everything, step into it, until we reach one student's work or a class.
    while not (is_one_file or _is_one_submission(files, assignment, is_zip)):
        folder = lone_folder(files)
        within = inside(folder, files)
        wraps_one_submission = _is_one_submission(within, assignment, is_zip)
        if not wraps_one_submission and _wraps_a_class(folder, within, download_name, is_zip):
            files = within
        elif is_zip and _is_named_after(folder, assignment):
            files = within if wraps_one_submission else files
            break
        else:
            _read_class(reader, files)
            return
    reader.add_by_id(filed_by_hand(download_name, files, alone=True), IdKind.ANY)


def _read_class(reader: DownloadReader, files: Files) -> None:
    students: dict[str, list[HandedInFile]] = defaultdict(list)
    left_out = []
    for top, group in by_top_name(files).items():
        # Keep even a PDF named with a student's id, so the work needs attention and is not missing.
        is_on_roster = reader.roster and reader.roster.matches(IdKind.ANY, _stem(top))
        if top.endswith("/"):
            students[top[:-1]] += inside(top[:-1], group)
        elif (may_be_work(top) or is_on_roster) and not kinds.is_backup(top):
            students[_stem(top)] += group
        else:
            left_out.append(top)
    reader.note_left_out(left_out)
    for student, group in students.items():
        reader.add_by_id(filed_by_hand(student, group), IdKind.ANY)


def _stem(name: str) -> str:
    """Take the ending off a file's name, so that `ann.py` and `ann.py.txt` are both `ann`."""
    return _SUFFIXES.sub("", name)


def _is_named_after(name: str, assignment: Assignment) -> bool:
    """Whether this is the name of the assignment or one of its files, such as `perceptron (1)`."""
    files = (*assignment.student_files, assignment.notebook)
    stems = [assignment.name, *(PurePosixPath(path).stem for path in files if path)]
    return any(re.fullmatch(re.escape(stem) + _COPY_SUFFIX, name, re.IGNORECASE) for stem in stems)


def _wraps_a_class(folder: str, within: Files, download_name: str, is_zip: bool) -> bool:
    """Whether `folder`, which holds `within`, came from zipping or unzipping a whole class."""
    tops = [top for top in by_top_name(within) if may_be_work(top)]
    if tops in ([], [f"{folder}/"]):
        return False
    return folder == download_name or (is_zip and len(tops) > 1)


def _is_one_submission(files: Files, assignment: Assignment, is_zip: bool) -> bool:
    """Whether the assignment's files are at the top level, and no classmate's work is here too."""
    groups = by_top_name(files)
    is_release = SPEC_FILE in groups
    others = []
    for top, group in groups.items():
        is_code = kinds.is_named_as_work(top) and kinds.suffix(top) != "zip"
        is_own_file = is_code and (is_release or _is_named_after(_stem(top), assignment))
        if not is_own_file and not any(file.name in assignment.files for file in group):
            others.append(group)
    if len(others) == len(groups) and not is_release:
        return False
    # A student's zip or release may hold one more copy of their work, in src/ say.
    copies_allowed = 1 if is_zip or is_release else 0
    return sum(_holds_answers(group, assignment) for group in others) <= copies_allowed


def _holds_answers(files: Files, assignment: Assignment) -> bool:
    """Whether any of the files is named as a project file, or defines a task's function."""
    project = {PurePosixPath(path).name for path in assignment.files} - {"__init__.py"}
    names = "|".join(map(re.escape, assignment.functions))
    # A definition starts a line or, in a notebook's JSON, a string.
    definition = re.compile(rf'(^|")(def|class) +({names})\b'.encode(), re.MULTILINE)
    try:
        readable = read_submission(files)
    except NeedsAttention:
        return False
    for path, content in readable.items():
        is_notebook = assignment.notebook and kinds.suffix(path) == "ipynb"
        defines_a_task = names and definition.search(content)
        if is_notebook or defines_a_task or PurePosixPath(path).name in project:
            return True
    return False


LMS = Lms(PLAIN, "a plain folder", lambda reader: True, read_download, has_own_ids=False)
