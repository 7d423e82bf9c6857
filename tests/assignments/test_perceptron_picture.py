"""The perceptron's picture shows what it says, whatever `train` returns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from autograder.reports.student import safe_svg
from tests.support.assignments import bench_for

TRAIN = "def train(X, t, w, b, lr, max_epochs): return "


@pytest.fixture(scope="module")
def bench(perceptron, tmp_path_factory):
    with bench_for(perceptron, tmp_path_factory.mktemp("perceptron")) as prepared:
        yield prepared


def draw(bench, code):
    picture = bench.module("picture").picture(bench.student(code))
    assert etree.canonicalize(str(safe_svg(picture))) == etree.canonicalize(picture)
    return etree.fromstring(picture)


def rings(svg):
    return [len(panel.findall("circle[@r='7.5']")) for panel in svg.findall("g")[:3]]


def test_wrong_rows_are_ringed_and_said_and_the_line_is_where_the_sum_is_zero(bench):
    svg = draw(bench, TRAIN + "[1, 0], -0.5, []")
    assert "AND: 3 of 4 right. Wrong at (1, 0). OR: 3 of 4" in svg.get("aria-label")
    assert rings(svg) == [1, 1, 2]
    assert svg.find("g/polyline").get("points") == "52.0,104.0 52.0,0.0"


def test_no_row_is_ringed_that_the_students_own_step_gets_right(bench):
    svg = draw(bench, "strict_threshold")
    assert rings(svg)[:2] == [0, 0]
    assert "your predict gets it wrong" in svg.itertext()


def test_without_the_students_neuron_it_says_whose_verdict_it_shows(bench):
    svg = draw(bench, f"def step(z): raise NotImplementedError\n{TRAIN}[1, 0], -0.5, []")
    assert rings(svg) == [1, 1, 2]
    assert "by the handout's rule" in "".join(svg.itertext())


@pytest.mark.parametrize(
    ("on_xor", "words"),
    [
        ("1 / 0", "no usable w and b"),
        ("None", "no usable w and b"),
        ("([[1], 2], 0, [])", "no usable w and b"),
        ("(['<b>', '1'], 0, [])", "no usable w and b"),
        ("([1, 1], 10**400, [])", "no usable w and b"),
        ("([np.nan, 1], np.inf, [])", "no usable w and b"),
        ("([0, 0], 0, [])", "no line: w is zero"),
        ("([1, 1], 50, [])", "no line in view"),
    ],
)
def test_a_panel_without_a_line_says_why(bench, on_xor, words):
    panels = draw(bench, f"{TRAIN}([1, 1], -1.5, []) if t[3] else {on_xor}").findall("g")[:3]
    assert [len(panel.findall("polyline")) for panel in panels] == [1, 1, 0]
    assert words in "".join(panels[2].itertext())


def test_with_no_weights_at_all_there_is_no_picture(bench):
    assert bench.module("picture").picture(bench.student(TRAIN + "None")) == ""


@pytest.mark.filterwarnings("error")
@given(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3))
def test_any_finite_weights_stay_inside_their_panel(bench, weights):
    picture = bench.module("picture")
    drawing, _ = picture.boundary(picture.floats(weights[:2]), weights[2])
    points = " ".join(etree.fromstring(f"<g>{drawing}</g>").xpath("//@points"))
    assert all(0 <= float(number) <= 104 for number in points.replace(",", " ").split())
