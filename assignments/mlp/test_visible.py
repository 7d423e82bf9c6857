"""The visible checks. The hidden ones ask the same things of other inputs."""

import pytest
from examples import RING, XOR, expect_call, expect_loss_below

# The handout's network, as W1, b1, w2 and b2. Its row is the first of these four.
NETWORK = [[1, -1, 0.5], [-0.5, 0.5, -1]], [0, 1, -0.5], [2, -1, 1], -1.0
ROWS, TARGETS = [[1, 2], [0, -1], [-1.5, 0.5], [2, 0]], [1, 0, 1, 0]
CHECKER = "gradient_check(), in your file, tests each gradient."
BY_HAND = "This is the handout's example. Print each step, and compare it with the table there."


@pytest.mark.task("sigmoid", hint="Work the formula out on a calculator, and compare each part.")
def test_numbers(student):
    """The sigmoid of a number lies on the curve."""
    expect_call(student, "sigmoid", [2.0], 0.8807971)
    expect_call(student, "sigmoid", [-1.0], 0.2689414)
    expect_call(student, "sigmoid", [0.0], 0.5)


@pytest.mark.task("sigmoid", hint="np.exp works on a whole array at once, and keeps its shape.")
def test_arrays(student):
    """An array gives the sigmoid of each item, in the same shape."""
    expect_call(student, "sigmoid", [[2, -1]], [0.8807971, 0.2689414])
    expected = [[0.5, 0.6224593, 0.0474259], [1, 0, 0.8807971]]
    expect_call(student, "sigmoid", [[[0, 0.5, -3], [30, -30, 2]]], expected)


@pytest.mark.task("forward", hint="Each layer: multiply, add the bias, then take the sigmoid.")
def test_one_of_each(student):
    """One input passes through one hidden neuron to the output."""
    expect_call(student, "forward", ([[2]], [[0.5]], [1], [2], -1.0), ([[0.880797]], [0.6817]))


@pytest.mark.task("forward", hint=BY_HAND)
def test_forward_by_hand(student):
    """Two inputs pass through three hidden neurons."""
    expected = [[0.5, 0.731059, 0.119203]], [0.351636]
    expect_call(student, "forward", (ROWS[:1], *NETWORK), expected)


@pytest.mark.task("forward", hint="Call forward on each of these rows alone, and compare.")
def test_forward_rows(student):
    """Each row of X gives one row of H and one item of y."""
    H = [
        [0.5, 0.731059, 0.119203],
        [0.622459, 0.622459, 0.622459],
        [0.148047, 0.939913, 0.148047],
        [0.880797, 0.268941, 0.622459],
    ]
    expect_call(student, "forward", (ROWS, *NETWORK), (H, [0.351636, 0.560925, 0.183057, 0.753081]))


@pytest.mark.task("loss", hint="Which probability did the network give to the right answer?")
def test_one_row(student):
    """One row costs little when it is nearly right, and much when it is not."""
    expect_call(student, "loss", ([0.8], [1]), 0.223144)
    expect_call(student, "loss", ([0.8], [0]), 1.609438)


@pytest.mark.task("loss", hint="Find the cost of each row, and then their mean.")
def test_mean(student):
    """The loss of several rows is the mean of their costs."""
    expect_call(student, "loss", ([0.9, 0.2, 0.4], [1, 0, 1]), 0.414932)


@pytest.mark.task("loss", hint="Take this logarithm on a calculator, and compare.")
def test_sure_and_wrong(student):
    """An output that is very sure, and wrong, costs very much."""
    expect_call(student, "loss", ([0.004], [1]), 5.521461)


@pytest.mark.task("backward", hint=f"Work out both deltas on paper. {CHECKER}")
def test_one_path(student):
    """With one row, one input and one hidden neuron, each slope is one product."""
    expected = [[-0.384]], [-0.192], [-0.32], -0.4
    expect_call(student, "backward", ([[2]], [1], [[0.8]], [0.6], [3]), expected)


