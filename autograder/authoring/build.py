"""Writes releases and solutions under the course's `build/`, and the stubs in `assignments/`."""

import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import BaseFileLock, FileLock

from autograder.authoring.release import (
    notebook_name,
    release_zip,
    solution_files,
    unanswered_files,
)
from autograder.authoring.stub import stub_files, text_digest
from autograder.course import Course, Materials
from autograder.course.folder import STUB_DIGEST_FILE
from autograder.files import unzipped, write_tree, write_whole
from autograder.grading.workers import cores

T = TypeVar("T")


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
