"""Reads Gradescope's "Export Submissions" and its file of scores, for grading outside it."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from autograder.files import text_cell
from autograder.intake.limits import FILE_BYTES, MIB
from autograder.intake.listing import ZIP_FAULTS
from autograder.lms.bundle import Bundle, Context, assign_owner, by_top_name, inside, unmatched_work
from autograder.lms.description import Files
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.roster_file import RosterFile
from autograder.lms.times import in_course_zone, unreadable_time
from autograder.lms.upload import Upload, staff_comments
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.results import points
from autograder.model.submission import HandedInFile
from autograder.tables import TableRow

if TYPE_CHECKING:
    import yaml

METADATA_FILE = "submission_metadata.yml"

_EXPORT = re.compile(r"assignment_(\d+)_export")
_METADATA_BYTES = 2048 * MIB
# A submission's keys, such as `:results:`, are indented by two spaces, and their contents by more.
_FACT = re.compile(rb"(  )?:?(?P<name>[\w.-]+):\s")
_BULKY = (":results", ":history", "results", "history")


def own_files(name: str, files: Files, roster: Roster | None) -> Files | None:
    return files if any(file.name == METADATA_FILE for file in files) else None


def bundles(files: Sequence[HandedInFile], context: Context) -> list[Bundle]:
    groups = by_top_name(files)
    found: list[Bundle] = []
    title = f"assignment {named[1]}" if (named := _EXPORT.match(context.folder)) else ""
    for key, facts in _metadata(groups.pop(METADATA_FILE)[0]).items():
        theirs = inside(f"{key}/", groups.pop(f"{key}/", [])) + groups.pop(key, [])
        written = _text(facts, "created_at")
        time = _time(written, context)
        problem = "" if time or not written else unreadable_time(written, context.assignment)
        bundle = Bundle(key, tuple(theirs), key, submitted_at=time, problem=problem, title=title)
        if not theirs:
            bundle = replace(bundle, problem=f"The export has no files for {key}. Export it again.")
        submitters = _fact(facts, "submitters")
        if not (isinstance(submitters, list) and submitters):
            why_unmatched = f"{METADATA_FILE} does not say whose this is."
            found.append(replace(bundle, why_unmatched=why_unmatched))
            continue
        found += [_for_submitter(bundle, who, len(submitters) > 1, context) for who in submitters]
    return found + unmatched_work((file for theirs in groups.values() for file in theirs), context)


def _for_submitter(bundle: Bundle, submitter: object, in_group: bool, context: Context) -> Bundle:
    """Make a bundle for one submitter, so that an unknown member holds up no one else."""
    ids = [text for name in ("sid", "email") if (text := _text(submitter, name))]
    name = _text(submitter, "name")
    key = f"{bundle.key} ({ids[0] if ids else name})" if in_group else bundle.key
    bundle = replace(bundle, key=key, owner=ids[0] if ids else key, name=name)
    if not ids:
        return replace(
            bundle, why_unmatched=f"{name or 'This student'} has no SID or e-mail address."
        )
    # Compare a SID only with public ids. It may equal someone's id in the LMS by chance.
    roster = context.roster
    found = [entry for text in ids for entry in roster.find_public(text)] if roster else []
    return assign_owner(bundle, context, found)


def _fact(facts: object, name: str) -> object:
    """Look up a key that Ruby may have written as a symbol, as in `:sid`."""
    return facts.get(f":{name}", facts.get(name)) if isinstance(facts, dict) else None


def _text(facts: object, name: str) -> str:
    text = _fact(facts, name)
    return text.strip() if isinstance(text, str) and text not in ("~", "null") else ""


def _time(written: str, context: Context) -> datetime | None:
    day, _, clock = written.partition(" ")
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(f"{day} {clock.replace(' ', '')}".strip())
        return time if time.tzinfo else in_course_zone(time, context.assignment)
    return None


def _metadata(file: HandedInFile) -> dict[str, Any]:
    import yaml  # Slow to import, and no other download needs it.

    try:
        events = yaml.parse(_without_results(file), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        metadata = _value(first, events, {}) if first else None
    except (yaml.YAMLError, NeedsAttention, *ZIP_FAULTS, RecursionError, TypeError):
        metadata = None
    if not isinstance(metadata, dict) or not metadata:
        raise KitError(
            f"{METADATA_FILE} is empty or damaged, so nothing says "
            "whose each submission is. Export the submissions again."
        )
    return metadata


def _without_results(file: HandedInFile) -> bytes:
    """Return the metadata without the attempts' results, which are most of a large export."""
    kept, is_bulky, size = bytearray(), False, 0
    with file.open() if file.open else io.BytesIO(file.read()) as stream:
        for line in iter(partial(io.BufferedReader(stream).readline, MIB), b""):  # type: ignore[type-var]
            if not line.startswith(b"   ") and (fact := _FACT.match(line)):
                is_bulky = fact["name"].decode() in _BULKY
            if not is_bulky:
                kept += line
            size += len(line)
            if size > _METADATA_BYTES or len(kept) > FILE_BYTES:
                raise KitError(
                    f"{METADATA_FILE} is past the limit of {_METADATA_BYTES // MIB:,} MiB, or of "
                    f"{FILE_BYTES // MIB} MiB without its results. Delete the :history: parts."
                )
    return bytes(kept)


