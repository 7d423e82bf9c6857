"""Builds the release, which students get, and the solution, which is a release with the answers.

Both are built in memory, and then written under `build/`. Of the course's files, only those in
`Materials.public` are copied. Each build also updates the stubs in `assignments/`.
"""

import importlib.metadata
import json
import re
import shutil
import tomllib
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from autograder.authoring import TEMPLATES
from autograder.authoring.handout import handout_html, handout_text
from autograder.authoring.leaks import refuse_leaks
from autograder.authoring.notebook import notebook_file
from autograder.authoring.stub import Form, files_in_form, text_digest
from autograder.course import Course, Materials
from autograder.course.folder import HANDOUT_FILE, STUB_DIGEST_FILE, WEB_FOLDER
from autograder.files import unzipped, write_tree, write_whole, zipped
from autograder.grading.workers import cores, hints_file
from autograder.install import declared
from autograder.layout import SHIPPED, source_files
from autograder.model.assignment import (
    ALL_VISIBLE_FILE,
    ANY_PACKAGE,
    HINTS_FILE,
    SPEC_FILE,
    VISIBLE_FILES,
)
from autograder.model.errors import KitError
from autograder.source.newer_syntax import VERSION_FILE, this_python

HANDOUT_PAGE = "handout.html"
BUILT_FILES = (
    *(SPEC_FILE, HANDOUT_FILE, HANDOUT_PAGE, HINTS_FILE),
    *("requirements.txt", "Makefile", "grade.py", "pytest.ini"),
)
"""The files that we generate for a release. An imported project may not use these names."""
_DRAWING_FILES = ("plots.py", "explore.py")
# This matches a key such as `checks = ["test_a", "test_b"]`, which may take several lines.
_LIST_OF_TESTS = re.compile(
    r"""^(checks|left_out) *= *\[(?:[\s,]|"(?:[^"\\]|\\.)*"|'[^']*'|#.*\n)*\]""", re.MULTILINE
)
# Builds lock this file. Otherwise, under `make -j`, one could empty a folder that another fills.
_LOCK_FILE = ".lock"
T = TypeVar("T")


def release_files(materials: Materials) -> dict[str, bytes]:
    """Return the release's files by path. Unlike `release_zip`, this does not look for leaks."""
    return _with_supporting_files(materials, work_files(materials, Form.STUB))


def solution_files(materials: Materials) -> dict[str, bytes]:
    return _with_supporting_files(materials, work_files(materials, Form.ANSWERED))


def work_files(materials: Materials, form: Form, in_course: bool = False) -> dict[str, bytes]:
    """Return the files in which students work.

    A one-file assignment also gets a notebook, unless `in_course` (the copy in `assignments/`).
    """
    assignment = materials.assignment
    files = {path: code.encode() for path, code in files_in_form(materials, form).items()}
    if assignment.notebook:
        files[assignment.notebook] = notebook_file(materials, form)
    elif not (assignment.files or in_course):
        files[f"{assignment.name}.ipynb"] = notebook_file(materials, form)
    return files


def release_zip(materials: Materials) -> bytes:
    """Zip the release inside one folder `<name>/`. Refuses if it holds anything private."""
    name, files = materials.assignment.name, release_files(materials)
    refuse_leaks(materials, files, "release")
    return zipped({f"{name}/{path}": content for path, content in files.items()})


