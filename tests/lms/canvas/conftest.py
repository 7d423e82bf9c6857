import pytest

from autograder.grading import pool
from autograder.lms.canvas import api
from autograder.model.marking import ConfinementPolicy
from tests.support.fake_canvas import TOKEN, serving


@pytest.fixture(scope="session")
def markings():
    return {}


@pytest.fixture
def marked_once(monkeypatch, markings):
    """Real markings, each made once for all the tests that hand in the same files."""
    mark_all = pool.mark_all

    def remembering(materials, jobs, **options):
        keys = {job.key: (job, tuple(job.files.values())) for job in jobs}
        new = {key: job for job, key in keys.values() if key not in markings}
        for student, marking in mark_all(
            materials, new.values(), workers=1, confinement=ConfinementPolicy.OPTIONAL
        ):
            markings[keys[student][1]] = marking
        yield from ((student, markings[key]) for student, (_, key) in keys.items())

    monkeypatch.setattr(pool, "mark_all", remembering)


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(api, "sleep", waited.append)
    return waited


@pytest.fixture
def canvas(monkeypatch, waits):
    with serving() as fake:
        monkeypatch.setenv("CANVAS_URL", f"{fake.site}/courses/7")
        monkeypatch.setenv("CANVAS_TOKEN", TOKEN)
        yield fake
