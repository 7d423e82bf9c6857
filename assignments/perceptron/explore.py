"""Two optional experiments with your own perceptron. Run them with `make explore`."""

from itertools import product

import numpy as np
from examples import CORNERS, GATES, run, wrong_rows
from matplotlib import pyplot
from plots import BLUE, BROWN, GREY, KEY, RED, checked, draw_line, draw_points, draw_square

MARGINS = (0.32, 0.16, 0.08, 0.04, 0.02)
DATA_SETS = 8
ROWS = 30
MAX_EPOCHS = 300
# (w1, w2, b) of the line that labels the data. Their squares add up to 1.
TRUE_LINE = np.array([6, -9, 2]) / 11


def figures(student):
    return {"sixteen_gates": sixteen_gates(student), "margins": margins(student)}


def sixteen_gates(student):
    figure, grid = pyplot.subplots(4, 4, figsize=(8.5, 9))
    figure.subplots_adjust(left=0.04, right=0.98, bottom=0.07, top=0.91, hspace=0.35)
    names = {tuple(targets): name for name, targets in GATES.items()}
    learned = 0
    for axes, t in zip(grid.flat, product([0, 1], repeat=4), strict=True):
        result = checked(run(student, CORNERS, t, (0, 0), 0, 0.25, 50))
        right = not wrong_rows(result, CORNERS, t)
        learned += right
        draw_square(axes, CORNERS, t, result)
        label = f"{''.join(map(str, t))} {names.get(t, '')}".strip()
        outcome = "learned" if right else "not learned"
        axes.set_title(f"{label}: {outcome}", size=10, color="black" if right else RED)
    figure.suptitle(f"Your perceptron learned {learned} of the 16 gates", size=14)
    figure.supxlabel(KEY, size=9, color=GREY)
    return figure


def data(margin, seed):
    """Points on both sides of TRUE_LINE: many at exactly this margin, and none nearer."""
    rng = np.random.default_rng(seed)
    w, b = TRUE_LINE[:2], TRUE_LINE[2]
    t = rng.permutation(np.arange(ROWS) % 2)
    z = (2 * t - 1) * (margin + rng.uniform(-0.3, 0.4, ROWS).clip(0))
    along = np.outer(rng.uniform(-1, 1, ROWS), [-w[1], w[0]])
    return along + np.outer(z - b, w) / (w @ w), t


def margin_runs(student, margin):
    """For each data set: the mistakes in all, the theorem's bound, and whether it was learned."""
    for seed in range(DATA_SETS):
        X, t = data(margin, seed)
        result = checked(run(student, X, t, (0, 0), 0, 0.25, MAX_EPOCHS))
        bound = ((X**2).sum(axis=1).max() + 1) / margin**2
        yield result[2].sum(), bound, not wrong_rows(result, X, t)


def margins(student):
    figure, axes = pyplot.subplot_mosaic(
        "AC\nBC", figsize=(10, 5.6), width_ratios=[1, 2.4], layout="constrained"
    )
    for square, margin in ((axes["A"], MARGINS[0]), (axes["B"], MARGINS[-1])):
        draw_line(square, TRUE_LINE[:2], TRUE_LINE[2], -1.5, 1.5)
        draw_points(square, *data(margin, 0), size=14)
        square.set(xticks=[], yticks=[])
        square.set_title(f"data with a margin of {margin}", size=10)

    runs = np.array([list(margin_runs(student, margin)) for margin in MARGINS])
    mistakes, bounds, learned = runs[..., 0], runs[..., 1], runs[..., 2].astype(bool)
    places = np.broadcast_to(np.array(MARGINS)[:, None], mistakes.shape)
    chart = axes["C"]
    chart.plot(MARGINS, bounds.max(axis=1), color=BROWN, label=r"the bound, $(R / \gamma)^2$")
    for chosen, style in (
        (learned, {"color": BLUE, "alpha": 0.6, "label": "your perceptron, on one data set"}),
        (~learned, {"color": RED, "marker": "x", "label": "not learned: run the checks"}),
    ):
        if chosen.any():
            chart.scatter(places[chosen], mistakes[chosen], **style)
    chart.set(xscale="log", yscale="log", xlabel=r"margin $\gamma$", ylabel="total mistakes")
    chart.set_xticks(MARGINS, map(str, MARGINS))
    chart.minorticks_off()
    chart.invert_xaxis()
    chart.legend()
    chart.spines[["top", "right"]].set_visible(False)
    within = (learned & (mistakes <= bounds)).sum()
    figure.suptitle(f"{within} of {learned.size} data sets were learned within the bound", size=14)
    return figure
