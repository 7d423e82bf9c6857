"""What `verify` does not prove: any right weights pass, and the handout and pictures are true."""

import random
from itertools import product
from types import SimpleNamespace

import pytest
from lxml import etree

from autograder.reports.student import safe_svg
from autograder.runner.failures import Failure
from tests.support.assignments import bench_for

RULES = {
    "AND": lambda a, b: a and b,
    "OR": lambda a, b: a or b,
    "NOT": lambda a: not a,
    "NAND": lambda a, b: not (a and b),
}


@pytest.fixture(scope="module")
def bench(kit, tmp_path_factory):
    with bench_for(kit.materials("mcculloch_pitts"), tmp_path_factory.mktemp("neuron")) as bench:
        yield bench


@pytest.fixture
def accepts(bench):
    bench.student()
    right_neuron = bench.names()["neuron"]

    def accepts(gate, answer, neuron=right_neuron):
        function = "xor_network" if gate == "XOR" else f"{gate.lower()}_gate"
        student = SimpleNamespace(**{function: lambda: answer}, neuron=neuron)
        try:
            bench.module("examples").expect_truth_table(student, gate)
        except Failure:
            return False
        return True

    return accepts


@pytest.mark.parametrize("gate", RULES)
def test_exactly_the_weights_that_give_the_table_pass(accepts, gate):
    inputs, seen = RULES[gate].__code__.co_argcount, set()
    for *weights, threshold in product(range(-3, 4), repeat=inputs + 1):
        right = all(
            (sum(a * w for a, w in zip(x, weights, strict=True)) >= threshold) == RULES[gate](*x)
            for x in product([0, 1], repeat=inputs)
        )
        seen.add(right)
        for scale in (1, 2**-600, 2**600):
            assert accepts(gate, ([w * scale for w in weights], threshold * scale)) == right
    assert seen == {True, False}


def test_a_tie_may_be_meant_on_paper_or_in_floats(accepts):
    for a, b in product(range(1, 13), repeat=2):
        assert accepts("AND", ([a / 10, b / 10], (a + b) / 10))
        assert accepts("AND", ([a / 10, b / 10], a / 10 + b / 10))
        assert not accepts("AND", ([a / 10, b / 10], (a + b) / 10 + 1e-12))


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("AND", ([0.1, 0.7], 0.8)),
        ("AND", ([0.1, 0.2], 0.1 + 0.2)),
        ("AND", ([1 / 3, 1 / 3], 2 / 3)),
        ("OR", ([1, 1], 1e-300)),
        ("NOT", (-1, 0)),
    ],
)
def test_the_given_truth_table_agrees_with_the_checks(bench, accepts, name, answer):
    assert accepts(name, answer)
    table = bench.names()["truth_table"](answer)
    assert table == {row: RULES[name](*row) for row in table}


def test_a_gate_that_suits_a_named_wrong_neuron_is_not_charged_again(bench, accepts):
    strict, other = (bench.names(v)["neuron"] for v in ("strict_threshold", "plus_for_times"))
    assert accepts("AND", ([1, 1], 1), strict)
    assert accepts("AND", ([1, 1], 2), strict)
    assert not accepts("AND", ([1, 1], 0), strict)
    assert not accepts("AND", ([1, 1], 1))
    assert not accepts("AND", ([1, 1], 4), other)
    assert not accepts("AND", ([1, 1], 1), lambda x, weights, threshold: int(all(x)))


def test_networks_are_judged_as_the_given_code_runs_them(bench, accepts):
    seeded, names, verdicts = random.Random(0), bench.names(), []
    run = names["run_network"]
    for _ in range(400):
        network = names["xor_network"]()
        name = seeded.choice(list(network))
        sources, (weights, threshold) = network[name]
        changed = [number + seeded.randint(-2, 2) / 2 for number in [*weights, threshold]]
        network[name] = sources, (changed[:-1], changed[-1])
        network = dict(seeded.sample(list(network.items()), 3))
        verdicts.append(all(run(network, a, b) == a ^ b for a, b in product([0, 1], repeat=2)))
        assert accepts("XOR", network) == verdicts[-1]
    assert 20 < sum(verdicts) < 380


