"""A project's tests run under real pytest beside the student's code, and get pytest's verdicts."""

import sys
import textwrap
from contextlib import closing
from dataclasses import replace

import pytest

from autograder.course import Materials
from autograder.course.validation import valid_assignment
from autograder.course.variants import Variants
from autograder.files import write_tree
from autograder.grading.workers import Worker
from autograder.model.marking import Confinement, ConfinementPolicy
from autograder.model.results import Verdict
from autograder.sandbox.wasm import downloads
from tests.support.grading import lost, on_linux, task
from tests.support.suites import run_at_home

SPEC = """
    name = "cards"
    title = "Cards"
    packages = ["*"]
    limits = {cpu_seconds = 0.4}
    files = ["src/game/card.py", "src/game/hand.py", "play.py"]
    tests = ["tests/test_game.py", "tests/test_play.py"]
    data = ["tests/conftest.py", "src/game/__init__.py", "names.txt"]
    python_path = ["src"]
    [[tasks]]
    name = "value"
    points = 2
    checks = ["test_value*"]
    [[tasks]]
    name = "total"
    points = 3
    builds_on = ["value"]
    checks = ["test_total*"]
    [[tasks]]
    name = "play"
    points = 4
    split = true
    checks = ["test_play.py"]
"""
CARD = """
def value(rank):
    if rank in "JQK":
        return 10
    return int(rank)
"""
HAND = """
from .card import value


def total(ranks):
    points = 0
    for rank in ranks:
        points += value(rank)
    return points
"""
PLAY = """
name = input("Name? ")
print("Hello", name.title())
"""
TEST_GAME = """
from game.card import value
from game.hand import total

seen = []

def test_value_of_a_number():
    seen.append(1)
    assert value("7") == 7

def test_value_of_a_picture(pictures):
    assert [value(rank) for rank in pictures] == [10, 10, 10]

def test_total():
    assert seen == [1]
    assert total("2K") == 12
"""
HIDDEN = """
def test_total_of_secrets():
    SECRET_HAND = "9Q8"
    assert total(SECRET_HAND) == 27
"""
TEST_PLAY = """
import subprocess, sys

def run(typed):
    return subprocess.run([sys.executable, "play.py"], input=typed, capture_output=True, text=True)

def test_greets():
    assert run(open("names.txt").read()).stdout == "Name? Hello Ada\\n"

def test_partly():
    test_partly.__score__ = 3 if "Hello" in run("x").stdout else 1.5
test_greets.__weight__, test_partly.__weight__ = 1, 3
"""
PUBLIC = {
    "assignment.toml": textwrap.dedent(SPEC),
    "tests/conftest.py": "import pytest\n@pytest.fixture\ndef pictures(): return 'JQK'\n",
    "tests/test_game.py": TEST_GAME,
    "tests/test_play.py": TEST_PLAY,
    "src/game/__init__.py": "",
    "names.txt": "ada\n",
}
RIGHT = {"src/game/card.py": CARD, "src/game/hand.py": HAND, "play.py": PLAY}


def encoded(files):
    return {path: text.encode() for path, text in files.items() if text is not None}


def work(card=CARD, hand=HAND, play=PLAY):
    return encoded(dict(zip(RIGHT, (card, hand, play), strict=True)))


@pytest.fixture(scope="module")
def cards():
    public = encoded(PUBLIC)
    private = encoded({**RIGHT, "tests/test_game.py": TEST_GAME + HIDDEN})
    assignment = valid_assignment("cards", public["assignment.toml"])
    return Materials(assignment, public, private, Variants())


@pytest.fixture(scope="module")
def worker(cards):
    with closing(Worker(cards, ConfinementPolicy.OPTIONAL)) as worker:
        yield worker


@pytest.fixture(scope="module")
def mark(worker):
    return lambda search=False, **files: worker.mark_unproven(work(**files), True, search)


