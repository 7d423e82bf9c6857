"""What `verify` does not prove: margins against chance and rounding, the handout, the pictures."""

from contextlib import chdir, suppress

import numpy as np
import pytest
from lxml import etree

from autograder.reports.student import safe_svg
from autograder.runner.diagnosis import read_probes
from autograder.runner.failures import Failure
from autograder.student.checks import difference
from tests.support.assignments import bench_for

HEAD = "def train(X, t, W1, b1, w2, b2, lr, epochs):\n    "


@pytest.fixture(scope="module")
def bench(kit, tmp_path_factory):
    with bench_for(kit.materials("mlp"), tmp_path_factory.mktemp("mlp")) as bench:
        yield bench


def test_every_supplied_start_learns_with_room_to_spare_even_with_noisy_gradients(bench):
    examples, hidden = bench.module("examples"), bench.module("test_hidden")
    names, noise = bench.names(), np.random.default_rng(0)
    exact, size = names["backward"], examples.TOLERANCES["backward"]
    for lesson in (examples.XOR, examples.RING, *hidden.GATES, hidden.INSIDE_OUT):
        assert lesson.W1.shape == (2, 8)
        names["backward"] = exact
        *network, losses = names["train"](*lesson)
        assert max(np.diff(losses)) < 0, "a loss that jumps about would magnify rounding errors"
        assert losses[-1] < (0.06 if len(lesson.t) == 4 else 0.12)
        y = names["forward"](lesson.X, *network)[1]
        assert 1e-4 < np.abs(y - lesson.t).min() <= np.abs(y - lesson.t).max() < 0.3
        names["backward"] = lambda *a: [g + noise.uniform(-size, size, g.shape) for g in exact(*a)]
        noisy = names["train"](*lesson)[:4]
        assert names["forward"](lesson.X, *noisy)[1] == pytest.approx(y, abs=0.01)
    X, t = hidden.UNSEEN
    assert np.abs(names["forward"](np.array(X), *network)[1] - t).max() < 0.3


def test_the_reference_is_far_inside_the_tolerances_of_finite_differences(bench):
    hidden, names = bench.module("test_hidden"), bench.names()
    cases = {
        "backward": [*hidden.GRADIENTS, *hidden.EDGE_GRADIENTS],
        "train": [*hidden.STEPS, *hidden.RUNS, hidden.LONG_RUN, *hidden.NOTHING_TO_LEARN],
    }
    for function, pairs in cases.items():
        for arguments, expected in pairs:
            result = names[function](*bench.module("examples").fresh(function, arguments))
            assert difference(result, expected, tolerance=1e-8) is None
    for (X, _, H, *_), _ in hidden.GRADIENTS:
        assert len({*X.shape, H.shape[1], 1}) == 4


def test_no_probe_of_a_named_mistake_lands_on_the_edge_of_a_rounding(bench, monkeypatch):
    probes, values = bench.module("probes"), []
    rounded = probes.rounded

    def recording(value):
        if isinstance(value, np.ndarray | float):
            values.extend(filter(np.isfinite, np.ravel(value)))
        return rounded(value)

    monkeypatch.setattr(probes, "rounded", recording)
    for wrong in bench.named:
        student = bench.student(wrong.name)
        for name, probe in read_probes(bench.folder)[wrong.task].items():
            if name in (wrong.judged_by or [name]):
                with suppress(Failure, Exception):
                    probe(student)
    assert len(values) > 1000
    assert np.abs(values).max() < 100
    scale = 10**probes.DECIMALS
    assert np.abs(np.array(values) * scale % 1 - 0.5).min() / scale > 1e-10


def test_every_named_mistake_fails_a_visible_check(bench):
    for wrong in bench.named:
        assert bench.problem(bench.student(wrong.name), wrong.task) is not None, wrong.name


@pytest.mark.parametrize(
    ("variant", "said"),
    [
        ("gradient_summed", "Each of dW1, db1 and dw2 is 4 times what it should be."),
        ("averaged_twice", "db1 is 0.25 times what it should be."),
        ("gradient_transposed", "dW1 should be an array of shape (2, 3), but is"),
        ("tanh_slope", "dW1[0, 0] is -0.864, but should be -0.384."),
    ],
)
def test_a_wrong_gradient_is_explained(bench, variant, said):
    assert said in bench.problem(bench.student(variant), "backward")


def test_the_students_gradient_checker_tells_right_from_wrong(bench, capsys):
    with chdir(bench.folder):
        for right in bench.materials.variants.right:
            assert bench.names(right.name)["gradient_check"](), right.name
    assert "WRONG" not in capsys.readouterr().out
    for wrong in bench.named:
        if wrong.task == "backward" and not wrong.judged_by:
            # Some mistakes raise, with these shapes, before there is anything to compare.
            with suppress(ValueError):
                assert not bench.names(wrong.name)["gradient_check"](), wrong.name
    assert "Every item is 5 times what it should be" in capsys.readouterr().out
    assert not bench.names("def backward(X, t, H, y, w2):\n    pass")["gradient_check"]()
    assert "backward should return four things" in capsys.readouterr().out


