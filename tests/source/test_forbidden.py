import textwrap
from contextlib import closing

import pytest

from autograder.grading.workers import Worker
from autograder.model.assignment import Assignment, Task
from autograder.model.marking import ConfinementPolicy
from autograder.source.forbidden import find_breach
from tests.support.authoring import stub
from tests.support.suites import materials_of, run_at_home

RULES = ("sorted", "np.dot", "list.sort", "itertools", "sum")
TASK = Task("f", 1, builds_on=("earlier",), forbidden=RULES)
ASSIGNMENT = Assignment("work", "Work", (Task("earlier", 1), TASK, Task("later", 1)))


def breach_in(code):
    found = find_breach(textwrap.dedent(code), ASSIGNMENT, TASK)
    return found and (found.name, found.line)


@pytest.mark.parametrize(
    ("code", "name", "line"),
    [
        ("def f(x):\n return sorted(x)", "sorted", 2),
        ("s = sorted\ndef f(x): return s(x)", "sorted", 1),
        ("sorted = sorted\ndef f(x): return sorted(x)", "sorted", 1),
        ("def f(x, sorted=sorted): return sorted(x)", "sorted", 1),
        ("from builtins import sorted as s\ndef f(x): return s(x)", "sorted", 2),
        ("def g(x): return list(map(sorted, x))\ndef f(x): return g(x)", "sorted", 1),
        ("def later(x): return sorted(x)\nf = later", "sorted", 1),
        ("def f(x): return __builtins__['sorted'](x)", "sorted", 1),
        ("def f(x): return eval('sorted(x)')", "sorted", 1),
        ("import numpy as n\ndef f(x): return getattr(n, 'd' + 'ot')(x, x)", "np.dot", 2),
        ("import sys\ndef f(x): return vars(sys.modules['numpy'])['dot'](x, x)", "np.dot", 2),
        ("def f(x): getattr(x, 'sort')()", "list.sort", 1),
        ("import builtins\ndef f(x): return builtins.sorted(x)", "sorted", 2),
        ("def f(x): return sum(x)\nif __name__ == '__main__':\n sum = 0", "sum", 1),
        ("import numpy\ndef f(x): return numpy.dot(x, x)", "np.dot", 2),
        ("def f(x):\n from numpy import dot as d\n return d(x, x)", "np.dot", 3),
        ("from numpy import *\ndef f(x): return dot(x, x)", "np.dot", 2),
        ("import numpy as n\ndef f(x):\n lib = n\n return lib.dot(x, x)", "np.dot", 4),
        ("import numpy as n\nlib = n\ndef f(x): return lib.ma.dot(x, x)", "np.dot", 3),
        ("def f(x): return __import__('numpy').dot(x, x)", "np.dot", 1),
        ("import numpy as np\nf = np.dot([1], [2])", "np.dot", 2),
        ("f = []\nf.extend(sorted([2, 1]))", "sorted", 2),
        ("R = {}\nfor k in sorted('ba'): R.update({k: 1})\ndef f(): return R", "sorted", 2),
        ("class f:\n def run(self, x): x.sort()", "list.sort", 2),
        ("from itertools import chain\ndef f(x): return chain(x)", "itertools", 2),
        ("class f:\n def a(self, sum): return sum\n def b(self, x): return sum(x)", "sum", 3),
        ("def f(x):\n x = [sum for sum in x]\n return sum(x)", "sum", 3),
        ("import math\nclass f:\n def a(_): x = math.e\n def b(_, x): x.sort()", "list.sort", 4),
        ("try: import numpy as n\nexcept: import math as n\ndef f(x): n.dot(x, x)", "np.dot", 3),
    ],
)
def test_a_forbidden_name_is_found_under_any_name(code, name, line):
    assert breach_in(code) == (name, line)


@pytest.mark.parametrize(
    "code",
    [
        "def f(x):\n 'No sorted here.'\n return x  # sorted(x)",
        "def f(x):\n sum = 0\n for n in x: sum += n\n return sum",
        "def f(sorted): return [sum for sum in sorted]",
        "def f(sum: sum): return sum",
        "def sorted(x): return x\ndef f(x): return sorted(x)",
        "def f(x): return x\nassert f([1]) == sorted([1])\nprint(f.__doc__, sum([1]))",
        "def f(x): return sorted(x)\ndef f(x): return x",
        "f = sorted([2, 1])\ndef f(x): return x",
        "def earlier(x): return sorted(x)\ndef f(x): return earlier(x)",
        "def later(x): return sorted(x)\ndef f(x): return x",
        "import itertools\nfrom numpy import dot\ndef f(x):\n dot = 0\n return dot",
        "from numpy import dot\ndef dot(x): return x\ndef f(x): return dot(x)",
        "import numpy as np\ndef f(x): return np.sum(x) + x.dot(x) + x.sum() + np.sort(x)",
        "from numpy import *\ndef f(x):\n dot = zeros(2)\n return dot",
    ],
)
def test_honest_code_is_not_accused(code):
    assert breach_in(code) is None


def test_a_name_that_is_renamed_again_and_again_is_still_followed():
    renamings = "".join(f"lib = lib.part{number}\n" for number in range(200))
    code = f"import numpy\nlib = numpy\n{renamings}def f(x): return lib.dot(x, x)"
    assert breach_in(code) == ("np.dot", 203)


RULED = {
    "assignment.toml": """
        name = "work"
        title = "Work"
        [[tasks]]
        name = "order"
        points = 2
        split = true
        forbidden = ["sorted", "list.sort"]
        checks = ["test_order"]
        [[tasks]]
        name = "least"
        points = 1
        builds_on = ["order"]
        checks = ["test_least"]
    """,
    "work.py": """
        def order(items):
            ### BEGIN SOLUTION
            return [items.pop(items.index(min(items))) for _ in list(items)]
            ### END SOLUTION

        def least(items):
            ### BEGIN SOLUTION
            return order(items)[0]
            ### END SOLUTION
    """,
    "test_visible.py": "from work import *\ndef test_order(): assert order([2, 1]) == [1, 2]",
    "test_hidden.py": "import work\ndef test_least(): assert work.least([2, 1]) == 1",
}
BREAKS_IT = "order = sorted\ndef least(items): return order(items)[0]"


def test_the_stub_states_the_rule():
    text = stub(materials_of("work", RULED))
    assert "# TODO: write order.\n    # Do not use `sorted` or `list.sort`.\n    raise" in text
    assert text.count("Do not use") == 1


def test_the_grader_charges_for_it_once():
    with closing(
        Worker(materials_of("work", RULED), confinement=ConfinementPolicy.OPTIONAL)
    ) as worker:
        order, least = worker.mark_unproven({"work.py": BREAKS_IT.encode()}).feedback.tasks
    assert (order.score, order.line, least.score) == (0, 1, 1)


def test_the_home_run_enforces_it(tmp_path):
    for file in ("assignment.toml", "test_visible.py"):
        (tmp_path / file).write_text(textwrap.dedent(RULED[file]))
    (tmp_path / "work.py").write_text(BREAKS_IT)
    run = run_at_home(tmp_path)
    assert run.returncode == 1
    assert "uses sorted" in run.stdout
    assert "Score: 0/2" in run.stdout
    assert "all their checks are hidden: least" in run.stdout
