"""What the kit tells students in every handout: how to start, how to hand in, and the late policy.

A handout asks for a part with `<!-- shared: start -->` or `<!-- shared: handing in -->`, closed by
`<!-- /shared -->`. The text between the two is for someone who reads the course's own file.
In a release, a notebook or a web page, it is replaced from templates/instructions.md.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from functools import cache
from typing import Any

from jinja2 import Template

from autograder.authoring import TEMPLATES
from autograder.course import Materials
from autograder.course.folder import HANDOUT_FILE, PICTURE_FILE, WEB_FOLDER
from autograder.model.assignment import ANY_PACKAGE, Assignment, LatePolicy
from autograder.model.errors import KitError
from autograder.model.results import points

_OPENING = re.compile(r"^<!-- *shared:", re.MULTILINE)
_SHARED = re.compile(
    r"^<!-- *shared: *(start|handing in) *-->$(?:(?!^<!-- *shared:).)*?^<!-- */shared *-->",
    re.MULTILINE | re.DOTALL,
)
_DRAWING_MARKER = re.compile(r"^<!-- *(plot|explore)s? *-->", re.MULTILINE)
_DRAWINGS = {
    "plots.py": ("plot", "draw your code at work"),
    "explore.py": ("explore", "run the optional experiments"),
}


class Medium(StrEnum):
    """Where a handout is being read."""

    COURSE = "course"
    RELEASE = "release"
    NOTEBOOK = "notebook"
    WEB = "web"


def with_instructions(text: str, materials: Materials, place: Medium) -> str:
    """Return `text`, a handout or a section of one, with the shared parts worded for `place`."""
    if len(_OPENING.findall(text)) != len(_SHARED.findall(text)):
        raise KitError(
            f"assignments/{materials.assignment.name}/{HANDOUT_FILE}: a shared part opens with "
            "<!-- shared: start --> or <!-- shared: handing in -->, and closes with "
            "<!-- /shared --> before the next heading. Correct the one that does not."
        )
    if not _SHARED.search(text):
        return f"{_parts(materials, place).web_note()}\n{text}" if place is Medium.WEB else text
    parts = _parts(materials, place)
    text = _SHARED.sub(lambda found: getattr(parts, found[1].replace(" ", "_"))().strip(), text)
    return _DRAWING_MARKER.sub(lambda found: f"{parts.drawing(found[1])}\n{found[0]}", text)


def hand_in(assignment: Assignment, quote: str = "") -> str:
    """Say in one sentence what students hand in, with `quote` around each file's name."""
    files = _own_files(assignment)
    names = _listed([f"{quote}{file}{quote}" for file in files])
    if len(files) > 1:
        return f"Hand in a zip of your folder, with your {names} in it."
    if assignment.files or assignment.notebook:
        return f"Hand in one file: your {names}."
    notebook = f"{quote}{assignment.name}.ipynb{quote}"
    return f"Hand in one file: your {names}, or {notebook} if you used the notebook."


def _own_files(assignment: Assignment) -> list[str]:
    return list(filter(None, [assignment.notebook, *assignment.student_files]))


def _as_code(files: Sequence[str]) -> str:
    return _listed([f"`{file}`" for file in files])


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def late_section(assignment: Assignment) -> str:
    """Return the late policy as a section of Markdown, or "" if there is none."""
    return f"## Due date\n\n{late_policy(assignment)}\n" if assignment.late else ""


def late_policy(assignment: Assignment) -> str:
    """State the late policy for students, as one paragraph of plain text."""
    if (policy := assignment.late) is None:
        return ""
    sentences = [f"This is due on {_in_words(policy.due, policy)}."]
    if policy.grace_minutes:
        sentences.append(f"Work up to {policy.grace_minutes:g} minutes late counts as on time.")
    if policy.percent_per_day and policy.max_percent:
        lost = points(round(assignment.max_score * policy.percent_per_day / 100, 2))
        cap = f", up to {policy.max_percent:g}% in all" if policy.max_percent < 100 else ""
        sentences.append(
            f"After that, each day or part of a day costs {policy.percent_per_day:g}% of the full "
            f"mark ({lost} of {points(assignment.max_score)} points){cap}."
        )
    else:
        sentences.append("No points are taken off for lateness.")
    if policy.closes_at:
        sentences.append(f"Work handed in after {_in_words(policy.closes_at, policy)} earns 0.")
    counted = "best mark, after any penalty," if policy.count == "best" else "latest attempt"
    return " ".join([*sentences, f"If you hand in more than once, your {counted} counts."])


def _in_words(moment: datetime, policy: LatePolicy) -> str:
    moment = moment.astimezone(policy.due.tzinfo)
    zone = policy.zone.replace("_", " ") or moment.tzname()
    return f"{moment:%A} {moment.day} {moment:%B %Y at %H:%M} ({zone} time)"


def _parts(materials: Materials, place: Medium) -> Any:
    """Return the template's macros, which know the facts of this assignment and place."""
    assignment = materials.assignment
    has_much_data = len(assignment.data) > 5
    facts = {
        "place": place,
        "name": assignment.name,
        "packages": ["NumPy" if name == "numpy" else name for name in assignment.packages],
        "any_package": ANY_PACKAGE in assignment.packages,
        "data": "those that came with it" if has_much_data else _as_code(assignment.data),
        "work": _as_code(_own_files(assignment)),
        "hand_in": hand_in(assignment, "`"),
        "visible": "" if assignment.notebook else _as_code(sorted(materials.visible_checks)),
        "is_notebook": bool(assignment.notebook),
        "is_project": bool(assignment.files),
        "is_split": any(task.split for task in assignment.tasks),
        "has_own_tests": bool(assignment.tests),
        "limits": assignment.limits,
        "has_hidden": bool(materials.hidden_checks),
        "has_tabs": any(name.startswith((PICTURE_FILE, WEB_FOLDER)) for name in materials.public),
        "drawings": dict(row for file, row in _DRAWINGS.items() if file in materials.public),
    }
    return _template().make_module(facts)


@cache
def _template() -> Any:
    return Template((TEMPLATES / "instructions.md").read_text("utf-8"), trim_blocks=True)
