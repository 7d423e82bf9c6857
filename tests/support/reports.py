"""Invented markings, the standings that go with them, and a browser in which to open pages."""

import os
import shutil
from dataclasses import replace

import pytest

from autograder.gradebook.records import summary_of
from autograder.model.assignment import Assignment, Question, Task
from autograder.model.marking import Confinement, Feedback, Marking, StaffCheck
from autograder.model.results import (
    ChainLink,
    CheckResult,
    Detail,
    Note,
    Table,
    TaskResult,
    Verdict,
)
from autograder.model.standing import Answer, Standing, Status

ASSIGNMENT = Assignment(
    "shapes",
    "Shapes",
    (
        Task("area", 2, "The area"),
        Task("volume", 5.5, "The volume", builds_on=("area",)),
        Task("cubes", 2.5, "Cubes", functions=("volume",), builds_on=("volume",)),
    ),
    (Question("why", "Why is a volume never negative?"),),
)
CODE = 'def area(w, h):\n    """Width by height."""\n    return w + h  # hmm\n'
SECRET = "area(7919, 104729)"
HINT = "Sides are multiplied, not added."
HOSTILE = (
    "\"'></title></code><img src=x onerror=alert(1)><script>alert(1)</script>\x1b[2J\u202e\ud800"
)

# Scripts that put a browser's local storage into the states that pages have to survive.
FILL_STORAGE = """() => {
  for (let size = 2 ** 22; size >= 1; size /= 2) {
    try { localStorage.filler = (localStorage.filler ?? "") + "x".repeat(size); } catch {}
  }
}"""
BLOCK_STORAGE = "Object.defineProperty(window, 'localStorage', { get() { throw Error(); } })"
# Opened too early, Chromium's storage is now and then empty for a page from disk. Here it always
# is. As in Chromium, a listener for `storage` events opens it too.
EARLY_STORAGE_IS_EMPTY = """{
  const real = Object.getOwnPropertyDescriptor(window, "localStorage").get;
  let store, hasWaited = false;
  Object.defineProperty(document, "cookie", { get: () => void (hasWaited = true) });
  const get = () => (store ??= hasWaited ? real.call(window) : { getItem() {}, setItem() {} });
  Object.defineProperty(window, "localStorage", { get });
  const listen = addEventListener;
  window.addEventListener = (type, ...rest) => {
    if (type === "storage") get();
    listen(type, ...rest);
  };
}"""
# A page that comes back from the browser's cache gets this event, and no `storage` event.
COME_BACK = "dispatchEvent(new PageTransitionEvent('pageshow', { persisted: true }))"
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    executable = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not executable:
        pytest.skip("No Chromium: put it on PATH, or give its path in CHROMIUM.")
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed.")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET)


def passing(name, **changes):
    task = ASSIGNMENT.task(name)
    checks = (
        CheckResult(f"A small {name} is right.", Verdict.PASSED),
        CheckResult(f"A large {name} is right.", Verdict.PASSED, hidden=True),
    )
    return replace(TaskResult(name, task.title, task.points, task.points, checks), **changes)


def failing(name, **changes):
    detail = Detail(called=f"{name}(2, 3)", returned="5", expected="6", printed="thinking")
    checks = (
        CheckResult(f"A small {name} is right.", Verdict.FAILED, detail=detail),
        CheckResult(f"A large {name} is right.", Verdict.FAILED, True, "Try long sides."),
    )
    return replace(passing(name, score=0, checks=checks, line=3), **changes)


def marking(*tasks, behaviour="", **changes):
    """A marking in which every task that is not given passes."""
    given = {task.task: task for task in tasks}
    results = tuple(given.get(task.name) or passing(task.name) for task in ASSIGNMENT.tasks)
    failed = [task.task for task in tasks if not task.passed]
    return Marking(
        replace(Feedback("shapes.py", CODE, results, answers={"why": "No side is."}), **changes),
        confinement=Confinement.LANDLOCK,
        staff_checks=tuple(
            StaffCheck(name, "A large one.", True, Verdict.FAILED, Detail(called=SECRET))
            for name in failed
        ),
        behaviours=dict.fromkeys(failed, behaviour),
    )


def standing(student, marked, **changes):
    feedback = marked.feedback
    graded = Standing(
        student,
        f"Student {student}",
        Status.GRADED,
        feedback.score,
        filename=feedback.filename,
        tasks=summary_of(marked, "", "1").tasks,
        answers=(Answer("why", feedback.answers.get("why", ""), 0),),
        attempts=1,
        confinement=marked.confinement,
        revision="1",
    )
    return replace(graded, **changes)


RIGHT = marking()
ADDED = marking(
    failing("area", mistake="sides_added", hint=HINT), passing("volume", assisted_by=("area",))
)
MISSING = Standing("absent", "Student Absent", Status.MISSING)
DOUBTFUL = Standing(
    "doubt", "Student Doubt", Status.NEEDS_ATTENTION, reason="This may be Student Other's file."
)


def hostile():
    """A standing and its marking, with markup in every text that a student could choose."""
    chain, table = ChainLink(HOSTILE, 1, HOSTILE), Table(HOSTILE, (HOSTILE,), ((HOSTILE,),))
    detail = Detail(*[HOSTILE] * 5, 1, (chain,), (HOSTILE,), (table,))
    checks = (CheckResult("It runs.", Verdict.ERROR, detail=detail),)
    marked = marking(
        failing("area", checks=checks, line=1, pointer=HOSTILE),
        filename=HOSTILE,
        text=f"x = 1  # {HOSTILE}\n{HOSTILE}",
        notes=(Note(2, HOSTILE),),
        answers={"why": HOSTILE},
        picture='<svg onload="alert(1)"><script>alert(1)</script><circle r="1"/></svg>',
    )
    marked = replace(
        marked,
        staff_checks=(StaffCheck("area", "It runs.", True, Verdict.ERROR, detail),),
        mends={"area": HOSTILE},
        candidates={HOSTILE: HOSTILE, "b.py": ""},
    )
    texts = dict.fromkeys(("name", "override_reason", "comment"), HOSTILE)
    return standing(f"../{HOSTILE}", marked, **texts), marked