def _value(event: "yaml.Event", events: Iterator["yaml.Event"], anchors: dict[Any, Any]) -> Any:
    """Build the YAML value that starts at `event`, with every scalar as text.

    Unlike PyYAML's loader, this accepts an alias whose anchor went with the dropped results.
    """
    kind, anchor = type(event).__name__, getattr(event, "anchor", None)
    if kind == "AliasEvent":
        return anchors.get(anchor)
    value: Any = getattr(event, "value", None)
    if kind != "ScalarEvent":
        value = []
        while not type(part := next(events)).__name__.endswith("EndEvent"):
            value.append(_value(part, events, anchors))
    if kind == "MappingStartEvent":
        value = {k: v for k, v in zip(value[::2], value[1::2], strict=True) if k not in _BULKY}
    if anchor:
        anchors[anchor] = value
    return value


def is_roster(sheet: RosterFile) -> bool:
    return {"sid", "email"} <= sheet.keys


def read_roster(sheet: RosterFile) -> Roster:
    ids = sheet.columns("SID", "Email")
    names = sheet.columns("Name") or sheet.columns("First Name", "Last Name")
    score, maximum = sheet.column("Total Score"), sheet.column("Max Points")
    status = sheet.column("Status")

    def entry(row: TableRow) -> RosterEntry:
        return RosterEntry(
            sheet.id(row, ids[0] if row[ids[0]] else ids[1]),
            row.joined(names),
            tuple(map(text_cell, (row.joined(names), *row.ids(ids)))),
            row.ids(ids),
            grade_cell=row[score],
            handed_in=row[status].casefold() != "missing" if row[status] else None,
        )

    cell = next((row[maximum] for row in sheet.rows if row[maximum]), "")
    return Roster(
        "gradescope",
        sheet.distinct((row, entry(row)) for row in sheet.student_rows(ids[0])),
        ("Name", "SID", "Email"),
        "Total Score",
        sheet.maximum(cell) if cell else sheet.assignment.max_score,
    )


def write_upload(upload: Upload) -> list[str]:
    """Write the marks for the instructor's records, since Gradescope imports none."""
    roster = upload.roster
    maximum = points(roster.maximum or upload.assignment.max_score)
    rows = (
        (*row.entry.cells, row.grade, maximum, text_cell(staff_comments(row.standing)))
        for row in upload.rows
    )
    grades = upload.write_grades(
        (*roster.headings, roster.grade_heading, "Max Points", "Comment"), rows
    )
    return [
        f"Gradescope imports no grades, so {grades} is for your records. For a file that your LMS "
        "imports, give that LMS's gradebook file as --roster."
    ]
