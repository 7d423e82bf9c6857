"""Puts releases and solutions under the course's `build/`, each in a fresh folder."""

import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import BaseFileLock, FileLock

from autograder.authoring.release import release_zip, solution_files
from autograder.authoring.stub import refresh_stub, text_digest
from autograder.course import Course, Materials
from autograder.files import unzipped, write_tree, write_whole
from autograder.grading.workers import cores

T = TypeVar("T")


@dataclass(frozen=True)
class Release:
    """What students get, as it has just been built."""

    folder: Path
    archive: Path
    files: Mapping[str, bytes]
    stub_holds_work: bool
    """Whether the stub in `assignments/` was left alone. The release never takes it."""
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
    return Release(folder, archive, files, not refresh_stub(course, materials), rescued)


def build_solution(course: Course, materials: Materials) -> Path:
    folder = course.build / "solution" / materials.assignment.name
    files = solution_files(materials)
    with _only_build(course):
        _replace_folder(folder, files)
    refresh_stub(course, materials)
    return folder


def side_by_side(
    work: Callable[[Materials], T], assignments: Sequence[Materials]
) -> Iterator[tuple[Materials, T]]:
    """Each assignment in turn, with the result of `work`, which goes on for the later ones."""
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
    try:
        previous = _files_in(folder.with_suffix(".zip").read_bytes())
    except (FileNotFoundError, zipfile.BadZipFile):
        previous = {}
    copies = []
    for name in (materials.assignment.filename, f"{materials.assignment.name}.ipynb"):
        path = folder / name
        if path.is_file() and (work := path.read_bytes()) not in (previous.get(name), fresh[name]):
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
