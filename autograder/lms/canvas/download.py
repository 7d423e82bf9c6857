"""Canvas's submissions.zip, where the file names say whose each file is."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autograder.lms.bundle import (
    Bundle,
    Context,
    assign_owner,
    by_top_name,
    mostly_named,
    unmatched_work,
)
from autograder.lms.canvas.grades import TEST_STUDENT
from autograder.lms.description import Files
from autograder.lms.roster import Roster, RosterEntry, name_words
from autograder.model.submission import HandedInFile, Origin

_ID = r"[1-9][0-9]*"
_FILE = rf"(?:(?P<attachment>{_ID})_(?P<file>[^/]+)|(?P<entry>(?:text|link)\.html))"
_ANONYMOUS = re.compile(rf"(?:LATE_)?(?P<user>anon_(?![0-9]+_)[A-Za-z0-9]+)_{_FILE}")
_AFTER_NAME = re.compile(rf"(?:_LATE|_late)?_(?P<user>{_ID})_{_FILE}")
_FIRST_NUMBER = re.compile(r"(?P<late>_LATE|_late)?_[0-9]+(?=_)")


@dataclass(frozen=True)
class _NameParts:
    """One way to take apart a name such as `okaforsam_LATE_4821_990017_perceptron.py`."""

    key: str
    name: str
    user: str
    attachment: str
    filename: str


def own_files(name: str, files: Files, roster: Roster | None) -> Files | None:
    if not mostly_named(files, _readings):
        return None
    has_canvas_roster = roster is not None and roster.lms == "canvas"
    return files if has_canvas_roster or _look_like_canvas(list(by_top_name(files))) else None


def _look_like_canvas(top_names: Sequence[str]) -> bool:
    """Whether these are Canvas's names, and not ones like `lab_1_2_alice.py` with two numbers."""
    readings = [found[0] for found in map(_readings, top_names) if len(found) == 1]
    attachments = [reading.attachment for reading in readings if reading.attachment]
    users, named_users = {r.user for r in readings}, {(r.name, r.user) for r in readings}
    if len(users) > 1:
        # In Canvas each user id has one name. Here, many names would share the "id" 1.
        return 2 * len(users) > len(named_users)
    # With only one user, each file needs its own attachment id, too long to be a day or a version.
    numbers = {attachment for attachment in attachments if len(attachment) > 2}
    return len(named_users) < 2 and len(numbers) == len(attachments)


def bundles(files: Sequence[HandedInFile], context: Context) -> list[Bundle]:
    named = [(file, _fitting(_readings(file.name), context.roster)) for file in files]
    certain = {readings[0].key for _, readings in named if len(readings) == 1}
    groups: dict[str, list[tuple[HandedInFile, _NameParts]]] = defaultdict(list)
    found = unmatched_work((file for file, readings in named if not readings), context)
    for file, readings in named:
        readings = [reading for reading in readings if reading.key in certain] or readings
        if len(readings) == 1:
            groups[readings[0].key].append((file, readings[0]))
        elif readings:
            found.append(_ambiguous(file, readings, context))
    for group in groups.values():
        _, reading = group[0]
        is_unlisted = context.roster and not context.roster.find(reading.user)
        if reading.name in TEST_STUDENT and is_unlisted:
            context.notes.append("The work of Canvas's Test Student was left out.")
        else:
            found.append(_bundle(group, context))
    return found


def _readings(name: str) -> list[_NameParts]:
    """Return every way to take the name apart. A group such as `team_3` gives two."""
    if match := _ANONYMOUS.fullmatch(name):
        matches = [match]
    else:
        # A student's or group's name may end in a number, so the id is the first or the second.
        start = _FIRST_NUMBER.search(name, 1)
        starts = [start.start()] if start else []
        if start and not start["late"]:
            starts.append(start.end())
        matches = list(filter(None, (_AFTER_NAME.fullmatch(name, place) for place in starts)))
    return [
        _NameParts(
            name[: match.end("user")],
            name[: match.start()],
            match["user"],
            match["attachment"] or "",
            match["file"] or match["entry"],
        )
        for match in matches
        if not re.search(r"[\s/.]", name[: match.start()])
    ]


def _fitting(readings: list[_NameParts], roster: Roster | None) -> list[_NameParts]:
    """Keep the readings whose user is on the roster, or all of them if none is."""
    return [reading for reading in readings if roster and roster.find(reading.user)] or readings


def _ambiguous(file: HandedInFile, readings: Sequence[_NameParts], context: Context) -> Bundle:
    users = " or ".join(reading.user for reading in readings)
    remedy = "" if context.roster else " Give --roster, which usually tells."
    guesses = []
    for reading in readings:
        entry = context.roster.find(reading.user) if context.roster else None
        if entry and _is_named(reading.name, entry):
            guesses.append(entry)
    why_unmatched = f"The user id in this file's name could be {users}.{remedy}"
    return Bundle(
        file.name, (file,), file.name, why_unmatched=why_unmatched, guesses=tuple(guesses)
    )


def _bundle(group: Sequence[tuple[HandedInFile, _NameParts]], context: Context) -> Bundle:
    first, attached = group[0][1], [reading for _, reading in group if reading.attachment]
    attachment_keys = tuple(attachment_key(reading.attachment) for reading in attached)
    bundle = Bundle(
        first.key,
        tuple(HandedInFile(reading.filename, file.read) for file, reading in group),
        first.user,
        first.name,
        other_keys=(*attachment_keys, *(file.name for file, _ in group)),
        origin=Origin(
            sequence=max((int(reading.attachment) for reading in attached), default=None),
            owner=first.user,
            return_names=tuple(map(_return_name, attached)),
        ),
    )
    if context.roster is None:
        return bundle
    if not first.name:
        why_unmatched = (
            "The download is anonymous, and Canvas imports no grades until they are posted. "
            "Grade without --roster for marks by anonymous id, or post and download again."
        )
        return replace(bundle, why_unmatched=why_unmatched)
    entry = context.roster.find(first.user)
    if entry and not _is_named(first.name, entry):
        bundle = replace(bundle, origin=replace(bundle.origin, unlisted_group=True))
    return assign_owner(bundle, context, [entry])


def attachment_key(attachment: int | str) -> str:
    """Return a key such as `attachment 4711`, which stays the same when Canvas renames a file."""
    return f"attachment {attachment}"


def _is_named(squeezed: str, entry: RosterEntry) -> bool:
    """Whether `squeezed`, such as `okaforsam`, is this student's name rather than a group's."""
    letters = "".join(name_words(squeezed.replace("_", "")))
    return all(word in letters for word in name_words(entry.name))


def _return_name(reading: _NameParts) -> str:
    """Return the name under which Canvas takes feedback on this file.

    Canvas reads the first two numbers in it, and ignores a file whose last part starts `link`.
    """
    name = f"{reading.name.replace('_', '')}_" if reading.name else ""
    name = f"student{name}" if name[:-1].isdecimal() else name
    filename = re.sub(r"(^|_)link(?=[^_]*$)", r"\1-link", reading.filename.replace("\n", " "))
    return f"{name}{reading.user}_{reading.attachment}_{filename}"
