"""What every LMS's module uses to turn a download's files into students' submissions."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from autograder.intake import kinds
from autograder.lms.roster import Roster, RosterEntry
from autograder.model.assignment import Assignment
from autograder.model.submission import HandedInFile, IdKind, Origin, Submission
from autograder.model.text import first_few

Files = Sequence[HandedInFile]


@dataclass
class DownloadReader:
    """One download's files, and the submissions that have been found in them so far.

    Each `add` method takes `work`, a submission whose `student` is still the id in the download.
    """

    assignment: Assignment
    roster: Roster | None
    path: Path
    folder: str
    """The name of the zip or folder that has `files` at its top."""
    files: Files
    submissions: list[Submission] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the instructor should know about the download."""
    title: str = ""
    """The assignment's title in the LMS, or "" if the download does not show it."""

    def is_mostly_named(self, is_lms_name: Callable[[str], object]) -> bool:
        """Whether at least half of the top-level files and folders are named as an LMS does it."""
        names = by_top_name(self.files)
        fitting = {name for name in names if is_lms_name(name)}
        other_work = [name for name in names if name not in fitting and may_be_work(name)]
        return len(fitting) >= max(1, len(other_work))

    def group_files(self, pattern: re.Pattern[str]) -> list[tuple[re.Match[str], Files]]:
        """Return each submission's files, with the match of `pattern` on the first file's name.

        `pattern` has two named groups. `key` is the same for all the files of one submission.
        `file` is the student's own name for the file, and the returned file has that name.
        """
        groups: dict[str, tuple[re.Match[str], list[HandedInFile]]] = {}
        for file in self.files:
            if match := pattern.fullmatch(file.name):
                _, files = groups.setdefault(match["key"], (match, []))
                files.append(replace(file, name=match["file"] or file.name))
        return list(groups.values())

    def add(self, work: Submission, members: Sequence[RosterEntry] = ()) -> None:
        """Add a copy of the work for each member. With no members, add it under its present id."""
        work = self._with_matching_facts(work)
        if not members:
            self.submissions.append(work)
        for entry in members:
            copy = replace(work, student=entry.student, name=entry.name or work.name)
            if work.origin.timed_by_roster:
                problem = work.problem or entry.problem
                copy = replace(copy, submitted_at=entry.submitted_at, problem=problem)
            self.submissions.append(copy)

    def add_by_id(self, work: Submission, kind: IdKind, *other_ids: str) -> None:
        """Give the work to the one student on the roster who has its id, or one of `other_ids`."""
        work = replace(work, matching=replace(work.matching, kind=kind))
        if self.roster is None:
            self.add(work)
            return
        found = self.roster.matches(kind, work.student, *other_ids)
        if len(found) == 1:
            self.add(work, found)
        elif found:
            students = first_few([entry.student for entry in found])
            self.add_unmatched(work, f"The id {work.student} fits {students}.")
        else:
            why = (
                f"The id {work.student} is not on the roster. Export it again if they are new, or "
                "excuse them in adjustments.csv if they have left."
            )
            self.add_unmatched(work, why, match_later_by=kind)

    def add_unmatched(
        self,
        work: Submission,
        why: str,
        guesses: Sequence[RosterEntry] = (),
        match_later_by: IdKind = IdKind.NONE,
    ) -> None:
        """Add work with no known owner. `match_later_by` is the kind of id for a later roster."""
        work = self._with_matching_facts(work)
        # List the work under the first of these labels that is not a real student's id.
        key = work.origin.keys[0]
        for listed_as in (work.student, key, f"{key} (owner unknown)"):
            if not (self.roster and self.roster.find(listed_as)):
                break
        origin = replace(work.origin, unmatched=True)
        guessed = tuple(entry.student for entry in guesses)
        matching = replace(work.matching, kind=match_later_by, guesses=guessed)
        self.submissions.append(
            replace(work, student=listed_as, problem=why, origin=origin, matching=matching)
        )

    def add_strays(self, files: Iterable[HandedInFile]) -> None:
        """Add files whose names do not follow the LMS's pattern, as work whose owner is unknown."""
        groups = by_top_name(files)
        self.note_left_out([top for top in groups if not may_be_work(top)])
        why = "This is not named as the rest of the download is, so nothing says whose it is."
        for top, group in groups.items():
            if may_be_work(top) and not all(file.is_folder for file in group):
                self.add_unmatched(filed_by_hand(top.removesuffix("/"), group), why)

    def note_left_out(self, names: Sequence[str]) -> None:
        if names:
            self.notes.append(f"Not taken as anyone's work: {first_few(names)}.")

    def _with_matching_facts(self, work: Submission) -> Submission:
        """Record what a later roster or mapping file needs in order to match the work."""
        paths = tuple(self._original_paths[file.read] for file in work.files if not file.is_folder)
        matching = replace(
            work.matching, written_id=work.student, paths=paths, problem_once_matched=work.problem
        )
        return replace(work, matching=matching)

    @cached_property
    def _original_paths(self) -> dict[Callable[[], bytes], str]:
        """Maps each file's `read` function to its original path. A renamed file keeps `read`."""
        return {file.read: file.name for file in self.files}


def filed_by_hand(name: str, files: Files, *, alone: bool = False) -> Submission:
    """Make a submission from a file or folder that a person named, and not an LMS."""
    origin = Origin(keys=(name,), filed_by_hand=True, alone=alone)
    return Submission(name, files=tuple(files), origin=origin)


def by_top_name(files: Iterable[HandedInFile]) -> dict[str, list[HandedInFile]]:
    """Group files by the first part of their paths: `a.py` for a loose file, `a/` for a folder."""
    groups: dict[str, list[HandedInFile]] = defaultdict(list)
    for file in files:
        top, slash, _ = file.name.partition("/")
        groups[top + slash].append(file)
    return dict(groups)


def may_be_work(name: str) -> bool:
    """Whether a name from `by_top_name` could be a student's work: a folder, or a file of code."""
    return name.endswith("/") or kinds.is_named_as_work(name)


def lone_folder(files: Files) -> str:
    """If one top-level folder holds all the work, return its name. Otherwise return ""."""
    tops = [top for top in by_top_name(files) if may_be_work(top)]
    return tops[0][:-1] if len(tops) == 1 and tops[0].endswith("/") else ""


def inside(folder: str, files: Iterable[HandedInFile]) -> list[HandedInFile]:
    """Return the files in `folder`, with names relative to it.

    A folder that cannot be read is listed as a file, and stays in the result under its own name.
    """
    start = f"{folder}/"
    return [
        replace(file, name=file.name.removeprefix(start) or start)
        for file in files
        if file.name.startswith(start) and not (file.name == start and file.is_folder)
    ]