@pytest.mark.task("backward", hint=f"{BY_HAND} {CHECKER}")
def test_backward_by_hand(student):
    """Each hidden neuron takes its own share of the blame."""
    dW1 = [[-0.324, 0.127422, -0.067936], [-0.648, 0.254844, -0.135871]]
    expected = dW1, [-0.324, 0.127422, -0.067936], [-0.324, -0.473688, -0.077112], -0.648
    arguments = ROWS[:1], [1], [[0.5, 0.731, 0.119]], [0.352], NETWORK[2]
    expect_call(student, "backward", arguments, expected)


@pytest.mark.task("backward", hint=f"Try each row alone, and take the mean. {CHECKER}")
def test_backward_rows(student):
    """With several rows, each slope is the mean of the rows' slopes."""
    H = [[0.5, 0.73, 0.12], [0.62, 0.62, 0.62], [0.15, 0.94, 0.15], [0.88, 0.27, 0.62]]
    arguments = ROWS, TARGETS, H, [0.35, 0.56, 0.18, 0.75], NETWORK[2]
    expected = (
        [[0.076362, -0.059227, 0.110396], [-0.254605, 0.102823, -0.080373]],
        [-0.027957, -0.026349, 0.033862],
        [0.1398, -0.1739, 0.1528],
        -0.04,
    )
    expect_call(student, "backward", arguments, expected)


@pytest.mark.task("train", hint="The handout takes this very step. Compare each new weight.")
def test_step_by_hand(student):
    """One epoch moves every weight and bias downhill, and records the loss before it."""
    W1 = [[1.1621, -1.0637, 0.534], [-0.1758, 0.3725, -0.9319]]
    expected = W1, [0.1621, 0.9363, -0.466], [2.1621, -0.763, 1.0386], -0.6758, [1.0452]
    expect_call(student, "train", (ROWS[:1], [1], *NETWORK, 0.5, 1), expected)


@pytest.mark.task("train", hint="Print your gradients here, and work out one new weight by hand.")
def test_large_step(student):
    """All the rows share one step, whatever the learning rate."""
    W1 = [[0.8494, -0.8811, 0.2798], [0.0075, 0.2951, -0.8403]]
    expected = W1, [0.0542, 1.0531, -0.5688], [1.7163, -0.6549, 0.6902], -0.9243, [1.2412]
    expect_call(student, "train", (ROWS, TARGETS, *NETWORK, 2.0, 1), expected)


@pytest.mark.task("train", hint="Three epochs should give what one epoch gives three times over.")
def test_three_epochs(student):
    """Each epoch starts from the weights that the one before it left."""
    W1 = [[0.3597, -0.7442, 0.0211], [0.6019, 0.1138, -0.6758]]
    weights = W1, [0.0863, 1.0984, -0.63], [1.5323, -0.2407, 0.3546], -0.8471
    expected = *weights, [1.2412, 0.9408, 0.7917]
    expect_call(student, "train", (ROWS, TARGETS, *NETWORK, 2.0, 3), expected)


@pytest.mark.task("train", hint="Count the passes of your loop in this call.")
def test_every_epoch_runs(student):
    """Every epoch is run, however small the loss is."""
    expected = [[0]], [0], [0], 12, [0, 0, 0]
    expect_call(student, "train", ([[1]], [1], [[0]], [0], [0], 12.0, 0.5, 3), expected)


@pytest.mark.task(
    "xor", hint="This start does learn XOR. Print your losses, and see where they stall."
)
def test_learns_xor(student):
    """With 8 hidden neurons, the loss on XOR falls below 0.1."""
    expect_loss_below(student, XOR, 0.1)


@pytest.mark.task(
    "ring", hint="This start does learn the ring. Print your losses, and see where they stall."
)
def test_learns_ring(student):
    """With 8 hidden neurons, the loss on the ring falls below 0.2."""
    expect_loss_below(student, RING, 0.2)
