import pytest

from autograder.reports.write import write_reports
from tests.support.reports import ASSIGNMENT, browser  # noqa: F401


@pytest.fixture
def write(tmp_path):
    """Writes reports into tmp_path, and returns the ids whose markings were fetched."""

    def write(standings, markings, assignment=ASSIGNMENT):
        fetched = []

        def marking_of(standing):
            fetched.append(standing.student)
            return markings.get(standing.student)

        write_reports(tmp_path, assignment, standings, marking_of)
        return fetched

    return write


@pytest.fixture
def visit(browser):  # noqa: F811
    """Opens a file. The test fails if a page opens a dialog, errs or asks for anything else."""
    contexts, troubles = [], []

    def visit(path, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda r: r.is_navigation_request() or troubles.append(r.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert troubles == []
