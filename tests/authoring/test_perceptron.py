"""What the perceptron's handout and pictures claim, checked against the reference."""

import ast
import importlib
import re
import sys

import numpy as np
import pytest
from matplotlib import pyplot

from autograder.files import write_tree
from autograder.model.assignment import read_assignment
from autograder.runner import local
from autograder.runner.failures import Failure
from autograder.student.work import read_work

OR = {(0, 0): 0, (0, 1): 1, (1, 0): 1, (1, 1): 1}


def load(folder):
    return local.load(folder, read_work(read_assignment(folder), folder))


@pytest.fixture
def names(perceptron):
    exec(perceptron.reference, found := {})
    return found


@pytest.fixture
def folder(solution, tmp_path, monkeypatch):
    write_tree(tmp_path, solution)
    monkeypatch.syspath_prepend(tmp_path)
    pyplot.switch_backend("agg")
    yield tmp_path
    pyplot.close("all")
    for name in ("examples", "plots", "explore", "perceptron"):
        sys.modules.pop(name, None)


def student_with(folder, old="", new=""):
    file = folder / "perceptron.py"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    return load(folder)


def titles(figure):
    return [row.get_suptitle() for row in figure.subfigs]


def test_the_epoch_by_hand(perceptron, names):
    section = perceptron.public["README.md"].decode().partition("One epoch of OR, by hand")[2]
    rows = re.findall(r"^\| (\(.*) \|$", section.replace("−", "-"), re.M)[:4]
    w, b = np.zeros(2), 0
    for row, (x, t) in zip(rows, OR.items(), strict=True):
        z, y = names["weighted_sum"](x, w, b), names["predict"](x, w, b)
        w, b = names["update"](np.array(x), t, w, b, 0.25)
        assert ast.literal_eval(row.replace(" |", ",")) == (x, t, z, y, t - y, tuple(w), b)


def test_the_plot_of_right_code(folder):
    drawn = importlib.import_module("plots").figures(load(folder))
    assert list(drawn) == ["from_zeros", "from_random"]
    assert titles(drawn["from_zeros"]) == [
        "OR: all 4 rows right after epoch 4.",
        "AND: all 4 rows right after epoch 6.",
        "XOR: 2 of 4 rows still wrong after epoch 20. No line can separate XOR.",
    ]
    assert list(drawn["from_zeros"].subfigs[1].axes[-1].lines[0].get_ydata()) == [2, 3, 3, 2, 1, 0]


def test_the_plot_of_wrong_code_says_where_it_departs(folder):
    plots, student = importlib.import_module("plots"), student_with(folder, "z >= 0", "z > 0")
    found = plots.history(student, "OR", (0, 0), 0)
    figure = plots.learning("", {"OR": found}, plots.FROM_ZEROS)
    assert "leaves the expected one at epoch 1" in titles(figure)[0]
    assert [line.get_label() for line in figure.axes[-1].lines] == ["yours", "expected"]


@pytest.mark.parametrize(
    ("new", "said"),
    [
        ("return w, b", "The result should have 3 parts: (w, b, mistakes)."),
        ("return w * np.nan, b, mistakes", "w holds NaN"),
        ("raise ValueError('$\\\\oops$')", "train raised ValueError: $\\oops$"),
    ],
)
def test_the_plot_explains_what_it_cannot_draw(folder, new, said):
    only_on_xor = f"if list(t) != [0, 1, 1, 0]:\n        return w, b, mistakes\n    {new}"
    student = student_with(folder, "return w, b, mistakes", only_on_xor)
    (figure,) = importlib.import_module("plots").figures(student).values()
    figure.draw_without_rendering()
    assert said in figure.subfigs[2].texts[-1].get_text()


def test_code_that_fails_on_the_first_gate_draws_nothing(folder):
    student = student_with(folder, "return w, b, mistakes", "return w, b")
    with pytest.raises(Failure, match="should have 3 parts"):
        importlib.import_module("plots").figures(student)


def test_the_plot_of_the_stub_names_what_to_write(folder, release):
    (folder / "perceptron.py").write_bytes(release["perceptron.py"])
    with pytest.raises(Failure, match="train is not written yet"):
        importlib.import_module("plots").figures(load(folder))


def test_the_experiments(folder):
    explore = importlib.import_module("explore")
    gates, margins = explore.figures(load(folder)).values()
    assert gates.get_suptitle() == "Your perceptron learned 14 of the 16 gates"
    assert margins.get_suptitle() == "40 of 40 data sets were learned within the bound"
    line = explore.TRUE_LINE
    assert line @ line == pytest.approx(1)
    for margin in explore.MARGINS:
        X, t = explore.data(margin, 0)
        assert min((2 * t - 1) * (X @ line[:2] + line[2])) == pytest.approx(margin)
