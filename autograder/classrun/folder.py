"""Opens the output folder, and refuses a wrong folder or another assignment's download."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from autograder.classrun.upload import UPLOAD_FOLDER
from autograder.course import Course, Materials
from autograder.files import remove_partials
from autograder.gradebook.database import GRADEBOOK_FILE, Damaged
from autograder.gradebook.imports import work_in
from autograder.gradebook.migration import open_gradebook
from autograder.gradebook.records import Import
from autograder.gradebook.sheets import folder as sheets
from autograder.gradebook.sheets.adjustments import ADJUSTMENTS_FILE
from autograder.gradebook.sheets.answers import answer_sheet
from autograder.gradebook.store import Gradebook
from autograder.lms import PLAIN, Lms, lms_named
from autograder.model.errors import KitError, NeedsAttention, OtherAssignment
from autograder.model.standing import ClassMarks
from autograder.model.text import clipped

PROPOSED_MAPPING_FILE = "mapping-proposed.csv"
CHANGES_FILE = "changes.csv"

_COURSE_FOLDERS = ("assignments", "solutions")
_FOLDERS = ("feedback", "staff", UPLOAD_FOLDER)
_FILES = ("results.json", "grades.csv", "index.html", "answers.html")
_OUTPUTS = (*_FOLDERS, *_FILES, CHANGES_FILE, PROPOSED_MAPPING_FILE, sheets.HISTORY_FILE)
_ELSEWHERE = "Choose another folder with --out."
_IF_RIGHT = "Nothing was changed. If it is the right download after all, add --confirm."
# We read a sample of a download, and refuse it if this share is another assignment's work.
_SAMPLE_SIZE = 12
_FOREIGN_SHARE = 0.75


class Purpose(StrEnum):
    """What an output folder is for. The three are never mixed."""

    CLASS = "a class"
    OWN_WORK = "your own work"
    DEMO = "the sample class"


def check_places(
    out: Path, course: Course, work: Path | None = None, others: Iterable[Path | None] = ()
) -> None:
    """Refuse an `out` that would hide or overwrite an input, or become part of the course."""
    place = out.resolve()
    if any(place.is_relative_to((course.root / name).resolve()) for name in _COURSE_FOLDERS):
        raise KitError(f"{out} lies among the assignments, so is no place for marks. {_ELSEWHERE}")
    if work and place.is_relative_to(work.resolve()):
        holds_other_files = any(out.glob("[!.]*")) and not (out / GRADEBOOK_FILE).exists()
        if place == work.resolve() or holds_other_files:
            raise KitError(
                f"{out} may hold a student's work, so is no place for marks. {_ELSEWHERE}"
            )
    for path in filter(None, [work, *others]):
        if any(path.resolve().is_relative_to(place / name) for name in _OUTPUTS):
            raise KitError(f"{path} would be overwritten by the results. Rename it or move it.")


@contextmanager
def open_folder(materials: Materials, out: Path, may_be_new: bool) -> Iterator[Gradebook]:
    """Yield the gradebook in `out`. Refuse a folder whose results belong to something else."""
    name = materials.assignment.name
    has_gradebook = (out / GRADEBOOK_FILE).exists()
    no_marks = KitError(f"{out} holds no marks. Run `autograder grade {name} PATH` first.")
    results = [written for written in _OUTPUTS if (out / written).exists()]
    if not (has_gradebook or may_be_new):
        raise no_marks
    if results and not has_gradebook:
        raise KitError(
            f"{out} has no gradebook, but holds {', '.join(results)}, which grading would "
            f"overwrite. If {GRADEBOOK_FILE} was lost, restore it from a backup. {_ELSEWHERE}"
        )
    with open_gradebook(out, materials.assignment, materials.digest) as book:
        held = book.settings.assignment
        if results and not held:
            raise Damaged("it holds no class, although there are results beside it")
        if held not in ("", name):
            raise KitError(f"{out} holds the marks for {held}, not {name}. {_ELSEWHERE}")
        if not (held or may_be_new):
            raise no_marks
        yield book


@contextmanager
def open_marks(materials: Materials, out: Path) -> Iterator[ClassMarks]:
    """Yield the marks as they stand now, with no other run able to change them meanwhile.

    Edits to the sheets count at once, and are kept. Work that has not been marked with the present
    checks needs attention, so the caller never gets an outdated mark.
    """
    with open_folder(materials, out, may_be_new=False) as book:
        version = book.version
        sheets.read_sheets(book, out)
        present = sheets.final_standings(book)
        if book.version != version:
            book.commit()
            answers = answer_sheet(book, present, materials.model_answers)
            with private_files(out):
                sheets.write_sheets(book, out, present, answers)
        yield ClassMarks(_lms_of(book).name, present, book.marking_of)


def claim_folder(book: Gradebook, out: Path, purpose: Purpose, lms: str) -> None:
    """Record the folder's assignment and purpose. Refuse a change of purpose or of LMS."""
    held = book.settings.purpose
    if held not in ("", purpose.name):
        raise KitError(
            f"{out} holds the marks for {Purpose[held]}, and those for {purpose} are kept apart. "
            f"{_ELSEWHERE}"
        )
    before, new = _lms_of(book), lms_named(lms)
    if before is not new and before.has_own_ids and new.has_own_ids:
        raise KitError(
            f"The ids in {out} come from {before.label}, and these from {new.label}, so one id "
            f"could be two people. {_ELSEWHERE}"
        )
    book.settings.assignment, book.settings.purpose = book.assignment.name, purpose.name


