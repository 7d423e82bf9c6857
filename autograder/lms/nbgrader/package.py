"""Puts an assignment into an nbgrader course.

nbgrader copies every file of `source/<name>/` into the release and the feedback, and shows a cell's
hidden tests in the feedback. So the hidden checks go into a private folder beside `source/`, with
a copy of the grader. The notebook's check cells call that grader.
"""

import contextlib
import json
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from autograder.authoring.leaks import refuse_leaks
from autograder.authoring.notebook import Json, notebook_bytes, notebook_in_form
from autograder.authoring.release import release_files
from autograder.authoring.stub import Form, text_digest
from autograder.course import Materials
from autograder.course.folder import PICTURE_FILE
from autograder.course.notebook import as_hidden, hidden_lines, without_hidden
from autograder.files import command_line, write_tree, write_whole
from autograder.layout import KIT
from autograder.lms.nbgrader import notebook_name
from autograder.lms.nbgrader.cell import CELL_FILE, PRIVATE_FOLDER
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError

CONFIG_FILE = "nbgrader_config.py"
_RECORD_FILE = "published.json"
_USUAL_CALL = "from autograder.student import notebook\n\nnotebook."
# nbgrader_cell is a top-level module, as an installed `autograder` could shadow the course's copy.
_NBGRADER_CALL = "import nbgrader_cell\n\nnbgrader_cell."
_GRADER_REQUIREMENTS = b"chardet>=7.8\npackaging>=24\npsutil>=6\npydantic>=2.12\nruff>=0.17\n"
# This block is added to nbgrader_config.py. It uses `update`, to keep the course's own settings.
_CONFIG_BLOCK = """
# BEGIN autograder publish {name}
# Without this, autograde would put the stub in place of the student's own code.
get_config().Autograde.exclude_overwriting.update({{"{name}": {files}}})
# Without this, export would give 0 to work that has no mark yet.
import pathlib, runpy, sys
_export = pathlib.Path(__file__).parent / "{private}/{name}/autograder/lms/nbgrader/export.py"
if "export" in sys.argv and _export.is_file():
    runpy.run_path(str(_export))
# END autograder publish {name}
"""


def publish(materials: Materials, folder: Path, web_page: bytes = b"") -> list[str]:
    """Write the assignment into the course in `folder`, new or not. Return lines to print."""
    if web_page:
        raise KitError("An nbgrader course has no place for the web page. Leave out --web.")
    name = materials.assignment.name
    if materials.assignment.files and not materials.assignment.notebook:
        raise KitError(
            f"Students of nbgrader work in a notebook, and {name} is a project without one. Hand "
            f"out the zip from `autograder release {name}`, and mark it with `autograder grade`."
        )
    root = folder.resolve()
    if root.is_file():
        raise KitError(f"{folder} is a file. Give --course (for make, COURSE=) a folder.")
    directory = course_directory(folder)
    source = Path(directory.format_path(directory.source_directory, ".", name))
    private = root / PRIVATE_FOLDER / name
    earlier = _read_record(private)
    if not earlier and any(source.glob("*")):
        raise KitError(
            f"{source} already holds files that the kit did not put there, so nothing was "
            "written. Move that folder away, or give your assignment another name."
        )

    notebook = _source_notebook(materials)
    public = _source_files(materials, notebook)
    hidden = _private_files(materials, public["requirements.txt"])
    entries = (cell["metadata"].get("nbgrader", {}) for cell in notebook["cells"])
    cells = sorted(entry["grade_id"] for entry in entries if "grade_id" in entry)

    # Write the record first, so that after an interruption the next run knows the kit's files.
    record = {"cells": cells, "source": _digests(public), "private": _digests(hidden)}
    write_whole(private / _RECORD_FILE, json.dumps(record, indent=1))
    edits = _replace_files(private, earlier.get("private", {}), hidden, root)
    edits += _replace_files(source, earlier.get("source", {}), public, root)
    _add_settings(root / CONFIG_FILE, materials.assignment)

    lines = [
        f"Published {materials.assignment.title} to the nbgrader course in {folder}:",
        f"  {source.name}/ in {directory.source_directory}/ has the notebook and public files.",
        f"  {PRIVATE_FOLDER}/{name}/ has the hidden checks. Keep it with the course, for staff.",
        f"  {CONFIG_FILE} has two settings for it, at the end.",
        *edits,
    ]
    if earlier.get("cells", cells) != cells:
        lines.append(
            "The notebook's cells have changed. If the course has marks for it, nbgrader will "
            f"delete release/{name} and then refuse. Export the marks first, and run "
            f"`nbgrader db assignment remove {name} --force`."
        )
    return [
        *lines,
        f"Next, in {folder}:",
        f"  python -m pip install -r {PRIVATE_FOLDER}/{name}/requirements.txt",
        f"  nbgrader generate_assignment {name}{' --force' if earlier else ''}",
        "Release and collect as usual. To mark, run `nbgrader autograde` or, faster and confined:",
        f"  {command_line('autograder', 'grade', name, folder, '--nbgrader', folder)}",
    ]


