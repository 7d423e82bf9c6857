import os
import shutil

import pytest

from autograder.reports.write import write_reports
from tests.support.reports import ASSIGNMENT

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
FILL_STORAGE = """() => {
  for (let size = 2 ** 22; size >= 1; size /= 2) {
    try { localStorage.filler = (localStorage.filler ?? "") + "x".repeat(size); } catch {}
  }
}"""
BLOCK_STORAGE = "Object.defineProperty(window, 'localStorage', { get() { throw Error(); } })"
# Used too early, Chromium's storage is now and then empty for a page from disk. Here it always is.
EARLY_STORAGE_IS_EMPTY = """{
  const real = Object.getOwnPropertyDescriptor(window, "localStorage").get;
  let store, hasWaited = false;
  Object.defineProperty(document, "cookie", { get: () => void (hasWaited = true) });
  const get = () => (store ??= hasWaited ? real.call(window) : { getItem() {}, setItem() {} });
  Object.defineProperty(window, "localStorage", { get });
}"""
# A page that comes back from the browser's cache gets this event, and no `storage` event.
COME_BACK = "dispatchEvent(new PageTransitionEvent('pageshow', { persisted: true }))"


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


@pytest.fixture(scope="module")
def browser():
    executable = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not executable:
        pytest.skip("No Chromium: put it on PATH, or give its path in CHROMIUM.")
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed.")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET)


@pytest.fixture
def visit(browser):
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
