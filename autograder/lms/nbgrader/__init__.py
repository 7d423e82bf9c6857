"""An nbgrader course, in place of an LMS. This file reads `submitted/<student>/<assignment>/`.

`package.py` puts an assignment into a course, along with `cell.py` and `export.py`, which run
there. `marks.py` writes the kit's marks into the course.
"""

from dataclasses import replace
from pathlib import Path

from autograder.intake import kinds
from autograder.intake.text import decoded
from autograder.lms import Lms
from autograder.lms.reader import DownloadReader, Files, by_top_name, filed_by_hand, inside
from autograder.lms.times import stamped_time
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.submission import IdKind, Submission
from autograder.model.text import first_few

TIMESTAMP_FILE = "timestamp.txt"

_SUBMITTED = "submitted"
_COURSE_PARTS = ("nbgrader_config.py", "gradebook.db", "source", "release", "autograded")
_BAD_TIMESTAMP = f"{TIMESTAMP_FILE} is not a time such as 2027-03-04 21:07:55 UTC. Correct it."


def notebook_name(assignment: Assignment) -> str:
    """Return nbgrader's name for the notebook, which is its file's name without `.ipynb`."""
    return assignment.notebook.removesuffix(".ipynb") or assignment.name


def submitted_folder(path: Path) -> Path:
    """Return the submitted/ folder if `path` is an nbgrader course, and otherwise `path`."""
    is_course = (path / _SUBMITTED).is_dir() and any((path / p).exists() for p in _COURSE_PARTS)
    return path / _SUBMITTED if is_course else path


def is_download(reader: DownloadReader) -> bool:
    """Whether the files are a whole course's, or those of its submitted/ folder."""
    paths = [file.name.split("/") for file in reader.files]
    if _submitted_in_course(reader.files) or any(parts[2:] == [TIMESTAMP_FILE] for parts in paths):
        return True
    has_deep_files = any(len(parts) > 2 for parts in paths)
    has_shallow_work = any(len(parts) <= 2 and kinds.is_named_as_work(parts[-1]) for parts in paths)
    return reader.folder == _SUBMITTED and has_deep_files and not has_shallow_work


def read_download(reader: DownloadReader) -> None:
    reader.files = _submitted_in_course(reader.files) or reader.files
    folder = _assignment_folder(reader.files, reader.assignment)
    if folder != reader.assignment.name:
        reader.notes.append(f"nbgrader's assignment {folder} was graded.")
    left_out = []
    for top, group in by_top_name(reader.files).items():
        student = top.removesuffix("/")
        if any(file.name.startswith(f"{student}/{folder}/") for file in group):
            work = _submission(student, inside(f"{student}/{folder}", group), reader.assignment)
            reader.add_by_id(work, IdKind.ANY)
        elif group[0].name == f"{student}/" and not group[0].is_folder:
            # The student's folder could not be read. Adding it makes their work need attention.
            reader.add_by_id(filed_by_hand(student, group), IdKind.ANY)
        else:
            left_out.append(student)
    if left_out:
        reader.notes.append(f"No folder {folder} in {_SUBMITTED}/ for: {first_few(left_out)}.")


def _submitted_in_course(files: Files) -> Files:
    """If `files` are a whole course, return the ones in submitted/. Otherwise return none."""
    is_course = any(file.name.partition("/")[0] in _COURSE_PARTS for file in files)
    return inside(_SUBMITTED, files) if is_course else []


def _assignment_folder(files: Files, assignment: Assignment) -> str:
    """Find the folder that is named after the assignment, or else holds the assignment's file."""
    paths = [file.name.split("/") for file in files if file.name.count("/") > 1]
    folders = sorted({parts[1] for parts in paths})
    if assignment.name in folders:
        return assignment.name
    file_names = (assignment.filename.casefold(), f"{notebook_name(assignment)}.ipynb".casefold())
    found = {folder for folder in folders if folder.casefold() == assignment.name.casefold()}
    found = found or {parts[1] for parts in paths if parts[-1].casefold() in file_names}
    if len(found) == 1:
        return found.pop()
    raise KitError(
        f"{_SUBMITTED}/ has no assignment {assignment.name}, only: {first_few(folders)}. "
        f"Run `nbgrader collect {assignment.name}` first."
    )


def _submission(student: str, files: Files, assignment: Assignment) -> Submission:
    work = filed_by_hand(student, [file for file in files if file.name != TIMESTAMP_FILE])
    try:
        stamp = "".join(decoded(file.read()) for file in files if file.name == TIMESTAMP_FILE)
    except NeedsAttention as unreadable:
        return replace(work, problem=str(unreadable))
    time = stamped_time(stamp.strip(), assignment)
    if stamp.strip() and not time:
        return replace(work, problem=_BAD_TIMESTAMP)
    return replace(work, submitted_at=time)


LMS = Lms("nbgrader", "nbgrader", is_download, read_download, has_own_ids=False)
