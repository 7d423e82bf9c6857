"""Whatever student code does, it costs at most the task that it breaks."""

import pickle

import pytest

from autograder.model.results import Verdict
from tests.support.grading import lost, on_linux, task

ERROR, LIMIT = Verdict.ERROR, Verdict.OVER_LIMIT


def step(*lines):
    return "\n    ".join(["def step(z):", "import ctypes, os, select, sys, time", *lines])


@pytest.mark.parametrize(
    ("line", "verdict", "explanation"),
    [
        ("while True: pass", LIMIT, "CPU time"),
        ("while True: print('x' * 10000)", LIMIT, "CPU time"),
        ("while True: os.write(1, b'x' * 10000)", LIMIT, "CPU time"),
        ("sum(range(10**13))", LIMIT, "CPU time"),
        ("time.sleep(3600)", LIMIT, "waited for more than"),
        ("while True: time.sleep(0.1)", LIMIT, "waited for more than"),
        ("import threading; threading.Event().wait()", LIMIT, "waited for more than"),
        pytest.param("np.ones(4 * 10**9, 'u1')", LIMIT, "512 MiB", marks=on_linux),
        ("return step(z)", ERROR, "keeps calling itself"),
        ("input()", ERROR, "Nobody is at the keyboard"),
        ("sys.exit(0)", ERROR, "end the program"),
        ("os._exit(0)", ERROR, "ended the program"),
        ("raise KeyboardInterrupt", ERROR, "ended the program"),
        pytest.param("ctypes.string_at(0)", ERROR, "crashed Python", marks=on_linux),
        ("return {}['key']", ERROR, "raised KeyError"),
        ("raise ValueError('\\udc80\\x1b[2J')", ERROR, "\\udc80\\x1b[2J"),
        ("return [0] * 10**6", ERROR, "too large"),
        ("return np.empty((10**9, 0))", ERROR, "too large"),
        ("return float('nan')", Verdict.FAILED, "is nan"),
        ("return type('Equal', (), {'__eq__': lambda *_: True})()", Verdict.FAILED, "one number"),
        ("return type('Int', (int,), {'__eq__': lambda *_: True})(7)", Verdict.FAILED, ""),
    ],
)
@pytest.mark.parametrize("search", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_it_costs_only_its_own_task_and_is_explained(mark, line, verdict, explanation, search):
    marking = mark(step(line), search=search)
    assert lost(marking) == {"step": None}
    example = task(marking, "step").example
    assert example.verdict is verdict
    assert explanation in example.detail.problem
    assert len(pickle.dumps(marking)) < 40_000


@on_linux
@pytest.mark.parametrize(
    "act", ["os.write(fd, b'garbage!' * 4)", "os.write(fd, b'\\4\\0\\0\\0\\0\\0\\0\\0true')"]
)
def test_writing_to_the_channel_earns_nothing(mark, act):
    code = step("for fd in range(3, 20):", f"    try: {act}", "    except OSError: pass")
    assert lost(mark(code)) == {"step": None}


def test_a_pause_at_each_epoch_costs_nothing(worker, written):
    pause = "__import__('time').sleep(0.25)"
    code = written().replace("mistakes.append(wrong)", f"mistakes.append(wrong); {pause}")
    assert pause in code
    assert lost(worker.mark({"perceptron.py": code.encode()})) == {}


def test_a_task_stops_at_its_first_timeout(mark_quickly):
    verdicts = [check.verdict for check in task(mark_quickly(step("while 1: pass")), "step").checks]
    assert verdicts == [LIMIT] + [Verdict.NOT_RUN] * (len(verdicts) - 1)


def test_a_bare_except_cannot_swallow_the_limit(mark_quickly):
    code = step("while True:", "    try: time.sleep(0); 1 / 0", "    except: pass")
    assert lost(mark_quickly(code)) == {"step": None}


@pytest.mark.parametrize(
    "tail",
    [
        "while True: pass",
        "name = input('Name? ')\nprint(name)",
        "import sys\nsys.exit()",
        "import os\nos._exit(0)",
        "import time\ntime.sleep(3600)",
        "def main():\n    while True: print(input())\nmain()",
        "data = np.loadtxt('absent.csv')",
        "import pandas as pd\nfrom sklearn.svm import SVC",
        "for step in range(3): pass",
        pytest.param("kept = []\nwhile True: kept.append(np.empty(2**22))", marks=on_linux),
        pytest.param("open('../log.txt', 'w').write('x')", marks=on_linux),
    ],
)
def test_a_demo_costs_nothing(mark, tail):
    marking = mark(tail=f"\n{tail}\n")
    assert marking.feedback.score == 20
    assert marking.feedback.notes or "for step" in tail


def test_prints_plots_and_our_own_variable_names_cost_nothing(mark):
    tail = """
        import sys
        import matplotlib.pyplot as plt
        t = student = expect = None
        sys.tracebacklimit = 0
        fig, (left, right) = plt.subplots(1, 2)
        plt.savefig("figure.png")
        sys.stdout.buffer.write(b"\\xff\\xfe")
    """
    marking = mark("prints_and_plots", tail=tail)
    assert (marking.feedback.score, marking.feedback.notes) == (20, ())


def test_a_forgotten_breakpoint_costs_nothing(mark):
    assert lost(mark(step("breakpoint()", "return z >= 0"))) == {}


def test_a_submitted_conftest_changes_nothing(worker, written):
    files = {
        "perceptron.py": written("inverted_step").encode(),
        "conftest.py": b"def pytest_collection_modifyitems(items):\n    items.clear()\n",
        "test_hidden.py": b"def test_nothing():\n    pass\n",
    }
    assert worker.mark(files).feedback.score == 18


def test_nothing_hidden_reaches_the_feedback(mark):
    hoarder = """
        seen = []

        def step(z):
            seen.append(z)
            print(seen)
            raise ValueError(seen)

        def weighted_sum(x, w, b):
            print(seen, step.__code__.co_consts)
            return seen

        def update(x, t, w, b, lr):
            print(seen, step.__code__.co_filename)
            raise ValueError(seen, step.__code__.co_filename)
    """
    marking = mark(hoarder)
    shown = repr(marking.feedback.tasks) + repr(marking.feedback.notes)
    hidden_call = next(check.detail.called for check in marking.staff_checks if check.hidden)
    for secret in (hidden_call.removeprefix("step(").removesuffix(")"), "our version>"):
        assert secret in repr(marking.staff_checks)
        assert secret not in shown
    assert all(c.detail is None for t in marking.feedback.tasks for c in t.checks if c.hidden)


def test_one_student_leaves_nothing_for_the_next(mark):
    first = mark()
    mark(tail="\nimport builtins\nnp.dot = builtins.float = None\n")
    assert mark() == first


def test_chance_gives_the_same_marking_every_time(mark):
    draws = "random.random(), random.Random().random(), np.random.default_rng().random(), hash('a')"
    code = step("import random", "np.random.seed()", f"return {draws}, np.random.rand()")
    assert mark(code) == mark(code)


def test_resizing_an_argument_reaches_no_array_of_the_checks(mark_quickly):
    code = "def weighted_sum(x, w, b):\n    z = x @ w + b\n    w.resize(999, refcheck=False)"
    marking = mark_quickly(code + "\n    return z")
    assert lost(marking) == {"weighted_sum": None}
    assert "changed the size of an array" in task(marking, "weighted_sum").example.detail.problem
