"""Invented classes in each LMS's formats. Every file names its author, so a test can follow it."""

import csv
import io
import zipfile
from dataclasses import replace
from datetime import datetime

from autograder.intake.text import decoded
from autograder.model.assignment import Assignment, LatePolicy, Task
from autograder.model.marking import Feedback, Marking
from autograder.model.standing import Standing, Status

ASSIGNMENT = Assignment("perceptron", "Perceptron", (Task("step", 20),))
WITH_DUE_DATE = replace(
    ASSIGNMENT, late=LatePolicy(datetime.fromisoformat("2026-03-04T23:59-05:00"), 10)
)

CANVAS_ROSTER = """\
Student,ID,SIS User ID,SIS Login ID,Section,Quiz (7730),Perceptron (7731),Current Score
,,,,,,Manual Posting,
    Points Possible,,,,,5.00,50.00,(read only)
"Okafor, Sam",4821,00102,sokafor,Section 1,4.50,,90.00
"Okafor, Sam",4822,00103,sokafor2,Section 1,3.00,,60.00
"Núñez, Zoë",4823,00104,znunez,Section 2,,,
"Quill, Dara",4824,00105,dquill,Section 2,,EX,
"Student, Test",4999,,8f3a,Section 1,,,
"""
CANVAS_FILES = {
    "okaforsam_4821_990017_perceptron.py": "sam1",
    "okaforsam_LATE_4822_990018_perceptron-1.py": "sam2",
    "núñezzoë_4823_990019_my work.py": "zoe",
}

WORKSHEET_HEADINGS = (
    'Identifier,"Full name","Email address",Status,Group,Grade,"Maximum Grade",'
    '"Grade can be changed","Last modified (submission)","Last modified (grade)",'
    '"Feedback comments"'
)
SUBMITTED = "Submitted for grading"


def worksheet(*students):
    """Each student is (number, name), then optionally status, group and "grade can be changed"."""
    lines = [WORKSHEET_HEADINGS]
    for number, name, *rest in students:
        status, group, changeable = (*rest, *(SUBMITTED, "", "Yes")[len(rest) :])
        time = "-" if status == "No submission" else '"Wednesday, 4 March 2026, 9:07 PM"'
        lines.append(
            f'"Participant {number}","{name}",s{number}@example.com,"{status}","{group}",,50.00,'
            f"{changeable},{time},-,"
        )
    return "\n".join(lines) + "\n"


MOODLE_ROSTER = worksheet(
    (4, "Sam Okafor"), (5, "Sam Okafor"), (2, "Zoë Núñez"), (1, "Noor Vale", "No submission")
)
MOODLE_FILES = {
    "Sam Okafor_4_assignsubmission_file/perceptron.py": "sam1",
    "Sam Okafor_5_assignsubmission_file/perceptron.py": "sam2",
    "Zoë Núñez_2_assignsubmission_file/perceptron.py": "zoe",
}

BLACKBOARD_ROSTER = """\
Last Name,First Name,Username,Student ID,Last Access,Availability,\
Total [Total Pts: up to 50 Score] |660100,Perceptron [Total Pts: 50 Score] |660123
Okafor,Sam,s_okafor,00102,2026-03-04 21:07:55,Yes,,Needs Grading
Okafor,Sam,okafor,00103,2026-03-04 21:07:55,Yes,,Needs Grading
Núñez,Zoë,00777,00104,2026-03-04 21:07:55,Yes,,Needs Grading
Vale,Noor,nvale,00105,,Yes,,
"""
BLACKBOARD_FILES = {
    "Lab_1_s_okafor_attempt_2026-03-04-21-07-55_perceptron.py": "sam1",
    "Lab_1_okafor_attempt_2026-03-04-21-07-55_perceptron.py": "sam2",
    "Lab_1_00777_attempt_2026-03-04-21-07-55_perceptron.py": "zoe",
}

