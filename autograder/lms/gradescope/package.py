"""Builds the zip from which Gradescope makes its image: the grader, the checks and two scripts."""

import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.version import Version

from autograder.authoring.handout import hand_in_sentence, late_policy
from autograder.authoring.release import release_zip
from autograder.course import Materials
from autograder.course.folder import PICTURE_FILE
from autograder.files import write_whole, zipped
from autograder.layout import MARKING, source_files
from autograder.lms.gradescope.run import POLICY_FILE, as_json, no_mark
from autograder.lms.publishing import settings_step
from autograder.model.assignment import ANY_PACKAGE
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.source.check_files import imported_modules

_SCRIPTS = ("setup.sh", "run_autograder")
_KIT_FILES = (
    *MARKING,
    "gradebook/__init__.py",
    "gradebook/late.py",
    "reports/__init__.py",
    "reports/wording.py",
    "lms/__init__.py",
    "lms/gradescope/run.py",
)
_GRADER_PACKAGES = ("chardet", "numpy", "packaging", "psutil", "pydantic", "pytest", "ruff")
_GRADER_MIB = 256  # The grader needs this much memory besides the student's.
_PLOT_FILES = ("plots.py", "explore.py", PICTURE_FILE)


def publish(materials: Materials, folder: Path, web_page: bytes = b"") -> Iterator[str]:
    assignment = materials.assignment
    grader = folder / f"{assignment.name}-autograder.zip"
    release = folder / f"{assignment.name}.zip"
    write_whole(release, release_zip(materials))
    write_whole(grader, autograder_zip(materials))

    written = [question for question in assignment.questions if question.points]
    settings = {
        "Assignment Name": assignment.title,
        "Autograder Points": points(sum(task.points for task in assignment.tasks)),
    }
    if written:
        each = ", ".join(f"{question.name} ({points(question.points)})" for question in written)
        settings["Enable Manual Grading"] = f"on, with a question for each of: {each}"
    yield settings_step("In Gradescope, create a Programming Assignment", assignment, settings)
    memory = 2 * assignment.limits.memory_mib + _GRADER_MIB
    yield f"In its settings, choose a container with at least {memory:,} MB of memory."
    yield (
        f"Under Configure Autograder, upload {grader}. It holds the answers and the hidden "
        "checks, so it is for Gradescope alone."
    )
    answer = [f"solutions/{assignment.name}/{path}" for path in materials.reference_submission]
    yield (
        f"Press Test Autograder and hand in {', '.join(answer)}. That has to earn every point. If "
        "the run fails, the autograder's output says why."
    )
    yield (
        f'Give students {release}, and tell them: "{hand_in_sentence(assignment)}" They see '
        "hidden checks and marks once you publish grades."
    )
    if web_page:
        page = folder / f"{assignment.name}.html"
        write_whole(page, web_page)
        yield f"Give them {page} too. It is the same exercise, with nothing to install."


def autograder_zip(materials: Materials) -> bytes:
    name = materials.assignment.name
    course: dict[str, bytes] = {}
    for side, files in (("assignments", materials.public), ("solutions", materials.private)):
        for path in sorted(files.keys() - _PLOT_FILES):
            course[f"{side}/{name}/{path}"] = files[path]
    # Reading as text removes the \r that a checkout on Windows may add, which bash cannot read.
    scripts = {s: Path(__file__).with_name(s).read_text("utf-8").encode() for s in _SCRIPTS}
    files = {
        **scripts,
        **course,
        **source_files(_KIT_FILES),
        # This is left empty, because the real file imports packages that Gradescope's image lacks.
        "autograder/lms/gradescope/__init__.py": b"",
        "python-version": f"{sys.version_info.major}.{sys.version_info.minor}\n".encode(),
        "requirements.txt": _requirements(materials).encode(),
        POLICY_FILE: late_policy(materials.assignment).encode(),
        "no-mark.json": as_json(no_mark()),
    }
    return zipped(files, executable=_SCRIPTS)


def _requirements(materials: Materials) -> str:
    """Pin the versions that are installed here, so that Gradescope gives the same marks."""
    assignment = materials.assignment
    providers = metadata.packages_distributions()  # For example, "sklearn" gives "scikit-learn".
    packages = [package for package in assignment.packages if package != ANY_PACKAGE]
    if missing := [package for package in packages if package not in providers]:
        raise KitError(
            f"{assignment.name} allows the package {missing[0]}, which is not installed here, so "
            f"its version is unknown. Install it for {sys.executable}."
        )

    # Students may import only the allowed packages, but the checks may need others too.
    needed = set(packages)
    own_modules = {"autograder"}
    for path, content in {**materials.public, **materials.private}.items():
        if path.endswith(".py") and path not in _PLOT_FILES:
            own_modules.update(path.removesuffix(".py").split("/"))
            if path not in assignment.student_files:
                needed.update(name.partition(".")[0] for name in imported_modules([content]))
    needed -= own_modules | sys.stdlib_module_names
    names = {min(providers[module]) for module in needed if module in providers}
    names.update(_GRADER_PACKAGES)
    return "".join(f"{name}=={Version(metadata.version(name)).public}\n" for name in sorted(names))
