"""Reads what each learning management system (LMS) exports, and writes what it imports.

What all of them share is here. Each has a file, or a folder, that describes it as `LMS`. To add
one, copy `brightspace.py`, and put the new name in `NAMES`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autograder.lms.description import Lms

NAMES = ("moodle", "brightspace", "blackboard", "canvas", "gradescope", "nbgrader")
"""The order in which to try them on a download. The most distinctive file names come first."""
PLAIN = "plain"
"""The name for a plain folder of work, with no LMS behind it."""


def lms_named(name: str) -> "Lms":
    lms: Lms = import_module(f"{__name__}.{name}").LMS
    return lms


def every_lms() -> list["Lms"]:
    return list(map(lms_named, NAMES))
