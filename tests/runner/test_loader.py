import pickle
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.model.assignment import Assignment, Task
from autograder.model.results import Verdict
from autograder.runner.failures import Failure
from autograder.runner.load_plan import LoadPlan
from autograder.source.statements import compile_program

STUB = "def f():\n    raise NotImplementedError"
WORK = ["import numpy as np", "SCALE = 3", "def g(): return np.int64(SCALE)", "def f(): return g()"]
DEMOS = [
    *("print(f())", "1 / 0", "input()", "exit()", "raise SystemExit", "import absent", STUB),
    *("f = 5", "for g in range(2): pass", "import matplotlib.pyplot as plt; plt.show()"),
    *("assert False", "missing_name", "from numpy import absent", "raise KeyError"),
    *("from matplotlib.pyplot import g", "def main():\n    global g\n    g = 1\nmain()"),
]


@given(st.lists(st.sampled_from(DEMOS)).flatmap(lambda demos: st.permutations(WORK + demos)))
def test_definitions_survive_any_demos_in_any_order(load, statements):
    assert load("\n".join(statements))[0].student.f() == 3


def test_the_last_written_definition_counts(load):
    assert load(f"def f(): return 1\ndef f(): return 2\n{STUB}")[0].student.f() == 2


def test_a_demo_cannot_take_the_name_of_a_module_in_use(load):
    assert load("import math\ndef f(): return math.floor(2.5)\nmath = 7")[0].student.f() == 2


def test_the_main_block_supplies_only_what_is_defined_nowhere_else(load):
    block = "import math\n    def f(): return math.floor(g())\n    def g(): return 9\n    1 / 0"
    session, notes = load(f'def g(): return 2.5\nif __name__ == "__main__":\n    {block}')
    assert (session.student.f(), notes) == (2, [])


@pytest.mark.parametrize(
    ("imports", "body"),
    [
        ("from tqdm import tqdm", "return sum(tqdm([1, 2], desc='epochs'))"),
        ("from tqdm.auto import trange", "bar = trange(3); bar.set_postfix(a=1); return sum(bar)"),
        ("import tqdm", "with tqdm.tqdm(total=3) as bar: bar.update(1); return 3"),
        ("from pylab import *", "plot(linspace(*xlim(), 5)); return max(inner([3], [1]), 0)"),
        (
            "from pylab import *",
            "plot(2 * array(plt.gca().get_xlim()) + array(plt.axis())[0]); return 3",
        ),
        ("import matplotlib.pyplot as plt", "print(f'{plt.figure().dpi:.1f}'); return 3"),
    ],
)
def test_progress_bars_and_plots_cost_nothing(load, imports, body):
    assert load(f"{imports}\ndef f():\n    {body}")[0].student.f() == 3


def test_a_dropped_statement_is_reported_with_its_line(load):
    _, [note] = load("def f(): return 1\n\nprint(f(1))")
    assert note.line == 3
    assert "TypeError" in note.message


def test_a_demo_that_hangs_keeps_the_constants_after_it(load):
    session, [note] = load("while True: pass\nN = 4\ndef f(): return N", cpu_seconds=0.05)
    assert (session.student.f(), note.line) == (4, 1)


@pytest.mark.parametrize(
    "definition",
    [
        "def f(lr=lr): return lr",
        "def f(*, lr=lr): return lr",
        "@(lambda g, k=lr: lambda: g(k))\ndef f(lr): return lr",
        "def f(): return [lr for lr in [lr]][0]",
        "def f(): return (lambda lr: lr)(lr)",
        "def f():\n    def g(lr): return lr\n    return g(lr)",
        "class A:\n    lr = lr\ndef f(): return A.lr",
    ],
)
def test_a_constant_is_no_demo_though_a_parameter_shares_its_name(definition):
    assert compile_program(f"while True: pass\nlr = 3\n{definition}", "s.py").demos == {0}


def test_a_demo_is_not_needed_for_sharing_a_name_with_a_method_s_parameter():
    assert compile_program("X = slow()\nclass A:\n    def fit(_, X): X.T", "s.py").demos == {0}


@pytest.mark.parametrize("version", [sys.hexversion, 0])
def test_a_program_reaches_any_version_of_python(monkeypatch, version):
    sent = pickle.dumps(compile_program("N = 2\ndef f(x): return N * x", "s.py"))
    monkeypatch.setattr(sys, "hexversion", version)
    program, names = pickle.loads(sent), {}
    for step in program.steps:
        exec(step.code, names)
    assert (names["f"](3), program.parameters, program.demos) == (6, {"f": ["x"]}, set())


def test_a_missing_package_is_named_where_it_is_used(load):
    session, _ = load("import pandas as pd\ndef f(): return pd.Series()")
    with pytest.raises(Failure, match="pandas is not available"):
        session.student.f()


@pytest.mark.parametrize(
    "call",
    ["__import__('pytest')", "importlib.import_module('pytest')", "exec('import pytest', {})"],
)
def test_an_installed_package_is_refused_however_it_is_imported(load, call):
    session, _ = load(f"import importlib\ndef f(): {call}")
    with pytest.raises(Failure, match="pytest is not available"):
        session.student.f()


def test_each_name_of_an_import_stands_alone_even_inside_a_function(load):
    code = "def f():\n    import no, math\n    from math import no, e\n    return math.floor(e)"
    assert load(code)[0].student.f() == 2


def test_a_failed_import_leaves_the_name_as_it_was(load):
    code = "from math import e\nfrom cmath import no as e\ndef f():\n    import os, os.no\n"
    assert load(f"{code}    return round(e), os.curdir")[0].student.f() == (3, ".")


def test_nothing_waits_for_the_keyboard_where_input_is_replaced_as_in_jupyter(load, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt="": "typed")
    monkeypatch.delattr("builtins.exit")
    _, notes = load("name = input('Name? ')\nexit()")
    assert "asked for input" in notes[0].message
    assert "tried to end the program" in notes[1].message


def test_packages_are_imported_ahead_however_the_import_is_written():
    code = '''"""\nimport numpy.ma\n"""\ntry: from numpy import fft\nfinally: import scipy'''
    plan = LoadPlan.of(Assignment("work", "Work", (Task("f", 1),)), code, "work.py")
    assert plan.request().imports == ("numpy", "numpy.fft")


def test_a_raise_that_was_left_above_the_answer_is_named(load):
    session, _ = load("def f():\n    raise NotImplementedError\n    return 1 + 1")
    with pytest.raises(Failure, match="still has the stub's raise"):
        session.student.f()


def test_code_that_guards_an_import_sees_it_fail(load):
    code = "try:\n    import numba\nexcept ImportError:\n    numba = 0\ndef f(): return numba"
    assert load(code)[0].student.f() == 0


@pytest.mark.parametrize(
    "body",
    ["while True: pass", "while True:\n        try: 1 / 0\n        except: pass", "time.sleep(99)"],
)
def test_an_endless_call_is_stopped_without_signals(load, body):
    session, _ = load(f"import time\ndef f():\n    {body}", cpu_seconds=0.05)
    with session.check(), pytest.raises(Failure) as caught:
        session.student.f()
    assert caught.value.verdict is Verdict.OVER_LIMIT
