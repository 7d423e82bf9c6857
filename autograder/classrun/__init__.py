"""A class from download to upload: import, mark what changed, and write every output."""

from autograder.classrun.folder import MAPPING_FILE, Purpose, check_places
from autograder.classrun.marks import Marks, open_marks
from autograder.classrun.run import Options, Outcome, grade_class

__all__ = [
    "MAPPING_FILE",
    "Marks",
    "Options",
    "Outcome",
    "Purpose",
    "check_places",
    "grade_class",
    "open_marks",
]