def _source_notebook(materials: Materials) -> Json:
    """Return the source notebook, with a call to our grader in place of each hidden check."""
    notebook = notebook_in_form(materials, Form.MARKED)
    assignment = materials.assignment
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code" and cell["source"].startswith(_USUAL_CALL):
            cell["source"] = cell["source"].replace(_USUAL_CALL, _NBGRADER_CALL)
    if not assignment.notebook:
        return notebook
    for test in materials.source_notebook.tests:
        task = materials.source_notebook.task_of(test, assignment)
        if task and hidden_lines(test.source):
            call = as_hidden(f'{_NBGRADER_CALL}check("{task.name}")')
            notebook["cells"][test.number - 1]["source"] = f"{without_hidden(test.source)}\n{call}"
    return notebook


def _source_files(materials: Materials, notebook: Json) -> dict[str, bytes]:
    files = release_files(materials)
    refuse_leaks(materials, files, "nbgrader version")
    return files | {
        CELL_FILE: Path(__file__).with_name("cell.py").read_bytes(),
        f"{notebook_name(materials.assignment)}.ipynb": notebook_bytes(notebook),
    }


def _private_files(materials: Materials, requirements: bytes) -> dict[str, bytes]:
    """Return a one-assignment course with a copy of the kit, so the kit need not be installed."""
    name = materials.assignment.name
    code = (path for path in KIT.rglob("*.py") if not path.is_relative_to(KIT / "bundled"))
    answers = {file: text for file, text in materials.private.items() if file != PICTURE_FILE}
    return {
        **{f"assignments/{name}/{file}": text for file, text in materials.public.items()},
        **{f"solutions/{name}/{file}": text for file, text in answers.items()},
        **{path.relative_to(KIT.parent).as_posix(): path.read_bytes() for path in code},
        "requirements.txt": requirements + _GRADER_REQUIREMENTS,
    }


def _read_record(private: Path) -> dict[str, Any]:
    """Read published.json, which lists the cells and files that the last `publish` wrote."""
    try:
        return dict(json.loads((private / _RECORD_FILE).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: text_digest(content) for name, content in sorted(files.items())}


def _replace_files(
    folder: Path, digests: Mapping[str, str], fresh: Mapping[str, bytes], root: Path
) -> list[str]:
    """Replace the files that the kit wrote last time, whose hashes are `digests`, with `fresh`.

    Files that staff added stay. If staff edited a file of ours, save a copy and return a note.
    """
    present = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    notes = []
    for name in sorted(present & {*digests, *fresh}):
        path = folder / name
        content = path.read_bytes()
        digest = text_digest(content)
        if content != fresh.get(name) and digest != digests.get(name):
            copy = root / PRIVATE_FOLDER / "kept-edits" / digest[:8] / path.name
            write_whole(copy, content)
            notes.append(f"{path} was edited in the course, and is replaced. Your copy is {copy}")
        if name not in fresh:
            path.unlink()
    write_tree(folder, fresh)
    return notes


def course_directory(folder: Path) -> Any:
    """Read a course's settings as nbgrader does, and return its `CourseDirectory`."""
    from nbgrader.coursedir import CourseDirectory
    from traitlets.config.loader import Config, PyFileConfigLoader

    root = folder.resolve()
    config = Config()
    try:
        if (root / CONFIG_FILE).is_file():
            with in_course(root):
                config = PyFileConfigLoader(CONFIG_FILE, str(root)).load_config()
        stated_root = (root / config.CourseDirectory.get("root", "")).resolve()
        config.CourseDirectory.root = str(root)
        directory = CourseDirectory(config=config)
    except Exception as error:  # The file is a program, so it can raise anything.
        raise KitError(
            f"{folder / CONFIG_FILE} cannot be read ({type(error).__name__}: {error}). Correct it."
        ) from None
    if stated_root != root:
        raise KitError(
            f"{folder / CONFIG_FILE} says that the course is in {stated_root}, so nbgrader would "
            "not look here. Name that folder, or correct CourseDirectory.root."
        )
    return directory


@contextlib.contextmanager
def in_course(root: Path) -> Iterator[None]:
    """Work from the course's folder, since its settings may name files and modules there."""
    sys.path.insert(0, str(root))
    try:
        with contextlib.chdir(root):
            yield
    finally:
        sys.path.remove(str(root))


def _add_settings(path: Path, assignment: Assignment) -> None:
    """Edit the config in place, which keeps its permissions: it may hold a password."""
    config = path.read_bytes() if path.exists() else b""
    edited = with_settings(config, assignment)
    if edited != config:
        path.write_bytes(edited)


def with_settings(config: bytes, assignment: Assignment) -> bytes:
    """Put the assignment's settings last in a config file, where no later line undoes them."""
    name = assignment.name
    marker = f"autograder publish {name}"
    earlier_block = rf"(?s)\r?\n# BEGIN {marker}\s.*?# END {marker}\b\r?\n?"
    config = re.sub(earlier_block.encode(), b"", config)
    files = json.dumps(assignment.student_files)
    block = _CONFIG_BLOCK.format(private=PRIVATE_FOLDER, name=name, files=files).encode()
    if config and not config.endswith(b"\n"):
        block = b"\n" + block
    return config + (block.replace(b"\n", b"\r\n") if b"\r\n" in config else block)
