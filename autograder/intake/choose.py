"""Chooses the file to grade."""

from collections.abc import Sequence

from autograder.intake.archive import contents
from autograder.intake.text import decoded
from autograder.model import HandedInFile, NeedsAttention, Source
from autograder.student.spec import Assignment


def read_source(files: Sequence[HandedInFile], assignment: Assignment) -> Source:
    for name, content in contents(files).items():
        if name.lower().endswith(".py"):
            text = decoded(content)
            if any(f"def {function}(" in text for function in assignment.functions):
                return Source(name, text, text)
    raise NeedsAttention(f"No file defines a task's function. Ask for {assignment.filename}.")
