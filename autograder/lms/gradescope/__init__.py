"""Gradescope: its "Export Submissions" and its file of scores, for grading outside it.

`package.py` builds the autograder that runs inside Gradescope, and `run.py` is that autograder.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

from autograder.files import spreadsheet_text
from autograder.intake.archive import ZIP_FAULTS
from autograder.intake.limits import FILE_BYTES, MIB
from autograder.lms import Lms, RosterFormat
from autograder.lms.reader import DownloadReader, by_top_name, inside
from autograder.lms.roster import Roster, RosterEntry, RosterFile
from autograder.lms.times import stamped_time, time_problem
from autograder.lms.upload import Upload, staff_comments
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.results import points
from autograder.model.submission import HandedInFile, IdKind, Origin, Submission
from autograder.tables import TableRow

_METADATA_FILE = "submission_metadata.yml"
_METADATA_BYTES = 2048 * MIB
# A submission's keys, such as `:results:`, are indented by two spaces, and their contents by more.
_TOP_KEY = re.compile(rb"(  )?:?(?P<name>[\w.-]+):\s")


def is_download(reader: DownloadReader) -> bool:
    return any(file.name == _METADATA_FILE for file in reader.files)


def read_download(reader: DownloadReader) -> None:
    if export := re.match(r"assignment_(\d+)_export", reader.folder):
        reader.title = f"assignment {export[1]}"
    groups = by_top_name(reader.files)
    for key, details in _metadata(groups.pop(_METADATA_FILE)[0]).items():
        files = inside(key, groups.pop(f"{key}/", [])) + groups.pop(key, [])
        written = _text(details, "created_at")
        time = stamped_time(written, reader.assignment)
        problem = time_problem(written, reader.assignment) if written and not time else ""
        if not files:
            problem = f"The export has no files for {key}. Export it again."
        work = Submission(key, files=tuple(files), submitted_at=time, problem=problem)
        submitters = details.get("submitters") if isinstance(details, dict) else None
        if not (isinstance(submitters, list) and submitters):
            submitters = [None]  # The work is then added once, as unmatched.
        # Each member of a group is matched separately, so an unknown member delays nobody else.
        for submitter in submitters:
            _add_for(reader, work, submitter, in_group=len(submitters) > 1)
    reader.add_strays(file for files in groups.values() for file in files)


def _add_for(reader: DownloadReader, work: Submission, submitter: object, in_group: bool) -> None:
    """Add a copy of the work for one submitter. So far, `work.student` is its folder's name."""
    name = _text(submitter, "name")
    ids = [text for text in (_text(submitter, "sid"), _text(submitter, "email")) if text]
    key = work.student
    if in_group:
        key += f" ({ids[0] if ids else name})"
    work = replace(work, student=ids[0] if ids else key, name=name, origin=Origin(keys=(key,)))
    if ids:
        # Match the SID (student number) only to public ids. It may equal an LMS's id by chance.
        reader.add_by_id(work, IdKind.PUBLIC, *ids[1:])
    else:
        reader.add_unmatched(work, f"{_METADATA_FILE} gives no SID or e-mail address for this.")


def _text(details: object, key: str) -> str:
    text = details.get(key) if isinstance(details, dict) else None
    return text.strip() if isinstance(text, str) and text not in ("~", "null") else ""


