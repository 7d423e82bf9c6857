"""Follows docs/authoring.md: each file that the page shows is written where the page says."""

import re
from pathlib import Path

from autograder.authoring.scaffold import create_assignment
from autograder.authoring.verify import verify
from autograder.course import Course

PAGE = Path(__file__).parents[3] / "docs" / "tutorials" / "first-assignment.md"
SHOWN_FILE = re.compile(r"^`((?:assignments|solutions)/\S+)`\n\n```\w+\n(.*?)^```$", re.M | re.S)


def empty_course(root):
    for folder in ("assignments", "solutions"):
        (root / folder).mkdir(parents=True)
    return Course(root)


def findings(course, name, with_mutants=False):
    (verification,) = verify(course, [name], with_mutants)
    return verification.findings


def followed(root):
    course = empty_course(root)
    create_assignment(course, "regression")
    for name, text in SHOWN_FILE.findall(PAGE.read_text("utf-8")):
        (root / name).write_text(text, "utf-8")
    return course
