"""Writes a new course, and the two folders of a new or imported assignment."""

import os
import shlex
import shutil
import sys
from datetime import datetime
from importlib.metadata import packages_distributions
from pathlib import Path

from autograder.authoring import TEMPLATES
from autograder.authoring.release import refresh_stubs
from autograder.authoring.stub import Form, lines_in_form
from autograder.course import Course, Materials
from autograder.course.notebook import TESTS_FILE
from autograder.course.validation import name_problem
from autograder.files import write_tree, write_whole
from autograder.layout import KIT
from autograder.model.errors import KitError

_LONGEST_NAME = 64
# Each file of a new course, and its template's name in templates/course/.
_FROM_TEMPLATES = {"Makefile": "Makefile", "README.md": "README.md", ".gitignore": "gitignore"}
_FROM_THE_KIT = ("assignments/conftest.py", "assignments/pytest.ini")


def bundled_course() -> Course:
    """Return the course that comes with the kit, in the installed package or in a checkout."""
    return Course(KIT / "bundled" if (KIT / "bundled").is_dir() else KIT.parent)


def create_course(folder: Path, bundle: Course) -> Course:
    """Write the course into `folder`, which may exist. Refuses to overwrite any file."""
    course, files = Course(folder), _course_files(bundle)
    assignments = [bundle.materials(name) for name in bundle.names]
    paths = [folder / name for name in files]
    paths += [path for name in bundle.names for path in _folders(course, name)]
    parents = {parent for path in paths for parent in path.parents if not parent.is_dir()}
    blocked = sorted(str(path) for path in (*paths, *parents) if os.path.lexists(path))
    if blocked:
        raise KitError(
            f"Nothing was written, because it would overwrite {blocked[0]}. "
            "Name a new folder, or move what is in the way."
        )
    write_tree(folder, files)
    for materials in assignments:
        write_assignment(course, materials)
    return course


def _course_files(bundle: Course) -> dict[str, bytes]:
    """Return the files of a new course that belong to no assignment."""
    files = {name: (TEMPLATES / "course" / f).read_bytes() for name, f in _FROM_TEMPLATES.items()}
    files |= {name: (bundle.root / name).read_bytes() for name in _FROM_THE_KIT}
    # Copy the part of the kit's Makefile that is between its two "# The targets of" headings.
    course_targets = (bundle.root / "Makefile").read_bytes().split(b"# The targets of")[1]
    files["Makefile"] += course_targets.partition(b"\n")[2]
    # The Makefile runs the kit with this Python, whose path is quoted for the shell and for make.
    python = shlex.quote(sys.executable).replace("$", "$$").replace("#", r"\#")
    files[".installed.mk"] = os.fsencode(f"INSTALLED := {python} -m autograder\n")
    return files


def create_assignment(course: Course, name: str) -> None:
    """Write the small sample assignment of `autograder new`. Refuses a name that is taken."""
    require_free_name(course, name)
    for side, folder in zip(("assignments", "solutions"), _folders(course, name), strict=True):
        for template in (TEMPLATES / "new" / side).glob("*.in"):
            text = template.read_text("utf-8")
            text = text.replace("{{name}}", name).replace("{{title}}", title_of(name))
            write_whole(folder / template.stem.replace("reference", name), text)
    refresh_stubs(course, course.materials(name))


def require_free_name(course: Course, name: str, replacing: bool = False) -> None:
    """Raise `KitError` if a name is unusable or taken. `replacing` allows an exact match."""
    if len(name) > _LONGEST_NAME or name.startswith("_"):
        raise KitError(f"Start the name with a letter, and use at most {_LONGEST_NAME} characters.")
    if problem := name_problem(name):
        raise KitError(problem)
    if name in packages_distributions():
        raise KitError(f"{name}.py would hide the installed package {name}. Choose another name.")
    for folder in _folders(course, name):
        # Names that differ only in case are one folder on macOS and Windows.
        for other in folder.parent.iterdir():
            if other.name.casefold() == name.casefold() and not (replacing and other.name == name):
                raise KitError(
                    f"{other.relative_to(course.root).as_posix()} already exists, so nothing was "
                    "written. Choose another name, or move it away."
                )


def write_assignment(course: Course, materials: Materials) -> Path | None:
    """Write an assignment's two folders. Returns where any old ones were moved to, or None."""
    name = materials.assignment.name
    # This call raises if the solution marks are faulty, before anything is moved or written.
    lines_in_form(materials, Form.STUB)
    kept = course.build / "kept" / f"{name}-{datetime.now():%Y%m%d-%H%M%S-%f}"
    # These two files are not stored: they are made from an imported notebook each time it is read.
    derived = (TESTS_FILE, f"{name}.py") if materials.assignment.notebook else ()
    sides = (materials.public, materials.private)
    for folder, files in zip(_folders(course, name), sides, strict=True):
        if folder.exists():
            shutil.move(folder, kept / folder.relative_to(course.root))
        write_tree(folder, {path: data for path, data in files.items() if path not in derived})
    refresh_stubs(course, materials)
    return kept if kept.exists() else None


def title_of(name: str) -> str:
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]


def _folders(course: Course, name: str) -> tuple[Path, Path]:
    return course.public_folder(name), course.private_folder(name)
