"""The hidden checks: seeded neurons, judged by an oracle that shares no code with the reference.

All numbers are multiples of a power of two, so every sum is exact. A gate has no inputs left to
hide, since its visible check tries them all. What remains is that it is not right by luck.
"""

import random

import pytest
from examples import expect_output, expect_truth_table

seeded = random.Random(1943)
NO_LUCK = "Return numbers that you chose: no randomness, and nothing kept from call to call."
CALLS = 5


def neuron_with_sum(length):
    """Inputs and weights, and their sum. The first and the last input both count."""
    x = [int(i in (0, length - 1) or seeded.random() < 0.6) for i in range(length)]
    weights = [seeded.choice((-1, 1)) * seeded.randint(1, 40) / 8 for _ in x]
    return x, weights, sum(weight for on, weight in zip(x, weights, strict=True) if on)


NEURONS = [neuron_with_sum(length) for length in (1, 2, 3, 4, 5, 8, 30)]


def expect_threshold_at(student, x, weights, total, gap):
    expect_output(student, x, weights, total, 1)
    expect_output(student, x, weights, total + gap, 0)


@pytest.mark.task("neuron", hint="Try fractions, negative numbers and longer inputs by hand.")
def test_any_neuron(student):
    """The output is right for any number of inputs, which are left as they were."""
    for x, weights, total in NEURONS:
        expect_threshold_at(student, x, weights, total, 0.125)
        expect_output(student, x, weights, total - 1.5, 1)


@pytest.mark.task("neuron", hint="With every input at 0 the sum is 0. Compare it as usual.")
def test_no_active_input(student):
    """With no input on, or with weights of zero, the threshold alone decides."""
    expect_threshold_at(student, [0, 0, 0], [4, -2, 1], 0, 0.5)
    expect_threshold_at(student, [1, 1], [0, 0], 0, 1)
    expect_output(student, [0, 0], [-1, -3], -2, 1)


@pytest.mark.task("neuron", hint="Only the whole sum matters, not the order of its parts.")
def test_inhibition_anywhere(student):
    """Inhibition counts the same wherever it stands, and equal weights each count."""
    for weights in ([-4, 3, 3], [3, -4, 3], [3, 3, -4]):
        expect_threshold_at(student, [1, 1, 1], weights, 2, 1)


@pytest.mark.task("neuron", hint="Compare the sum just as it is: no rounding, and no margin.")
def test_any_size(student):
    """Large sums and narrow misses follow the same rule."""
    expect_threshold_at(student, [1, 0, 1], [2**20, 7, 1], 2**20 + 1, 1)
    expect_threshold_at(student, [1, 1], [0.25, 0.5], 0.75, 2**-12)


@pytest.mark.task("and_gate", hint=NO_LUCK)
def test_and_every_time(student):
    """Every call gives weights for AND."""
    for _ in range(CALLS):
        expect_truth_table(student, "AND")


@pytest.mark.task("or_gate", hint=NO_LUCK)
def test_or_every_time(student):
    """Every call gives weights for OR."""
    for _ in range(CALLS):
        expect_truth_table(student, "OR")


@pytest.mark.task("not_gate", hint=NO_LUCK)
def test_not_every_time(student):
    """Every call gives a weight for NOT."""
    for _ in range(CALLS):
        expect_truth_table(student, "NOT")


@pytest.mark.task("nand_gate", hint=NO_LUCK)
def test_nand_every_time(student):
    """Every call gives weights for NAND."""
    for _ in range(CALLS):
        expect_truth_table(student, "NAND")


@pytest.mark.task("xor_network", hint=NO_LUCK)
def test_xor_every_time(student):
    """Every call gives a network for XOR."""
    for _ in range(CALLS):
        expect_truth_table(student, "XOR")
