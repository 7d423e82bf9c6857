"""Random terms, played against a model that knows whose work is newest and what staff meant."""

import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    initialize,
    invariant,
    rule,
)

from autograder.classrun import Options, grade_class, run, undo
from autograder.lms.download import read_download
from autograder.lms.roster import read_roster
from autograder.model.assignment import Task
from tests.support.classrun import MATERIALS, stand_in_for_marking
from tests.support.gradebook import read_rows, sheet_rows, write_rows

STUDENTS = ("1", "2")
ROSTER = "Student,ID,Section,Sums (77)\nPoints Possible,,,100\n" + "".join(
    f'"Doe, Al",{student},A,\n' for student in STUDENTS
)
IN_CONFLICT = "in conflict"
students = st.sampled_from(STUDENTS)
columns = st.sampled_from(["override", "adjust"])


@dataclass(frozen=True, order=True)
class HandIn:
    time: int
    score: int
    by_email: bool = False

    @property
    def text(self):
        return f"{self.score} at {self.time}"


@dataclass(frozen=True)
class Entry:
    value: str
    maximum: int = 0


class Term(RuleBasedStateMachine):
    downloads, open_sheets = Bundle("downloads"), Bundle("open sheets")

    def __init__(self):
        super().__init__()
        self.patch, self.temporary = pytest.MonkeyPatch(), tempfile.TemporaryDirectory()
        stand_in_for_marking(self.patch)
        self.patch.setattr(run, "write_reports", lambda *arguments: None)
        self.root, self.clock = Path(self.temporary.name), count(1)
        self.out, self.roster = self.root / "out", self.root / "export.csv"
        self.roster.write_text(ROSTER)
        self.mapping = ["file,student"]
        self.maximum, self.interrupted = 20, False
        self.in_lms = {}
        self.graded = {student: {} for student in STUDENTS}
        """By student, when each piece of work was first graded."""
        self.cells = {}
        """By student, column and the work that it is about: all that the cell has held."""
        self.entered = set()

    def teardown(self):
        self.patch.undo()
        self.temporary.cleanup()

    @property
    def materials(self):
        tasks = (Task("add", self.maximum),)
        return replace(MATERIALS, assignment=replace(MATERIALS.assignment, tasks=tasks))

    def grade(self, path=None, **options):
        (mapping := self.root / "mapping.csv").write_text("\n".join(self.mapping))
        (nothing := self.root / "nothing").mkdir(exist_ok=True)
        materials, self.interrupted = self.materials, True
        download = read_download(
            path or nothing, materials.assignment, roster=self.roster, mapping=mapping
        )
        result = grade_class(materials, download, self.out, Options(**options))
        self.interrupted = False
        return result

    def folder_of(self, work):
        (folder := self.root / f"download {next(self.clock)}").mkdir()
        for student, one in work.items():
            (folder / f"doeal_{student}_{900 + one.time}_sums.py").write_text(one.text)
        return folder

    def newest(self, student):
        """A download that brings new work after an e-mail is taken at its word, if that is safe."""
        graded = self.graded[student]
        newest, in_lms = max(graded), max(work for work in graded if not work.by_email)
        is_safe = self.earned(student, in_lms) >= self.earned(student, newest)
        return in_lms if graded[in_lms] > graded[newest] and is_safe else newest

    def earned(self, student, work):
        adjust = self.cells.get(self.key(student, "adjust", work), [Entry("")])[-1]
        extra = 0 if adjust == IN_CONFLICT else float(adjust.value or 0)
        return min(self.maximum, work.score + extra)

    def key(self, student, column, work):
        return student, column, work if column == "adjust" else None

    @initialize(target=downloads)
    def first_download(self):
        download = self.hand_in_and_download(dict.fromkeys(STUDENTS, 10))
        self.grade_any_download(download, False)
        return download

    @rule(target=downloads, scores=st.dictionaries(students, st.integers(0, 20), min_size=1))
    def hand_in_and_download(self, scores):
        self.in_lms |= {s: HandIn(next(self.clock), score) for s, score in scores.items()}
        return dict(self.in_lms)

    @rule(download=downloads, interrupt=st.booleans())
    def grade_any_download(self, download, interrupt):
        def progress(stage, done, total):
            if interrupt and done == 1:
                raise KeyboardInterrupt

        with suppress(KeyboardInterrupt):
            self.grade(self.folder_of(download), progress=progress, regrade=interrupt)
        for student, work in download.items():
            self.graded[student].setdefault(work, next(self.clock))

    @rule(student=students)
    def grade_a_download_after_the_one_that_followed_it(self, student):
        monday, friday = (self.hand_in_and_download({student: score}) for score in (3, 17))
        for download in (friday, monday):
            self.grade_any_download(download, False)

    @rule(student=students, score=st.integers(0, 20), how=st.sampled_from(["id", "row", "neither"]))
    def grade_an_email(self, student, score, how):
        work = HandIn(next(self.clock), score, by_email=True)
        path = self.root / f"{student if how == 'id' else 'sums'}.py"
        path.write_text(work.text)
        before = set(sheet_rows(self.out))
        if how == "neither":
            self.grade(path)
            return
        self.mapping += [f"sums,{student}"] * (how == "row")
        for standing in self.grade(path).standings:
            if standing.student not in before and (row := re.search(r"sums#\w+", standing.reason)):
                self.mapping.append(f"{row[0]},{student}")
                self.grade(path)
        self.graded[student][work] = next(self.clock)

    @rule()
    def grade_a_wrong_download_and_undo_it(self):
        self.grade(self.folder_of({s: HandIn(next(self.clock), 0) for s in STUDENTS}))
        roster = read_roster(self.roster, self.materials.assignment)
        undo(self.materials, self.out, None, roster, Options())

    @rule()
    def change_the_points(self):
        self.maximum = 60 - self.maximum
        self.grade()

    @rule(target=open_sheets)
    def open_the_sheet(self):
        self.grade()
        rows = sheet_rows(self.out)
        marked = {s: self.newest(s) if rows[s]["marked attempt"] else None for s in STUDENTS}
        return rows, marked, {key: len(held) for key, held in self.cells.items()}, self.maximum

    @rule(student=students, column=columns, empty=st.booleans())
    def edit_a_fresh_sheet(self, student, column, empty):
        self.save_a_sheet(self.open_the_sheet(), student, column, empty)

    @rule(sheet=consumes(open_sheets), student=students, column=columns, empty=st.booleans())
    def save_a_sheet(self, sheet, student, column, empty):
        rows, marked, seen, maximum = sheet
        entry = Entry("") if empty else Entry(f"{1 + next(self.clock) / 100:g}", maximum)
        rows[student] |= {column: entry.value, "override reason": "Appeal"}
        write_rows(self.out / "adjustments.csv", rows.values())
        self.grade()
        key = self.key(student, column, marked[student])
        held = self.cells.setdefault(key, [Entry("")])
        shown, *later = held[seen.get(key, 1) - 1 :]
        if entry != shown and entry not in later:
            agreed = not later or (later[-1] == shown and shown != IN_CONFLICT)
            held += [entry] if agreed else [entry, IN_CONFLICT]
            self.entered.add((student, entry.value))

    def mark(self, student):
        """The model's mark, or None if the student must be held."""
        work = self.newest(student)
        keys = (self.key(student, column, work) for column in ("override", "adjust"))
        override, adjust = (self.cells.get(key, [Entry("")])[-1] for key in keys)
        if override == IN_CONFLICT or (adjust == IN_CONFLICT and not override.value):
            return None
        if (
            entry := override if override.value else adjust
        ).value and entry.maximum != self.maximum:
            return None
        return float(override.value or self.earned(student, work))

    @invariant()
    def each_uploaded_mark_is_the_models_or_absent(self):
        if self.interrupted:
            assert not (self.out / "upload").exists()
            return
        path = self.out / "upload" / "grades.csv"
        rows = read_rows(path) if path.exists() else []
        uploaded = {row["ID"]: float(row["Sums (77)"]) for row in rows if row["ID"]}
        for student in STUDENTS:
            mark = self.mark(student)
            if student in uploaded:
                assert mark is not None
                assert uploaded[student] == pytest.approx(mark * 100 / self.maximum, abs=0.006)
            elif mark is not None:
                # Without these, nothing is in doubt, so holding everyone would not pass.
                in_conflict = any(
                    k[0] == student and IN_CONFLICT in h for k, h in self.cells.items()
                )
                assert in_conflict or any(work.by_email for work in self.graded[student])

    @invariant()
    def no_decision_has_vanished(self):
        history = read_rows(self.out / "history.csv")
        kept = {(row["student"], word) for row in history for word in ["", *row["now"].split()]}
        assert self.entered <= kept


TestTerm = Term.TestCase
TestTerm.settings = settings(max_examples=12, stateful_step_count=14)
