"""Draws your gates and your network, run in the checks' own neuron. Run it with `make plot`."""

import re
import textwrap

import numpy as np
from examples import INPUTS, as_float, network_for, rows_of, spelt
from matplotlib import pyplot

from autograder.student.failures import Failure

BLUE, SHADE, BROWN, RED, GREY = "#1458a8", "#dceafb", "#a34d00", "#d1242f", "#59616b"
GATES = ("AND", "OR", "NOT", "NAND")
SUMS_KEY = (
    "Filled point: should fire. Hollow point: should not. Red ring: wrong. "
    "The neuron fires in the shade and on the line."
)
WIRES_KEY = (
    "Filled: on. Hollow: off. A neuron shows its threshold, and a wire its weight. "
    "Dashed wires inhibit."
)


def figures(student):
    return {"gates": gates(student), "xor": xor(student)}


def gates(student):
    figure, panels = four_panels("Your gates: each row's sum, and the threshold", SUMS_KEY, 6)
    for axes, gate in zip(panels, GATES, strict=True):
        try:
            network = network_for(student, gate)
        except Failure as failure:
            explain(axes, gate, failure)
        else:
            draw_sums(axes, gate, network["y"], rows_of(network, gate))
    return figure


def xor(student):
    figure, panels = four_panels("Your XOR network, row by row", WIRES_KEY, 7.5)
    try:
        network = network_for(student, "XOR")
    except Failure as failure:
        explain(panels[0], "XOR", failure)
        for axes in panels:
            axes.set_axis_off()
        return figure
    for axes, row in zip(panels, rows_of(network, "XOR"), strict=True):
        draw_network(axes, network, row.outputs)
        verdict = "right" if row.right else f"but XOR gives {row.target}"
        title(axes, f"{spelt(row.x)}: y = {row.outputs['y']}, {verdict}", row.right)
    return figure


def four_panels(heading, key, height):
    figure, panels = pyplot.subplots(2, 2, figsize=(11, height), layout="constrained")
    figure.get_layout_engine().set(wspace=0.06, hspace=0.08)
    figure.suptitle(heading, size=14)
    figure.supxlabel(key, size=9, color=GREY)
    return figure, panels.ravel()


def title(axes, text, good):
    axes.set_title(text, loc="left", size=11, weight="bold", color="black" if good else RED)


def explain(axes, gate, failure):
    # Line numbers are left to the checks, which can also give them for a notebook.
    problem = re.sub(r" on line \d+", "", failure.detail.problem)
    title(axes, f"{gate}: nothing to draw yet", good=False)
    axes.text(0, 0.9, textwrap.fill(problem, 60), va="top", parse_math=False)
    axes.set_axis_off()


def draw_sums(axes, gate, neuron, rows):
    sums, threshold = [as_float(row.total) for row in rows], as_float(neuron.threshold)
    low, high = min(*sums, threshold), max(*sums, threshold)
    room = (high - low) / 5 or 1
    axes.axvspan(threshold, high + room, color=SHADE)
    axes.axvline(threshold, color=BROWN, linewidth=2)
    for lane, (row, total) in enumerate(zip(rows, sums, strict=True)):
        fill = BLUE if row.target else "white"
        axes.scatter(total, lane, s=70, facecolor=fill, edgecolor=BLUE, zorder=3)
        if not row.right:
            axes.scatter(total, lane, s=280, facecolor="none", edgecolor=RED, lw=1.8, zorder=4)
    axes.set_yticks(range(len(rows)), [spelt(row.x) for row in rows])
    axes.set(xlim=(low - room, high + room), ylim=(len(rows) - 0.5, -0.5), xlabel="sum")
    axes.grid(axis="y", color=GREY, alpha=0.2)
    right = sum(row.right for row in rows)
    weights = ", ".join(f"{weight:g}" for weight in neuron.weights)
    said = f"{gate}: [{weights}], threshold {threshold:g}. {right} of {len(rows)} rows right."
    title(axes, said, right == len(rows))


def places_of(network):
    """Put each neuron one column to the right of its last source."""
    depths = dict.fromkeys(INPUTS, 0)
    for name, neuron in network.items():
        depths[name] = 1 + max(map(depths.get, neuron.sources), default=0)
    places = {}
    for depth in set(depths.values()):
        column = [name for name in depths if depths[name] == depth]
        for rank, name in enumerate(column):
            places[name] = np.array([depth, 1 - (rank + 0.5) / len(column)])
    return places


def draw_network(axes, network, outputs):
    places = places_of(network)
    for name, (sources, weights, _) in network.items():
        for source, weight in zip(sources, weights, strict=True):
            draw_wire(axes, places[source], places[name], weight, outputs[source])
    for name, place in places.items():
        fill, ink = (BLUE, "white") if outputs[name] else ("white", "black")
        inside = f"≥ {network[name].threshold:.3g}" if name in network else name
        axes.scatter(*place, s=1300, facecolor=fill, edgecolor=BLUE, linewidth=1.5, zorder=3)
        axes.text(*place, inside, color=ink, size=9, ha="center", va="center", zorder=4)
        if name in network:
            below = {"xytext": (0, -30), "textcoords": "offset points", "ha": "center"}
            axes.annotate(str(name)[:20], place, size=9, parse_math=False, **below)
    axes.set(xlim=(-0.25, max(place[0] for place in places.values()) + 0.25), ylim=(0, 1))
    axes.set_axis_off()


def draw_wire(axes, start, end, weight, on):
    wire = {"color": BLUE if on else "#b5b9bf", "linestyle": "--" if weight < 0 else "-"}
    # A wire that skips a column bends, so that it does not seem to enter a neuron on the way.
    skips = end[0] - start[0] > 1 and abs(end[1] - start[1]) < 0.4
    bend = 0.6 * skips * (1 if start[1] >= 0.5 else -1)
    share = np.linspace(0, 1, 21)[:, None]
    points = start + share * (end - start) + share * (1 - share) * [0, bend]
    axes.plot(*points.T, **wire)
    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    label = f"{weight:.3g}".replace("-", "−")
    axes.text(*points[13], label, color=BROWN, ha="center", va="center", bbox=box)
