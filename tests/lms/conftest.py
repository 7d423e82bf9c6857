import shutil
import sys
from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace

import pytest

from autograder import cli
from autograder.authoring import verify
from autograder.authoring.release import release_zip
from autograder.files import write_tree, zipped
from autograder.lms import publishing
from autograder.lms.download import read_download
from autograder.lms.gradescope import package
from autograder.lms.upload import write_upload
from autograder.lms.upload_history import UploadHistory
from autograder.reports.write import write_reports
from tests.support.lms import ASSIGNMENT, content, marking_in, rows_of, standings_of, unzipped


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
    def read(files, roster=None, *, name="class.zip", of=ASSIGNMENT, column=None):
        return read_download(
            saved(name, files),
            of,
            roster=None if roster is None else saved("roster.csv", roster),
            column=column,
        )

    return read


@pytest.fixture
def upload(saved):
    def upload(download, standings=None, history=None):
        folder = saved("upload", {})
        standings = standings_of(download) if standings is None else standings
        marking_of = marking_in(download)
        page_of = write_reports(folder.with_name("reports"), ASSIGNMENT, standings, marking_of)
        steps = write_upload(
            folder,
            ASSIGNMENT,
            download.roster,
            standings,
            marking_of,
            page_of,
            history or UploadHistory(),
        )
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


@dataclass
class Run:
    status: int
    text: str
    """Both streams, with each run of white space as one space."""


@pytest.fixture(scope="session")
def release(perceptron):
    return release_zip(perceptron)


@pytest.fixture
def built_once(monkeypatch, release):
    monkeypatch.setattr(verify, "require_full_marks", lambda materials: None)
    for module in (publishing, package):
        monkeypatch.setattr(module, "release_zip", lambda materials: release)


@pytest.fixture
def course(kit, tmp_path, monkeypatch):
    """The working directory: a course that a test may change."""
    root = tmp_path / "course"
    for side in ("assignments", "solutions"):
        junk = shutil.ignore_patterns("__pycache__", "*.ipynb")
        shutil.copytree(kit.root / side / "perceptron", root / side / "perceptron", ignore=junk)
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def autograder(course, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["autograder", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return Run(ending.value.code, " ".join("".join(capsys.readouterr()).split()))

    return run