def test_the_tables_in_the_handout(bench):
    names = bench.names()
    X, t, w2 = np.array([[1.0, 2.0]]), np.array([1]), np.array([2, -1, 1])
    H, y = names["forward"](X, *map(np.array, bench.module("test_visible").NETWORK))
    for row, output in zip(bench.table("| Neuron |"), [*H[0], *y], strict=True):
        assert eval(row[1].replace("×", "*")) == pytest.approx(float(row[2]))
        assert float(row[3]) == round(output, 3) == round(names["sigmoid"](float(row[2])), 3)
    dW1, db1, dw2, _ = names["backward"](X, t, H, y, w2)
    columns = np.round([[1, 2, 3], H[0], w2, dw2, H[0] * (1 - H[0]), db1, *dW1], 3)
    assert np.array(bench.table("| $j$ |"), float).T.tolist() == columns.tolist()


def test_learning_xor_proves_little_as_the_handout_says(bench):
    xor = bench.module("examples").XOR

    def learns(names, start):
        network = names["train"](xor.X, xor.t, *start, 1.0, 1000)[:4]
        return (names["forward"](xor.X, *network)[1].round() == xor.t).all()

    for wrong in ("sigmoid_applied_twice", "blame_through_new_weights", "biases_frozen"):
        assert learns(bench.names(wrong), xor[2:6]), wrong
    names = bench.names()
    assert 2 <= sum(learns(names, names["random_network"](2, 2, seed)) for seed in range(10)) <= 8


def titles(figure):
    figure.draw_without_rendering()
    return [row.get_suptitle() for row in figure.subfigs]


def test_the_plots_of_right_code(bench):
    drawn = bench.module("plots").figures(bench.student())
    assert titles(drawn["learning"]) == [
        "XOR: 4 of 4 rows right after 400 epochs.",
        "The ring: 24 of 24 rows right after 150 epochs.",
    ]
    losses = drawn["learning"].subfigs[0].axes[-1].lines[0].get_ydata()
    assert list(losses) == bench.names()["train"](*bench.module("examples").XOR)[4]
    assert len(drawn["hidden_neurons"].axes) == 8


def test_the_plots_explain_what_they_cannot_draw(bench):
    plots = bench.module("plots")
    with pytest.raises(Failure, match="W1 holds NaN"):
        plots.figures(bench.student(HEAD + "return W1 * np.nan, b1, w2, b2, []"))
    with pytest.raises(Failure, match="train is not written yet"):
        plots.figures(bench.student(HEAD + "raise NotImplementedError"))


@pytest.mark.parametrize(
    ("code", "said", "rings"),
    [
        ("", "XOR: 4 of 4 right after 400 epochs. Ring: 24 of 24 right after 150 epochs.", 0),
        (HEAD + "return W1, b1, w2, b2, []\ndef forward(*_): pass", "no output from forward", 0),
        (HEAD + "return W1, b1, 0 * w2, 1, []", "XOR: 2 of 4 right", 2 + 14),
        (HEAD + "return W1 * 8e307, b1, 0 * w2, -1, [-1e308, 1e308]", "Ring: 14 of 24", 2 + 10),
        (HEAD + "return (W1, b1, 0 * w2, 1, [0]) if lr > 1 else 0", "XOR: train gave nothing", 14),
    ],
)
def test_the_picture(bench, code, said, rings):
    picture = bench.module("picture").picture(bench.student(code))
    svg = etree.fromstring(str(safe_svg(picture)))
    assert etree.tostring(svg) == etree.tostring(etree.fromstring(picture))
    assert said in svg.get("aria-label")
    assert len(svg.findall(".//circle[@r='7.5']")) == rings + 1  # The key has one.
    assert "nan" not in picture and "inf" not in picture and len(picture) < 15_000


def test_a_negative_loss_is_drawn_where_it_is(bench):
    student = bench.student(HEAD + "return W1, b1, w2, b2, [-1, -3, -4]")
    svg = etree.fromstring(bench.module("picture").picture(student))
    assert svg.find("g/polyline").get("points") == "180.0,32.5 252.0,97.5 324.0,130.0"
    assert {"0", "-4"} <= set(svg.itertext())


def test_a_rising_loss_is_drawn_until_it_overflows(bench):
    examples = bench.module("examples")
    with np.errstate(all="ignore"):
        losses = examples.trained(bench.student("climbs_the_loss"), examples.XOR)[1]
    drawn = examples.drawable(losses)
    assert 3 < len(drawn) < len(losses)
    assert list(drawn) == sorted(losses[: len(drawn)])
    assert [len(examples.drawable(odd)) for odd in (None, ["1"], np.ones((3, 1)))] == [0, 0, 0]


def test_no_picture_without_weights(bench):
    assert bench.module("picture").picture(bench.student(HEAD + "pass")) == ""