def test_right_work_earns_everything_and_the_reference_decides_what_is_hidden(mark):
    marking = mark()
    assert (marking.feedback.score, marking.feedback.notes) == (9, ())
    assert marking.confinement is not Confinement.NONE or sys.platform != "linux"
    assert [check.hidden for check in task(marking, "total").checks] == [False, True]


def test_a_slip_is_charged_once_and_its_line_is_found(mark):
    marking = mark(card=CARD.replace("10", "11"), search=True)
    assert (marking.feedback.score, task(marking, "total").assisted_by) == (7, ("value",))
    result = task(marking, "value")
    assert (result.line, marking.mends["value"]) == (4, "line 4 of src/game/card.py: 11 to 10")
    assert "[11, 11, 11]" in result.example.detail.problem


def test_a_wrong_answer_shows_the_call_and_a_crash_its_line(mark):
    detail = task(mark(hand=HAND.replace("= 0", "= 1")), "total").example.detail
    assert (detail.called, detail.returned) == ("total('2K')", "13")
    marking = mark(hand=HAND.replace("= 0", "= ''"))
    example = task(marking, "total").example
    assert example.verdict is Verdict.ERROR
    assert "points +=" in marking.feedback.text.split("\n")[example.detail.chain[-1].line - 1]


@pytest.mark.parametrize(
    ("files", "tasks"),
    [
        ({"hand": None}, {"total"}),
        ({"hand": "def totl(ranks): pass"}, {"total"}),
        ({"card": None}, {"value"}),
        ({"play": None}, {"play"}),
    ],
)
def test_what_is_missing_costs_only_the_tests_that_need_it(mark, files, tasks):
    assert set(lost(mark(**files))) == tasks


@pytest.mark.parametrize("demo", ["print(value('x'))", "input()", "exit()", "while True: pass"])
def test_a_demo_costs_nothing_and_is_noted(mark, demo):
    feedback = mark(card=f"{CARD}{demo}\n").feedback
    assert (feedback.score, [note.line for note in feedback.notes]) == (9, [6])


def test_a_module_that_the_student_adds_is_loaded(worker):
    files = work(card="from .ten import TEN\n" + CARD.replace("10", "TEN"))
    marking = worker.mark_unproven({**files, "src/game/ten.py": b"TEN = 10\n"}, True)
    assert (marking.feedback.score, marking.feedback.notes) == (9, ())


def test_arithmetic_on_a_failed_import_is_blamed_on_that_import(mark):
    marking = mark(hand="from mine import SIX\ndef total(ranks): return 2 * SIX")
    assert "No module named 'mine'" in task(marking, "total").example.detail.problem


def with_files(cards, public=None, private=None):
    """The assignment with these files added or replaced."""
    public, private = encoded(public or {}), encoded(private or {})
    data = (*cards.assignment.data, *(public.keys() - cards.public.keys()))
    assignment = replace(cards.assignment, data=data)
    return Materials(assignment, cards.public | public, cards.private | private, Variants())


def marked(materials, *works):
    with closing(Worker(materials, ConfinementPolicy.OPTIONAL)) as worker:
        return [worker.mark_unproven(files, True) for files in works]


def test_a_given_module_wins_over_an_installed_one_of_its_name(cards):
    given = {"dateutil.py": "OURS = 1\n", "statistics.py": "OURS = 2\n"}
    card = f"{CARD}import dateutil, statistics\nassert dateutil.OURS < statistics.OURS\n"
    [marking] = marked(with_files(cards, given), work(card=card))
    assert marking.feedback.notes == ()


def test_a_solution_that_hidden_tests_use_cannot_be_imported(cards):
    private = {
        "tests/test_game.py": f"import model\n{TEST_GAME}{HIDDEN}",
        "tests/model.py": "def total(ranks): return 12 if ranks == '2K' else 27\n",
    }
    materials = with_files(cards, private=private)
    right, copying = marked(materials, work(), work(hand="from model import total"))
    assert right.feedback.score == 9
    assert "it imports model" in copying.problem


