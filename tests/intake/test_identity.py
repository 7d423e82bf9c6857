"""Other code is held, and honest work never is, however little of it there is."""

import re
from itertools import permutations

import pytest

from autograder.authoring.scaffold import bundled_course
from autograder.course.variants import with_code
from autograder.model.assignment import Assignment, Task
from autograder.model.errors import OtherAssignment
from tests.support.intake import materials_of, notebook, refusal, source_of

COURSE = bundled_course()
EXPERIMENTS = "".join(f"def try_{n}():\n    print({n})\n\n" for n in range(4))
VALUES = materials_of(
    Assignment("facts", "Facts", (Task("all", 1, functions=("total", "mean", "spread")),)),
    "total = 6\nmean = 2\nspread = 1\n",
)


@pytest.mark.parametrize(("theirs", "ours"), list(permutations(COURSE.names, 2)))
def test_another_assignments_answer_is_held_whatever_its_name(theirs, ours):
    assert refusal(COURSE.materials(theirs).reference, COURSE.materials(ours), OtherAssignment)


@pytest.mark.parametrize(
    "script",
    [
        "def train(model, loader):\n    model.fit(loader)\n",
        "def train():\n    print('choo choo')\n",
        "def train(X, y, epochs=10):\n    return X\n",
        "def train(X, y, w, lr=0.1, epochs=5, batch=8, verbose=False):\n    return w\n",
        "def train(model, loader, optimizer, criterion, device, epoch):\n    model.train()\n",
        "WHY_XOR = ''\ndef train(net):\n    pass\n" + EXPERIMENTS.replace("()", "(net)"),
        "def train(inputs, targets, weights, bias, rate, epochs):\n    return weights\n",
        "class train:\n    wagons = 3\n",
        "def step(state):\n    return state + 1\n\n" + EXPERIMENTS.replace("()", "(world)"),
        "def update(screen):\n    pass\n\ndef step(player, dt):\n    pass\n\n",
    ],
)
def test_an_unrelated_script_is_held_until_staff_accept_it(perceptron, script):
    assert "does not look like work on perceptron" in refusal(script, perceptron, OtherAssignment)
    refusal({"a.ipynb": notebook(script)}, perceptron, OtherAssignment)
    assert source_of(script, perceptron, accept=True).text == script


@pytest.mark.parametrize(
    "work",
    [
        "def step(z):\n    return 1\n",
        "def step(value):\n    return value > 0\n",
        "def step(z)\n    return 1\n",
        "def step(z):\n    return 1\n\n" + EXPERIMENTS,
        "def step():\n    return 1\n\ndef weightedsum(x):\n    pass\n\ndef Update():\n    pass\n",
        "def train(X, t, w, b):\n    return w\n",
        "def train(data):\n    pass\n\ndef predict(x, w, b):\n    return 0\n",
        "step = lambda z: 1\n",
    ],
)
def test_poor_or_unfinished_work_is_graded(perceptron, work):
    assert source_of(work, perceptron).text == work


def test_no_wrong_variant_is_held_even_alone(perceptron):
    for variant in perceptron.variants.wrong[::4]:
        assert source_of(with_code(perceptron.reference, variant.code), perceptron)
        assert source_of(variant.code, perceptron)


def test_the_right_file_beside_another_assignments_is_graded(perceptron):
    files = {"a.py": COURSE.materials("mlp").reference, "b.py": perceptron.reference}
    assert source_of(files, perceptron).filename == "b.py"
    stub = re.sub(
        r"(?s)    ### BEGIN.*?END SOLUTION", "    raise NotImplementedError", files["b.py"]
    )
    refusal(files | {"b.py": stub}, perceptron, OtherAssignment)


def test_a_variable_in_common_does_not_make_a_script_an_answer():
    assert source_of("numbers = [1, 2, 3]\ntotal = 5\n", VALUES)
    refusal("price = 2\ntax = 1\nitems = 3\nname = 'a'\ntotal = 9\n", VALUES, OtherAssignment)
