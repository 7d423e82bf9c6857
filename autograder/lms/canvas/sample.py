"""The demo's invented class, as Canvas would hand it out."""

import re
from collections.abc import Sequence

from autograder.authoring.sample_class import SampleStudent
from autograder.files import zipped
from autograder.model.assignment import Assignment
from autograder.model.results import points
from autograder.tables import csv_bytes


def sample_download(students: Sequence[SampleStudent]) -> bytes:
    entries: dict[str, bytes] = {}
    for student in students:
        owner = re.sub(r"\W", "", _surname_first(student).lower())
        for name, content in student.work.files.items():
            attachment = 990_001 + len(entries)
            entries[f"{owner}_{student.id}_{attachment}_{name}"] = content
    return zipped(entries)


def sample_roster(assignment: Assignment, students: Sequence[SampleStudent]) -> bytes:
    headings = ["Student", "ID", "Section", f"{assignment.title} (7731)"]
    maximum = ["    Points Possible", "", "", points(assignment.max_score)]
    rows = [[_surname_first(student), student.id, "Sample class", ""] for student in students]
    return csv_bytes([headings, maximum, *rows])


def _surname_first(student: SampleStudent) -> str:
    return ", ".join(reversed(student.name.split()))
