"""Builds the release, which is what students get, and the same folder answered.

Both are made in memory, from nothing in the course but what `Materials.public` lists. They are then
written under `build/`, and the stubs in `assignments/` are brought up to date.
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

from filelock import BaseFileLock, FileLock

from autograder.authoring import TEMPLATES
from autograder.authoring.handout import handout_html, handout_text
from autograder.authoring.leaks import refuse_leaks
from autograder.authoring.notebook import release_notebook, solution_notebook
from autograder.authoring.stub import solved_files, stub_files, text_digest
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
from autograder.runner.versions import VERSION_FILE, this_python

HANDOUT_PAGE = "handout.html"
BUILT_FILES = (
    *(SPEC_FILE, HANDOUT_FILE, HANDOUT_PAGE, HINTS_FILE),
    *("requirements.txt", "Makefile", "grade.py", "pytest.ini"),
)
"""The names at the top of a release that an imported project's own files cannot have."""
_DRAWINGS = ("plots.py", "explore.py")
_LIST_OF_TESTS = re.compile(
    r"""^(checks|left_out) *= *\[(?:[\s,]|"(?:[^"\\]|\\.)*"|'[^']*'|#.*\n)*\]""", re.MULTILINE
)
T = TypeVar("T")


def release_files(materials: Materials) -> dict[str, bytes]:
    """The release by relative path. `release_zip` also scans it for leaks."""
    return _folder(materials, unanswered_files(materials))


def solution_files(materials: Materials) -> dict[str, bytes]:
    work = {path: code.encode() for path, code in solved_files(materials).items()}
    if notebook := notebook_name(materials):
        work[notebook] = solution_notebook(materials)
    return _folder(materials, work)


def unanswered_files(materials: Materials) -> dict[str, bytes]:
    """The files in which students work, as they get them."""
    work = {path: code.encode() for path, code in stub_files(materials).items()}
    if notebook := notebook_name(materials):
        work[notebook] = release_notebook(materials)
    return work


def notebook_name(materials: Materials) -> str:
    """An assignment of one file can also be done in a notebook that we make. A project cannot."""
    assignment = materials.assignment
    if assignment.notebook or assignment.files:
        return assignment.notebook
    return f"{assignment.name}.ipynb"


def release_zip(materials: Materials) -> bytes:
    """The release inside one folder `<name>/`. Refuses if it holds anything private."""
    name, files = materials.assignment.name, release_files(materials)
    refuse_leaks(materials, files, "release")
    return zipped({f"{name}/{path}": content for path, content in files.items()})


def _folder(materials: Materials, work: Mapping[str, bytes]) -> dict[str, bytes]:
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
    """The files that make `python -m pytest` run the visible checks, with our plugin."""
    tests = [path for path in materials.assignment.tests if path in materials.public]
    paths = " ".join([*(f'"{path}"' for path in tests), VISIBLE_FILES])
    settings = f"[pytest]\ntestpaths = {paths}\naddopts = -q -p no:cacheprovider"
    # The instructor's own conftest.py is for the pytest that runs beside the student's code.
    if materials.assignment.tests or "conftest.py" in materials.public:
        settings += " --noconftest -p autograder.student.plugin\npythonpath = ."
        return {"pytest.ini": f"{settings}\n".encode()}
    conftest = (TEMPLATES / "release/conftest.py").read_bytes()
    return {"pytest.ini": f"{settings}\n".encode(), "conftest.py": conftest}


def _without_hidden_names(materials: Materials) -> bytes:
    """assignment.toml without the names of hidden tests, which may say what those tests try."""
    hidden_words = set(re.findall(rb"\w+", b" ".join(materials.hidden_checks.values())))
    for path, content in materials.public.items():
        if path.endswith(".py"):
            hidden_words.difference_update(re.findall(rb"\w+", content))

    def is_hidden(pattern: str) -> bool:
        return pattern.partition("[")[0].rpartition("::")[2].encode() in hidden_words

    def shortened(found: re.Match[str]) -> str:
        patterns = tomllib.loads(found[0])[found[1]]
        kept = [pattern for pattern in patterns if not is_hidden(pattern)]
        return (
            found[0] if kept == patterns else f"{found[1]} = {json.dumps(kept, ensure_ascii=False)}"
        )

    return _LIST_OF_TESTS.sub(shortened, materials.public[SPEC_FILE].decode()).encode()