def refuse_wrong_download(
    book: Gradebook, materials: Materials, imported: Import, confirm: bool
) -> Import:
    """Return the import, or refuse it as another assignment's unless staff gave `--confirm`.

    We go by its title and a sample of its code. If only a few files are another assignment's, the
    download is accepted, and just those students need attention.
    """
    assignment = materials.assignment
    titles = [earlier.title for earlier in book.live_imports if earlier.title]
    known = map(_words, (*titles, assignment.name, assignment.title))
    if imported.title and titles and not confirm and _words(imported.title) not in known:
        raise KitError(
            f"This download is of {clipped(imported.title, 80)!r}, but the marks here are for "
            f"{clipped(titles[0], 80)!r}. {_IF_RIGHT}"
        )
    readable = [submission.digest for submission in imported.submissions if submission.digest]
    new_work = work_in([imported]) - work_in(book.live_imports)
    if not confirm and len(new_work) < max(2, _FOREIGN_SHARE * len(readable)):
        return imported
    sample = readable[:: len(readable) // _SAMPLE_SIZE + 1]
    is_foreign = _are_mostly_foreign(book, sample, materials)
    if is_foreign and len(sample) > 1 and not confirm:
        raise KitError(
            "This download seems to be another assignment's: most of the code that was read is "
            f"not {assignment.name}. {_IF_RIGHT}"
        )
    return replace(imported, confirmed=confirm and is_foreign)


@contextmanager
def private_files(out: Path) -> Iterator[None]:
    """Let only the file owner and group use the results, old or new. Remove half-written files."""
    for name in (*_OUTPUTS, ADJUSTMENTS_FILE, GRADEBOOK_FILE):
        # Older kits left these files readable by all. Only a file's owner can change its mode.
        with suppress(FileNotFoundError, PermissionError):
            if (mode := (out / name).stat().st_mode) & stat.S_IRWXO:
                (out / name).chmod(mode & ~stat.S_IRWXO)
    for place in (out, *(out / name for name in _FOLDERS)):
        remove_partials(place)
    usual = os.umask(0o077)
    os.umask(usual | stat.S_IRWXO)
    try:
        yield
    finally:
        os.umask(usual)


def _lms_of(book: Gradebook) -> Lms:
    """Return the LMS that the students' ids come from."""
    names = (imported.lms for imported in book.live_imports)
    used = [lms_named(name) for name in names if name not in ("", PLAIN)]
    return max(used, key=lambda lms: lms.has_own_ids, default=lms_named(PLAIN))


def _are_mostly_foreign(book: Gradebook, digests: Sequence[str], materials: Materials) -> bool:
    """Whether at least `_FOREIGN_SHARE` of these submissions are another assignment's work."""
    from autograder.intake.choose import choose_source

    not_foreign = 0
    for digest in digests:
        try:
            choose_source(book.files(digest), materials)
        except OtherAssignment:
            continue
        except NeedsAttention:
            pass
        not_foreign += 1
        if not_foreign > (1 - _FOREIGN_SHARE) * len(digests):
            return False
    return bool(digests)


def _words(title: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", title.casefold()))
