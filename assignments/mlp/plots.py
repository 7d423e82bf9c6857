"""Draws your own network learning XOR and the ring. Run it with `make plot`."""

import numpy as np
from examples import HIDDEN_NEURONS, RESULTS, RING, XOR, call, drawable, trained
from matplotlib import pyplot
from matplotlib.colors import LinearSegmentedColormap

from autograder.student.checks import numbers, parts

BLUE, BROWN, RED, GREY = "#1458a8", "#a34d00", "#d1242f", "#59616b"
SHADES = LinearSegmentedColormap.from_list("shades", ["white", "#8fb8ea"])
# Each lesson, and the part of the plane that shows it.
LESSONS = {"XOR": (XOR, (-0.5, 1.5)), "The ring": (RING, (-2.4, 2.4))}
SHARES = (0, 0.1, 0.3, 1)
SIDE = 41
KEY = (
    "Filled point: target 1. Hollow point: target 0. Red ring: predicted wrongly. "
    "The deeper the shade, the nearer the output is to 1. On the brown line it is 0.5."
)


def figures(student):
    figure = pyplot.figure(figsize=(12, 6.4), layout="constrained")
    figure.suptitle(f"Your network, learning with {HIDDEN_NEURONS} hidden neurons", size=14)
    figure.supxlabel(KEY, size=9, color=GREY)
    rows = figure.subfigures(len(LESSONS))
    for row, (name, (lesson, view)) in zip(rows, LESSONS.items(), strict=True):
        stages, losses = history(student, lesson, view)
        draw_learning(row, name, lesson, view, stages, losses)
    return {"learning": figure, "hidden_neurons": hidden_neurons(stages[RING.epochs][0], view)}


def history(student, lesson, view):
    """What the network gives after some of the epochs, and the losses of the whole run."""
    plane = np.stack(grid(view), axis=-1).reshape(-1, 2)
    stages, network = {}, lesson[2:6]
    for epochs in (round(share * lesson.epochs) for share in SHARES):
        if epochs:
            network, losses = trained(student, lesson._replace(epochs=epochs))
        H, y = outputs(student, plane, network)
        wrong = (outputs(student, lesson.X, network)[1] >= 0.5) != lesson.t
        stages[epochs] = H, y, wrong
    return stages, drawable(losses)


def grid(view):
    return np.meshgrid(*[np.linspace(*view, SIDE)] * 2)


def outputs(student, X, network):
    H, y = parts(call(student, "forward", X, *network), RESULTS["forward"])
    return numbers(H, (len(X), HIDDEN_NEURONS), "H"), numbers(y, (len(X),), "y")


def draw_learning(row, name, lesson, view, stages, losses):
    *squares, chart = row.subplots(1, len(stages) + 1, width_ratios=[1] * len(stages) + [1.5])
    for axes, (epochs, (_, y, wrong)) in zip(squares, stages.items(), strict=True):
        draw_square(axes, lesson, view, y)
        axes.scatter(*lesson.X[wrong].T, s=150, facecolor="none", edgecolor=RED, zorder=4)
        axes.set_title(f"after {epochs} epochs" if epochs else "at the start", size=9)
    squares[0].set(xlabel="$x_1$", ylabel="$x_2$")
    chart.plot(np.arange(1, len(losses) + 1), losses, color=BLUE)
    chart.update_datalim([(1, 0)])
    short = f", of which only {len(losses)} can be drawn" * (len(losses) < lesson.epochs)
    chart.set_title(f"losses{short}", size=9)
    chart.set_xlabel("epoch", size=9)
    chart.tick_params(labelsize=8)
    chart.spines[["top", "right"]].set_visible(False)
    said = f"{name}: {np.sum(~wrong)} of {len(wrong)} rows right after {lesson.epochs} epochs."
    advice, colour = (" Run the checks.", RED) if wrong.any() else ("", "black")
    row.suptitle(said + advice, x=0.01, ha="left", size=11, weight="bold", color=colour)


def draw_square(axes, lesson, view, values):
    plane, values = grid(view), values.reshape(SIDE, SIDE)
    axes.pcolormesh(*plane, values, cmap=SHADES, vmin=0, vmax=1, shading="gouraud")
    if values.min() < 0.5 < values.max():
        axes.contour(*plane, values, levels=[0.5], colors=BROWN, linewidths=2)
    fills = [BLUE if target else "white" for target in lesson.t]
    axes.scatter(*lesson.X.T, s=36, facecolor=fills, edgecolor=BLUE, zorder=3)
    ticks = np.unique(np.round(lesson.X))
    axes.set(xlim=view, ylim=view, xticks=ticks, yticks=ticks, aspect="equal")
    axes.tick_params(labelsize=8, length=2)


def hidden_neurons(H, view):
    figure, squares = pyplot.subplots(2, HIDDEN_NEURONS // 2, figsize=(10, 6), layout="constrained")
    figure.suptitle("After learning the ring, each hidden neuron draws one soft line", size=14)
    figure.supxlabel("The deeper the shade, the nearer its output is to 1.", size=9, color=GREY)
    for index, axes in enumerate(squares.flat):
        draw_square(axes, RING, view, H[:, index])
        axes.set_title(f"H[:, {index}]", size=9)
    return figure
