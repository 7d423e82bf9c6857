"""An nbgrader course, which takes the place of an LMS.

This file reads its `submitted/<student>/<assignment>/` tree, without importing nbgrader.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from autograder.intake import kinds
from autograder.intake.text import decoded
from autograder.lms import plain
from autograder.lms.bundle import Bundle, Context, by_top_name, inside, note_left_out
from autograder.lms.description import Files, Lms
from autograder.lms.roster import Roster
from autograder.lms.times import in_zone_called
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.submission import HandedInFile
from autograder.model.text import some

SUBMITTED = "submitted"
TIMESTAMP_FILE = "timestamp.txt"

_COURSE_PARTS = ("nbgrader_config.py", "gradebook.db", "source", "release", "autograded")
_ZONED = re.compile(r"(?P<time>.+?\d)(?: +(?P<zone>[A-Za-z][\w/+-]*))?")


def notebook_name(assignment: Assignment) -> str:
    """nbgrader knows a notebook by the name of its file, without `.ipynb`."""
    return assignment.notebook.removesuffix(".ipynb") or assignment.name


def submitted_folder(path: Path) -> Path:
    """Return the submitted/ folder if `path` is an nbgrader course, and otherwise `path`."""
    is_course = (path / SUBMITTED).is_dir() and any((path / p).exists() for p in _COURSE_PARTS)
    return path / SUBMITTED if is_course else path


def own_files(folder_name: str, files: Files, roster: Roster | None) -> Files | None:
    """Return the contents of submitted/, if `files` are that folder or a whole course."""
    is_course = any(file.name.partition("/")[0] in _COURSE_PARTS for file in files)
    if is_course and (submitted := inside(f"{SUBMITTED}/", files)):
        return submitted
    paths = [file.name.split("/") for file in files]
    if any(parts[2:] == [TIMESTAMP_FILE] for parts in paths):
        return files
    shallow = any(len(parts) < 3 and kinds.is_named_as_work(parts[-1]) for parts in paths)
    deep = any(len(parts) > 2 for parts in paths)
    return files if folder_name == SUBMITTED and deep and not shallow else None


def bundles(files: Sequence[HandedInFile], context: Context) -> list[Bundle]:
    folder = _assignment_folder(files, context.assignment)
    if folder != context.assignment.name:
        context.notes.append(f"nbgrader's assignment {folder} was graded.")
    found, without = [], []
    groups = by_top_name(files)
    for top, theirs in groups.items():
        if any(file.name.startswith(f"{top}{folder}/") for file in theirs):
            found.append(_bundle(top[:-1], inside(f"{top}{folder}/", theirs), context))
        elif top.endswith("/") and theirs[0].name == top and not theirs[0].is_folder:
            # The student's folder could not be read. This makes their work need attention.
            found.append(plain.bundle_for(top[:-1], theirs, context))
        elif top.endswith("/"):
            without.append(top[:-1])
    note_left_out([top for top in groups if not top.endswith("/")], context)
    if without:
        context.notes.append(f"No folder {folder} in {SUBMITTED}/ for: {some(without)}.")
    return found


def _assignment_folder(files: Sequence[HandedInFile], assignment: Assignment) -> str:
    """Find the folder with the assignment's name, or else the only one that holds its file."""
    paths = [parts for file in files if len(parts := file.name.split("/")) > 2]
    folders = sorted({parts[1] for parts in paths})
    if assignment.name in folders:
        return assignment.name
    own = (assignment.filename.casefold(), f"{notebook_name(assignment)}.ipynb".casefold())
    found = [folder for folder in folders if folder.casefold() == assignment.name.casefold()]
    found = found or sorted({parts[1] for parts in paths if parts[-1].casefold() in own})
    if len(found) == 1:
        return found[0]
    raise KitError(
        f"{SUBMITTED}/ has no assignment {assignment.name}, only: {some(folders)}. "
        f"Run `nbgrader collect {assignment.name}` first."
    )


def _bundle(student: str, files: Sequence[HandedInFile], context: Context) -> Bundle:
    bundle = plain.bundle_for(
        student, [file for file in files if file.name != TIMESTAMP_FILE], context
    )
    try:
        stamps = [decoded(file.read()).strip() for file in files if file.name == TIMESTAMP_FILE]
        time = stamped_time(stamps[0], context.assignment) if any(stamps) else None
        return replace(bundle, submitted_at=time)
    except (NeedsAttention, ValueError, LookupError, OverflowError, OSError):
        problem = (
            f"{TIMESTAMP_FILE} is not a time such as 2027-03-04 21:07:55 UTC. Correct it, or "
            "delete it."
        )
        return replace(bundle, problem=problem)


def stamped_time(stamp: str, assignment: Assignment) -> datetime:
    """Read a timestamp.txt. Raises ValueError if its time or its zone is not certain."""
    if not (parts := _ZONED.fullmatch(stamp.removesuffix("Z").strip())):
        raise ValueError(stamp)
    time = datetime.fromisoformat(re.sub(r" +(?=[-+]\d)", "", parts["time"]))
    if time.tzinfo:
        return time
    zone = parts["zone"] or "UTC"
    if "/" in zone:
        return time.replace(tzinfo=ZoneInfo(zone))
    if (placed := in_zone_called(zone.upper(), time, assignment)) is None:
        raise ValueError(stamp)
    return placed


LMS = Lms(
    "nbgrader", "nbgrader", own_files, bundles, has_own_ids=False, listing_root=submitted_folder
)
