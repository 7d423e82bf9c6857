from itertools import count
from types import SimpleNamespace

import pytest

from autograder.files import write_tree, zipped
from autograder.lms.download import read_download
from autograder.lms.upload import write_upload
from tests.lms.samples import ASSIGNMENT, content, marking_in, rows_of, standings_of, unzipped


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes as a file, and a dict as a zip or a folder, each in a fresh place."""
    places = count()

    def save(name, what):
        path = tmp_path / str(next(places)) / name
        path.parent.mkdir()
        if isinstance(what, dict):
            files = {file: content(author) for file, author in what.items()}
            path.write_bytes(zipped(files)) if name.endswith(".zip") else write_tree(path, files)
        else:
            path.write_bytes(what.encode() if isinstance(what, str) else what)
        return path

    return save


@pytest.fixture
def read(saved):
    def read(files, roster=None, mapping=None, *, name="class.zip", of=ASSIGNMENT, column=None):
        return read_download(
            saved(name, files),
            of,
            roster=None if roster is None else saved("roster.csv", roster),
            mapping=mapping and saved("mapping.csv", mapping),
            column=column,
        )

    return read


@pytest.fixture
def upload(saved):
    def upload(download, standings=None):
        folder = saved("upload", {})
        standings = standings_of(download) if standings is None else standings
        steps = write_upload(folder, ASSIGNMENT, download, standings, marking_in(download))
        (grades,) = folder.glob("grades.*")
        feedback = folder / "feedback.zip"
        headings, *rows = rows_of(grades)
        return SimpleNamespace(
            folder=folder,
            grades=grades,
            headings=headings,
            rows=rows,
            feedback=unzipped(feedback) if feedback.exists() else {},
            steps="\n".join(steps),
        )

    return upload