def _with_supporting_files(materials: Materials, work: Mapping[str, bytes]) -> dict[str, bytes]:
    """Put the `work` files together with the public files, and the code that runs the checks."""
    assignment = materials.assignment
    built = {
        **work,
        HANDOUT_PAGE: handout_html(materials).encode(),
        HINTS_FILE: hints_file(materials),
        "requirements.txt": _requirements(materials).encode(),
        "Makefile": (TEMPLATES / "release/Makefile").read_bytes(),
        "grade.py": (TEMPLATES / "release/grade.py").read_bytes(),
        **_pytest_settings(materials),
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
    built[SPEC_FILE] = _without_hidden_names(materials)
    public = {
        name: content
        for name, content in materials.public.items()
        if name in assignment.data or not name.startswith(WEB_FOLDER)
    }
    return dict(sorted((public | built).items()))


def _pytest_settings(materials: Materials) -> dict[str, bytes]:
    """Return the files that make `python -m pytest` run the visible checks, with our plugin."""
    tests = [path for path in materials.assignment.tests if path in materials.public]
    paths = " ".join([*(f'"{path}"' for path in tests), VISIBLE_FILES])
    settings = f"[pytest]\ntestpaths = {paths}\naddopts = -q -p no:cacheprovider"
    # Only the pytest in the sandbox may load an instructor's conftest.py, so use --noconftest.
    if materials.assignment.tests or "conftest.py" in materials.public:
        settings += " --noconftest -p autograder.student.plugin\npythonpath = ."
        return {"pytest.ini": f"{settings}\n".encode()}
    conftest = (TEMPLATES / "release/conftest.py").read_bytes()
    return {"pytest.ini": f"{settings}\n".encode(), "conftest.py": conftest}


def _without_hidden_names(materials: Materials) -> bytes:
    """Return assignment.toml without the names of hidden tests, which could reveal inputs."""
    hidden_words = set(re.findall(rb"\w+", b" ".join(materials.hidden_checks.values())))
    for path, content in materials.public.items():
        if path.endswith(".py"):
            hidden_words.difference_update(re.findall(rb"\w+", content))

    def without_hidden(found: re.Match[str]) -> str:
        [(key, patterns)] = tomllib.loads(found[0]).items()
        # The name in `test_deck.py::Shuffle::test_once[3]` is test_once.
        names = {pattern: pattern.partition("[")[0].rpartition("::")[2] for pattern in patterns}
        kept = [pattern for pattern in patterns if names[pattern].encode() not in hidden_words]
        return found[0] if kept == patterns else f"{key} = {json.dumps(kept, ensure_ascii=False)}"

    return _LIST_OF_TESTS.sub(without_hidden, materials.public[SPEC_FILE].decode()).encode()


def _requirements(materials: Materials) -> str:
    """Write requirements.txt, with the versions that the kit itself asks for."""
    bounds = declared()
    wanted = [bounds["numpy"], bounds["pytest"]]
    extras = [name for name in materials.assignment.packages if name not in ("numpy", ANY_PACKAGE)]
    if extras:
        # Turn each import name into its name for pip, such as sklearn into scikit-learn.
        known = importlib.metadata.packages_distributions()
        wanted += dict.fromkeys(min(known.get(name, [name])) for name in extras)
    if "matplotlib" not in wanted and any(name in materials.public for name in _DRAWING_FILES):
        wanted.append(f"{bounds['matplotlib']}  # Only for plots.")
    return "".join(f"{line}\n" for line in wanted)


@dataclass(frozen=True)
class Release:
    """The result of `build_release`."""

    folder: Path
    archive: Path
    files: Mapping[str, bytes]
    stubs_with_work: tuple[Path, ...]
    """The stubs in `assignments/` that someone has filled in. The release has fresh ones."""
    rescued: tuple[Path, ...]
    """The copies, in `build/kept/`, of files that someone had edited in the previous build."""


def build_release(course: Course, materials: Materials) -> Release:
    """Write the release as a folder and a zip, in `build/release/`."""
    content = release_zip(materials)
    folder = course.build / "release" / materials.assignment.name
    archive, files = folder.with_suffix(".zip"), _files_in(content)
    with FileLock(course.build / _LOCK_FILE):
        rescued = _rescue_edits(course, materials, folder, files)
        _replace_folder(folder, files)
        write_whole(archive, content)
    return Release(folder, archive, files, refresh_stubs(course, materials), rescued)


def build_solution(course: Course, materials: Materials) -> Path:
    folder = course.build / "solution" / materials.assignment.name
    files = solution_files(materials)
    with FileLock(course.build / _LOCK_FILE):
        _replace_folder(folder, files)
    refresh_stubs(course, materials)
    return folder


def refresh_stubs(course: Course, materials: Materials) -> tuple[Path, ...]:
    """Update the unedited stubs in `assignments/`, and return the paths of the edited ones."""
    assignment = materials.assignment
    public = course.public_folder(assignment.name)
    # Listed test files need their own pytest.ini, since the course's finds only test_visible*.py.
    if assignment.tests and not assignment.notebook:
        write_tree(public, _pytest_settings(materials))
    # The record has the hash of each stub that we ever wrote. Any other hash means an edited file.
    record = course.private_folder(assignment.name) / STUB_DIGEST_FILE
    known = record.read_text("utf-8-sig", "replace").split() if record.exists() else []
    with_work = []
    for name, stub in work_files(materials, Form.STUB, in_course=True).items():
        if text_digest(stub) not in known:
            known.append(text_digest(stub))
            write_whole(record, "".join(f"{digest}\n" for digest in known))
        path = public / name
        if path.exists() and text_digest(path.read_bytes()) not in known:
            with_work.append(path)
        elif not path.exists() or text_digest(path.read_bytes()) != text_digest(stub):
            write_whole(path, stub)
    return tuple(with_work)


def in_parallel(
    work: Callable[[Materials], T], assignments: Sequence[Materials]
) -> Iterator[tuple[Materials, T]]:
    """Do `work` for the assignments in parallel, and yield each with its result, in order."""
    with ThreadPoolExecutor(cores()) as threads:
        yield from zip(assignments, threads.map(work, assignments), strict=True)


def _files_in(release: bytes) -> dict[str, bytes]:
    """Unzip a release, and take the outer folder `<name>/` off each path."""
    return {name.partition("/")[2]: content for name, content in unzipped(release).items()}


def _rescue_edits(
    course: Course, materials: Materials, folder: Path, fresh: Mapping[str, bytes]
) -> tuple[Path, ...]:
    """Copy to `build/kept/` whatever someone has written in the last build's stubs or notebook."""
    try:
        previous = _files_in(folder.with_suffix(".zip").read_bytes())
    except (FileNotFoundError, zipfile.BadZipFile):
        previous = {}
    copies = []
    for name in fresh:
        is_for_work = name in materials.assignment.student_files or name.endswith(".ipynb")
        if is_for_work and (folder / name).is_file():
            work = (folder / name).read_bytes()
            if work not in (previous.get(name), fresh[name]):
                copies.append(course.build / "kept" / text_digest(work)[:8] / name)
                write_whole(copies[-1], work)
    return tuple(copies)


def _replace_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    if folder.is_symlink():
        folder.unlink()
    # The folder itself stays, since a terminal may be open in it.
    for path in folder.glob("*"):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    write_tree(folder, files)