@pytest.mark.parametrize(
    ("network", "said"),
    [
        ("None", "should be a dict"),
        ("{'out': (['x1'], not_gate())}", 'No neuron is named "y"'),
        ("{'y': (['x1'], [-1], 0)}", "The entry of 'y' should have 2 parts"),
        ("{'y': (['x1', 'a'], or_gate())}", "The source 'a' of 'y' is not"),
        ("{'y': ([['x1']], not_gate())}", "The source ['x1'] of 'y' is not"),
        ("{'y': (['x1', 'x2'], not_gate())}", "weights of 'y' should be a list of 2 numbers"),
        ("{'y': (['x1', 'x2'], or_gate)}", "call it with ()"),
        ("{'y': (['y'], not_gate())}", "'y' feeds 'y'"),
        ("{'x1': (['x2'], not_gate()), 'y': (['x1'], not_gate())}", "the name of an input"),
        ("dict.fromkeys(['y', *range(100)])", "at most 100"),
        ("{'y': (['x1'] * 101, ([1] * 101, 1))}", "at most 100"),
        ("{'y': (['x1', 'x2'], ([1e308, 1e308], 1))}", "x1 = 1, x2 = 1, y is fed"),
    ],
)
def test_a_faulty_network_is_explained(bench, network, said):
    student = bench.student(f"def xor_network():\n    return {network}")
    assert said in bench.problem(student, "xor_network")


def test_a_mistake_is_named_by_what_the_weights_do(bench):
    def behaviour(answer):
        return bench.module("probes").and_table(bench.student(f"def and_gate(): return {answer}"))

    named = bench.module("probes").and_table(bench.student("and_fires_on_one_input"))
    assert behaviour("[0.3, 70], 0.25") == behaviour("(1, 1), 1") == named == [0, 1, 1, 1]


def test_every_named_mistake_fails_a_visible_check(bench):
    for wrong in bench.named:
        assert bench.problem(bench.student(wrong.name), wrong.task) is not None, wrong.name


def test_the_handout_is_true(bench):
    neuron = bench.names()["neuron"]
    for row in bench.table("| Sun "):
        sun, friend, essay, total, output = map(int, row)
        assert total == 2 * sun + friend - 2 * essay
        assert output == neuron([sun, friend, essay], [2, 1, -2], 1)
    for row in bench.table("| $x_1$ | $x_2$ | AND"):
        a, b, *outputs = map(int, row)
        assert outputs == [a & b, a | b, 1 - (a & b), a ^ b]


def titles(figure):
    figure.draw_without_rendering()
    return [axes.get_title("left") for axes in figure.axes]


def test_the_plots_mark_what_is_wrong_or_missing(bench):
    code = "def or_gate():\n    return [1, 1], 0\ndef not_gate():\n    raise NotImplementedError"
    drawn = bench.module("plots").figures(bench.student(code))
    assert titles(drawn["gates"])[:3] == [
        "AND: [1, 1], threshold 2. 4 of 4 rows right.",
        "OR: [1, 1], threshold 0. 3 of 4 rows right.",
        "NOT: nothing to draw yet",
    ]
    assert titles(drawn["xor"])[:2] == [
        "x1 = 0, x2 = 0: y = 1, but XOR gives 0",
        "x1 = 0, x2 = 1: y = 1, right",
    ]


@pytest.mark.parametrize(
    ("code", "said", "rings"),
    [
        ("strict_threshold", "NOT: 2 of 2 right. NAND: 4 of 4 right. XOR: 4 of 4 right.", 0),
        ("xor_fires_on_both", "XOR: 3 of 4 right. Wrong at (1, 1).", 1),
        ("not_without_weights", "NOT: no usable weights.", 0),
        ("def not_gate(): return [-1e308], 1e308", "NOT: 1 of 2 right. Wrong at (0).", 1),
        ("def not_gate(): return [0], 0", "NOT: 1 of 2 right. Wrong at (1).", 1),
    ],
)
def test_the_picture(bench, code, said, rings):
    picture = bench.module("picture").picture(bench.student(code))
    svg = etree.fromstring(str(safe_svg(picture)))
    assert etree.tostring(svg) == etree.tostring(etree.fromstring(picture))
    assert said in svg.get("aria-label")
    assert len(svg.findall(".//circle[@r='7.5']")) == rings + 1  # The key has one.
    assert "nan" not in picture and "inf" not in picture
