"""A small class, and a stand-in for the workers that reads the score from the file."""

import csv
import json
from dataclasses import replace
from itertools import count

from autograder.classrun import Options, grade_class, undo
from autograder.course import Materials
from autograder.course.variants import Variants
from autograder.files import write_tree
from autograder.gradebook.mapping import saved_mapping
from autograder.grading import pool
from autograder.intake import choose
from autograder.lms.download import read_download
from autograder.lms.roster import Roster, RosterEntry, read_roster
from autograder.model.errors import OtherAssignment
from autograder.model.marking import Marking
from tests.support.gradebook import SUMS, edit_sheet, marking, sheet_rows

MATERIALS = Materials(SUMS, {}, {"sums.py": b"", "test_hidden.py": b"first"}, Variants())
NEW_CHECKS = replace(MATERIALS, private={"sums.py": b"", "test_hidden.py": b"second"})
ROSTER = Roster(
    "canvas",
    tuple(RosterEntry(s, f"Student {s}", (f"Student {s}", s, "A")) for s in ("1", "2", "3")),
    headings=("Student", "ID", "Section"),
    grade_heading="Sums (77)",
    maximum=20,
)


def stand_in_for_marking(monkeypatch):
    """Return the list to which each marked student is added. Text with "other" in it is foreign."""
    students = []

    def choose_source(files, materials):
        if b"other" in min(files.values()):
            raise OtherAssignment("It is another assignment's.")

    def mark_all(materials, jobs, **options):
        for job in jobs:
            students.append(job.key.split()[0])
            text = next(iter(job.files.values())).decode()
            held = "other" in text and not job.accept
            yield job.key, Marking(problem="It is another assignment's.") if held else marking(text)

    monkeypatch.setattr(pool, "mark_all", mark_all)
    monkeypatch.setattr(choose, "choose_source", choose_source)
    return students


def scores(out):
    results = json.loads((out / "results.json").read_text())
    return {entry["student"]: entry["score"] for entry in results["submissions"]}


def uploaded(out):
    (path,) = (out / "upload").glob("*.csv")
    rows = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    return {row["ID"]: float(row["Sums (77)"]) for row in rows if row["ID"]}


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def canvas_roster(*students):
    """Each student is `id:login`, or only an id."""
    rows = ('"Doe, Al",{0},{2},A,\n'.format(*student.partition(":")) for student in students)
    return "Student,ID,SIS Login ID,Section,Sums (77)\nPoints Possible,,,,20\n" + "".join(rows)


def worksheet(*students):
    """Each student is a participant number, a login, a group and an hour of 4 March."""
    headings = (
        'Identifier,"Full name","Email address",Status,Group,Grade,"Maximum Grade",'
        '"Grade can be changed","Last modified (submission)","Last modified (grade)"\n'
    )
    row = '"Participant {}",{},{}@example.com,Submitted for grading,{},,20.00,Yes,"{}",-\n'.format
    return headings + "".join(
        row(number, login, login, group, f"Thursday, 4 March 2027, {hour}:07 AM")
        for number, login, group, hour in students
    )


class Staff:
    """Does what the command does, on files that it writes first. Each run returns the marks."""

    def __init__(self, root, materials=MATERIALS):
        self.root, self.out, self.materials = root, root / "out", materials
        self._places = (root / f"place {number}" for number in count())

    def save(self, name, text):
        write_tree(folder := next(self._places), {name: text.encode()})
        return folder / name

    def grade(self, files, roster=None, *, alone=False, mapping=None, **options):
        """`files` holds the text of each file, by its path in the download."""
        (folder := next(self._places)).mkdir(parents=True)
        write_tree(folder, {name: text.encode() for name, text in files.items()})
        download = read_download(
            folder / next(iter(files)) if alone else folder,
            self.materials.assignment,
            roster=roster and self.save("export.csv", roster),
            mapping=mapping or saved_mapping(self.out),
        )
        return self._marks(grade_class(self.materials, download, self.out, Options(**options)))

    def email(self, name, text, roster=None, **options):
        return self.grade({name: text}, roster, alone=True, **options)

    def undo(self, number=None, roster=None):
        listed = roster and read_roster(self.save("export.csv", roster), self.materials.assignment)
        return self._marks(undo(self.materials, self.out, number, listed, Options()))

    def map(self, *rows):
        write_tree(self.out, {"mapping.csv": "\n".join(["file,student", *rows]).encode()})

    def decide(self, student, **cells):
        if cells.get("override"):
            cells["override reason"] = "Appeal"
        edit_sheet(self.out, student, cells)

    def row(self, student):
        return sheet_rows(self.out)[student]

    def _marks(self, result):
        self.result, self.notes = result, " ".join(result.notes)
        self.standings = {standing.student: standing for standing in result.standings}
        return {standing.student: standing.score for standing in result.standings}