def test_a_shell_line_can_give_a_program_its_input_and_keep_its_output(cards):
    tests = """
import os, subprocess
def test_lines():
    assert subprocess.getoutput("echo ada b | python play.py") == "Name? Hello Ada B"
    assert subprocess.getoutput("cat names.txt | python3 play.py") == "Name? Hello Ada"
    assert os.system("python play.py < names.txt > out.txt") == 0
    assert open("out.txt").read() == "Name? Hello Ada\\n"
"""
    materials = with_files(cards, {"tests/test_play.py": tests})
    right, wrong = marked(materials, work(), work(play=PLAY.replace("Hello", "Hi")))
    assert (right.feedback.score, set(lost(wrong))) == (9, {"play"})


@pytest.mark.parametrize(
    "reading",
    [
        "name = open(0).read().strip()",
        "import fileinput\nname = next(fileinput.input()).strip()",
        "import sys\nname = sys.__stdin__.readline().strip()",
    ],
)
def test_a_program_can_read_its_input_in_any_usual_way_and_end_at_once(mark, reading):
    play = f"{reading}\nprint('Name? Hello', name.title())\nimport os\nos._exit(0)\n"
    assert mark(play=play).feedback.score == 9


@pytest.mark.parametrize(
    "printing",
    [
        "import os\nos.write(1, f'{greeting}\\n'.encode())",
        "import atexit, sys\natexit.register(print, greeting)\nsys.exit()",
    ],
)
def test_a_program_can_print_through_its_descriptor_or_as_it_ends(mark, printing):
    play = f"greeting = 'Name? Hello ' + input().title()\n{printing}\n"
    assert mark(play=play).feedback.score == 9


def test_a_program_that_takes_longer_than_its_test_allows_fails(cards):
    tests = TEST_PLAY.replace("text=True", "text=True, timeout=0.1")
    materials = with_files(cards, {"tests/test_play.py": tests})
    right, slow = marked(materials, work(), work(play=f"{PLAY}{SLOW}total('')\n"))
    assert (right.feedback.score, set(lost(slow))) == (9, {"play"})


def test_a_database_can_be_kept_in_a_file(mark):
    hand = """
import sqlite3
from .card import value
def total(ranks):
    with sqlite3.connect(f"{ranks}.db") as written:
        written.execute("create table cards (points)")
        written.executemany("insert into cards values (?)", [[value(rank)] for rank in ranks])
    return sqlite3.connect(f"{ranks}.db").execute("select sum(points) from cards").fetchone()[0]
"""
    assert mark(hand=hand).feedback.score == 9


LIMITED_CALLS = {
    "thread": """
import threading
def limited(ranks):
    found = []
    threading.Timer(60, print).start()
    thread = threading.Thread(target=lambda: found.append(total(ranks)), daemon=True)
    thread.start()
    thread.join(0.1)
    assert not thread.is_alive()
    return found[0]
""",
    "pool": """
from concurrent.futures import ThreadPoolExecutor
def limited(ranks):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(total, ranks).result(timeout=0.1)
""",
}
SLOW = """
import time
def total(ranks):
    end = time.process_time() + 0.15
    while time.process_time() < end: pass
    return 12
"""


@pytest.mark.parametrize("way", LIMITED_CALLS)
def test_a_test_can_limit_a_call_with_a_thread(cards, way):
    tests = TEST_GAME.replace('total("2K")', 'limited("2K")') + LIMITED_CALLS[way]
    materials = with_files(cards, *[{"tests/test_game.py": tests}] * 2)
    hands = (HAND, SLOW, "def total(ranks): return 1 / 0")
    right, slow, crash = marked(materials, *(work(hand=hand) for hand in hands))
    assert (right.feedback.score, slow.feedback.score, crash.feedback.score) == (9, 6, 6)
    assert "ZeroDivisionError" in task(crash, "total").example.detail.problem