def _metadata(file: HandedInFile) -> dict[str, Any]:
    """Return each submission's entry in the metadata file, by the name of its folder."""
    import yaml  # It is slow to import, and no other download needs it.

    try:
        events = yaml.parse(_without_results(file), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        metadata = _yaml_value(first, events, {}) if first else None
    except (yaml.YAMLError, NeedsAttention, *ZIP_FAULTS, RecursionError):
        metadata = None
    if not isinstance(metadata, dict) or not metadata:
        raise KitError(
            f"{_METADATA_FILE} is empty or damaged, so nothing says whose each submission is. "
            "Export the submissions again."
        )
    return metadata


def _without_results(file: HandedInFile) -> bytes:
    """Return the metadata without the attempts' results, which are most of a large export."""
    kept = bytearray()
    is_results = False
    size = 0
    with file.open() if file.open else io.BytesIO(file.read()) as stream:
        buffered = io.BufferedReader(stream)  # type: ignore[type-var]
        while line := buffered.readline(MIB):
            if not line.startswith(b"   ") and (key := _TOP_KEY.match(line)):
                is_results = key["name"] in (b"results", b"history")
            if not is_results:
                kept += line
            size += len(line)
            if size > _METADATA_BYTES or len(kept) > FILE_BYTES:
                raise KitError(
                    f"{_METADATA_FILE} is past the limit of {_METADATA_BYTES // MIB:,} MiB, or of "
                    f"{FILE_BYTES // MIB} MiB without its results. Delete the :history: parts."
                )
    return bytes(kept)


def _yaml_value(event: Any, events: Iterator[Any], anchors: dict[str, Any]) -> Any:
    """Build the value that starts at `event`, with scalars as text and `:sid` as the key `sid`.

    PyYAML's loader would refuse an alias (`*1`) whose anchor (`&1`) was in the dropped results.
    """
    kind = type(event).__name__
    if kind == "AliasEvent":
        return anchors.get(event.anchor)
    if kind == "ScalarEvent":
        value = event.value
    else:
        parts = takewhile(lambda part: not type(part).__name__.endswith("EndEvent"), events)
        value = [_yaml_value(part, events, anchors) for part in parts]
    if kind == "MappingStartEvent":
        keys = [key.removeprefix(":") if isinstance(key, str) else "" for key in value[::2]]
        value = dict(zip(keys, value[1::2], strict=True))
    anchors[event.anchor] = value
    return value


def is_roster(sheet: RosterFile) -> bool:
    return len(sheet.columns("SID", "Email")) == 2


def read_roster(sheet: RosterFile) -> Roster:
    sid, email = sheet.columns("SID", "Email")
    names = sheet.columns("Name") or sheet.columns("First Name", "Last Name")
    score, maximum, status = map(sheet.column, ("Total Score", "Max Points", "Status"))

    def entry(row: TableRow) -> RosterEntry:
        ids = row.ids([sid, email])
        return RosterEntry(
            sheet.student_id(row, sid if row[sid] else email),
            row.joined(names),
            cells=tuple(map(spreadsheet_text, (row.joined(names), *ids))),
            public_ids=ids,
            grade_cell=row[score],
            handed_in=row[status].casefold() != "missing" if row[status] else None,
        )

    cell = next((row[maximum] for row in sheet.rows if row[maximum]), "")
    return Roster(
        "gradescope",
        sheet.entries(sheet.student_rows(sid), entry),
        headings=("Name", "SID", "Email"),
        grade_heading="Total Score",
        maximum=sheet.maximum(cell) if cell else sheet.assignment.max_score,
    )


def write_upload(upload: Upload) -> list[str]:
    """Write the marks for the instructor's records, since Gradescope imports none."""
    roster = upload.roster
    maximum = points(roster.maximum or upload.assignment.max_score)
    rows = [
        (*row.entry.cells, row.grade, maximum, spreadsheet_text(staff_comments(row.standing)))
        for row in upload.rows
    ]
    headings = (*roster.headings, roster.grade_heading, "Max Points", "Comment")
    return [
        f"Gradescope imports no grades, so {upload.write_grades(headings, rows)} is for your "
        "records. For a file that your LMS imports, give that LMS's gradebook file as --roster."
    ]


ROSTER = RosterFormat(
    "Gradescope's scores", is_roster, read_roster, write_upload, imports_grades=False
)
LMS = Lms("gradescope", "Gradescope", is_download, read_download, ROSTER, has_own_ids=False)