def _requirements(materials: Materials) -> str:
    bounds = declared()
    wanted = [bounds["numpy"], bounds["pytest"]]
    extras = [name for name in materials.assignment.packages if name not in ("numpy", ANY_PACKAGE)]
    if extras:
        # What is imported as sklearn is installed as scikit-learn.
        known = importlib.metadata.packages_distributions()
        wanted += dict.fromkeys(min(known.get(name, [name])) for name in extras)
    if "matplotlib" not in wanted and any(name in materials.public for name in _DRAWINGS):
        wanted.append(f"{bounds['matplotlib']}  # Only for plots.")
    return "".join(f"{line}\n" for line in wanted)


@dataclass(frozen=True)
class Release:
    """What students get, as it has just been built."""

    folder: Path
    archive: Path
    files: Mapping[str, bytes]
    stubs_with_work: tuple[Path, ...]
    """The stubs in `assignments/` that someone has filled in. The release never takes them."""
    rescued: tuple[Path, ...]
    """Copies of work that someone did inside the previous build."""


def build_release(course: Course, materials: Materials) -> Release:
    name, content = materials.assignment.name, release_zip(materials)
    folder = course.build / "release" / name
    archive = folder.with_suffix(".zip")
    files = _files_in(content)
    with _only_build(course):
        rescued = _rescue(course, materials, folder, files)
        _replace_folder(folder, files)
        write_whole(archive, content)
    return Release(folder, archive, files, refresh_stubs(course, materials), rescued)


def build_solution(course: Course, materials: Materials) -> Path:
    folder = course.build / "solution" / materials.assignment.name
    files = solution_files(materials)
    with _only_build(course):
        _replace_folder(folder, files)
    refresh_stubs(course, materials)
    return folder


def stubs_in_course(materials: Materials) -> dict[str, bytes]:
    """The stubs that belong in `assignments/`. The notebook that we make is not kept there."""
    if materials.assignment.notebook:
        return unanswered_files(materials)
    return {path: code.encode() for path, code in stub_files(materials).items()}


def digests_of(stubs: Mapping[str, bytes]) -> str:
    return "".join(f"{text_digest(content)}\n" for content in stubs.values())


def refresh_stubs(course: Course, materials: Materials) -> tuple[Path, ...]:
    """Bring the stubs in `assignments/` up to date. Returns those left alone, which hold work."""
    name, stubs = materials.assignment.name, stubs_in_course(materials)
    record = course.private_folder(name) / STUB_DIGEST_FILE
    # A file with one of these digests is a stub that we wrote, and that nobody has edited.
    recorded = record.read_text("utf-8-sig", "replace").split() if record.exists() else []
    # The course's own pytest.ini finds only files that are called test_visible*.py.
    if materials.assignment.tests and not materials.assignment.notebook:
        write_tree(course.public_folder(name), _pytest_settings(materials))
    with_work = []
    for relative, fresh in stubs.items():
        path = course.public_folder(name) / relative
        present = text_digest(path.read_bytes()) if path.exists() else None
        if present is None or (present in recorded and present != text_digest(fresh)):
            write_whole(path, fresh)
        elif present != text_digest(fresh):
            with_work.append(path)
    digests = digests_of(stubs).split()
    if with_work:
        # The work may yet be undone, which brings an earlier stub back.
        digests = list(dict.fromkeys([*recorded, *digests]))
    if digests != recorded and len(with_work) < len(stubs):
        write_whole(record, "".join(f"{digest}\n" for digest in digests))
    return tuple(with_work)


def side_by_side(
    work: Callable[[Materials], T], assignments: Sequence[Materials]
) -> Iterator[tuple[Materials, T]]:
    """Do `work` for the assignments in parallel, and yield each with its result, in order."""
    threads = ThreadPoolExecutor(cores())
    try:
        results = threads.map(work, assignments)
        yield from zip(assignments, results, strict=True)
    finally:
        threads.shutdown(cancel_futures=True)


def _only_build(course: Course) -> BaseFileLock:
    """Wait for any other build, which would empty the folder while this one fills it."""
    course.build.mkdir(parents=True, exist_ok=True)
    return FileLock(course.build / ".lock")


def _files_in(release: bytes) -> dict[str, bytes]:
    return {name.partition("/")[2]: content for name, content in unzipped(release).items()}


def _rescue(
    course: Course, materials: Materials, folder: Path, fresh: Mapping[str, bytes]
) -> tuple[Path, ...]:
    """Copy to `build/kept/` whatever someone has written in the last build's files."""
    try:
        previous = _files_in(folder.with_suffix(".zip").read_bytes())
    except (FileNotFoundError, zipfile.BadZipFile):
        previous = {}
    copies = []
    for name in filter(None, [*materials.assignment.student_files, notebook_name(materials)]):
        path = folder / name
        work = path.read_bytes() if path.is_file() else fresh[name]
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
