"""Writes every report of a class, and redoes only those students' pages that changed."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from autograder.files import write_whole
from autograder.gradebook.sheets.answers import AnswerSheet
from autograder.layout import REPORTING, source_digest
from autograder.model.assignment import Assignment
from autograder.model.standing import MarkingOf, Standing, Status
from autograder.reports.results import grades_csv, results_json
from autograder.reports.staff import answers_page, class_page, staff_page
from autograder.reports.student import student_page

# A student's page ends with a stamp: a digest of what it was made from. If that is still right, it
# is not made again. A file with no stamp is the instructor's, and is never deleted.
_STAMP = "\n<!-- autograder {} -->\n"
_STAMPED = re.compile(_STAMP.format("[0-9a-f]{32}").encode())
_STAMP_BYTES = len(_STAMP.format("0" * 32))

# Windows forbids these in a file name. We forbid "~" too, and keep it for names with a digest.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*~]')
_WINDOWS_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$)", re.I)
_MAX_NAME_BYTES = 200

PageOf = Callable[[Standing], bytes]
"""Reads a student's page back, so that an upload need not make it again."""


def write_reports(
    out: Path,
    assignment: Assignment,
    standings: Sequence[Standing],
    marking_of: MarkingOf,
    sheet: AnswerSheet | None = None,
) -> PageOf:
    """Bring `out` up to date with `standings`, with only one marking in memory at a time."""
    feedback, staff = out / "feedback", out / "staff"
    for folder in (feedback, staff):
        folder.mkdir(parents=True, exist_ok=True)
    names = page_names((s.student for s in standings), disk_ignores_case=_ignores_case(staff))
    feedback_names = {s.student: names[s.student] for s in standings if _gets_feedback(s)}
    design = hashlib.sha256(repr(assignment).encode() + source_digest(REPORTING)).digest()
    stamps = {names[s.student]: _stamp(design, s) for s in standings}

    # Old marks go before anything is written, so that an interruption leaves none on show.
    feedback_stamps = {name: stamps[name] for name in feedback_names.values()}
    missing = _delete_stale(feedback, feedback_stamps) | _delete_stale(staff, stamps)

    write_whole(out / "results.json", results_json(assignment, standings, feedback_names))
    write_whole(out / "index.html", class_page(assignment, standings, names, marking_of))
    if assignment.questions:
        page = answers_page(assignment, standings, sheet or AnswerSheet(), names, marking_of)
        write_whole(out / "answers.html", page)
    else:
        (out / "answers.html").unlink(missing_ok=True)

    for standing in standings:
        name, feedback_name = names[standing.student], feedback_names.get(standing.student)
        if name not in missing:
            continue
        marking = marking_of(standing)
        if feedback_name:
            page = student_page(assignment, standing, marking.feedback if marking else None)
            write_whole(feedback / name, page + stamps[name])
        page = staff_page(assignment, standing, marking, feedback_name)
        write_whole(staff / name, page + stamps[name])

    # Last, because Windows refuses to replace it while a spreadsheet has it open.
    write_whole(out / "grades.csv", grades_csv(assignment, standings))
    return lambda standing: (feedback / names[standing.student]).read_bytes()[:-_STAMP_BYTES]


def page_name(student: str) -> str:
    """Return `<id>.html`. An id that is no safe file name, such as `a/b`, gets `a_b~<digest>`."""
    ordinary = (
        student[:1] not in ("", ".", " ")
        and student.isprintable()
        and len(student.encode()) <= _MAX_NAME_BYTES
        and not _FORBIDDEN.search(student)
        and not _WINDOWS_DEVICE.match(student)
    )
    return f"{student}.html" if ordinary else _name_with_digest(student)


def page_names(students: Iterable[str], *, disk_ignores_case: bool) -> dict[str, str]:
    """Name a class's pages. Ids that the disk would take for one another all get a digest."""

    def on_disk(name: str) -> str:
        return unicodedata.normalize("NFD", name.upper().casefold() if disk_ignores_case else name)

    names = {student: page_name(student) for student in students}
    uses = Counter(map(on_disk, names.values()))
    return names | {s: _name_with_digest(s) for s in names if uses[on_disk(names[s])] > 1}


def _name_with_digest(student: str) -> str:
    readable = re.sub(r"\W+", "_", student[:40]).strip("_") or "student"
    digest = hashlib.sha256(student.encode(errors="surrogatepass")).hexdigest()
    return f"{readable}~{digest[:20]}.html"


def _gets_feedback(standing: Standing) -> bool:
    return standing.status is not Status.MISSING or bool(standing.comment)


def _ignores_case(folder: Path) -> bool:
    """Whether the disk takes `STAFF` for `staff`, as those of macOS and Windows do."""
    return folder.with_name(folder.name.upper()).exists()


def _stamp(design: bytes, standing: Standing) -> str:
    """`design` is a digest of the assignment and of the code that makes the pages."""
    return _STAMP.format(hashlib.sha256(design + repr(standing).encode()).hexdigest()[:32])


def _delete_stale(folder: Path, stamps: Mapping[str, str]) -> set[str]:
    """Delete each page of ours that is out of date or has no student. Return those to be made."""
    missing = set(stamps)
    for path in list(folder.glob("*.html")):
        ending = path.read_bytes()[-_STAMP_BYTES:]
        if path.name in stamps and ending == stamps[path.name].encode():
            missing.remove(path.name)
        elif _STAMPED.fullmatch(ending):
            path.unlink()
    return missing
