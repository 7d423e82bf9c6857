import shutil
import sys
from dataclasses import dataclass

import pytest

from autograder import cli
from autograder.authoring import verify
from autograder.authoring.release import release_zip
from autograder.grading import pool
from autograder.intake.archive import contents
from autograder.publish import packages, page
from autograder.publish.canvas import transport
from tests.publish.fake_canvas import TOKEN, serving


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
    for module in (page, packages):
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


@pytest.fixture(scope="session")
def markings():
    return {}


@pytest.fixture
def marked_once(monkeypatch, markings):
    """Real markings, each made once for all the tests that hand in the same files."""
    mark_all = pool.mark_all

    def remembering(materials, jobs, **options):
        keys = {job.key: (job, tuple(contents(job.files).values())) for job in jobs}
        new = {key: job for job, key in keys.values() if key not in markings}
        for student, marking in mark_all(materials, new.values(), workers=1, allow_unconfined=True):
            markings[keys[student][1]] = marking
        yield from ((student, markings[key]) for student, (_, key) in keys.items())

    monkeypatch.setattr(pool, "mark_all", remembering)


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(transport, "sleep", waited.append)
    return waited


@pytest.fixture
def canvas(monkeypatch, waits):
    with serving() as fake:
        monkeypatch.setenv("CANVAS_URL", f"{fake.site}/courses/7")
        monkeypatch.setenv("CANVAS_TOKEN", TOKEN)
        yield fake