BRIGHTSPACE_ROSTER = """\
OrgDefinedId,Username,Last Name,First Name,\
Perceptron Points Grade <Numeric MaxPoints:50 Weight:10>,End-of-Line Indicator
#00102,#sokafor,Okafor,Sam,,#
#00103,#sokafor2,Okafor,Sam,,#
#00104,#znunez,Núñez,Zoë,,#
"""
BRIGHTSPACE_FILES = {
    "51234-80077 - Sam Okafor 00102 - Mar 4, 2026 907 PM - perceptron.py": "sam1",
    "51235-80077 - 00103 Okafor, Sam - Mar 4, 2026 907 PM/perceptron.py": "sam2",
    "51236-80077 - Zoë Núñez 00104 - 4 March 2026 1205 AM - a - b.py": "zoe",
    "index.html": "",
}

GRADESCOPE_ROSTER = """\
First Name,Last Name,SID,Email,Total Score,Max Points,Status,Submission ID
Sam,Okafor,00102,sam1@example.com,,50.0,Ungraded,11
Sam,Okafor,00103,sam2@example.com,,50.0,Ungraded,12
Zoë,Núñez,,zoe@example.com,,50.0,Ungraded,13
"""
GRADESCOPE_FILES = {
    "submission_11/perceptron.py": "sam1",
    "submission_12/perceptron.py": "sam2",
    "submission_13/perceptron.py": "zoe",
    "submission_metadata.yml": """\
---
submission_11:
  :submitters:
  - :name: Sam Okafor
    :sid: 00102
    :email: sam1@example.com
  :created_at: &1 2026-03-04 21:07:55.120000000 Z
  :results:
    tests: [{name: a, score: 1.0}]
submission_12:
  :submitters:
  - :name: Sam Okafor
    :sid: '00103'
    :email: sam2@example.com
  :created_at: *1
submission_13:
  :submitters:
  - :name: Zoë Núñez
    :sid:
    :email: zoe@example.com
  :created_at: 2026-03-04 21:07:55.000000000 -08:00
""".encode(),
}

CLASSES = {
    "canvas": (CANVAS_FILES, CANVAS_ROSTER, ("4821", "4822", "4823")),
    "moodle": (MOODLE_FILES, MOODLE_ROSTER, ("4", "5", "2")),
    "blackboard": (BLACKBOARD_FILES, BLACKBOARD_ROSTER, ("s_okafor", "okafor", "00777")),
    "brightspace": (BRIGHTSPACE_FILES, BRIGHTSPACE_ROSTER, ("sokafor", "sokafor2", "znunez")),
    "gradescope": (GRADESCOPE_FILES, GRADESCOPE_ROSTER, ("00102", "00103", "zoe@example.com")),
}
AUTHORS = ("sam1", "sam2", "zoe")
SCORES = {"sam1": 20, "sam2": 7, "zoe": 0, "fix": 12}


def content(author):
    if isinstance(author, bytes):
        return author
    return f"# {author}\ndef step(z):\n    return 1\n".encode()


def author_of(submission):
    return submission.files[0].read().decode().partition("\n")[0].split()[-1]


def authors(download):
    """Whose work each student is to be marked on."""
    return {s.student: author_of(s) for s in download.submissions if not s.problem}


def problems(download):
    return {s.student: s.problem for s in download.submissions if s.problem}


def standings_of(download):
    """What a gradebook would make of one download, with each author's entry in `SCORES`."""
    entries = download.roster.entries
    found = {e.student: Standing(e.student, e.name, Status.MISSING) for e in entries}
    for s in download.submissions:
        standing = Standing(s.student, s.name, Status.NEEDS_ATTENTION, attempts=1, origin=s.origin)
        if not s.problem:
            score, filename = SCORES[author_of(s)], s.files[0].name
            standing = replace(standing, status=Status.GRADED, score=score, filename=filename)
        found[s.student] = standing
    return list(found.values())


def marking_in(download):
    def marking_of(standing):
        for s in download.submissions:
            if s.student == standing.student:
                return Marking(Feedback(s.files[0].name, s.files[0].read().decode(), ()))
        return None

    return marking_of


def rows_of(path):
    text = decoded(path.read_bytes())
    return list(csv.reader(io.StringIO(text), delimiter="\t" if path.suffix == ".xls" else ","))


def unzipped(source):
    with zipfile.ZipFile(source) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def with_handout(materials, text):
    return replace(materials, public={**materials.public, "README.md": text.encode()})