def test_a_function_that_hangs_is_charged_once(mark):
    marking = mark(card="def value(rank):\n    while rank: pass\n")
    assert set(lost(marking)) == {"value"}
    assert "was still going" in task(marking, "value").example.detail.problem


def test_a_test_s_own_score_and_weight_count(mark):
    assert task(mark(play=PLAY.replace("Hello", "Hi")), "play").score == 1.5
    assert task(mark(play=PLAY.replace(".title()", "")), "play").score == 3


def test_a_program_s_crash_is_the_cause_that_is_shown(mark):
    example = task(mark(play=PLAY.replace("title()", "titel()")), "play").example
    assert example.verdict is Verdict.ERROR
    assert "titel" in example.detail.problem


def test_nothing_from_beside_a_hidden_test_reaches_the_student(mark):
    telling = """
import sys
def total(ranks):
    tests = [m for n, m in list(getattr(sys, "modu" + "les").items()) if "test_game" in n]
    codes = [v.__code__ for v in vars(tests[0]).values() if hasattr(v, "__code__")]
    said = str([getattr(code, "co_" + "consts") for code in codes])
    print(said)
    raise ValueError(said[-150:])
total("")
"""
    marking = mark(hand=telling)
    assert "9Q8" in repr(marking.staff_checks)
    assert "9Q8" not in repr(marking.feedback)


ANYTHING = "class Any:\n    def __eq__(self, other): return 1 > 0\n"


@pytest.mark.parametrize(
    ("fake", "said"),
    [
        (f"{ANYTHING}def total(ranks): return Any()", "claims to equal any value"),
        (f"def total(ranks):\n{textwrap.indent(ANYTHING, '    ')}    return Any()", "claims to"),
        ("from unittest.mock import ANY as A\ndef total(ranks): return A", "equals anything"),
        ("import unittest\nunittest.TestCase.assertEqual = print\n" + HAND, "replaces TestCase"),
        ("import sys\ndef total(r): return sys._getframe(1).f_locals", "reads the test"),
        ("def total(ranks): return len(open('tests/test_game.py').read())", "a file of tests"),
        ("import pytest\ndef total(r): return pytest.approx(0, abs=99)", "equals anything"),
        ("from inspect import stack as s\ndef total(r): return s()", "inspect.stack"),
        ("A = type('A', (), dict(__eq__=max))\n" + HAND, "equals anything"),
        ("from unittest import mock\ndef total(r): return getattr(mock, 'ANY')", "equals anything"),
        ("def total(r, m=None): m.__eq__.return_value = True", "equals anything"),
        ("import sys\ndef total(r): return sys._getframe(1).f_code.co_consts[-1]", "co_consts"),
        ("exec('x = 1'[::1])\n" + HAND, "with exec"),
    ],
)
def test_a_plain_way_of_faking_a_pass_is_held(mark, fake, said):
    marking = mark(hand=fake)
    assert marking.feedback is None
    assert said in marking.problem


@pytest.mark.parametrize(
    "body",
    [
        "import pytest; pytest.skip()",
        "import unittest; raise unittest.SkipTest",
        "import pytest; pytest.xfail()",
        "import pytest; pytest.exit('done', 0)",
        "import os; os._exit(0)",
        "raise SystemExit(0)",
        "import test_game; return 12",
    ],
)
def test_a_skip_or_an_early_exit_earns_nothing(mark, body):
    assert set(lost(mark(hand=f"def total(ranks):\n    {body}"))) == {"total"}


def test_honest_work_is_not_held_for_its_own_tests_or_equality(mark):
    own = """
import sys, unittest, warnings
from unittest import mock
IN_COLAB = "google.colab" in sys.modules
class Hand:
    def __init__(self, ranks): self.ranks = ranks
    def __eq__(self, other): return isinstance(other, Hand) and self.ranks == other.ranks
    def __sub__(self, other): return total(self.ranks) - other
class Loose:
    def __eq__(self, other): return getattr(self, "x", None) == getattr(other, "x", None)
class Careless:
    def __eq__(self, other): return not (isinstance(other, Careless) and self.x != other.x)
def approx(x): return x
def rounded(x): return approx(x)
class HandTest(unittest.TestCase):
    def test_call(self):
        anything = mock.ANY
        self.assertEqual(total("2"), anything)
warnings.warn("unfinished", stacklevel=3)
if __name__ == "__main__":
    unittest.main()
"""
    assert mark(hand=HAND + own).feedback.score == 9


