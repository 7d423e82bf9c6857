"""What students get, and the same folder answered. Both come from an allow-list, in memory."""

import importlib.metadata

from autograder.authoring import TEMPLATES
from autograder.authoring.handout import handout_html, handout_text
from autograder.authoring.leaks import refuse_leaks
from autograder.authoring.notebook import release_notebook, solution_notebook
from autograder.authoring.stub import solved_file, stub
from autograder.course import Materials
from autograder.course.folder import HANDOUT_FILE, WEB_FOLDER
from autograder.files import zipped
from autograder.grading.workers import hints_file
from autograder.install import declared
from autograder.layout import SHIPPED, source_files
from autograder.model.assignment import ALL_VISIBLE_FILE, HINTS_FILE
from autograder.model.errors import KitError
from autograder.runner.versions import VERSION_FILE, this_python

HANDOUT_PAGE = "handout.html"
_TOOLS = ("Makefile", "grade.py", "conftest.py", "pytest.ini")
_DRAWINGS = ("plots.py", "explore.py")


def release_files(materials: Materials) -> dict[str, bytes]:
    """The release by relative path, not yet scanned: `leak_findings` and `release_zip` do that."""
    return _folder(materials, stub(materials), release_notebook(materials))


def solution_files(materials: Materials) -> dict[str, bytes]:
    return _folder(materials, solved_file(materials), solution_notebook(materials))


def release_zip(materials: Materials) -> bytes:
    """The release inside one folder `<name>/`. Refuses if it holds anything private."""
    name, files = materials.assignment.name, release_files(materials)
    refuse_leaks(materials, files, "release")
    return zipped({f"{name}/{path}": content for path, content in files.items()})


def _folder(materials: Materials, code: str, notebook: bytes) -> dict[str, bytes]:
    assignment = materials.assignment
    built = {
        assignment.filename: code.encode(),
        f"{assignment.name}.ipynb": notebook,
        HANDOUT_PAGE: handout_html(materials).encode(),
        HINTS_FILE: hints_file(materials),
        "requirements.txt": _requirements(materials).encode(),
        **{name: (TEMPLATES / "release" / name).read_bytes() for name in _TOOLS},
        VERSION_FILE: this_python().encode(),
        **source_files(SHIPPED),
    }
    if not materials.hidden_checks:
        built[ALL_VISIBLE_FILE] = b""
    taken = {name.casefold() for name in built}
    if clashes := [name for name in materials.public if name.casefold() in taken]:
        raise KitError(
            f"assignments/{assignment.name}/{clashes[0]} has the name of a file that the release "
            "needs for itself. Rename it, in assignment.toml too."
        )
    built[HANDOUT_FILE] = handout_text(materials).encode()
    public = {
        name: content
        for name, content in materials.public.items()
        if name in assignment.data or not name.startswith(WEB_FOLDER)
    }
    return dict(sorted((public | built).items()))


def _requirements(materials: Materials) -> str:
    bounds = declared()
    wanted = [bounds["numpy"], bounds["pytest"]]
    if extras := [name for name in materials.assignment.packages if name != "numpy"]:
        # What is imported as sklearn is installed as scikit-learn.
        known = importlib.metadata.packages_distributions()
        wanted += [min(known.get(name, [name])) for name in extras]
    if any(name in materials.public for name in _DRAWINGS):
        wanted.append(f"{bounds['matplotlib']}  # Only for plots.")
    return "".join(f"{line}\n" for line in wanted)
