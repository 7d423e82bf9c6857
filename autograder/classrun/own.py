"""The work in assignments/<name>/, as a class of one."""

from pathlib import Path

from autograder.course import Course
from autograder.lms import PLAIN
from autograder.lms.download import Download
from autograder.model.errors import KitError
from autograder.model.submission import HandedInFile, Submission
from autograder.student.work import usual_files


def own_files(course: Course, name: str) -> list[Path]:
    """List where one's own answers may be. The folder's other Python files are the checks'."""
    folder, assignment = course.public_folder(name), course.materials(name).assignment
    files = [folder / path for path in usual_files(assignment)]
    if assignment.files or assignment.notebook:
        return files
    return [*files, *sorted({folder / f"{name}.ipynb", *folder.glob("[!.]*.ipynb")})]


def own_download(course: Course, name: str) -> Download:
    paths = own_files(course, name)
    folder = course.public_folder(name)
    files = tuple(
        HandedInFile(path.relative_to(folder).as_posix(), path.read_bytes)
        for path in paths
        if path.is_file()
    )
    if not files:
        raise KitError(f"{paths[0]} is missing. `autograder release {name}` writes a fresh stub.")
    return Download(PLAIN, [Submission("you", files=files)])