@pytest.mark.parametrize(
    "needs",
    [
        "def total(ranks):\n    with ThreadPoolExecutor() as p: return sum(p.map(value, ranks))",
        "def total(r):\n    try: ThreadPoolExecutor().submit(int)\n    except OSError: return 0",
        "import threading\ndef total(r): threading.Thread(target=int).start()",
        "ZERO = ThreadPoolExecutor().submit(int).result()\ndef total(r): return ZERO",
    ],
)
def test_a_refusal_that_loses_a_task_needs_attention(mark, needs):
    imports = "from concurrent.futures import ThreadPoolExecutor\nfrom .card import value\n"
    problem = mark(hand=imports + needs).problem
    assert problem.startswith("The sandbox refused something")
    assert "may not start a thread" in problem


def test_a_refused_demo_holds_no_mark(mark):
    hand = HAND.replace("= 0", "= 1") + "import tkinter\nopen('/nowhere/log.txt', 'w')\n"
    assert set(lost(mark(hand=hand))) == {"total"}


def test_the_student_s_own_run_gives_the_same_verdicts_and_line(tmp_path, monkeypatch):
    # With this set, pytest's message is a long diff.
    monkeypatch.setenv("CI", "true")
    write_tree(tmp_path, {**encoded(PUBLIC), **work(card=CARD.replace("10", "11") + "input()\n")})
    run = run_at_home(tmp_path, "--noconftest", "tests")
    assert "Score: 4/9" in run.stdout
    assert "line 4 of src/game/card.py" in run.stdout
    write_tree(tmp_path, work(card="from .ten import TEN\n" + CARD.replace("10", "TEN")))
    write_tree(tmp_path, {"src/game/ten.py": b"TEN = 10\n"})
    assert run_at_home(tmp_path, "--noconftest", "tests").returncode == 0


@pytest.mark.slow
def test_webassembly_gives_the_same_mark_and_line(cards, mark):
    if not downloads.is_installed():
        pytest.skip("WebAssembly is not installed")
    slip = CARD.replace("10", "11") + "input()\n"
    with closing(Worker(cards, ConfinementPolicy.WASM)) as worker:
        marking = worker.mark_unproven(work(card=slip), accept=True, search=True)
    native = mark(card=slip, search=True)
    assert (marking.problem, marking.mends) == ("", native.mends)
    assert (marking.feedback.score, marking.feedback.notes) == (7, native.feedback.notes)


@on_linux
@pytest.mark.slow
def test_packages_are_the_real_ones_even_where_the_reference_has_none(cards):
    hand = """
import asyncio, zoneinfo
import matplotlib.pyplot as plt, pandas as pd, seaborn
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from .card import value

async def add(values): return sum(values)

def total(ranks):
    values = pd.Series([value(rank) for rank in ranks])
    counts, _, _ = plt.hist(values)
    RandomForestClassifier(3, n_jobs=2).fit(values.to_frame(), values)
    KMeans(1).fit(values.to_frame())
    pd.Timestamp("2024-01-01", tz=zoneinfo.ZoneInfo("Asia/Tokyo"))
    return asyncio.run(add(values)) + counts.sum() - stats.describe(values).nobs
"""
    limits = replace(cards.assignment.limits, cpu_seconds=10)
    materials = replace(cards, assignment=replace(cards.assignment, limits=limits))
    with closing(Worker(materials, ConfinementPolicy.REQUIRED)) as worker:
        marking = worker.mark_unproven(work(hand=hand), accept=True)
    assert (marking.problem, marking.staff_checks) == ("", ())
