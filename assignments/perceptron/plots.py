"""Draws your own perceptron learning OR, AND and XOR. Run it with `make plot`."""

import re
import textwrap
from itertools import zip_longest

import numpy as np
from examples import CORNERS, GATES, RUN, run_gate, wrong_rows
from matplotlib import pyplot
from matplotlib.ticker import MaxNLocator

from autograder.student.checks import numbers, parts
from autograder.student.failures import Failure

BLUE, SHADE, BROWN, RED, GREY = "#1458a8", "#dceafb", "#a34d00", "#d1242f", "#59616b"
MAX_EPOCHS = 20
PANELS = 6
EDGES = {"left": 0.04, "right": 0.99, "bottom": 0.2, "top": 0.76, "wspace": 0.18}
FROM_ZEROS = {"OR": [2, 2, 1, 0], "AND": [2, 3, 3, 2, 1, 0], "XOR": [3, 3] + [4] * 18}
RANDOM_START = (0.44, -0.31), 0.17
KEY = (
    "Filled point: target 1. Hollow point: target 0. Red ring: predicted wrongly. "
    "The neuron fires in the shade and on the line."
)


def figures(student):
    histories = {gate: history(student, gate, (0, 0), 0) for gate in FROM_ZEROS}
    drawn = {"from_zeros": learning("from zeros", histories, FROM_ZEROS)}
    # After an error or an endless loop, a second start would only repeat it.
    if not any(isinstance(found, Failure) for found in histories.values()):
        w, b = RANDOM_START
        histories = {gate: history(student, gate, w, b) for gate in FROM_ZEROS}
        drawn["from_random"] = learning(f"from a random start, w = {w} and b = {b}", histories, {})
    return drawn


def checked(result):
    """What train returned, as (w, b, mistakes). Anything else fails with an explanation."""
    w, b, mistakes = parts(result, RUN)
    return numbers(w, (2,), "w"), float(numbers(b, (), "b")), numbers(mistakes, (None,), "mistakes")


def history(student, gate, w, b):
    """The whole run's mistakes and the result after some of its epochs, or else what went wrong."""
    try:
        whole = checked(run_gate(student, gate, w, b, max_epochs=MAX_EPOCHS))
        last = max(len(whole[2]), 1)
        after = {
            epoch: checked(run_gate(student, gate, w, b, max_epochs=epoch))
            for epoch in range(1, min(last, PANELS))
        }
    except Failure as failure:
        # Code that cannot run on the first gate leaves nothing to look at.
        if gate == "OR":
            raise
        return failure
    return after | {last: whole}


def learning(start, histories, expected):
    figure = pyplot.figure(figsize=(12, 7.4))
    figure.suptitle(f"Your perceptron, learning {start}", size=14)
    figure.supxlabel(KEY, size=9, color=GREY)
    bands = figure.add_gridspec(5, 1, height_ratios=[1, 6, 6, 6, 0.8], hspace=0)
    for band, (gate, found) in enumerate(histories.items(), 1):
        row = figure.add_subfigure(bands[band])
        if isinstance(found, Failure):
            # Line numbers are left to the checks, which can also give them for a notebook.
            problem = re.sub(r" on line \d+", "", found.detail.problem)
            title(row, f"{gate}: nothing to draw. Run the checks to find out more.", good=False)
            text = textwrap.fill(problem, 110)
            row.text(0.5, 0.5, text, ha="center", va="center", parse_math=False)
            continue
        *squares, chart = row.subplots(
            1, PANELS + 1, width_ratios=[1] * PANELS + [2.2], gridspec_kw=EDGES
        )
        for axes, (epoch, result) in zip(squares, found.items(), strict=False):
            draw_square(axes, CORNERS, GATES[gate], result)
            axes.set_title(f"after epoch {epoch}", size=9)
        for axes in squares[len(found) :]:
            axes.set_axis_off()
        squares[0].set(xlabel="$x_1$", ylabel="$x_2$")
        final = found[max(found)]
        draw_mistakes(chart, final[2], expected.get(gate))
        title(row, *verdict(gate, final, expected.get(gate)))
    return figure


def title(row, text, good):
    row.suptitle(text, x=0.01, ha="left", size=11, weight="bold", color="black" if good else RED)


def verdict(gate, result, expected):
    counts, wrong = list(result[2]), len(wrong_rows(result, CORNERS, GATES[gate]))
    outcome = f"{wrong} of 4 rows still wrong" if wrong else "all 4 rows right"
    said = f"{gate}: {outcome} after epoch {len(counts)}."
    if expected and counts != expected:
        epoch = next(n for n, (a, b) in enumerate(zip_longest(counts, expected), 1) if a != b)
        return f"{said} Your run leaves the expected one at epoch {epoch}: run the checks.", False
    if gate == "XOR":
        return f"{said} No line can separate XOR.", True
    return said, not wrong


def draw_square(axes, X, t, result):
    """The four corners of a gate, with the line of `result` and the rows that it gets wrong."""
    draw_line(axes, result[0], result[1], -0.5, 1.5)
    draw_points(axes, X, t, size=55)
    for x1, x2 in wrong_rows(result, X, t):
        axes.scatter(x1, x2, s=230, facecolor="none", edgecolor=RED, linewidth=1.8, zorder=4)
    axes.set(xticks=[0, 1], yticks=[0, 1])
    axes.tick_params(labelsize=8, length=2)


def draw_line(axes, w, b, low, high):
    x1, x2 = np.meshgrid([low, high], [low, high])
    z = x1 * w[0] + x2 * w[1] + b
    if z.min() >= 0:
        axes.set_facecolor(SHADE)
    elif z.max() > 0:
        axes.contourf(x1, x2, z, levels=[0, np.inf], colors=SHADE)
        axes.contour(x1, x2, z, levels=[0], colors=BROWN, linewidths=2)
    axes.set(xlim=(low, high), ylim=(low, high), aspect="equal")


def draw_points(axes, X, t, size):
    fills = [BLUE if target else "white" for target in t]
    axes.scatter(*np.transpose(X), s=size, facecolor=fills, edgecolor=BLUE, zorder=3)


def draw_mistakes(axes, counts, expected):
    counts = counts[: 10 * MAX_EPOCHS]
    epochs = np.arange(1, len(counts) + 1)
    axes.plot(epochs, counts, "o-", color=BLUE, markersize=4, label="yours")
    if expected and list(counts) != expected:
        axes.plot(range(1, len(expected) + 1), expected, "x:", color=BROWN, label="expected")
        axes.legend(fontsize=8)
    axes.update_datalim([(1, 0), (2, 4)])
    axes.margins(y=0.1)
    axes.set_title("mistakes per epoch", size=9)
    axes.set_xlabel("epoch", size=9)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
